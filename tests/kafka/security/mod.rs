//! TLS, logins and permissions. Weir uses the secured listeners, and librdkafka judges through the plain one.

mod broker;
mod logins;
mod permissions;
mod rotation;
mod sandbox;
mod tokens;

use weir_tests::{Config, Outcome, Scene, Weir, numbered};

pub use broker::issue_certificates;

/// In every password and client secret.
const PLANTED: &str = "planted";

/// Starts `weir` with every log line on.
fn traced(command: &str, config: &Config, arguments: &[&str]) -> Weir {
    Weir::spawn_with(command, config, arguments, &[("WEIR_LOG", "trace")])
}

#[track_caller]
fn assert_discreet(outcome: Outcome) -> Outcome {
    let (token_start, key_start) = ("eyJhb", "PRIVATE KEY");
    [PLANTED, token_start, key_start, "Basic "].into_iter().fold(outcome, Outcome::never_shows)
}

/// Checks that `config` copies new records, and shows no secret while it does.
#[track_caller]
fn assert_copies(scene: &Scene, config: &Config) -> Outcome {
    let records = numbered(0..2000, scene.source.partitions());
    scene.source.write(&records);
    let outcome = assert_discreet(traced("run", config, &["--until-end"]).wait().exits(0));
    scene.assert_delivered(&records);
    outcome
}

/// Checks that `weir check --connect` fails and gives `cause`.
#[track_caller]
fn assert_check_names(config: &Config, cause: &str) {
    // Logs are left out, so that it is the report itself which names the cause.
    let outcome = Weir::spawn_with("check", config, &["--connect"], &[("WEIR_LOG", "off")]).wait().exits(1);
    let Outcome { output, log, .. } = assert_discreet(outcome);
    assert!(output.contains(cause) || log.contains(cause), "the report lacks `{cause}`:\n{output}");
}
