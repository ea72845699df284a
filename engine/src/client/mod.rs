//! One thread's way to one cluster: its connections, what it knows of the cluster, and requests that carry no stream.
//!
//! Each method makes one attempt. Callers choose what a failure means, with [`Trouble`] or [`Client::persist`].

mod coordinator;
mod error;
mod group;
mod offsets;
mod permissions;
mod reader;
mod retry;
mod round_trip;
mod topics;

use std::cell::{Cell, Ref, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{LocalBoxFuture, Shared};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{ApiKey, MetadataRequest};
use kafka_protocol::protocol::Request;
use weir_config::{Cluster, Retry};
use weir_kafka::metadata::{Address, ClusterChanged, ClusterView, Leader};
use weir_kafka::{Class, Code, TopicPartition, text};

pub use coordinator::Coordinator;
pub use error::{Action, ClientError};
pub use group::{Committed, Member};
pub use offsets::{Bound, Listed};
pub use permissions::{Operation, Rights};
pub use reader::PartitionReader;
pub use retry::Trouble;
pub use round_trip::RoundTrip;
pub use topics::{NewTopic, TopicSettings};

use crate::host::Host;
use crate::memory::Pool;
use crate::net::{Connection, Dialer};

const METADATA_VERSIONS: RangeInclusive<i16> = 4..=13;
/// Routing errors come in bursts, and one refresh serves them all.
const REFRESH_GAP: Duration = Duration::from_millis(50);
/// Any broker can answer for metadata, so a silent one is not waited for long.
const ANY_BROKER_PATIENCE: Duration = Duration::from_secs(10);
const SMALL_RESPONSES_IDLE_BYTES: usize = 64 << 10;

/// A broker serves one request per connection at a time, so traffic that can block has a connection of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purpose {
    Control,
    Fetch,
    Produce,
    /// With `acks=0`, a broker tells of an error by hanging up.
    Unacknowledged,
    Membership,
}

type Link = Shared<LocalBoxFuture<'static, Result<Connection, ClientError>>>;

pub struct Client {
    pub host: Rc<dyn Host>,
    pub settings: Cluster,
    retry: Retry,
    dialer: Dialer,
    pub fetched: Pool,
    small_responses: Pool,
    view: RefCell<ClusterView>,
    view_version: Cell<u64>,
    links: RefCell<BTreeMap<(Purpose, Address), Link>>,
    /// The broker that answered last.
    favourite: RefCell<Option<Address>>,
    coordinators: RefCell<BTreeMap<(i8, String), Address>>,
    watched: RefCell<BTreeSet<Arc<str>>>,
    refreshing: Cell<bool>,
    refresh_error: RefCell<Option<ClientError>>,
}

impl Client {
    /// With a `cluster_id`, brokers of any other cluster are refused. Fetch responses are read into `fetched`.
    pub fn new(
        host: Rc<dyn Host>,
        settings: Cluster,
        retry: Retry,
        dialer: Dialer,
        cluster_id: Option<String>,
        fetched: Pool,
    ) -> Rc<Self> {
        let mut view = ClusterView::default();
        view.id = cluster_id;
        Rc::new(Self {
            host,
            settings,
            retry,
            dialer,
            fetched,
            small_responses: Pool::new(SMALL_RESPONSES_IDLE_BYTES),
            view: RefCell::new(view),
            view_version: Cell::new(0),
            links: RefCell::default(),
            favourite: RefCell::default(),
            coordinators: RefCell::default(),
            watched: RefCell::default(),
            refreshing: Cell::new(false),
            refresh_error: RefCell::default(),
        })
    }

