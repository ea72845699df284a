//! Pipeline files, put together from pieces of TOML.

use toml::{Table, Value};

use crate::{Outcome, Proxy, Weir};

/// A pipeline file. Each method gives a changed copy, so that one base serves several runs.
#[derive(Clone, Debug, Default)]
pub struct Config(Table);

impl Config {
    /// Merges in TOML such as `source.start = 'latest'`.
    pub fn with(&self, toml: &str) -> Self {
        let mut table = self.0.clone();
        merge(&mut table, parse(toml));
        Self(table)
    }

    /// Takes a key out of a top-level table.
    pub fn without(&self, table: &str, key: &str) -> Self {
        let mut config = self.clone();
        config.0[table].as_table_mut().expect("a table").remove(key);
        config
    }

    /// Merges keys into the last route.
    pub fn route(&self, toml: &str) -> Self {
        let mut config = self.clone();
        let route = config.routes().last_mut().and_then(Value::as_table_mut).expect("a route");
        merge(route, parse(toml));
        config
    }

    /// Sets the last route's `when`.
    pub fn when(&self, rule: &str) -> Self {
        self.route(&format!("when = {}", Value::from(rule)))
    }

    /// Sets the last route's `transform`.
    pub fn transform(&self, rule: &str) -> Self {
        self.route(&format!("transform = {}", Value::from(rule)))
    }

    /// Adds a route.
    pub fn and_route(&self, name: &str, cluster: &str, topic: &str) -> Self {
        let mut config = self.clone();
        config.routes().push(parse(&format!("name = {name:?}\ncluster = {cluster:?}\ntopic = {topic:?}")).into());
        config
    }

    /// Adds a cluster, or changes its addresses.
    pub fn cluster(&self, name: &str, brokers: &[String]) -> Self {
        self.with(&format!("clusters.{name}.brokers = {brokers:?}"))
    }

    /// Reaches a cluster through a proxy.
    pub fn via(&self, cluster: &str, proxy: &Proxy) -> Self {
        self.cluster(cluster, &proxy.brokers())
    }

    pub fn exactly_once(&self) -> Self {
        self.with("delivery = 'exactly_once'")
    }

    /// Makes the process a static member, so that its successor need not wait for its session to end.
    pub fn instance(&self, id: &str) -> Self {
        self.with(&format!("source.instance_id = {id:?}"))
    }

    /// Starts `weir run`.
    pub fn start(&self) -> Weir {
        Weir::spawn("run", self, &[])
    }

    /// Runs `weir run` with these arguments until it exits by itself.
    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> Outcome {
        Weir::spawn("run", self, arguments).wait()
    }

    #[track_caller]
    pub fn run_to_end(&self) -> Outcome {
        self.run(&["--until-end"])
    }

    pub fn text(&self) -> String {
        self.0.to_string()
    }

    fn routes(&mut self) -> &mut Vec<Value> {
        self.0.entry("routes").or_insert(Value::Array(Vec::new())).as_array_mut().expect("a list of routes")
    }
}

fn parse(toml: &str) -> Table {
    toml.parse().unwrap_or_else(|error| panic!("the test's TOML is wrong: {error}"))
}

fn merge(into: &mut Table, from: Table) {
    for (key, value) in from {
        match (into.get_mut(&key), value) {
            (Some(Value::Table(old)), Value::Table(new)) => merge(old, new),
            (_, value) => drop(into.insert(key, value)),
        }
    }
}
