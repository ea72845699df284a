//! A broker with a listener for each way to connect.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use local_kafka::{Listener, Options};
use tempfile::TempDir;
use weir_tests::{Config, Kafka, Scene};

use super::PLANTED;

/// TLS with no login.
pub const TLS: &str = "TLS";
/// TLS with a client certificate.
pub const MUTUAL: &str = "MUTUAL";
/// TLS, under an advertised name that the certificate lacks.
pub const MISNAMED: &str = "MISNAMED";
/// TLS and every mechanism.
pub const LOGIN: &str = "LOGIN";
/// The same, with sessions of three seconds.
pub const BRIEF: &str = "BRIEF";
/// SCRAM-SHA-512 alone, without TLS.
pub const SCRAM: &str = "SCRAM";

pub const KEY_PASSWORD: &str = "planted key";

/// `weir` may do anything. The others can log in with PLAIN, and may do only what a test grants them.
const USERS: [&str; 4] = ["weir", "newcomer", "revoked", "transactor"];

pub struct Secured {
    pub kafka: Kafka,
    pub password: String,
    folder: TempDir,
}

impl Secured {
    pub fn shared() -> &'static Self {
        static BROKER: LazyLock<Secured> = LazyLock::new(|| Secured::start("shared"));
        &BROKER
    }

    /// A broker with an authority and a password of its own.
    pub fn start(name: &str) -> Self {
        let password = format!("{PLANTED} {name}+/~");
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        issue_certificates(folder.path());
        Self { kafka: Kafka::start(options(folder.path(), &password)), password, folder }
    }

    /// Replaces the authority and all certificates. The broker takes them up when it restarts.
    pub fn rotate_certificates(&self) {
        issue_certificates(self.folder.path());
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Replaces a file in one step, as a secret store does.
    pub fn publish(&self, name: &str, contents: &str) -> PathBuf {
        let draft = self.file(&format!("{name}.new"));
        fs::write(&draft, contents).unwrap();
        fs::rename(draft, self.file(name)).unwrap();
        self.file(name)
    }

    pub fn scene(&self) -> Scene<'_> {
        Scene::between(&self.kafka, &self.kafka, 2)
    }

    /// Points a cluster of `config` at a listener, with TLS if that has it, and then these further keys.
    pub fn connect(&self, config: &Config, cluster: &str, listener: &str, keys: &str) -> Config {
        let config = config.cluster(cluster, &[self.kafka.address(1, listener)]);
        let tls = if listener == SCRAM { String::new() } else { format!("tls.ca_file = {:?}", self.file("ca.pem")) };
        config.with(&format!("[clusters.{cluster}]\n{tls}\n{keys}"))
    }

    /// The config of a scene on this broker alone.
    pub fn config(&self, scene: &Scene, listener: &str, keys: &str) -> Config {
        self.connect(&scene.config(), "source", listener, keys)
    }

    pub fn login(&self, mechanism: &str, user: &str) -> String {
        format!("sasl = {{ mechanism = {mechanism:?}, username = {user:?}, password = {:?} }}", self.password)
    }

    pub fn identity(&self, key: &str) -> String {
        format!("tls.cert_file = {:?}\ntls.key_file = {:?}", self.file("weir.pem"), self.file(key))
    }
}

fn options(folder: &Path, password: &str) -> Options {
    let mut options = Options::default()
        .listener(Listener::new(TLS, "SSL"))
        .listener(Listener::new(MUTUAL, "SSL"))
        .listener(Listener::new(MISNAMED, "SSL").advertised_host("localhost"))
        .listener(Listener::new(LOGIN, "SASL_SSL"))
        .listener(Listener::new(BRIEF, "SASL_SSL"))
        .listener(Listener::new(SCRAM, "SASL_PLAINTEXT"))
        .property("num.network.threads", 1)
        .property("ssl.keystore.type", "PEM")
        .property("ssl.keystore.location", folder.join("keystore.pem").display())
        .property("ssl.truststore.type", "PEM")
        .property("ssl.truststore.location", folder.join("ca.pem").display())
        .property("listener.name.mutual.ssl.client.auth", "required")
        .property("listener.name.mutual.ssl.enabled.protocols", "TLSv1.3")
        .property("listener.name.tls.ssl.enabled.protocols", "TLSv1.2")
        .property("listener.name.brief.connections.max.reauth.ms", 3000)
        .property("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer")
        .property("super.users", "User:ANONYMOUS;User:weir;User:CN=weir");

    let plain_users = USERS.map(|user| format!("user_{user}={password:?}")).join(" ");
    let mechanisms = [
        ("SCRAM-SHA-512", "scram.ScramLoginModule required".to_owned()),
        ("SCRAM-SHA-256", "scram.ScramLoginModule required".to_owned()),
        ("PLAIN", format!("plain.PlainLoginModule required {plain_users}")),
        ("OAUTHBEARER", "oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub=\"broker\"".into()),
    ];
    for (listener, offered) in [(LOGIN, &mechanisms[..]), (BRIEF, &mechanisms[..]), (SCRAM, &mechanisms[..1])] {
        let key = |rest: &str| format!("listener.name.{listener}.{rest}").to_lowercase();
        let names: Vec<_> = offered.iter().map(|(name, _)| *name).collect();
        options = options.property(key("sasl.enabled.mechanisms"), names.join(","));
        for (name, module) in offered {
            let module = format!("org.apache.kafka.common.security.{module};");
            options = options.property(key(&format!("{name}.sasl.jaas.config")), module);
        }
    }
    ["SCRAM-SHA-256", "SCRAM-SHA-512"].iter().fold(options, |options, name| {
        options.format_arguments(["--add-scram".into(), format!("{name}=[name=weir,password={password}]")])
    })
}

/// With OpenSSL, so that the files are what an operator would have.
pub fn issue_certificates(folder: &Path) {
    let openssl = |arguments: &str| {
        let mut command = Command::new("openssl");
        command.args(arguments.split_whitespace()).env("PASSWORD", KEY_PASSWORD).current_dir(folder);
        let output = command.output().expect("openssl is installed");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    };
    let issue = |name: &str, key: &str, extra: &str| {
        openssl(&format!("req -x509 -noenc -newkey {key} -subj /CN={name} -keyout {name}.key -out {name}.pem {extra}"));
    };
    let (curve, leaf) =
        ("ec -pkeyopt ec_paramgen_curve:P-256", "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE");
    issue("ca", curve, "");
    issue("stranger", curve, "");
    issue("broker", curve, &format!("{leaf} -addext subjectAltName=IP:127.0.0.1"));
    issue("weir", "rsa:2048", leaf);
    openssl("pkcs8 -topk8 -in weir.key -out encrypted.key -passout env:PASSWORD");
    openssl("rsa -traditional -in weir.key -out traditional.key");
    let keystore = ["broker.key", "broker.pem"].map(|name| fs::read(folder.join(name)).unwrap()).concat();
    fs::write(folder.join("keystore.pem"), keystore).unwrap();
}
