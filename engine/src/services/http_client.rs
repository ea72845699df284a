//! Requests to the servers that issue credentials.

use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use ureq::http::{Response, Uri};
use ureq::tls::{Certificate, TlsConfig};
use ureq::{Agent, Body};

use super::{CredentialError, certificates};

const TIMEOUT: Duration = Duration::from_secs(10);
const RESPONSE_BYTES_MAX: u64 = 1 << 20;

pub struct Endpoint {
    /// What errors call it. The URL's path and query are left out, since they can hold a secret.
    name: String,
    uri: Uri,
    agent: Agent,
}

pub struct Answer {
    pub status: u16,
    pub text: String,
}

impl Endpoint {
    pub fn new(role: &str, url: &str, ca_file: Option<&Path>) -> Result<Self, CredentialError> {
        let uri: Uri = url.parse().map_err(|_| CredentialError(format!("the URL of {role} is not valid")))?;
        // A redirect would carry the secret to a server that nobody named.
        let mut config = Agent::config_builder()
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_global(Some(TIMEOUT))
            .user_agent(concat!("weir/", env!("CARGO_PKG_VERSION")));
        if is_https(&uri) {
            let roots = certificates::roots(ca_file)?;
            let roots = roots.iter().map(|root| Certificate::from_der(root).to_owned());
            let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(certificates::provider());
            config = config.tls_config(tls.root_certs(roots.into()).build());
        }
        if !is_https(&uri) || is_loopback(&uri) {
            config = config.proxy(None);
        }
        let name = format!("{role} at {}", uri.host().unwrap_or_default());
        Ok(Self { name, uri, agent: config.build().into() })
    }

    /// Whether secrets sent here are encrypted or stay on this machine.
    pub fn is_private(&self) -> bool {
        is_https(&self.uri) || is_loopback(&self.uri)
    }

    pub fn address(&self) -> Option<IpAddr> {
        address(&self.uri)
    }

    pub fn get(&self, authorization: Option<&str>) -> Result<Answer, CredentialError> {
        let request = self.agent.get(&self.uri);
        self.read(
            authorization.into_iter().fold(request, |request, value| request.header("authorization", value)).call(),
        )
    }

    pub fn post(&self, authorization: Option<&str>, form: &[(&str, &str)]) -> Result<Answer, CredentialError> {
        let request = self.agent.post(&self.uri);
        let request = authorization.into_iter().fold(request, |request, value| request.header("authorization", value));
        self.read(request.send_form(form.iter().copied()))
    }

    /// An error that says what this server did.
    pub fn error(&self, what: &str) -> CredentialError {
        CredentialError(format!("{} {what}", self.name))
    }

    fn read(&self, response: Result<Response<Body>, ureq::Error>) -> Result<Answer, CredentialError> {
        let answer = response.and_then(|mut response| {
            let text = response.body_mut().with_config().limit(RESPONSE_BYTES_MAX).read_to_string()?;
            Ok(Answer { status: response.status().as_u16(), text })
        });
        answer.map_err(|error| self.error(&format!("cannot be used: {}", error.to_string().escape_debug())))
    }
}

fn is_https(uri: &Uri) -> bool {
    uri.scheme_str() == Some("https")
}

fn is_loopback(uri: &Uri) -> bool {
    uri.host() == Some("localhost") || address(uri).is_some_and(|address| address.is_loopback())
}

fn address(uri: &Uri) -> Option<IpAddr> {
    uri.host()?.trim_matches(['[', ']']).parse().ok()
}
