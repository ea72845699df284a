//! What a pipeline will do, in words. It holds no secret, so it suits a terminal, a log or a page.

use std::fmt;

use weir_dsl::Tier;

use crate::read::units::spell_duration;
use crate::{Aggregate, Cluster, Collector, Partitioner, Pipeline, Route, Start, Tombstones, Topics, WindowTime};

/// A label and its text, which is one line with no control characters.
pub type PlanRow = (&'static str, String);

/// A heading and its rows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlanSection {
    pub title: String,
    pub rows: Vec<PlanRow>,
}

impl PlanSection {
    fn add(&mut self, label: &'static str, text: impl fmt::Display) {
        let text = text.to_string();
        let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        self.rows.push((label, lines.join(" ").replace(char::is_control, " ")));
    }

    fn add_aggregate(&mut self, aggregate: &Aggregate) {
        let [window, grace, idle] = [aggregate.window, aggregate.grace, aggregate.idle].map(spell_duration);
        match aggregate.time {
            WindowTime::Record => self.add("windows", format!("{window} of record time; grace {grace}; idle {idle}")),
            WindowTime::Processing => self.add("windows", format!("{window} of processing time")),
        }
        for (label, list) in [("group by", &aggregate.group_by), ("metric", &aggregate.metrics)] {
            list.iter().for_each(|(name, text)| self.add(label, format!("{name} = {text}")));
        }
    }

    fn add_unless_default<T: Default + PartialEq + fmt::Display>(&mut self, label: &'static str, setting: T) {
        if setting != T::default() {
            self.add(label, setting);
        }
    }
}

impl fmt::Display for PlanSection {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "{}", self.title)?;
        self.rows.iter().try_for_each(|(label, text)| writeln!(formatter, "  {label:<13} {text}"))
    }
}

impl Pipeline {
    /// The pipeline as a whole, and then each route in order.
    pub fn plan(&self) -> Vec<PlanSection> {
        let routes = self.routes.iter().enumerate().map(|(index, route)| self.route_plan(index, route));
        [self.overview()].into_iter().chain(routes).collect()
    }

    fn overview(&self) -> PlanSection {
        let mut section = PlanSection { title: format!("pipeline {}", self.name), rows: Vec::new() };
        for cluster in &self.clusters {
            section.add("cluster", describe_cluster(cluster));
        }
        if let Some(topics) = describe_topics(&self.source.topics) {
            section.add("source", format!("{topics} on {}", self.clusters[self.source.cluster].name));
            section.add("start", self.source.start);
        }
        for (name, address, tls) in self.listeners.endpoints() {
            let security = tls.map_or("", |tls| if tls.client_ca_file.is_some() { ", mutual TLS" } else { ", TLS" });
            section.add("listener", format!("{name} on {address}{security}"));
        }
        section.add_unless_default("key_format", self.source.key_format);
        section.add_unless_default("value_format", self.source.value_format);
        section.add_unless_default("json", self.source.json);
        self.middleware.iter().for_each(|entry| section.add("middleware", entry.describe()));
        self.caches.iter().for_each(|cache| section.add("cache", self.describe_cache(cache)));
        section.add("delivery", self.delivery);
        section.add("dead letters", format!("{} on {}", self.dlq.topic, self.clusters[self.dlq.cluster].name));
        section
    }

