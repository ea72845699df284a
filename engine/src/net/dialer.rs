//! Takes a socket as far as a broker that is ready for requests.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::ApiKey;
use weir_config::{Broker, Cluster};
use weir_kafka::versions::{self, HANDSHAKE_VERSION, Negotiation, Versions};

use super::error::{Fault, NetError};
use super::wire::Wire;
use crate::host::Host;
use crate::memory::Pool;

/// How to reach one cluster's brokers and log in to them. Clones share cached keys and tokens.
#[derive(Clone)]
pub struct Dialer(Arc<Settings>);

struct Settings {
    client_id: Arc<str>,
    timeout: Duration,
}

/// An open connection.
pub(super) struct Link {
    pub wire: Wire,
    pub versions: Versions,
}

impl Dialer {
    pub fn new(cluster: &Cluster, client_id: &str) -> Result<Self, NetError> {
        if cluster.tls.is_some() || cluster.sasl.is_some() {
            let fault = Fault::Login("this build has neither TLS nor SASL".into());
            return Err(NetError::new(format!("cluster {:?}", cluster.name).into(), fault));
        }
        Ok(Self(Arc::new(Settings { client_id: client_id.into(), timeout: cluster.request_timeout })))
    }

    pub(super) async fn dial(&self, host: &Rc<dyn Host>, broker: &Broker, responses: &Pool) -> Result<Link, Fault> {
        let dial = async {
            match self.greet(host, broker, responses, HANDSHAKE_VERSION).await {
                // Some services reset the connection on a version that they do not know, where Kafka would answer.
                Err(Fault::HungUp { .. }) => self.greet(host, broker, responses, 0).await,
                outcome => outcome,
            }
        };
        let outcome = host.timeout(self.0.timeout, dial).await.ok_or(Fault::OpenTimeout(self.0.timeout))?;
        outcome.map_err(|fault| {
            fault.hinting(" at once; if it is up, check that this is a Kafka port and whether it needs `tls`")
        })
    }

    async fn greet(
        &self,
        host: &Rc<dyn Host>,
        broker: &Broker,
        responses: &Pool,
        mut version: i16,
    ) -> Result<Link, Fault> {
        let stream = host.connect(&broker.host, broker.port).await.map_err(Fault::Connect)?;
        let mut wire = Wire::new(stream, self.0.client_id.clone(), responses.clone());
        loop {
            let body = wire.exchange(ApiKey::ApiVersions, version, &versions::request()).await?;
            match versions::negotiate(version, body)? {
                Negotiation::Agreed(versions) => return Ok(Link { wire, versions }),
                Negotiation::RetryAt(lower) => version = lower,
                Negotiation::Refused(error) => return Err(Fault::Versions(error)),
            }
        }
    }
}

impl Link {
    /// A listener that wants a login lists its versions to anyone, and hangs up on the request after that.
    pub fn explain_first(&self, fault: Fault) -> Fault {
        fault.hinting(" at the first request; if this listener needs a login, set `sasl` for this cluster")
    }
}