    /// Do not hold it across an await.
    pub fn view(&self) -> Ref<'_, ClusterView> {
        self.view.borrow()
    }

    /// Changes whenever the view may have.
    pub fn view_version(&self) -> u64 {
        self.view_version.get()
    }

    pub fn check(&self, code: i16, action: Action<'_>) -> Result<(), ClientError> {
        Code::check(code).map_err(|code| self.refused(code, action))
    }

    pub fn refused(&self, code: Code, action: Action<'_>) -> ClientError {
        action.refused(&self.settings.name, code)
    }

    /// An answer that leaves out something that was asked about.
    pub fn unanswered(&self, subject: impl std::fmt::Display) -> ClientError {
        ClientError::passing(format_args!("cluster {:?} gave no answer for {subject}", self.settings.name))
    }

    pub fn leader(&self, partition: &TopicPartition) -> Result<Leader, ClientError> {
        self.view().leader(partition).map_err(|code| {
            let refresh_error = self.refresh_error.borrow().clone();
            refresh_error.unwrap_or_else(|| self.refused(code, Action::DescribeTopic(&partition.topic)))
        })
    }

    /// The connection to `node`, if it is open now.
    pub fn connected(&self, node: i32, purpose: Purpose) -> Option<Connection> {
        let address = self.view().brokers.get(&node)?.clone();
        let links = self.links.borrow();
        links.get(&(purpose, address))?.peek()?.as_ref().ok().filter(|connection| !connection.is_closed()).cloned()
    }

    pub async fn connect(&self, node: i32, purpose: Purpose) -> Result<Connection, ClientError> {
        let address = self.view().brokers.get(&node).cloned();
        self.connect_to(address.ok_or_else(|| self.unanswered(format_args!("broker {node}")))?, purpose).await
    }

    fn connect_to(&self, address: Address, purpose: Purpose) -> Link {
        let mut links = self.links.borrow_mut();
        links.retain(|_, link| link.peek().is_none_or(|opened| opened.as_ref().is_ok_and(|open| !open.is_closed())));
        links.entry((purpose, address.clone())).or_insert_with(|| self.open(address, purpose)).clone()
    }

    /// An address can come to belong to another cluster, so each connection is asked whose it is before it is used.
    fn open(&self, address: Address, purpose: Purpose) -> Link {
        let responses = if purpose == Purpose::Fetch { &self.fetched } else { &self.small_responses };
        let opening =
            Connection::open(self.host.clone(), self.dialer.clone(), address.host, address.port, responses.clone());
        let (expected, name, timeout) =
            (self.view().id.clone(), self.settings.name.clone(), self.settings.request_timeout);
        let opened = async move {
            let connection = opening.await?;
            let Some(was) = expected else { return Ok(connection) };
            let version = pick(&name, &connection, ApiKey::Metadata, METADATA_VERSIONS)?;
            match connection.call(&metadata_request(Some(&[])), version, timeout).await?.cluster_id {
                Some(now) if *now != *was => Err(changed(&name, ClusterChanged { was, now: now.to_string() })),
                _ => Ok(connection),
            }
        };
        opened.boxed_local().shared()
    }

    /// The highest of `versions` that this connection's broker has.
    pub fn version<R: Request>(
        &self,
        connection: &Connection,
        versions: RangeInclusive<i16>,
    ) -> Result<i16, ClientError> {
        let api = ApiKey::try_from(R::KEY).expect("a request's own key is known");
        pick(&self.settings.name, connection, api, versions)
    }

    /// Sends the request that `build` makes for the version agreed on.
    pub async fn call<R: Request>(
        &self,
        connection: &Connection,
        versions: RangeInclusive<i16>,
        build: impl FnOnce(i16) -> R,
    ) -> Result<R::Response, ClientError> {
        let version = self.version::<R>(connection, versions)?;
        Ok(connection.call(&build(version), version, self.settings.request_timeout).await?)
    }

    /// Asks the brokers in turn until one answers: those that the cluster has named, then those in the config.
    pub async fn call_any<R: Request>(
        &self,
        versions: RangeInclusive<i16>,
        build: impl Fn(i16) -> R,
    ) -> Result<R::Response, ClientError> {
        let mut first_error = None;
        for address in self.candidates() {
            let attempt = async {
                let connection = self.connect_to(address.clone(), Purpose::Control).await?;
                self.call(&connection, versions.clone(), &build).await
            };
            let silent =
                || self.unanswered(format_args!("{ANY_BROKER_PATIENCE:?} at {}:{}", address.host, address.port));
            match self.host.timeout(ANY_BROKER_PATIENCE, attempt).await.unwrap_or_else(|| Err(silent())) {
                Ok(response) => {
                    self.favourite.replace(Some(address));
                    return Ok(response);
                }
                Err(error) if error.is_fatal() => return Err(error),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        Err(first_error.expect("a cluster has at least one broker"))
    }

    /// Now and then another broker goes first, in case the favourite's metadata is stuck in the past.
    fn candidates(&self) -> Vec<Address> {
        let random = self.host.random() as usize;
        let mut named: Vec<_> = self.view().brokers.values().cloned().collect();
        let turn = (random / 4).checked_rem(named.len()).unwrap_or(0);
        named.rotate_left(turn);
        let favourite = self.favourite.borrow().clone().filter(|_| !random.is_multiple_of(4));
        let configured =
            self.settings.brokers.iter().map(|broker| Address { host: broker.host.clone(), port: broker.port });
        let mut seen = BTreeSet::new();
        favourite.into_iter().chain(named).chain(configured).filter(|address| seen.insert(address.clone())).collect()
    }

    /// Brings the view up to date for `topics`, or with `None` for every topic.
    pub async fn refresh(&self, topics: Option<&[Arc<str>]>) -> Result<(), ClientError> {
        let response = self.call_any(METADATA_VERSIONS, |_| metadata_request(topics)).await?;
        if response.error_code != 0 {
            // The broker asks us to go back to the configured addresses (KIP-1102).
            self.view.borrow_mut().brokers.clear();
            self.favourite.take();
        }
        self.view_version.set(self.view_version.get() + 1);
        self.check(response.error_code, Action::ListBrokers)?;
        self.view.borrow_mut().update(&response, topics.is_none()).map_err(|error| changed(&self.settings.name, error))
    }

    /// Finds the brokers, and connects to one at the address that it advertises. The configured addresses may work
    /// where those do not, and nothing can be read or written through them.
    pub async fn reach(&self) -> Result<(), ClientError> {
        self.refresh(Some(&[])).await?;
        let mut advertised: Vec<_> = self.view().brokers.values().cloned().collect();
        advertised.sort_by_key(|address| self.favourite.borrow().as_ref() != Some(address));
        let mut first_error = None;
        for address in advertised {
            match self.host.timeout(ANY_BROKER_PATIENCE, self.connect_to(address, Purpose::Control)).await {
                Some(Ok(_)) => return Ok(()),
                Some(Err(error)) => first_error = first_error.or(Some(error)),
                None => {}
            }
        }
        Err(first_error.unwrap_or_else(|| self.unanswered("any address that its brokers advertise")))
    }

    /// Includes `topic` in [`Self::refresh_soon`].
    pub fn watch(&self, topic: &Arc<str>) {
        self.watched.borrow_mut().insert(topic.clone());
    }

    pub fn forget(&self, topic: &str) {
        self.watched.borrow_mut().remove(topic);
        self.view.borrow_mut().forget(topic);
    }

    pub fn forget_unwatched(&self, topic: &str) {
        if !self.watched.borrow().contains(topic) {
            self.forget(topic);
        }
    }

    /// Refreshes the watched topics in the background, unless that is under way.
    pub fn refresh_soon(self: &Rc<Self>) {
        if self.watched.borrow().is_empty() || self.refreshing.replace(true) {
            return;
        }
        let client = self.clone();
        self.host.spawn(Box::pin(async move {
            let topics: Vec<_> = client.watched.borrow().iter().cloned().collect();
            let result = client.refresh(Some(&topics)).await;
            client.refresh_error.replace(result.err());
            client.host.sleep(REFRESH_GAP).await;
            client.refreshing.set(false);
        }));
    }

    /// Whether the first refresh has yet to succeed or fail.
    pub fn is_awaiting_first_view(&self) -> bool {
        self.view_version.get() == 0 && self.refreshing.get() && self.refresh_error.borrow().is_none()
    }

    /// Closes the connections for `purpose`, and fails the calls on them.
    pub fn hang_up(&self, purpose: Purpose) {
        for (_, link) in self.links.borrow_mut().extract_if(.., |(other, _), _| *other == purpose) {
            link.peek().into_iter().flatten().for_each(Connection::close);
        }
    }

    /// Refreshes if `error` suggests that a partition has moved.
    pub fn learn_from(self: &Rc<Self>, error: &ClientError) {
        if error.code().is_none() || error.is(Class::Refresh) || error.is(Class::Access) {
            self.refresh_soon();
        }
    }
}

fn metadata_request(topics: Option<&[Arc<str>]>) -> MetadataRequest {
    let named = |topic: &Arc<str>| MetadataRequestTopic::default().with_name(Some(text(topic)));
    MetadataRequest::default()
        .with_allow_auto_topic_creation(false)
        .with_topics(topics.map(|topics| topics.iter().map(named).collect()))
}

fn pick(
    cluster: &str,
    connection: &Connection,
    api: ApiKey,
    versions: RangeInclusive<i16>,
) -> Result<i16, ClientError> {
    connection
        .versions()
        .pick(api, versions)
        .map_err(|error| ClientError::fatal(format_args!("cluster {cluster:?}: {error}")))
}

fn changed(cluster: &str, error: ClusterChanged) -> ClientError {
    ClientError::fatal(format_args!("cluster {cluster:?} is not the cluster that it was: {error}"))
}
