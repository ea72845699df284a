//! Certificates and servers for tests.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::{Arc, mpsc};

use rcgen::{BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig, ServerConnection, StreamOwned};
use tempfile::TempDir;
use weir_config::{Identity, Tls};

use super::certificates::provider;

/// A certificate authority, and a folder for what it issues.
pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    folder: TempDir,
}

impl Authority {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, folder.path().to_str().unwrap());
        Self { issuer: CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap(), folder }
    }

    pub fn file(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.folder.path().join(name);
        std::fs::write(&path, contents).unwrap();
        path
    }

    /// Settings that trust this authority.
    pub fn tls(&self) -> Tls {
        Tls { ca_file: Some(self.file("ca.pem", self.issuer.pem())), identity: None }
    }

    /// Settings that also present a new certificate.
    pub fn mutual(&self, name: &str) -> Tls {
        let (certificate, key) = self.issue(name);
        let cert_file = self.file(&format!("{name}.pem"), certificate.pem());
        let key_file = self.file(&format!("{name}.key"), key.serialize_pem());
        Tls { identity: Some(Identity { cert_file, key_file, key_password: None }), ..self.tls() }
    }

    pub fn server(&self, name: &str, mutual: bool) -> Arc<ServerConfig> {
        let mut roots = RootCertStore::empty();
        roots.add(self.issuer.der().clone()).unwrap();
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider());
        let verifier = if mutual { verifier } else { verifier.allow_unauthenticated() };
        let (certificate, key) = self.issue(name);
        let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions().unwrap();
        let builder = builder.with_client_cert_verifier(verifier.build().unwrap());
        builder.with_single_cert(vec![certificate.into()], key.into()).unwrap().into()
    }

    fn issue(&self, name: &str) -> (Certificate, KeyPair) {
        let key = KeyPair::generate().unwrap();
        (CertificateParams::new([name.to_owned()]).unwrap().signed_by(&key, &self.issuer).unwrap(), key)
    }
}

/// Gives each of its answers once, on loopback.
pub struct HttpServer {
    pub url: String,
    requests: mpsc::Receiver<String>,
}

impl HttpServer {
    pub fn start(answers: &[(u16, &str)], tls: Option<Arc<ServerConfig>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr().unwrap());
        let render = |(status, body): &(u16, &str)| {
            format!("HTTP/1.1 {status} X\r\nlocation: /moved\r\ncontent-length: {}\r\n\r\n{body}", body.len())
        };
        let answers: Vec<_> = answers.iter().map(render).collect();
        let (report, requests) = mpsc::channel();
        std::thread::spawn(move || {
            for (answer, stream) in answers.iter().zip(listener.incoming().map(Result::unwrap)) {
                let request = match tls.clone() {
                    Some(tls) => serve(StreamOwned::new(ServerConnection::new(tls).unwrap(), stream), answer),
                    None => serve(stream, answer),
                };
                let _ = report.send(request.unwrap_or_default());
            }
        });
        Self { url, requests }
    }

    pub fn next_request(&self) -> String {
        self.requests.recv().unwrap()
    }
}

fn serve(mut stream: impl Read + Write, answer: &str) -> io::Result<String> {
    let (mut reader, mut request) = (BufReader::new(&mut stream), String::new());
    while reader.read_line(&mut request)? > 2 {}
    let body_bytes = request.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    reader.take(body_bytes.unwrap_or(0)).read_to_string(&mut request)?;
    stream.write_all(answer.as_bytes())?;
    Ok(request)
}
