//! Each way to connect, and each way to get it wrong.

use weir_tests::{Config, Scene, Weir};

use super::broker::{KEY_PASSWORD, LOGIN, MISNAMED, MUTUAL, SCRAM, Secured, TLS};
use super::tokens::{CLIENT_SECRET, Issuer, token};
use super::{assert_check_names, assert_copies, assert_discreet, traced};

#[track_caller]
fn assert_connects(listener: &str, keys: &str) {
    let broker = Secured::shared();
    let scene = broker.scene();
    assert_copies(&scene, &broker.config(&scene, listener, keys));
}

/// Checks that both `run` and `check --connect` fail, and give `cause`.
#[track_caller]
fn assert_refused(config: &Config, cause: &str) {
    let config = config.with("retry.attempts = 2");
    assert_discreet(traced("run", &config, &[]).wait().exits(1).logs(cause));
    assert_check_names(&config, cause);
}

#[test]
fn tls_1_2() {
    assert_connects(TLS, "");
}

#[test]
fn the_systems_roots_are_used_without_a_ca_file() {
    let broker = Secured::shared();
    let scene = broker.scene();
    let config = broker.config(&scene, TLS, "").with("clusters.source.tls = true");
    let roots = broker.file("ca.pem");
    Weir::spawn_with("check", &config, &["--connect"], &[("SSL_CERT_FILE", roots.to_str().unwrap())]).wait().exits(0);
    assert_check_names(&config, "set `tls.ca_file`");
}

#[test]
fn mutual_tls_with_each_form_of_key() {
    let broker = Secured::shared();
    assert_connects(MUTUAL, &broker.identity("weir.key"));
    assert_connects(MUTUAL, &broker.identity("traditional.key"));
    assert_connects(MUTUAL, &format!("{}\ntls.key_password = {KEY_PASSWORD:?}", broker.identity("encrypted.key")));
}

#[test]
fn plain() {
    assert_connects(LOGIN, &Secured::shared().login("plain", "weir"));
}

#[test]
fn scram_sha_256() {
    assert_connects(LOGIN, &Secured::shared().login("scram-sha-256", "weir"));
}

#[test]
fn scram_sha_512_with_and_without_tls() {
    assert_connects(LOGIN, &Secured::shared().login("scram-sha-512", "weir"));
    assert_connects(SCRAM, &Secured::shared().login("scram-sha-512", "weir"));
}

#[test]
fn oauth_with_a_token_file() {
    let file = Secured::shared().publish("token", &format!("{}\r\n", token(3600)));
    assert_connects(
        LOGIN,
        &format!("sasl = {{ mechanism = 'oauthbearer', token_file = {file:?}, extensions.pool = 'a' }}"),
    );
}

#[test]
fn oauth_with_client_credentials_asks_once_for_all_connections() {
    let issuer = Issuer::start(3600);
    assert_connects(LOGIN, &issuer.login(CLIENT_SECRET));
    assert_eq!(issuer.issued.get(), 1);
}

#[test]
fn each_cluster_has_its_own_authority_and_login() {
    let (source, target) = (Secured::shared(), Secured::start("second"));
    let scene = Scene::between(&source.kafka, &target.kafka, 2);
    let config = source.connect(&scene.config(), "source", LOGIN, &source.login("plain", "weir"));
    assert_refused(&target.connect(&config, "target", LOGIN, &source.login("plain", "weir")), "check `sasl.username`");
    assert_copies(&scene, &target.connect(&config, "target", LOGIN, &target.login("scram-sha-512", "weir")));
}

#[test]
fn a_wrong_login_fails_with_the_cause() {
    let broker = Secured::shared();
    let scene = broker.scene();
    let wrong = |mechanism| broker.login(mechanism, "weir").replace("shared", "wrong");
    let expired = format!("sasl = {{ mechanism = 'oauthbearer', token = {:?} }}", token(-600));
    for (listener, keys, cause) in [
        (LOGIN, wrong("plain"), "check `sasl.username` and `sasl.password`"),
        (LOGIN, wrong("scram-sha-256"), "check `sasl.username` and `sasl.password`"),
        (LOGIN, expired, "check the token's expiry"),
        (LOGIN, Issuer::start(60).login("planted-wrong"), "invalid_client"),
        (LOGIN, String::new(), "set `sasl`"),
        (SCRAM, broker.login("scram-sha-256", "weir"), "does not offer SCRAM-SHA-256, but \"SCRAM-SHA-512\""),
        (TLS, broker.login("plain", "weir"), "takes no SASL login"),
    ] {
        assert_refused(&broker.config(&scene, listener, &keys), cause);
    }
}

#[test]
fn a_wrong_certificate_name_or_port_fails_with_the_cause() {
    let broker = Secured::shared();
    let scene = broker.scene();
    let tls = broker.config(&scene, TLS, "");
    let by_name = [format!("localhost:{}", broker.kafka.port(1, TLS))];
    let stranger =
        broker.identity("weir.key").replace("/weir.pem", "/stranger.pem").replace("/weir.key", "/stranger.key");
    for (config, cause) in [
        (tls.cluster("source", &by_name), "is not valid for this host name"),
        (tls.with(&format!("clusters.source.tls.ca_file = {:?}", broker.file("stranger.pem"))), "set `tls.ca_file`"),
        (tls.cluster("source", &broker.kafka.brokers()), "check that this port uses TLS"),
        (scene.config().cluster("source", &[broker.kafka.address(1, TLS)]), "`tls`"),
        (broker.config(&scene, MUTUAL, ""), "`tls.cert_file`"),
        (broker.config(&scene, MUTUAL, &stranger), "`tls.cert_file`"),
        (broker.config(&scene, MUTUAL, &broker.identity("encrypted.key")), "set `tls.key_password`"),
    ] {
        assert_refused(&config, cause);
    }
}

#[test]
fn a_brokers_advertised_name_is_checked_too() {
    let broker = Secured::shared();
    assert_refused(&broker.config(&broker.scene(), MISNAMED, ""), "is not valid for this host name");
}

#[test]
fn the_manuals_examples_are_valid() {
    let broker = Secured::shared();
    broker.publish("secret", "planted\n");
    let manual = include_str!("../../../docs/SECURITY.md");
    let examples = manual.split("```toml\n").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let examples = examples.collect::<String>().replace("/etc/weir/", broker.file("").to_str().unwrap());
    assert!(examples.contains("[clusters."));
    Weir::spawn("check", &broker.scene().config().with(&examples), &[]).wait().exits(0);
}
