//! How Weir reaches a cluster and logs in to it. Every path is already resolved against the config's folder.

use std::path::PathBuf;

use crate::{Mechanism, Secret};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tls {
    /// PEM certificates to trust; `None` for the system's roots.
    pub ca_file: Option<PathBuf>,
    pub identity: Option<Identity>,
}

/// The client's side of mutual TLS.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub cert_file: PathBuf,
    pub key_file: PathBuf,
    pub key_password: Option<Secret>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Sasl {
    Plain(Login),
    ScramSha256(Login),
    ScramSha512(Login),
    OAuthBearer(OAuth),
    AwsMskIam(AwsIam),
}

impl Sasl {
    pub fn mechanism(&self) -> Mechanism {
        match self {
            Self::Plain(_) => Mechanism::Plain,
            Self::ScramSha256(_) => Mechanism::ScramSha256,
            Self::ScramSha512(_) => Mechanism::ScramSha512,
            Self::OAuthBearer(_) => Mechanism::OAuthBearer,
            Self::AwsMskIam(_) => Mechanism::AwsMskIam,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Login {
    /// A secret too, since some services use an API key as the name.
    pub username: Secret,
    pub password: Secret,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OAuth {
    pub token: TokenSource,
    /// SASL extensions (KIP-342), already checked against RFC 7628.
    pub extensions: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TokenSource {
    /// `token` or `token_file`.
    Given(Secret),
    Oidc(Oidc),
}

/// The OAuth client credentials grant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Oidc {
    /// Starts with `https://`, or with `http://` on a loopback host.
    pub token_url: String,
    pub client_id: String,
    pub client_secret: Secret,
    pub scope: Option<String>,
    /// PEM certificates to trust for `token_url`; `None` for the system's roots.
    pub ca_file: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AwsIam {
    pub region: String,
    /// `None` for the standard AWS sources.
    pub keys: Option<AwsKeys>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AwsKeys {
    pub access_key_id: String,
    pub secret_access_key: Secret,
    pub session_token: Option<Secret>,
}
