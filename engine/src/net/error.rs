//! Why a connection failed, in words that name the fix and hold no secret.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::ApiKey;
use weir_kafka::frame::FrameError;
use weir_kafka::sasl::SaslError;

use super::tls;
use crate::services::CredentialError;

/// A connection could not be opened, or has ended. A request that failed with this may still have been carried out.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{place}: {fault}")]
pub struct NetError {
    place: Arc<str>,
    fault: Arc<Fault>,
}

impl NetError {
    pub(super) fn new(place: Arc<str>, fault: Fault) -> Self {
        Self { place, fault: Arc::new(fault) }
    }

    /// Whether a login or a certificate was refused, by either side.
    pub fn is_login(&self) -> bool {
        matches!(*self.fault, Fault::Login(_))
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("cannot connect: {0}; check that the broker is up and that this address reaches it")]
    Connect(io::Error),
    #[error("no connection within {0:?}; check the address, and any firewall on the way")]
    OpenTimeout(Duration),
    #[error("no answer to {api:?} within {limit:?}")]
    Timeout { api: ApiKey, limit: Duration },
    #[error("the broker closed the connection{hint}")]
    HungUp { hint: &'static str },
    #[error("the connection failed: {0}")]
    Io(io::Error),
    #[error(transparent)]
    Frame(#[from] FrameError),
    #[error("it refused to list its versions: {0}")]
    Versions(ResponseError),
    #[error("{0}")]
    Login(String),
    #[error("the session could not be renewed: {0}")]
    Renewal(Box<Fault>),
    #[error("TLS failed: {0}")]
    Tls(String),
    #[error("Weir closed the connection")]
    Closed,
}

impl Fault {
    pub const HUNG_UP: Self = Self::HungUp { hint: "" };

    pub fn no_sasl() -> Self {
        Self::Login("this listener takes no SASL login; remove `sasl`, or use the port of one that does".into())
    }

    /// Adds the likely reason to a hang-up, which is how a broker answers most mistakes in setting up a connection.
    pub fn hinting(self, hint: &'static str) -> Self {
        if matches!(self, Self::HungUp { .. }) { Self::HungUp { hint } } else { self }
    }
}

impl From<CredentialError> for Fault {
    fn from(error: CredentialError) -> Self {
        Self::Login(error.to_string())
    }
}

impl From<SaslError> for Fault {
    fn from(error: SaslError) -> Self {
        Self::Login(error.to_string())
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof, WriteZero};
        if let Some(error) = error.get_ref().and_then(|inner| inner.downcast_ref()) {
            return tls::explain(error);
        }
        match error.kind() {
            BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof | WriteZero => Self::HUNG_UP,
            _ => Self::Io(error),
        }
    }
}
