//! Takes a socket as far as a broker that is ready for requests.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kafka_protocol::messages::ApiKey;
use weir_config::{Broker, Cluster, Sasl, Tls};
use weir_kafka::versions::{self, HANDSHAKE_VERSION, Negotiation, Versions};

use super::error::{Fault, NetError};
use super::login::{Conversation, Credentials};
use super::tls;
use super::wire::Wire;
use crate::host::Host;
use crate::memory::Pool;
use crate::services::certificates::client_config;

/// How to reach one cluster's brokers and log in to them. Clones share cached keys and tokens.
#[derive(Clone)]
pub struct Dialer(Arc<Settings>);

struct Settings {
    client_id: Arc<str>,
    timeout: Duration,
    tls: Option<Tls>,
    sasl: Option<Sasl>,
    credentials: Arc<Credentials>,
}

impl Dialer {
    /// Reads the cluster's certificate files, to report a mistake at once. Each connection reads them again.
    pub fn new(cluster: &Cluster, client_id: &str) -> Result<Self, NetError> {
        if let Some(Err(error)) = cluster.tls.as_ref().map(client_config) {
            return Err(NetError::new(format!("`clusters.{}.tls`", cluster.name.escape_debug()).into(), error.into()));
        }
        Ok(Self(Arc::new(Settings {
            client_id: client_id.into(),
            timeout: cluster.request_timeout,
            tls: cluster.tls.clone(),
            sasl: cluster.sasl.clone(),
            credentials: Arc::default(),
        })))
    }

    pub(super) async fn dial(&self, host: &Rc<dyn Host>, broker: Broker, responses: &Pool) -> Result<Link, Fault> {
        let dial = async {
            let (wire, versions) = self.greet(host, &broker, responses).await?;
            let mut link = Link { wire, versions, renew_at: None, dialer: self.clone(), broker_host: broker.host };
            link.log_in(host).await.map(|()| link)
        };
        host.timeout(self.0.timeout, dial).await.ok_or(Fault::OpenTimeout(self.0.timeout))?
    }

    async fn greet(&self, host: &Rc<dyn Host>, broker: &Broker, responses: &Pool) -> Result<(Wire, Versions), Fault> {
        let greeting = match negotiate(self.connect(host, broker, responses).await?, HANDSHAKE_VERSION).await {
            // Some services reset the connection on a version that they do not know, where Kafka would answer.
            Err(Fault::HungUp { .. }) => negotiate(self.connect(host, broker, responses).await?, 0).await,
            greeting => greeting,
        };
        let hint = match self.0.tls {
            None => " at once; if it is up, check that this is a Kafka port and whether it needs `tls`",
            Some(_) => " after the TLS handshake; if it is up, check whether it needs `tls.cert_file`",
        };
        greeting.map_err(|fault| fault.hinting(hint))
    }

    async fn connect(&self, host: &Rc<dyn Host>, broker: &Broker, responses: &Pool) -> Result<Wire, Fault> {
        let mut stream = host.connect(&broker.host, broker.port).await.map_err(Fault::Connect)?;
        if let Some(tls) = &self.0.tls {
            stream = tls::secure(host, tls, &broker.host, stream).await?;
        }
        Ok(Wire::new(stream, self.0.client_id.clone(), responses.clone()))
    }
}

async fn negotiate(mut wire: Wire, mut version: i16) -> Result<(Wire, Versions), Fault> {
    loop {
        let body = wire.exchange(ApiKey::ApiVersions, version, &versions::request()).await?;
        match versions::negotiate(version, body)? {
            Negotiation::Agreed(versions) => return Ok((wire, versions)),
            Negotiation::RetryAt(lower) => version = lower,
            Negotiation::Refused(error) => return Err(Fault::Versions(error)),
        }
    }
}

/// An open connection.
pub(super) struct Link {
    pub wire: Wire,
    pub versions: Versions,
    /// From then on, [`Self::renew`] must come before any other request.
    pub renew_at: Option<Instant>,
    dialer: Dialer,
    broker_host: String,
}

impl Link {
    /// Logs in again. A failure is no verdict on the login: a changed principal is refused here, and welcome on a new
    /// connection.
    pub async fn renew(&mut self, host: &Rc<dyn Host>) -> Result<(), Fault> {
        let limit = self.dialer.0.timeout;
        let outcome = host.timeout(limit, self.log_in(host)).await;
        let outcome = outcome.unwrap_or(Err(Fault::Timeout { api: ApiKey::SaslAuthenticate, limit }));
        outcome.map_err(|fault| Fault::Renewal(Box::new(fault)))
    }

    /// A listener that wants a login lists its versions to anyone, and hangs up on the request after that.
    pub fn explain_first(&self, fault: Fault) -> Fault {
        match self.dialer.0.sasl {
            None => fault.hinting(" at the first request; if this listener needs a login, set `sasl` for this cluster"),
            Some(_) => fault,
        }
    }

    async fn log_in(&mut self, host: &Rc<dyn Host>) -> Result<(), Fault> {
        if let Some(sasl) = &self.dialer.0.sasl {
            let conversation = Conversation::new(host, &self.dialer.0.credentials, &mut self.wire, &self.versions);
            self.renew_at = conversation.log_in(sasl, &self.broker_host).await?;
        }
        Ok(())
    }
}
