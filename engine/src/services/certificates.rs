//! Certificates and keys, from PEM files and the system's store.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use pem::Pem;
use pkcs8::EncryptedPrivateKeyInfoRef;
use rustls::client::Resumption;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use weir_config::{Identity, Secret, ServerTls, Tls};

use super::CredentialError;

const CONVERT_KEY: &str = "convert it with `openssl pkcs8 -topk8 -v2 aes-256-cbc`";

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, but the alternative takes minutes to build")]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// Built from the files as they are now, so that rotation needs no restart.
pub fn client_config(tls: &Tls) -> Result<Arc<ClientConfig>, CredentialError> {
    let builder = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .expect("ring has TLS 1.2 and 1.3")
        .with_root_certificates(root_store(tls.ca_file.as_deref())?);
    let mut config = match &tls.identity {
        None => builder.with_no_client_auth(),
        Some(identity) => builder
            .with_client_auth_cert(certificates(&identity.cert_file)?, private_key(identity)?)
            .map_err(|error| explain_unusable(identity, &error))?,
    };
    // Each config serves one connection, so there is nothing to resume.
    config.resumption = Resumption::disabled();
    Ok(Arc::new(config))
}

pub fn server_config(
    ServerTls { identity, client_ca_file, takes_any_client }: &ServerTls,
) -> Result<Arc<ServerConfig>, CredentialError> {
    let verifier = match client_ca_file {
        None => WebPkiClientVerifier::no_client_auth(),
        Some(path) => {
            let builder = WebPkiClientVerifier::builder_with_provider(root_store(Some(path))?.into(), provider());
            let builder = if *takes_any_client { builder.allow_unauthenticated() } else { builder };
            builder.build().map_err(|error| CredentialError(format!("{path:?} cannot vouch for clients: {error}")))?
        }
    };
    let mut config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .expect("ring has TLS 1.2 and 1.3")
        .with_client_cert_verifier(verifier)
        .with_single_cert(certificates(&identity.cert_file)?, private_key(identity)?)
        .map_err(|error| explain_unusable(identity, &error))?;
    // A resumed session would skip the check of a certificate that has since expired.
    (config.session_storage, config.send_tls13_tickets) = (Arc::new(NoServerSessionStorage {}), 0);
    Ok(Arc::new(config))
}

fn root_store(ca_file: Option<&Path>) -> Result<RootCertStore, CredentialError> {
    let mut store = RootCertStore::empty();
    match (store.add_parsable_certificates(roots(ca_file)?), ca_file) {
        ((0, _), Some(path)) => Err(CredentialError(format!("{path:?} holds no valid certificate"))),
        _ => Ok(store),
    }
}

/// The certificates to trust: those in `ca_file` alone, or else the system's.
pub fn roots(ca_file: Option<&Path>) -> Result<Vec<CertificateDer<'static>>, CredentialError> {
    static SYSTEM: OnceLock<Vec<CertificateDer<'static>>> = OnceLock::new();
    if let Some(path) = ca_file {
        return certificates(path);
    }
    match SYSTEM.get_or_init(|| rustls_native_certs::load_native_certs().certs).as_slice() {
        [] => Err(CredentialError("this system has no root certificates; install them, or set `ca_file`".into())),
        roots => Ok(roots.to_vec()),
    }
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, CredentialError> {
    let sections = read_pem(path)?.into_iter().filter(|section| section.tag() == "CERTIFICATE");
    let certificates: Vec<_> = sections.map(|section| section.into_contents().into()).collect();
    if certificates.is_empty() {
        return Err(CredentialError(format!("{path:?} has no `BEGIN CERTIFICATE` section")));
    }
    Ok(certificates)
}

fn private_key(identity: &Identity) -> Result<PrivateKeyDer<'static>, CredentialError> {
    let path = &identity.key_file;
    let fail = |problem: &str| CredentialError(format!("{path:?} {problem}"));
    let section = read_pem(path)?.into_iter().find(|section| section.tag().ends_with("PRIVATE KEY"));
    let section = section.ok_or_else(|| fail("has no `BEGIN PRIVATE KEY` section"))?;
    if section.headers().get("DEK-Info").is_some() {
        return Err(fail(&format!("is encrypted in OpenSSL's legacy form; {CONVERT_KEY}")));
    }
    let contents = section.contents().to_vec();
    match section.tag() {
        "PRIVATE KEY" => Ok(PrivateKeyDer::Pkcs8(contents.into())),
        "RSA PRIVATE KEY" => Ok(PrivateKeyDer::Pkcs1(contents.into())),
        "EC PRIVATE KEY" => Ok(PrivateKeyDer::Sec1(contents.into())),
        "ENCRYPTED PRIVATE KEY" => {
            let password =
                identity.key_password.as_ref().ok_or_else(|| fail("is encrypted; set `tls.key_password`"))?;
            let encrypted = EncryptedPrivateKeyInfoRef::try_from(contents.as_slice()).ok();
            let encrypted = encrypted.filter(|key| key.encryption_algorithm.pbes2().is_some());
            let encrypted = encrypted.ok_or_else(|| fail(&format!("is not encrypted with PBES2; {CONVERT_KEY}")))?;
            let key = encrypted.decrypt(password.reread()?.expose());
            let key = key.map_err(|_| fail("cannot be decrypted; check `tls.key_password`"))?;
            Ok(PrivateKeyDer::Pkcs8(key.as_bytes().to_vec().into()))
        }
        _ => Err(fail("holds a key in a form other than PKCS#8, PKCS#1 or SEC1")),
    }
}

