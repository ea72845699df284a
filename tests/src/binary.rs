//! Finds the `weir` binary, building it if need be.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

#[derive(Clone, Copy, Debug)]
pub enum Profile {
    Debug,
    Release,
}

/// The binary that `WEIR_BINARY` names, or else a fresh build. The first call decides for the whole process.
pub fn weir_binary(profile: Profile) -> &'static Path {
    static BINARY: OnceLock<PathBuf> = OnceLock::new();
    BINARY.get_or_init(|| env::var_os("WEIR_BINARY").map_or_else(|| build(profile), PathBuf::from))
}

fn build(profile: Profile) -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--package", "weir", "--message-format=json-render-diagnostics"]);
    if matches!(profile, Profile::Release) {
        cargo.arg("--release");
    }
    // Cargo sets these for a test. Some build scripts watch them, and would run again on every other build.
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
            cargo.env_remove(name);
        }
    }
    let output = cargo.current_dir(env!("CARGO_MANIFEST_DIR")).stderr(Stdio::inherit()).output().expect("cargo runs");
    assert!(output.status.success(), "weir does not build");
    serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<serde_json::Value>()
        .filter_map(|message| Some(PathBuf::from(message.ok()?["executable"].as_str()?)))
        .last()
        .expect("cargo names the binary")
}
