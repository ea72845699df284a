//! Starts the listeners, which feed the inlet from its worker's own thread.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{LocalBoxFuture, Shared};
use weir_config::{ForwardListener, Listeners, Pipeline, ServerTls};

use super::Inlet;
use crate::forward::{self, KeptIds};
use crate::host::{Host, Listener};
use crate::metrics::{ListenerCounters, Outage};
use crate::net::Acceptor;
use crate::plan::{Clients, Plan};
use crate::{EngineError, ErrorKind};

/// The kernel may hold on to the socket of the pipeline's last version for a moment.
const BIND_ATTEMPTS: u32 = 10;
const BIND_GAP: Duration = Duration::from_millis(50);

/// What lasts from one version of the pipeline to the next.
#[derive(Clone)]
pub struct Feeds {
    pub inlet: Inlet,
    forward_ids: KeptIds,
}

impl Feeds {
    pub fn new(pipeline: &Pipeline) -> Self {
        Self { inlet: Inlet::new(pipeline), forward_ids: KeptIds::default() }
    }
}

/// What a listener works with.
#[derive(Clone)]
pub struct Site {
    pub host: Rc<dyn Host>,
    pub plan: Arc<Plan>,
    /// The worker's own.
    pub clients: Clients,
    pub inlet: Inlet,
    /// Resolves at a stop or a reload. The listener then answers for what it has taken, and ends.
    pub closing: Shared<LocalBoxFuture<'static, ()>>,
    /// By listener. The worker takes them away with each report.
    pub counters: Rc<RefCell<BTreeMap<&'static str, ListenerCounters>>>,
    pub outages: Rc<RefCell<BTreeMap<&'static str, Option<Outage>>>>,
}

/// A listener at work. An error halts the pipeline.
pub type Serving = LocalBoxFuture<'static, Result<(), EngineError>>;

/// Binds every listener. The pipeline is ready once this has ended.
pub async fn open_listeners(site: Site, feeds: Feeds) -> Result<Vec<Serving>, EngineError> {
    let (listeners, mut serving) = (&site.plan.pipeline.listeners, Vec::new());
    if let Some(settings) = &listeners.forward {
        let door = site.listen(ForwardListener::NAME, settings.listen, settings.tls.as_ref()).await?;
        serving.push(forward::collect(site.clone(), settings.clone(), door, feeds.forward_ids).await?.boxed_local());
    }
    for (name, address, _) in listeners.endpoints() {
        tracing::info!(listener = name, "listening on {address}");
    }
    if let Some(settings) = &listeners.amqp {
        serving.push(crate::amqp::open(site.clone(), settings.clone()).await?.boxed_local());
    }
    Ok(serving)
}

impl Site {
    pub async fn listen(
        &self,
        name: &str,
        address: SocketAddr,
        tls: Option<&ServerTls>,
    ) -> Result<(Box<dyn Listener>, Acceptor), EngineError> {
        let acceptor = acceptor(&self.host, name, tls).await?;
        let mut bound = self.host.listen(address);
        for _ in 1..BIND_ATTEMPTS {
            if bound.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::AddrInUse) {
                self.host.sleep(BIND_GAP).await;
                bound = self.host.listen(address);
            }
        }
        Ok((bound.map_err(|error| cannot_listen(name, address, &error))?, acceptor))
    }

    /// Shows what keeps a listener from working, or that nothing does.
    pub fn set_outage(&self, listener: &'static str, outage: Option<Outage>) {
        self.outages.borrow_mut().insert(listener, outage);
    }

    pub fn count(&self, listener: &'static str, change: impl FnOnce(&mut ListenerCounters)) {
        change(self.counters.borrow_mut().entry(listener).or_default());
    }
}

/// Finds out, while `running` still serve, whether `next` could.
pub async fn check_listeners(host: &Rc<dyn Host>, running: &Listeners, next: &Listeners) -> Result<(), EngineError> {
    for (name, address, tls) in next.endpoints() {
        acceptor(host, name, tls).await?;
        if running.endpoints().iter().all(|(_, held, _)| held.port() != address.port()) {
            host.listen(address).map_err(|error| cannot_listen(name, address, &error))?;
        }
    }
    Ok(())
}

async fn acceptor(host: &Rc<dyn Host>, name: &str, tls: Option<&ServerTls>) -> Result<Acceptor, EngineError> {
    let unusable = |error| EngineError::new(ErrorKind::Setup, format_args!("`tls` of [listeners.{name}]: {error}"));
    Acceptor::new(host.clone(), tls.cloned()).await.map_err(unusable)
}

fn cannot_listen(name: &str, address: SocketAddr, error: &io::Error) -> EngineError {
    let fix = format_args!("free it, or change `listen` under [listeners.{name}]");
    EngineError::new(ErrorKind::Setup, format_args!("cannot listen on {address}: {error}; {fix}"))
}