    fn route_plan(&self, index: usize, route: &Route) -> PlanSection {
        let plan = self.program.plan(index);
        let mut section = PlanSection { title: format!("route {}", route.name), rows: Vec::new() };
        let creation = if route.create_topic { "" } else { ", never created by Weir" };
        let topic = if route.is_direct { "the topic that each record names" } else { &route.topic };
        match route.collector.map(|collector| &self.collectors[collector]) {
            None => section.add("target", format!("{topic} on {}{creation}", self.clusters[route.cluster].name)),
            Some(Collector { name, address, tls, format, .. }) => {
                let security = tls.as_ref().map_or("", |_| " with TLS");
                section.add("target", format!("collector {name} at {address}{security}, as {format}"));
            }
        }
        if route.otherwise {
            section.add("otherwise", "takes what no other route's `when` chose");
        }
        if let Some(when) = &route.when {
            section.add("when", when);
        }
        route.aggregate.iter().for_each(|aggregate| section.add_aggregate(aggregate));
        let middleware: Vec<_> = self.middleware_of(index).map(|(_, entry)| entry.name.as_str()).collect();
        if !middleware.is_empty() {
            section.add("middleware", middleware.join(", "));
        }
        section.add("tier", describe_tier(self.tier(index)));
        section.add("record", plan.envelope());
        for (label, paths) in [("reads", &plan.reads), ("edits", &plan.edits)] {
            if !paths.is_empty() {
                section.add(label, paths.join(", "));
            }
        }
        for (label, caches) in [("looks up", &plan.lookups), ("puts", &plan.puts)] {
            if !caches.is_empty() {
                section
                    .add(label, caches.iter().map(|&cache| &*self.caches[cache].name).collect::<Vec<_>>().join(", "));
            }
        }
        match route.tombstones {
            Tombstones::Drop => section.add("tombstones", "dropped"),
            Tombstones::Keep => plan.tombstone_notes.iter().for_each(|note| section.add("tombstones", note)),
        }
        section.add_unless_default("on_error", route.on_error);
        section.add_unless_default("on_outage", route.on_outage);
        section.add_unless_default("partitioner", route.partitioner);
        section.add_unless_default("compression", route.compression);
        if let Some(limit) = route.rate_limit {
            section.add("rate_limit", limit);
        }
        section
    }

    /// The tier of a route's rules, unless its other settings make it open batches all the same.
    pub fn tier(&self, index: usize) -> Tier {
        let route = &self.routes[index];
        let keeps_batches = !route.otherwise
            && route.collector.is_none()
            && route.tombstones == Tombstones::Keep
            && matches!(route.partitioner, Partitioner::Auto | Partitioner::Source);
        self.program.plan(index).tier.max(if keeps_batches { Tier::Verbatim } else { Tier::Walk })
    }
}

fn describe_topics(topics: &Topics) -> Option<String> {
    Some(match topics {
        Topics::None => return None,
        Topics::List(names) => names.join(", "),
        Topics::Pattern { include, exclude: None } => format!("topics matching {}", include.as_str()),
        Topics::Pattern { include, exclude: Some(exclude) } => {
            format!("topics matching {} but not {}", include.as_str(), exclude.as_str())
        }
    })
}

fn describe_tier(tier: Tier) -> String {
    let work = match tier {
        Tier::Verbatim => "whole batches go on unopened, where partitions and codec allow",
        Tier::Walk => "steps over the records and never opens a value",
        Tier::Scan => "reads each value in one pass and sends it unchanged",
        Tier::Splice => "rewrites only the parts of a value that change",
    };
    format!("{tier}: {work}")
}

fn describe_cluster(cluster: &Cluster) -> String {
    let mut parts: Vec<_> = cluster.brokers.iter().map(ToString::to_string).collect();
    parts.extend(cluster.tls.as_ref().map(|tls| if tls.identity.is_some() { "mutual TLS" } else { "TLS" }.to_owned()));
    parts.extend(cluster.sasl.as_ref().map(|sasl| format!("SASL {}", sasl.mechanism())));
    format!("{}: {}", cluster.name, parts.join(", "))
}

impl fmt::Display for Start {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Earliest => formatter.write_str("earliest"),
            Self::Latest => formatter.write_str("latest"),
            Self::Time(milliseconds) => match jiff::Timestamp::from_millisecond(milliseconds) {
                Ok(time) => time.fmt(formatter),
                Err(_) => milliseconds.fmt(formatter),
            },
        }
    }
}
