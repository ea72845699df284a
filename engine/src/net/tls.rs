//! TLS over a host's stream, and what its failures mean.

use std::rc::Rc;

use futures::io::BufReader;
use futures_rustls::TlsConnector;
use futures_rustls::client::TlsStream;
use rustls::pki_types::ServerName;
use rustls::{AlertDescription, CertificateError, Error};
use weir_config::Tls;

use super::error::Fault;
use crate::host::{Host, Stream};
use crate::services::certificates::client_config;
use crate::services::quote::quote;

/// rustls reads 4 KiB at a time. One more copy, within the cache, costs far less than a system call for each.
const READ_AHEAD_BYTES: usize = 128 << 10;

/// How much is encrypted for one write.
const WRITE_AHEAD_BYTES: usize = 256 << 10;

/// rustls holds on to a record until the whole of it has come, and none is larger than this.
const RECORD_BYTES_MAX: usize = (16 << 10) + 2048 + 5;

/// Checks the broker's certificate against `name`, which is also sent for proxies to route on.
pub async fn secure(
    host: &Rc<dyn Host>,
    tls: &Tls,
    name: &str,
    stream: Box<dyn Stream>,
) -> Result<Box<dyn Stream>, Fault> {
    let name = ServerName::try_from(name.to_owned())
        .map_err(|_| Fault::Login("no certificate can be valid for this host name".into()))?;
    let tls = tls.clone();
    let connector = TlsConnector::from(host.unblock(move || client_config(&tls)).await?);
    let stream = BufReader::with_capacity(READ_AHEAD_BYTES, stream);
    match connector.connect_with(name, stream, |session| session.set_buffer_limit(Some(WRITE_AHEAD_BYTES))).await {
        Ok(stream) => Ok(Box::new(stream)),
        Err(error) => Err(Fault::from(error).hinting(" in the TLS handshake; check that this port uses TLS")),
    }
}

impl Stream for TlsStream<BufReader<Box<dyn Stream>>> {
    fn wake_at(&mut self, bytes: usize) {
        self.get_mut().0.get_mut().wake_at(bytes.saturating_sub(RECORD_BYTES_MAX));
    }
}

pub fn explain(error: &Error) -> Fault {
    use AlertDescription::*;
    match error {
        Error::InvalidCertificate(error) => Fault::Login(format!("its certificate {}", explain_certificate(error))),
        Error::AlertReceived(
            alert @ (BadCertificate
            | CertificateRequired
            | CertificateUnknown
            | CertificateExpired
            | CertificateRevoked
            | UnsupportedCertificate
            | UnknownCA
            | AccessDenied
            | DecryptError),
        ) => Fault::Login(format!(
            "it wants a client certificate that it trusts ({alert:?}); check `tls.cert_file` and `tls.key_file`"
        )),
        Error::AlertReceived(HandshakeFailure | ProtocolVersion | InsufficientSecurity)
        | Error::PeerIncompatible(_) => Fault::Login(format!(
            "the TLS handshake failed ({error}); Weir needs TLS 1.3, or 1.2 with ECDHE and an AEAD cipher, and the \
             server may need `tls.cert_file`"
        )),
        Error::InvalidMessage(_) => Fault::Tls(format!("{error}; check that this port uses TLS")),
        _ => Fault::Tls(error.to_string()),
    }
}

fn explain_certificate(error: &CertificateError) -> String {
    use CertificateError::*;
    match error {
        UnknownIssuer | BadSignature => {
            "is from an authority that Weir does not trust; set `tls.ca_file` to that authority's certificate".into()
        }
        NotValidForNameContext { presented, .. } => format!(
            "is not valid for this host name, but for {}; use a name that it has (for a broker, in `brokers` and in its \
             `advertised.listeners`), or add this one to its subject alternative names",
            quote(&presented.join(", "), &[])
        ),
        Expired | ExpiredContext { .. } => "has expired; renew it, or check this machine's clock".into(),
        NotValidYet | NotValidYetContext { .. } => "is not valid yet; check this machine's clock".into(),
        _ => format!("is refused ({error}); it must be an X.509 version 3 server certificate, and not a CA's own"),
    }
}
