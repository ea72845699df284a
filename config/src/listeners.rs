//! Records that come from outside Kafka.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use crate::{AmqpListener, Identity, Pipeline, Topics};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Listeners {
    pub forward: Option<ForwardListener>,
    pub amqp: Option<AmqpListener>,
}

impl Listeners {
    /// What rules see as `source.topic`, for each listener that feeds the routes.
    pub fn source_names(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.forward.as_ref().map(|_| ForwardListener::NAME).into_iter()
    }

    /// Each listener's name under `[listeners]`, its address and its TLS.
    pub fn endpoints(&self) -> Vec<(&'static str, SocketAddr, Option<&ServerTls>)> {
        let mut endpoints = Vec::new();
        endpoints.extend(self.forward.iter().map(|own| (ForwardListener::NAME, own.listen, own.tls.as_ref())));
        if let Some(own) = &self.amqp {
            endpoints.extend(own.ports().map(|address| (AmqpListener::NAME, address, own.tls.as_ref())));
        }
        endpoints
    }
}

/// A listener's side of TLS.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServerTls {
    pub identity: Identity,
    /// With this, every client must show a certificate that one of these authorities has signed.
    pub client_ca_file: Option<PathBuf>,
    /// Unless this is set, because they can log in some other way.
    pub takes_any_client: bool,
}

/// A collector for the Forward protocol.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ForwardListener {
    pub listen: SocketAddr,
    pub tls: Option<ServerTls>,
    /// The catalog versions that are accepted; `None` for any.
    pub catalogs: Option<Vec<String>>,
    /// Typed records keep their tagged bytes, and are not turned into JSON.
    pub msgpack: bool,
    /// Every body is lines of JSON.
    pub ndjson: bool,
    pub window: u32,
    pub dedup_size: u32,
    pub connections_max: usize,
    /// It limits each record of a batch too.
    pub frame_bytes_max: usize,
    pub idle_timeout: Duration,
    /// Tells this process's transactions from those of others that run the same file.
    pub instance_id: Option<String>,
}

impl ForwardListener {
    pub const NAME: &str = "forward";
}

impl Pipeline {
    pub fn has_source(&self) -> bool {
        !matches!(self.source.topics, Topics::None)
    }

    /// Whether records may come from outside Kafka.
    pub fn has_inlet(&self) -> bool {
        !self.listeners.endpoints().is_empty() || self.routes.iter().any(|route| route.is_direct)
    }

    pub fn direct_route(&self, name: &str) -> Option<usize> {
        self.routes.iter().rposition(|route| route.is_direct && route.name == name)
    }

    /// Whether records with this `source.topic` come to `route` from outside Kafka.
    pub fn is_from_outside(&self, route: usize, source_topic: &str) -> bool {
        self.routes[route].is_direct
            || (self.listeners.source_names().any(|name| name == source_topic) && !self.reads_topic(source_topic))
    }

    /// The topic that holds the ids of the batches which the collector has taken under `exactly_once`.
    pub fn batches_topic(&self) -> String {
        format!("{}.batches", self.name)
    }
}
