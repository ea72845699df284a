//! Work that blocks on files and other servers. It runs offloaded, and never on a worker.

pub(crate) mod aws;
pub(crate) mod certificates;
mod expiring;
pub(crate) mod http;
mod http_client;
pub(crate) mod oidc;
pub(crate) mod quote;
#[cfg(test)]
pub(crate) mod testing;

/// Why a certificate, key or token could not be had. It names the fix, and holds no secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub(crate) struct CredentialError(String);

impl From<weir_config::SecretError> for CredentialError {
    fn from(error: weir_config::SecretError) -> Self {
        Self(error.to_string())
    }
}
