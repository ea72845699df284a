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
    BINARY.get_or_init(|| env::var_os("WEIR_BINARY").map_or_else(|| build(profile, &["weir"]), PathBuf::from))
}

/// One of the library's examples: that which was built beside `WEIR_BINARY`, or else a fresh build.
pub fn example_binary(name: &str) -> PathBuf {
    let beside = env::var_os("WEIR_BINARY").map(|weir| Path::new(&weir).with_file_name("examples").join(name));
    beside.filter(|path| path.exists()).unwrap_or_else(|| build(Profile::Debug, &["weir-engine", "--example", name]))
}

/// `target` is a package, and what to build of it.
fn build(profile: Profile, target: &[&str]) -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--message-format=json-render-diagnostics", "--package"]).args(target);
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
