//! Builds Weir and its peers. The peers go in a cache outside the checkout.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::contender::Contender;

/// Builds `contender` if need be, and gives its program, or the folder of its jars.
pub fn build(contender: Contender) -> Result<PathBuf> {
    let (peers, cache) = peers_and_cache()?;
    match contender {
        Contender::Weir => workspace_program("weir"),
        Contender::Floor => workspace_program("weir-floor"),
        Contender::Rdkafka => rust_peer("rdkafka-loop", "", &peers, &cache),
        Contender::Rskafka => rust_peer("rskafka-loop", "", &peers, &cache),
        Contender::FranzGo => {
            let program = cache.join("franz-go-loop");
            let mut go = Command::new("go");
            run(go.args(["build", "-buildvcs=false", "-o"]).arg(&program).current_dir(peers.join("go")), "Go 1.27")?;
            Ok(program)
        }
        Contender::Streamforge => streamforge(&cache),
        Contender::Streams | Contender::MirrorMaker => java(&peers.join("java"), &cache.join("java")),
    }
}

pub fn amqp_bridge() -> Result<PathBuf> {
    let (peers, cache) = peers_and_cache()?;
    rust_peer("amqp-bridge", "amqp", &peers, &cache)
}

fn peers_and_cache() -> Result<(PathBuf, PathBuf)> {
    let cache = local_kafka::cache_directory()?.with_file_name("weir").join("perf");
    Ok((Path::new(env!("CARGO_MANIFEST_DIR")).join("peers"), cache))
}

/// Runs a build step, whose messages show only if it fails.
pub fn run(command: &mut Command, needs: &str) -> Result<Vec<u8>> {
    let failure = format!("{command:?} failed. It needs {needs}");
    let output = command.stdin(Stdio::null()).output().context(failure.clone())?;
    ensure!(
        output.status.success(),
        "{}\n{failure}",
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
    );
    Ok(output.stdout)
}

/// Cargo, without the variables that `cargo run` gave the harness: build scripts watch some, and would run again.
fn cargo() -> Command {
    let mut cargo = Command::new("cargo");
    for (name, _) in env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_")) {
            cargo.env_remove(name);
        }
    }
    cargo
}

fn workspace_program(package: &str) -> Result<PathBuf> {
    let mut cargo = cargo();
    cargo.args(["build", "--release", "--message-format=json-render-diagnostics", "--package", package]);
    let messages = run(cargo.current_dir(env!("CARGO_MANIFEST_DIR")), "a C compiler")?;
    let messages = serde_json::Deserializer::from_slice(&messages).into_iter::<serde_json::Value>().flatten();
    let programs = messages.filter_map(|message| message["executable"].as_str().map(PathBuf::from));
    programs.last().with_context(|| format!("cargo built no program for {package}"))
}

fn rust_peer(name: &str, features: &str, peers: &Path, cache: &Path) -> Result<PathBuf> {
    let mut cargo = cargo();
    cargo
        .args(["build", "--release", "--locked", "--bin", name, "--features", features, "--target-dir"])
        .arg(cache.join("rust"));
    run(cargo.current_dir(peers.join("rust")), "`apt-get install make libssl-dev pkg-config` or the like")?;
    Ok(cache.join("rust/release").join(name))
}

fn streamforge(cache: &Path) -> Result<PathBuf> {
    let root = cache.join("streamforge-1.0.0");
    let program = root.join("bin/streamforge");
    if !program.exists() {
        let needs = "`apt-get install cmake libclang-dev libcurl4-openssl-dev libsasl2-dev libssl-dev` or the like";
        let install = "install streamforge --version 1.0.0 --locked --bin streamforge --root";
        run(cargo().args(install.split(' ')).arg(root), needs)?;
    }
    Ok(program)
}

fn java(sources: &Path, jars: &Path) -> Result<PathBuf> {
    let is_newer = |source: &str, product: &str| {
        let modified = |path: PathBuf| path.metadata().and_then(|metadata| metadata.modified()).ok();
        modified(sources.join(source)) > modified(jars.join(product))
    };
    if is_newer("pom.xml", "StreamsPeer.class") || is_newer("StreamsPeer.java", "StreamsPeer.class") {
        let mut maven = Command::new("mvn");
        maven.args(["--batch-mode", "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies"]);
        run(maven.arg(format!("-DoutputDirectory={}", jars.display())).current_dir(sources), "Maven 3.10")?;
        let mut javac = Command::new("javac");
        javac
            .args(["--release", "25", "-cp"])
            .arg(jars.join("*"))
            .arg("-d")
            .arg(jars)
            .arg(sources.join("StreamsPeer.java"));
        run(&mut javac, "a JDK, 25 or later")?;
    }
    Ok(jars.into())
}
