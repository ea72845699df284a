//! The ports of a cluster, and the property files that name them.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};

use crate::{Listener, Options, Port};

pub(crate) const PLAINTEXT: &str = "PLAINTEXT";

/// One node's ports.
#[derive(Debug)]
pub(crate) struct Ports {
    /// `PLAINTEXT` comes first.
    pub(crate) listeners: Vec<(Listener, Port)>,
    /// Under ZooKeeper, the first node's is ZooKeeper's.
    pub(crate) controller: Port,
}

impl Ports {
    pub(crate) fn claim(options: &Options, index: u16) -> Result<Self> {
        let plaintext = match options.first_port {
            Some(first) => Port::exactly(first.checked_add(index).context("the port is too high; choose another")?)?,
            None => Port::free()?,
        };
        let mut listeners = vec![(Listener::new(PLAINTEXT, PLAINTEXT), plaintext)];
        for listener in &options.listeners {
            listeners.push((listener.clone(), Port::free()?));
        }
        Ok(Self { listeners, controller: Port::free()? })
    }
}

pub(crate) fn zookeeper(port: &Port, data: &Path) -> String {
    render([
        ("dataDir", data.display().to_string()),
        ("clientPort", port.number().to_string()),
        ("clientPortAddress", "127.0.0.1".into()),
        ("admin.enableServer", "false".into()),
    ])
}

pub(crate) fn broker(options: &Options, ports: &[Ports], index: usize, data: &Path) -> String {
    let id = index as i32 + 1;
    let replicas = options.nodes.min(3);
    let mut properties = BTreeMap::new();
    let mut set = |name, value: &dyn ToString| properties.insert(name, value.to_string());

    let (mut bound, mut advertised, mut protocols) = (Vec::new(), Vec::new(), Vec::new());
    for (Listener { name, protocol, host, advertised_ports }, port) in &ports[index].listeners {
        bound.push(format!("{name}://{}", port.address()));
        advertised.push(format!("{name}://{host}:{}", advertised_ports.get(index).unwrap_or(&port.number())));
        protocols.push(format!("{name}:{protocol}"));
    }
    if options.version.needs_zookeeper() {
        set("broker.id", &id);
        set("zookeeper.connect", &ports[0].controller.address());
    } else {
        let voters: Vec<_> = (1..).zip(ports).map(|(id, node)| format!("{id}@{}", node.controller.address())).collect();
        bound.push(format!("CONTROLLER://{}", ports[index].controller.address()));
        protocols.push("CONTROLLER:PLAINTEXT".into());
        set("process.roles", &"broker,controller");
        set("node.id", &id);
        set("controller.quorum.voters", &voters.join(","));
        set("controller.listener.names", &"CONTROLLER");
        // A busy machine may take longer than the default minute to bring up a quorum.
        set("initial.broker.registration.timeout.ms", &300_000);
    }
    set("listeners", &bound.join(","));
    set("advertised.listeners", &advertised.join(","));
    set("listener.security.protocol.map", &protocols.join(","));
    set("inter.broker.listener.name", &PLAINTEXT);
    set("log.dirs", &data.display());
    set("auto.create.topics.enable", &false);
    set("default.replication.factor", &replicas);
    set("offsets.topic.replication.factor", &replicas);
    set("offsets.topic.num.partitions", &1);
    set("transaction.state.log.replication.factor", &replicas);
    set("transaction.state.log.min.isr", &(replicas / 2 + 1));
    set("transaction.state.log.num.partitions", &1);
    set("group.initial.rebalance.delay.ms", &0);
    set("group.min.session.timeout.ms", &1000);
    // The default takes 128 MiB of heap.
    set("log.cleaner.dedupe.buffer.size", &4_000_000);
    // Retention counts from a record's own time, so samples with old timestamps would vanish.
    set("log.retention.ms", &-1);
    if options.nodes > 1 {
        // A killed node is replaced in seconds. The heartbeat's interval is also its timeout, so a shorter
        // one would keep a busy machine's brokers from ever registering.
        set("broker.heartbeat.interval.ms", &2000);
        set("broker.session.timeout.ms", &7000);
        set("replica.lag.time.max.ms", &7000);
        set("controller.quorum.fetch.timeout.ms", &4000);
        set("controller.quorum.election.timeout.ms", &2000);
        set("min.insync.replicas", &(replicas / 2 + 1));
    }
    for (node, name, value) in &options.properties {
        if node.is_none_or(|node| node == id) {
            set(name, value);
        }
    }
    render(properties)
}

/// Java reads property files as Latin-1, with backslash escapes.
fn render<'a>(properties: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(byte @ b' '..=b'~') if byte != b'\\' => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    let line =
        |(name, value): (&str, String)| format!("{name}={}\n", value.encode_utf16().map(escape).collect::<String>());
    properties.into_iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_survive_javas_reader() {
        assert_eq!(render([("log.dirs", "/é\\\n".to_owned())]), "log.dirs=/\\u00e9\\u005c\\u000a\n");
    }
}
