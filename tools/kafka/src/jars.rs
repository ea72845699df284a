//! Kafka's jars, fetched from Maven Central into a per-user cache.

use std::env;
use std::fmt;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// A release of Apache Kafka.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Version {
    #[default]
    #[value(name = "4.4.0")]
    V4_4_0,
    #[value(name = "3.9.2")]
    V3_9_2,
    /// Runs with ZooKeeper.
    #[value(name = "2.8.2")]
    V2_8_2,
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::V4_4_0 => "4.4.0",
            Self::V3_9_2 => "3.9.2",
            Self::V2_8_2 => "2.8.2",
        })
    }
}

impl Version {
    pub(crate) fn needs_zookeeper(self) -> bool {
        self == Self::V2_8_2
    }

    /// The folder of this version's jars, which are fetched if the cache lacks them.
    pub fn jars(self) -> Result<PathBuf> {
        let version = self.to_string();
        let mut artifacts =
            vec![("org.apache.kafka", "kafka_2.13", &*version), ("org.slf4j", "slf4j-simple", "1.7.36")];
        if self == Self::default() {
            artifacts.push(("org.apache.kafka", "kafka-tools", &version));
        }
        maven_jars(&format!("kafka-{self}"), &artifacts)
    }
}

/// A group, an artifact and a version.
type Artifact<'a> = (&'a str, &'a str, &'a str);

/// The cache's folder `name`, with these jars and those that they need. They are fetched if the cache lacks it.
pub fn maven_jars(name: &str, artifacts: &[Artifact<'_>]) -> Result<PathBuf> {
    let cache = cache_directory()?;
    let jars = cache.join(name);
    if !jars.is_dir() {
        // One lock for all folders, since Maven's own repository is not safe for two writers.
        let lock = File::create(cache.join("fetch.lock"))?;
        lock.lock()?;
        if !jars.is_dir() {
            fetch(name, artifacts, &cache)?;
        }
    }
    Ok(jars)
}

fn fetch(name: &str, artifacts: &[Artifact<'_>], cache: &Path) -> Result<()> {
    eprintln!("Fetching {name} into {}", cache.display());
    let project = tempfile::tempdir_in(cache)?;
    fs::write(project.path().join("pom.xml"), pom(artifacts))?;
    let output = Command::new("mvn")
        .args(["--batch-mode", "--quiet", "--strict-checksums", "-DoutputDirectory=jars", "-DincludeScope=runtime"])
        .arg("org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies")
        .current_dir(project.path())
        .output()
        .context("cannot run `mvn`; install Maven (on Debian: apt-get install maven)")?;
    ensure!(
        output.status.success(),
        "Maven could not fetch {name}:\n{}{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
    // The folder appears whole or not at all, so an interrupted fetch starts again.
    Ok(fs::rename(project.path().join("jars"), cache.join(name))?)
}

fn pom(artifacts: &[Artifact<'_>]) -> String {
    let dependency = |(group, artifact, version): &Artifact<'_>| {
        format!(
            "<dependency><groupId>{group}</groupId><artifactId>{artifact}</artifactId>\
             <version>{version}</version></dependency>"
        )
    };
    let dependencies: String = artifacts.iter().map(dependency).collect();
    format!(
        "<project><modelVersion>4.0.0</modelVersion><groupId>local</groupId><artifactId>kafka</artifactId>\
         <version>1</version><dependencies>{dependencies}</dependencies></project>"
    )
}

/// `$XDG_CACHE_HOME/local-kafka`, or `~/.cache/local-kafka`. It is created if need be.
pub fn cache_directory() -> Result<PathBuf> {
    let directory = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .filter(|path| path.is_absolute())
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .context("there is no home directory to keep Kafka's jars in; set XDG_CACHE_HOME")?
        .join("local-kafka");
    fs::create_dir_all(&directory).with_context(|| format!("cannot create {}", directory.display()))?;
    Ok(directory)
}

/// `java` with a version's jars on its class path, confined to `cpus` unless that is empty.
pub(crate) fn java(version: Version, cpus: &[usize]) -> Result<Command> {
    let mut command = Command::new(if cpus.is_empty() { "java" } else { "taskset" });
    if !cpus.is_empty() {
        let list: Vec<String> = cpus.iter().map(usize::to_string).collect();
        command.args(["--cpu-list", &list.join(","), "java"]);
    }
    command.arg("-cp").arg(version.jars()?.join("*"));
    Ok(command)
}

/// JVM options that trade peak speed for a quick start and a small heap.
pub const QUICK_START: [&str; 4] = ["-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"];
