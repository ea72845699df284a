//! A listener's side of TLS.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_rustls::TlsAcceptor;
use futures_rustls::server::TlsStream;
use rustls::ServerConfig;
use rustls::pki_types::CertificateDer;
use weir_config::ServerTls;

use crate::host::{Host, Stream};
use crate::services::CredentialError;
use crate::services::certificates::server_config;

/// The files are read again for a connection that comes after this long, so that rotation needs no restart.
const REREAD_GAP: Duration = Duration::from_secs(10);

/// Secures the connections of one listener, or passes them on as they are if it has no TLS.
#[derive(Clone)]
pub(crate) struct Acceptor(Option<Rc<Credentials>>);

struct Credentials {
    host: Rc<dyn Host>,
    files: ServerTls,
    current: RefCell<(Arc<ServerConfig>, Instant)>,
}

/// A client's stream, and its certificate if one was asked for and verified.
pub(crate) type Secured = (Box<dyn Stream>, Option<CertificateDer<'static>>);

impl Acceptor {
    pub async fn new(host: Rc<dyn Host>, tls: Option<ServerTls>) -> Result<Self, CredentialError> {
        let Some(files) = tls else { return Ok(Self(None)) };
        let current = RefCell::new((read(&host, &files).await?, host.now()));
        Ok(Self(Some(Rc::new(Credentials { host, files, current }))))
    }

    /// A silent client keeps this waiting, so the caller sets a limit.
    pub async fn secure(&self, stream: Box<dyn Stream>) -> io::Result<Secured> {
        let Some(credentials) = &self.0 else { return Ok((stream, None)) };
        let stream = TlsAcceptor::from(credentials.config().await).accept(stream).await?;
        let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first).cloned();
        Ok((Box::new(stream), certificate))
    }
}

impl Credentials {
    async fn config(&self) -> Arc<ServerConfig> {
        let now = self.host.now();
        if now >= self.current.borrow().1 + REREAD_GAP {
            self.current.borrow_mut().1 = now;
            match read(&self.host, &self.files).await {
                Ok(config) => self.current.borrow_mut().0 = config,
                Err(error) => tracing::warn!("a listener keeps the certificates that it had: {error}"),
            }
        }
        self.current.borrow().0.clone()
    }
}

async fn read(host: &Rc<dyn Host>, files: &ServerTls) -> Result<Arc<ServerConfig>, CredentialError> {
    let files = files.clone();
    host.unblock(move || server_config(&files)).await
}

impl Stream for TlsStream<Box<dyn Stream>> {}
