//! Attaching a link: authorise it, find its topic, claim its identity, and start it.

use std::rc::Rc;

use futures::TryFutureExt;
use weir_amqp::connection::LinkId;
use weir_amqp::performative::Attach;
use weir_amqp::selector::Selector;
use weir_amqp::terminus::{Coordinator, Node, Source, Target};
use weir_amqp::{Error, condition};

use super::address::{Resolved, Topic, blame_kafka, bound_of, resolve};
use super::consumer::{Consumer, Filter};
use super::link::{Link, Role};
use super::progress::Keeping;
use super::renewal::{CHALLENGE_LINK, RESPONSE_LINK};
use super::store::{Entry, Identity, Subscription, Table};
use super::{Gateway, LinkKey, PeerId};
use crate::checkpoint::Position;

/// Of a container id, a link's name and an address, which go into the store.
pub const NAME_BYTES_MAX: usize = 1024;

/// What a receiver has asked for, once it is known to be allowed.
pub struct Request {
    pub attach: Attach,
    /// As it will be echoed.
    pub source: Source,
    pub resolved: Resolved,
    pub filter: Filter,
}

fn not_implemented(what: &str) -> Error {
    Error::new(condition::NOT_IMPLEMENTED, format_args!("{what} are not supported"))
}

impl Gateway {
    pub(super) fn handle_attach(&mut self, peer: PeerId, id: LinkId, attach: Attach) {
        let is_receiver = attach.is_receiver;
        let link =
            Link { peer, id, is_receiver, address: None, identity: None, is_owner: false, role: Role::Attaching };
        let key = self.links.insert(link);
        self.peers[peer].links.insert(id, key);
        let started = match (attach.name.as_str(), is_receiver, attach.target.clone()) {
            (name, ..) if name.len() > NAME_BYTES_MAX => {
                Err(Error::new(condition::INVALID_FIELD, "the name is too long"))
            }
            (CHALLENGE_LINK, true, _) => {
                self.links[key].role = Role::Challenge;
                self.peers[peer].connection.accept_receiver(id, attach.source.unwrap_or_default());
                Ok(())
            }
            (RESPONSE_LINK, false, target) => {
                self.start_service(key, Role::Response, target.unwrap_or(Target::Node(Node::default())), 1);
                Ok(())
            }
            (_, true, _) if attach.source.is_none() => {
                self.look_up_subscription(key, attach);
                Ok(())
            }
            (_, true, _) => self.attach_receiver(key, attach),
            (_, false, Some(Target::Coordinator(coordinator))) => self.attach_coordinator(key, &attach, &coordinator),
            (_, false, Some(Target::Node(node))) => self.attach_sender(key, &attach, node),
            (_, false, None) => self.attach_sender(key, &attach, Node::default()),
        };
        started.unwrap_or_else(|error| self.detach(key, error));
    }

