//! What to start.

use std::path::PathBuf;

use anyhow::Result;

use crate::jars::QUICK_START;
use crate::{Cluster, Version};

/// A listener beside `PLAINTEXT`, which every node has. Each node gets a free port for it.
#[derive(Clone, Debug)]
pub struct Listener {
    pub(crate) name: String,
    pub(crate) protocol: String,
    pub(crate) host: String,
    pub(crate) advertised_ports: Vec<u16>,
}

impl Listener {
    /// `protocol` is `PLAINTEXT`, `SSL`, `SASL_PLAINTEXT` or `SASL_SSL`.
    pub fn new(name: &str, protocol: &str) -> Self {
        Self { name: name.into(), protocol: protocol.into(), host: "127.0.0.1".into(), advertised_ports: Vec::new() }
    }

    /// Advertises this name, such as `localhost`. The listener still binds 127.0.0.1.
    pub fn advertised_host(mut self, host: &str) -> Self {
        self.host = host.into();
        self
    }

    /// Advertises these ports, one for each node, so that clients come through a proxy.
    pub fn advertised_ports(mut self, ports: impl IntoIterator<Item = u16>) -> Self {
        self.advertised_ports = ports.into_iter().collect();
        self
    }
}

/// By default: one node of the newest version, on free ports, with a small heap, in a temporary directory.
#[derive(Clone, Debug)]
pub struct Options {
    pub(crate) version: Version,
    pub(crate) nodes: i32,
    pub(crate) first_port: Option<u16>,
    pub(crate) listeners: Vec<Listener>,
    /// The node that each applies to, if not all; its name; its value.
    pub(crate) properties: Vec<(Option<i32>, String, String)>,
    pub(crate) format_arguments: Vec<String>,
    pub(crate) jvm_options: Vec<String>,
    pub(crate) cpus: Vec<usize>,
    pub(crate) directory: Option<PathBuf>,
    pub(crate) temporary_parent: PathBuf,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            version: Version::default(),
            nodes: 1,
            first_port: None,
            listeners: Vec::new(),
            properties: Vec::new(),
            format_arguments: Vec::new(),
            jvm_options: QUICK_START.map(String::from).into(),
            cpus: Vec::new(),
            directory: None,
            temporary_parent: std::env::temp_dir(),
        }
    }
}

impl Options {
    pub fn version(mut self, version: Version) -> Self {
        self.version = version;
        self
    }

    /// The number of nodes, whose ids count from 1. Each is a broker and a controller, so a majority must be up.
    pub fn nodes(mut self, nodes: i32) -> Self {
        self.nodes = nodes;
        self
    }

    /// The first node's `PLAINTEXT` port. The other nodes take the ports after it.
    pub fn port(mut self, port: u16) -> Self {
        self.first_port = Some(port);
        self
    }

    pub fn listener(mut self, listener: Listener) -> Self {
        self.listeners.push(listener);
        self
    }

    /// Sets a broker property on every node, over any default.
    pub fn property(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.properties.push((None, name.into(), value.to_string()));
        self
    }

    /// Sets a broker property, such as `broker.rack`, on one node.
    pub fn node_property(mut self, node: i32, name: impl Into<String>, value: impl ToString) -> Self {
        self.properties.push((Some(node), name.into(), value.to_string()));
        self
    }

    /// Adds arguments for `kafka-storage format`, such as `--add-scram` or `--feature`.
    pub fn format_arguments(mut self, arguments: impl IntoIterator<Item: Into<String>>) -> Self {
        self.format_arguments.extend(arguments.into_iter().map(Into::into));
        self
    }

    /// Adds an option for the brokers' JVM. A later option wins over an earlier one.
    pub fn jvm_option(mut self, option: impl Into<String>) -> Self {
        self.jvm_options.push(option.into());
        self
    }

    /// Replaces the JVM options so far with those of a production broker: the optimising compiler, G1 and 1 GiB.
    pub fn full_speed(mut self) -> Self {
        self.jvm_options = ["-Xms1g", "-Xmx1g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20"].map(String::from).into();
        self
    }

    /// Pins the brokers to these CPUs, with `taskset`.
    pub fn cpus(mut self, cpus: impl IntoIterator<Item = usize>) -> Self {
        self.cpus = cpus.into_iter().collect();
        self
    }

    /// Keeps data and logs here. The directory is not removed, and a later start carries on with its data.
    pub fn directory(mut self, directory: impl Into<PathBuf>) -> Self {
        self.directory = Some(directory.into());
        self
    }

    /// Makes the temporary directory in `parent`, not in the system's usual place.
    pub fn temporary_in(mut self, parent: impl Into<PathBuf>) -> Self {
        self.temporary_parent = parent.into();
        self
    }

    /// Returns once every node serves requests.
    pub fn start(self) -> Result<Cluster> {
        Cluster::start(self)
    }
}
