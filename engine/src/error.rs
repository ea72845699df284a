use std::fmt;
use std::sync::Arc;

use crate::client::ClientError;

/// Why a pipeline failed or halted. It names the cause and the fix, and holds no secret and no record content.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct EngineError {
    kind: ErrorKind,
    message: Arc<str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The machine or the clusters are not as the config needs them.
    Setup,
    /// A cluster could not be reached in time, or refused something for good.
    Cluster,
    /// A bad record, a corrupt batch or an outage, where the config says to halt or nothing else is safe.
    Halt,
    /// Records were gone before they could be read, or a target lost some that it had acknowledged.
    Gap,
    /// A stop ran out of time. What was safe is committed.
    DrainTimeout,
}

impl EngineError {
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string().into() }
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl From<ClientError> for EngineError {
    fn from(error: ClientError) -> Self {
        Self::new(ErrorKind::Cluster, error)
    }
}
