//! A running cluster.

use std::ffi::OsStr;
use std::fs;
use std::ops::RangeInclusive;
use std::path::{self, Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use rustix::process::Signal;

use crate::jars::{self, QUICK_START};
use crate::properties::{self, PLAINTEXT, Ports};
use crate::server::Server;
use crate::tether::Sweeper;
use crate::tool::output_of;
use crate::{Options, Tool};

const NODES_MAX: i32 = 9;

/// Nodes are named by their broker id, from 1; methods panic on an id or a listener that the cluster lacks.
#[derive(Debug)]
pub struct Cluster {
    // Fields drop in order: servers end before their ports and files go.
    brokers: Vec<Mutex<Server>>,
    _zookeeper: Option<Server>,
    ports: Vec<Ports>,
    directory: PathBuf,
    _sweeper: Option<Sweeper>,
}

impl Cluster {
    pub(crate) fn start(options: Options) -> Result<Self> {
        ensure!((1..=NODES_MAX).contains(&options.nodes), "a cluster has 1 to {NODES_MAX} nodes");
        let ports = (0..options.nodes as u16).map(|index| Ports::claim(&options, index)).collect::<Result<Vec<_>>>()?;
        let (directory, sweeper) = match &options.directory {
            Some(directory) => (path::absolute(directory)?, None),
            None => {
                let directory =
                    tempfile::Builder::new().prefix("local-kafka-").tempdir_in(&options.temporary_parent)?.keep();
                let sweeper = Sweeper::new(&directory)?;
                (directory, Some(sweeper))
            }
        };
        fs::create_dir_all(&directory).with_context(|| format!("cannot create {}", directory.display()))?;

        let zookeeper = options.version.needs_zookeeper().then(|| start_zookeeper(&options, &ports[0], &directory));
        let zookeeper = zookeeper.transpose()?;
        let brokers = (0..ports.len())
            .map(|index| prepare_broker(&options, &ports, index, &directory).map(Mutex::new))
            .collect::<Result<_>>()?;
        let cluster = Self { brokers, _zookeeper: zookeeper, ports, directory, _sweeper: sweeper };
        cluster.restart_all()?;
        Ok(cluster)
    }

    pub fn nodes(&self) -> RangeInclusive<i32> {
        1..=self.brokers.len() as i32
    }

    /// Every node's `PLAINTEXT` address.
    pub fn brokers(&self) -> Vec<String> {
        self.nodes().map(|node| self.address(node, PLAINTEXT)).collect()
    }

    /// [`Self::brokers`], joined by commas.
    pub fn bootstrap(&self) -> String {
        self.brokers().join(",")
    }

    /// The port that a node's listener binds.
    pub fn port(&self, node: i32, listener: &str) -> u16 {
        let found = self.ports[node as usize - 1].listeners.iter().find(|(known, _)| known.name == listener);
        found.unwrap_or_else(|| panic!("there is no listener named {listener}")).1.number()
    }

    /// `127.0.0.1:PORT` of a node's listener.
    pub fn address(&self, node: i32, listener: &str) -> String {
        format!("127.0.0.1:{}", self.port(node, listener))
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// The folder that holds a node's partitions.
    pub fn data_directory(&self, node: i32) -> PathBuf {
        data_directory(&self.directory, node as usize)
    }

    /// The file that a node logs to.
    pub fn log_file(&self, node: i32) -> PathBuf {
        self.broker(node).log().to_owned()
    }

    /// The id of a node's JVM, unless it was stopped or killed.
    pub fn process_id(&self, node: i32) -> Option<u32> {
        self.broker(node).process_id()
    }

    /// `kill -9`.
    pub fn kill(&self, node: i32) -> Result<()> {
        self.broker(node).end(Signal::KILL)
    }

    /// Shuts a node down in good order, which needs a majority of the nodes to be up.
    pub fn stop(&self, node: i32) -> Result<()> {
        self.broker(node).end(Signal::TERM)
    }

    /// Suspends a node with its connections open, until [`Self::thaw`].
    pub fn freeze(&self, node: i32) -> Result<()> {
        self.broker(node).signal(Signal::STOP)
    }

    pub fn thaw(&self, node: i32) -> Result<()> {
        self.broker(node).signal(Signal::CONT)
    }

    /// Starts a node that is down, with its data and ports, and waits until it serves. That needs a majority to be up.
    pub fn restart(&self, node: i32) -> Result<()> {
        let mut broker = self.broker(node);
        broker.spawn()?;
        broker.wait_until_ready()
    }

    /// Starts all nodes that are down at once, and waits until they serve.
    pub fn restart_all(&self) -> Result<()> {
        self.nodes().try_for_each(|node| self.broker(node).spawn())?;
        self.nodes().try_for_each(|node| self.broker(node).wait_until_ready())
    }

    /// Runs one of Kafka's own tools against this cluster, and returns what it printed.
    pub fn tool(&self, tool: Tool, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<String> {
        output_of(tool.command(&self.bootstrap())?.args(arguments))
    }

    fn broker(&self, node: i32) -> MutexGuard<'_, Server> {
        self.brokers[node as usize - 1].lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn data_directory(directory: &Path, node: usize) -> PathBuf {
    directory.join(format!("node-{node}"))
}

fn server_command(options: &Options, class: &str, properties: &Path) -> Result<Command> {
    let mut command = jars::java(options.version, &options.cpus)?;
    command.args(&options.jvm_options).arg("-Dorg.slf4j.simpleLogger.showDateTime=true");
    command.arg("-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS").arg(class).arg(properties);
    Ok(command)
}

fn start_zookeeper(options: &Options, ports: &Ports, directory: &Path) -> Result<Server> {
    let data = directory.join("zookeeper");
    let file = data.with_extension("properties");
    fs::write(&file, properties::zookeeper(&ports.controller, &data))?;
    let command = server_command(options, "org.apache.zookeeper.server.ZooKeeperServerMain", &file)?;
    let mut server = Server::new(command, data.with_extension("log"), "binding to port");
    server.spawn()?;
    server.wait_until_ready()?;
    Ok(server)
}

fn prepare_broker(options: &Options, ports: &[Ports], index: usize, directory: &Path) -> Result<Server> {
    let data = data_directory(directory, index + 1);
    let file = data.with_extension("properties");
    fs::write(&file, properties::broker(options, ports, index, &data))?;
    if !options.version.needs_zookeeper() && !data.join("meta.properties").exists() {
        let mut format = jars::java(options.version, &[])?;
        format.args(QUICK_START).args(["kafka.tools.StorageTool", "format", "-t", &cluster_id(directory)?, "-c"]);
        output_of(format.arg(&file).args(&options.format_arguments))?;
    }
    let ready_text = if options.version.needs_zookeeper() { "] started" } else { "Kafka Server started" };
    Ok(Server::new(server_command(options, "kafka.Kafka", &file)?, data.with_extension("log"), ready_text))
}

/// The id that the directory's nodes share, made up on first use.
fn cluster_id(directory: &Path) -> Result<String> {
    let file = directory.join("cluster-id");
    if !file.exists() {
        // With the top bit clear the id cannot start with `-`, which would read as an option.
        fs::write(&file, URL_SAFE_NO_PAD.encode((fastrand::u128(..) >> 1).to_be_bytes()))?;
    }
    Ok(fs::read_to_string(file)?)
}