/// The parser's own errors can quote the file, so none is passed on.
fn read_pem(path: &Path) -> Result<Vec<Pem>, CredentialError> {
    let text = Secret::from_file(path).map_err(|error| match error.cause.raw_os_error() {
        Some(_) => CredentialError::from(error),
        None => CredentialError(format!("{error}; Weir takes PEM, so convert a JKS, PKCS#12 or DER file first")),
    })?;
    pem::parse_many(text.expose()).map_err(|_| CredentialError(format!("{path:?} is not valid PEM")))
}

fn explain_unusable(Identity { cert_file, key_file, .. }: &Identity, error: &rustls::Error) -> CredentialError {
    CredentialError(match error {
        rustls::Error::InconsistentKeys(_) => {
            format!("{key_file:?} is not the key of the first certificate in {cert_file:?}")
        }
        rustls::Error::InvalidCertificate(_) => {
            format!("{cert_file:?} is not a valid X.509 version 3 certificate; issue it again with an extension")
        }
        _ => format!("{key_file:?} is not a key that Weir can use: RSA of 2048 to 4096 bits, P-256, P-384 or Ed25519"),
    })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::services::testing::Authority;

    fn error(tls: &Tls) -> String {
        client_config(tls).expect_err("the files are unusable").to_string()
    }

    #[test]
    fn files_may_have_a_bom_crlf_comments_and_both_parts_in_one() {
        let authority = Authority::new();
        let mut tls = authority.mutual("weir");
        let identity = tls.identity.as_mut().unwrap();
        let read = |path| fs::read_to_string(path).unwrap();
        let both = format!("\u{feff}{}\nBag Attributes\n\n{}\n", read(&identity.key_file), read(&identity.cert_file));
        identity.key_file = authority.file("both.pem", both.replace('\n', "\r\n"));
        identity.cert_file = identity.key_file.clone();
        tls.ca_file = Some(identity.key_file.clone());
        assert!(client_config(&tls).unwrap().client_auth_cert_resolver.has_certs());
    }

    #[test]
    fn an_encrypted_key_needs_its_password() {
        let authority = Authority::new();
        let mut tls = authority.mutual("weir");
        let key_file = tls.identity.as_ref().unwrap().key_file.clone();
        let key = pem::parse(fs::read(&key_file).unwrap()).unwrap();
        let scheme =
            pkcs8::pkcs5::pbes2::Parameters::generate_pbkdf2_sha256_aes256cbc(2048, &[7; 16], [9; 16]).unwrap();
        let key = pkcs8::PrivateKeyInfoRef::try_from(key.contents()).unwrap();
        let encrypted = key.encrypt_with_params(scheme, "open sesame").unwrap();
        fs::write(key_file, Pem::new("ENCRYPTED PRIVATE KEY", encrypted.as_bytes()).to_string()).unwrap();

        assert!(error(&tls).ends_with("is encrypted; set `tls.key_password`"));
        tls.identity.as_mut().unwrap().key_password = Some(Secret::new("open barley"));
        assert!(error(&tls).ends_with("cannot be decrypted; check `tls.key_password`"));
        tls.identity.as_mut().unwrap().key_password = Some(Secret::new("open sesame"));
        assert!(client_config(&tls).is_ok());
    }

    #[test]
    fn each_kind_of_wrong_key_file_is_named() {
        let authority = Authority::new();
        let other_key = fs::read(authority.mutual("other").identity.unwrap().key_file).unwrap();
        let section = |tag, body| format!("-----BEGIN {tag}-----\n{body}\n-----END {tag}-----\n").into_bytes();
        let legacy = section("RSA PRIVATE KEY", "Proc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00\n\nAAAA");
        for (contents, expected) in [
            (other_key, "is not the key of the first certificate"),
            (Vec::new(), "has no `BEGIN PRIVATE KEY` section"),
            (vec![0xfe, 0xed, 0xfe, 0xed], "convert a JKS, PKCS#12 or DER file first"),
            (legacy, "legacy form; convert it with `openssl pkcs8"),
            (section("PRIVATE KEY", "planted!"), "is not valid PEM"),
            (section("PRIVATE KEY", "AAAA"), "is not a key that Weir can use"),
        ] {
            let tls = authority.mutual("weir");
            fs::write(&tls.identity.as_ref().unwrap().key_file, contents).unwrap();
            let error = error(&tls);
            assert!(error.contains(expected) && !error.contains("planted"), "{error}");
        }
    }

    #[test]
    fn a_ca_file_without_certificates_trusts_nothing_else() {
        let authority = Authority::new();
        let tls = Tls { ca_file: Some(authority.file("empty.pem", "\n")), identity: None };
        assert!(error(&tls).ends_with("has no `BEGIN CERTIFICATE` section"));
    }
}