    /// Like [`Self::then`], for one step of an attach. A failure refuses the link, and a link that has gone ends it.
    pub(super) fn step<T: 'static>(
        &mut self,
        key: LinkKey,
        task: impl Future<Output = Result<T, Error>> + 'static,
        sequel: impl FnOnce(&mut Self, T) -> Result<(), Error> + 'static,
    ) {
        self.then(task, move |gateway, result| {
            if gateway.links.contains_key(key) {
                result.and_then(|output| sequel(gateway, output)).unwrap_or_else(|error| gateway.detach(key, error));
            }
        });
    }

    fn start_service(&mut self, key: LinkKey, role: Role, target: Target, credit: u32) {
        self.links[key].role = role;
        if let Some((connection, id)) = self.connection_of(key) {
            connection.accept_sender(id, target);
            connection.grant(id, credit);
        }
    }

    fn attach_coordinator(&mut self, key: LinkKey, attach: &Attach, coordinator: &Coordinator) -> Result<(), Error> {
        let unsupported = ["amqp:distributed-transactions", "amqp:promotable-transactions"];
        if coordinator.capabilities.iter().any(|capability| unsupported.contains(&&*capability.0)) {
            return Err(not_implemented("distributed transactions"));
        }
        let outcomes = attach.source.as_ref().map_or(&[][..], |source| &source.outcomes);
        let takes_rejections = outcomes.is_empty() || outcomes.contains(&"amqp:rejected:list".into());
        let capabilities = ["amqp:local-transactions", "amqp:multi-txns-per-ssn", "amqp:multi-ssns-per-txn"];
        let target = Target::Coordinator(Coordinator { capabilities: capabilities.map(Into::into).into() });
        self.start_service(key, Role::Coordinator { takes_rejections }, target, super::transactions::CONTROL_CREDIT);
        Ok(())
    }

    fn identity(&self, key: LinkKey, name: &str) -> String {
        let (link, peer) = (&self.links[key], &self.peers[self.links[key].peer]);
        let (container_id, principal) = (peer.container_id.clone(), peer.login.principal.clone());
        Identity { container_id, principal, is_receiver: link.is_receiver, name: name.into() }.key()
    }

    fn authorise(&mut self, key: LinkKey, address: &str) -> Result<Resolved, Error> {
        if address.len() > NAME_BYTES_MAX {
            return Err(Error::new(condition::INVALID_FIELD, "the address is too long"));
        }
        let link = &mut self.links[key];
        link.address = Some(address.into());
        let login = &self.peers[link.peer].login;
        resolve(&self.site.plan.pipeline, &self.settings, address, Some((login, link.is_receiver)))
    }

    /// The topic comes first, so that a link which cannot work steals nothing. `start` is told whether another
    /// instance had the link.
    fn find_and_claim<T: 'static>(
        &mut self,
        (key, name): (LinkKey, &str),
        found: impl Future<Output = Result<T, Error>> + 'static,
        start: impl FnOnce(&mut Self, T, bool) -> Result<(), Error> + 'static,
    ) {
        let identity = self.identity(key, name);
        self.step(key, found, move |gateway, found| {
            let was_elsewhere = gateway.claims.foreign.contains_key(&identity);
            let claimed = gateway.claim(key, &identity).map_err(blame_kafka);
            gateway.step(key, claimed, move |gateway, ()| start(gateway, found, was_elsewhere));
            Ok(())
        });
    }

    fn attach_sender(&mut self, key: LinkKey, attach: &Attach, node: Node) -> Result<(), Error> {
        if node.dynamic {
            return Err(not_implemented("dynamic nodes, such as temporary queues,"));
        }
        let address = node.address.as_deref().filter(|address| !address.is_empty());
        let topic = address.map(|address| self.authorise(key, address)).transpose()?.map(|resolved| resolved.topic);
        let (client, is_settled) = (self.client.clone(), attach.is_settled());
        let found = async move {
            let Some(name) = topic else { return Ok(None) };
            Topic::find(&client, &name).await.map(Some).map_err(blame_kafka)
        };
        self.find_and_claim((key, &attach.name), found, move |gateway, topic, _| {
            gateway.start_sender(key, node, topic, is_settled);
            Ok(())
        });
        Ok(())
    }

    /// A JMS client asks for its subscription by name alone, in order to delete it.
    fn look_up_subscription(&mut self, key: LinkKey, attach: Attach) {
        let stored = self.store.get(Table::Subscriptions, &self.identity(key, &attach.name)).map_err(blame_kafka);
        self.step(key, stored, move |gateway, stored| {
            let stored = stored.ok_or_else(|| Error::new(condition::NOT_FOUND, "no subscription has this name"))?;
            let source = Subscription::decode(&stored).map_err(blame_kafka)?.source();
            gateway.attach_receiver(key, Attach { source: Some(source), ..attach })
        });
    }

    fn attach_receiver(&mut self, key: LinkKey, mut attach: Attach) -> Result<(), Error> {
        let mut source = attach.source.take().unwrap_or_default();
        if source.dynamic {
            return Err(not_implemented("dynamic nodes, such as temporary queues,"));
        }
        let has = |capability: &str| source.capabilities.contains(&capability.into());
        if has("shared") {
            return Err(not_implemented("shared subscriptions, which a queue stands in for,"));
        }
        let resolved = self.authorise(key, source.address.as_deref().unwrap_or_default())?;
        let is_mode = |mode: &str| source.distribution_mode == Some(mode.into());
        if has("queue") && is_mode("copy") {
            return Err(not_implemented("queue browsers"));
        }
        let is_queue = resolved.names_group || is_mode("move") || has("queue");
        let is_durable = source.durable.is_some_and(|durable| durable > 0);
        source.distribution_mode = Some(if is_queue { "move" } else { "copy" }.into());
        source.capabilities.retain(|capability| capability.0 == if is_queue { "queue" } else { "topic" });
        let filter = self.filter(key, &source)?;
        if is_queue && filter.not_from.is_some() {
            return Err(Error::new(condition::PRECONDITION_FAILED, "a queue takes no no-local filter"));
        }

        let (client, topic, name) = (self.client.clone(), resolved.topic.clone(), attach.name.clone());
        let found = async move { Topic::find(&client, &topic).await.map_err(blame_kafka) };
        let request = Request { attach, source, resolved, filter };
        self.find_and_claim((key, &name), found, move |gateway, topic, was_elsewhere| {
            match (is_queue, is_durable) {
                (true, _) => return gateway.join_queue(key, request, topic),
                (false, true) => gateway.open_subscription(key, request, topic, was_elsewhere),
                (false, false) => gateway.open_stream(key, request, topic),
            }
            Ok(())
        });
        Ok(())
    }

    fn filter(&self, key: LinkKey, source: &Source) -> Result<Filter, Error> {
        let text = source.filters.selector.as_ref().map(|(_, text)| text).filter(|text| !text.trim().is_empty());
        let selector =
            text.map(|text| parse_selector(text, &self.settings).map(|selector| (text.clone(), Rc::new(selector))));
        let container_id = || self.peers[self.links[key].peer].container_id.clone();
        Ok(Filter { selector: selector.transpose()?, not_from: source.filters.no_local.is_some().then(container_id) })
    }

    fn open_stream(&mut self, key: LinkKey, request: Request, topic: Topic) {
        let (client, partitions, bound) = (self.client.clone(), topic.partitions(), bound_of(request.resolved.start));
        let starts = async move { client.persist(async || client.list_offsets(&partitions, bound).await).await };
        self.step(key, starts.map_err(blame_kafka), move |gateway, starts| {
            let consumer = Consumer::new(topic, request.filter.clone(), false, gateway.settings.limits.into());
            let id = gateway.add_consumer(consumer, Keeping::Nothing, None);
            starts.into_iter().for_each(|(name, offset)| gateway.add_cursor(id, name.partition, Position::at(offset)));
            gateway.start_receiver(key, id, request);
            Ok(())
        });
    }
}

pub fn parse_selector(text: &str, settings: &weir_config::AmqpListener) -> Result<Selector, Error> {
    let bytes_max = settings.limits.selector_bytes;
    if text.len() > bytes_max {
        return Err(Error::new(condition::INVALID_FIELD, format_args!("a selector may have {bytes_max} bytes")));
    }
    Selector::parse(text, settings.limits.nesting).map_err(|error| Error::new(condition::INVALID_FIELD, error))
}
