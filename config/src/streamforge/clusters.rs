//! The clusters that a config names, and the librdkafka properties that override its other keys.

use super::InlineSecrets;
use super::document::Node;
use super::output::Table;
use super::report::Problem;
use super::section::{Field, SELF_TUNING, Section, either, has_variable, prefer};
use super::security::{Given, Security};

#[derive(Clone, PartialEq)]
struct Cluster<'a> {
    brokers: Vec<String>,
    security: Security<'a>,
}

/// What `consumer_properties` and `producer_properties` say about things other than clusters.
pub(super) struct Overrides<'a> {
    pub(super) group: Option<Field<'a>>,
    pub(super) start: Option<Field<'a>>,
    pub(super) session_timeout: Option<Field<'a>>,
    pub(super) compression: Option<Field<'a>>,
}

pub(super) struct Clusters<'a> {
    /// Those in use, each once. The first is the source.
    named: Vec<(String, Cluster<'a>)>,
    target: Cluster<'a>,
    /// The producer's `bootstrap.servers`, which wins over a destination's own brokers.
    target_override: Option<Field<'a>>,
}

impl<'a> Clusters<'a> {
    pub(super) fn read(root: &Section<'a>) -> (Self, Overrides<'a>) {
        let (consumer, producer) = (root.section("consumer_properties"), root.section("producer_properties"));
        let overrides = Overrides {
            group: consumer.get("group.id"),
            start: consumer.get("auto.offset.reset"),
            session_timeout: consumer.get("session.timeout.ms"),
            compression: producer.either("compression.type", "compression.codec"),
        };

        let bootstrap = root.get("bootstrap");
        let source_brokers = consumer.get("bootstrap.servers").or_else(|| bootstrap.clone());
        let target_override = producer.get("bootstrap.servers");
        let target_brokers = prefer(target_override.clone(), root.get("target_broker")).or(bootstrap);
        if source_brokers.is_none() || target_brokers.is_none() {
            root.refuse_missing("bootstrap", "name the source's brokers, as in `bootstrap: localhost:9092`");
        }

        let shared = match either(root.get("security"), root.get("kafka")) {
            Some(block) if block.key == "kafka" => Given::from_kafka(&block.section()),
            Some(block) => Given::from_block(&block.section()),
            None => Given::default(),
        };
        let for_targets = root.get("target_security").map(|block| Given::from_block(&block.section()));
        let cluster = |brokers: Option<Field<'a>>, given: Given<'a>, properties| Cluster {
            brokers: brokers.as_ref().map(read_brokers).unwrap_or_default(),
            security: given.with(security_properties(properties)).resolve(),
        };
        let source = cluster(source_brokers, shared.clone(), consumer);
        let target = cluster(target_brokers, for_targets.unwrap_or(shared), producer);
        (Self { named: vec![("source".to_owned(), source)], target, target_override }, overrides)
    }

    /// The name of a route's cluster, unless that is the source.
    pub(super) fn for_route(&mut self, own_brokers: Option<Field<'a>>) -> Option<String> {
        let mut cluster = self.target.clone();
        match (own_brokers, &self.target_override) {
            (Some(own), Some(property)) => drop(property.clone().over(Some(own))),
            (Some(own), None) => cluster.brokers = read_brokers(&own),
            (None, _) => {}
        }
        let name =
            if cluster == self.target { "target".to_owned() } else { format!("target-{}", self.named.len() + 1) };
        self.name(cluster, name)
    }

    /// The name of a cluster that has the source's security, unless it is the source.
    pub(super) fn like_source(&mut self, brokers: &Field<'a>, name: &str) -> Option<String> {
        let cluster = Cluster { brokers: read_brokers(brokers), security: self.named[0].1.security.clone() };
        self.name(cluster, name.to_owned())
    }

    fn name(&mut self, cluster: Cluster<'a>, name: String) -> Option<String> {
        match self.named.iter().position(|(_, known)| *known == cluster) {
            Some(0) => None,
            Some(index) => Some(self.named[index].0.clone()),
            None => {
                self.named.push((name.clone(), cluster));
                Some(name)
            }
        }
    }

    pub(super) fn tables(&self, secrets: InlineSecrets) -> impl Iterator<Item = Table> {
        self.named.iter().map(move |(name, cluster)| {
            let mut table = Table::new(format!("[clusters.{name}]"));
            table.list("brokers", &cluster.brokers);
            cluster.security.write(&mut table, secrets);
            table
        })
    }
}

/// Takes the security settings from the properties that are still unread, and ignores the others.
fn security_properties(mut properties: Section<'_>) -> Given<'_> {
    let mut given = Given::default();
    let rest = properties.rest().into_iter().filter(|(_, field)| !matches!(field.node, Node::Null));
    let others = rest.filter_map(|(name, field)| given.take_property(name, field)).collect();
    properties.ignore_fields(others, SELF_TUNING);
    given
}

fn read_brokers(field: &Field) -> Vec<String> {
    field.comma_separated().into_iter().flatten().filter_map(|address| field.accept(broker(address))).collect()
}

/// librdkafka allows a protocol before the host, and no port after it.
fn broker(address: &str) -> Result<String, Problem> {
    let address = address.split_once("://").map_or(address, |(_, address)| address);
    let (host, port) = address.rsplit_once(':').filter(|_| !address.ends_with(']')).unwrap_or((address, "9092"));
    let is_host = |letter: char| letter.is_ascii_alphanumeric() || ".-_:[]%".contains(letter);
    if has_variable(address) && !address.contains('@') {
        Ok(address.to_owned())
    } else if !host.is_empty() && host.chars().all(is_host) && port.parse::<u16>().is_ok_and(|port| port > 0) {
        Ok(format!("{host}:{port}"))
    } else {
        Err(Problem::new("a broker's address is not `host:port`", "write `kafka-1:9092,kafka-2:9092`"))
    }
}
