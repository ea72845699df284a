//! SASL, TLS, permissions and tokens.

use std::process::Command;

use tempfile::TempDir;

use super::Listener;

/// A listener on which `ada`, who has a password, may send, and `bob`, who has a certificate, may receive.
fn guarded() -> (Listener, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost";
    for (name, signer) in [("ca", ""), ("stranger", ""), ("localhost", signed), ("bob", signed)] {
        let request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256";
        let arguments = format!("{request} -subj /O=tests/CN={name} -keyout {name}.key -out {name}.pem {signer}");
        let made = Command::new("openssl").args(arguments.split_whitespace()).current_dir(&folder).output().unwrap();
        assert!(made.status.success(), "{made:?}");
    }
    let (listener, path) = (Listener::new(1), folder.path().display());
    let keys = format!(
        "anonymous = false
        users = [{{ name = 'ada', password = 'secret' }}]
        token_key = 'a key of thirty-two bytes or more'
        tls = {{ cert_file = '{path}/localhost.pem', key_file = '{path}/localhost.key', client_ca_file = '{path}/ca.pem' }}
        addresses = [{{ address = {:?}, start = 'earliest', send = 'ada', receive = ['bob'] }}]",
        listener.scene.source.name
    );
    (listener.with(&keys), folder)
}

#[test]
fn only_right_credentials_get_in_and_only_as_far_as_they_may() {
    let (listener, folder) = guarded();
    let weir = listener.start();
    listener.spawn("logins.permissions", &[folder.path().to_str().unwrap()]).finish();
    weir.stop().exits(0).never_shows("secret").never_shows("thirty-two");
    assert_eq!(listener.scene.source.written(), 1);
}

#[test]
fn a_token_ends_its_connection_unless_it_is_renewed() {
    let (listener, folder) = guarded();
    let _weir = listener.start();
    listener.spawn("logins.tokens", &[folder.path().to_str().unwrap()]).finish();
    assert_eq!(listener.scene.source.read()[0].text(), "renewed");
}
