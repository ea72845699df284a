//! Sessions that expire, and credentials that change, while records flow.

use std::time::Duration;

use weir_tests::{Config, Scene, Weir, eventually, until_still};

use super::assert_discreet;
use super::broker::{BRIEF, MUTUAL, Secured};
use super::tokens::{CLIENT_SECRET, Issuer, token};

const TOKEN_SECONDS: i64 = 6;

/// Runs `during` under load, and checks that records still flow after it, and that each arrives once.
pub fn under_load(scene: &Scene, config: &Config, during: impl FnOnce(&mut Weir)) {
    let mut weir = Weir::spawn_with("run", config, &[], &[("WEIR_LOG", "info,weir_engine::net=trace")]);
    let records = scene.source.feed(|| {
        weir.until("the first commit", || scene.group.progress() > 0);
        during(&mut weir);
        let written = scene.source.written();
        weir.until("later records", || scene.group.progress() > written);
    });
    scene.catch_up(&mut weir);
    assert_discreet(weir.stop().exits(0));
    scene.assert_delivered(&records);
}

fn renewals(weir: &Weir) -> usize {
    weir.log().matches("the session is renewed").count()
}

#[test]
fn sessions_are_renewed_on_open_connections() {
    let broker = Secured::shared();
    let scene = broker.scene();
    under_load(&scene, &broker.config(&scene, BRIEF, &broker.login("scram-sha-512", "weir")), |weir| {
        eventually("ten renewals", || renewals(weir) >= 10);
    });
}

#[test]
fn a_token_file_is_read_again_as_tokens_expire() {
    let broker = Secured::shared();
    let scene = broker.scene();
    let file = broker.publish("rotated", &token(3600));
    let login = format!("sasl = {{ mechanism = 'oauthbearer', token_file = {file:?} }}");
    under_load(&scene, &broker.config(&scene, BRIEF, &login), |weir| {
        let before = renewals(weir);
        eventually("ten renewals", || {
            broker.publish("rotated", &token(TOKEN_SECONDS));
            renewals(weir) >= before + 10
        });
        weir.until_logged("check the token's expiry");
        broker.publish("rotated", &token(3600));
    });
}

#[test]
fn issued_tokens_are_refreshed() {
    let (broker, issuer) = (Secured::shared(), Issuer::start(TOKEN_SECONDS));
    let scene = broker.scene();
    under_load(&scene, &broker.config(&scene, BRIEF, &issuer.login(CLIENT_SECRET)), |weir| {
        weir.until("a third token", || issuer.issued.get() >= 3);
    });
}

#[test]
fn a_login_that_stops_working_is_an_outage_until_its_file_is_mended() {
    let broker = Secured::shared();
    let scene = broker.scene();
    let file = broker.publish("password", &broker.password);
    let login = format!("sasl = {{ mechanism = 'scram-sha-256', username = 'weir', password_file = {file:?} }}");
    under_load(&scene, &broker.config(&scene, BRIEF, &login).with("retry.attempts = 3"), |weir| {
        broker.publish("password", "planted wrongly");
        weir.until_logged("refused the login");
        until_still("the copy to stop", Duration::from_secs(4), || scene.target.written());
        broker.publish("password", &broker.password);
    });
}

#[test]
fn the_authority_and_all_certificates_may_be_replaced() {
    let broker = Secured::start("rotating");
    let scene = broker.scene();
    under_load(&scene, &broker.config(&scene, MUTUAL, &broker.identity("weir.key")), |_| {
        broker.rotate_certificates();
        broker.kafka.stop(1).unwrap();
        broker.kafka.restart(1).unwrap();
    });
}
