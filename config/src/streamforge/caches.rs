//! The `cache` block, which applies to every store that a rule names.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::InlineSecrets;
use super::clusters::Clusters;
use super::output::Table;
use super::routes::{check_topic, rule};
use super::rules::{self, StoreUse};
use super::section::{Field, SELF_TUNING, Section, prefer, variable_length};
use super::security::escape_all_but_variables;

const SECONDS_MAX: u32 = 36_500 * 86_400;
/// Memory in front of Redis always has a `ttl`, and this is the longest.
const FOREVER: &str = "36500d";

#[derive(Clone, Copy, PartialEq)]
enum Backend {
    Local,
    Redis,
    Kafka,
    /// `Local` in front of `Redis`.
    Multi,
}

/// The stores that rules name, each with the key of a rule that writes it, if one does.
#[derive(Default)]
pub(super) struct Stores(RefCell<BTreeMap<String, Option<String>>>);

impl Stores {
    pub(super) fn note(&self, store: &StoreUse, rule: &Field) {
        let mut stores = self.0.borrow_mut();
        let writer = stores.entry(store.name.clone()).or_default();
        *writer = writer.take().or_else(|| store.entry.as_ref().map(|_| rule.key.clone()));
    }
}

pub(super) fn translate<'a>(
    root: &Section<'a>,
    stores: Stores,
    clusters: &mut Clusters<'a>,
    secrets: InlineSecrets,
) -> Vec<Table> {
    let stores = stores.0.into_inner();
    if stores.is_empty() {
        root.ignore(&["cache"], "no rule uses a cache");
        return Vec::new();
    }
    let (mut block, mut table) = (root.section("cache"), Table::default());
    if !block.is_given() || block.get("enabled").and_then(|field| field.boolean()) == Some(false) {
        block.rest();
        table.text("kind", Some("memory"));
        table.set("max_entries", Some(10_000));
        table.text("ttl", Some("1h"));
        table.text("idle", Some("10m"));
    } else if read_block(&block, &mut table, clusters, secrets) == Backend::Kafka {
        let problem = "a cache that follows a topic cannot be written";
        for writer in stores.values().flatten() {
            root.field
                .report
                .refuse(writer, super::report::Problem::new(problem, "write the topic with a destination"));
        }
    }
    stores.keys().map(|name| table.under(format!("[caches.{name}]"))).collect()
}

fn read_block<'a>(
    block: &Section<'a>,
    table: &mut Table,
    clusters: &mut Clusters<'a>,
    secrets: InlineSecrets,
) -> Backend {
    use Backend::*;
    block.field.notice("StreamForge never read this block, and Weir applies it to every store");
    let choices = [("local", Local), ("redis", Redis), ("kafka", Kafka), ("multi", Multi)];
    let backend = block.either("backend_type", "type").and_then(|field| field.choice(&choices)).unwrap_or(Local);
    const LOCAL_KEYS: [&str; 3] = ["local", "max_entries", "ttl_seconds"];
    let unused: &[&[&str]] = match backend {
        Local => {
            table.text("kind", Some("memory"));
            local(block, table, None);
            &[&["redis", "kafka"]]
        }
        Redis => {
            redis(&block.section("redis"), table, secrets);
            &[&LOCAL_KEYS, &["kafka"]]
        }
        Multi => {
            redis(&block.section("redis"), table, secrets);
            let mut memory = Table::default();
            local(block, &mut memory, Some(FOREVER));
            table.set("memory", memory.inline());
            &[&["kafka"]]
        }
        Kafka => {
            topic(&block.section("kafka"), table, clusters);
            &[&LOCAL_KEYS, &["redis"]]
        }
    };
    block.ignore(&unused.concat(), "`backend_type` names another backend");
    backend
}

fn seconds(field: Option<Field>) -> Option<String> {
    field?.integer_or_variable(1..=SECONDS_MAX).map(|seconds| seconds + "s")
}

fn local(block: &Section, table: &mut Table, no_ttl: Option<&str>) {
    let local = block.section("local");
    let entries = prefer(local.get("max_capacity"), block.get("max_entries"));
    table.set("max_entries", entries.map_or(Some(10_000), |field| field.integer(1..=1_000_000_000)));
    table.text("ttl", seconds(prefer(local.get("ttl_seconds"), block.get("ttl_seconds"))).as_deref().or(no_ttl));
    table.text("idle", seconds(local.get("tti_seconds")));
}

fn redis(redis: &Section, table: &mut Table, secrets: InlineSecrets) {
    table.text("kind", Some("redis"));
    let Some(field) = redis.get("url") else {
        redis.ignore(&["key_prefix", "default_ttl_seconds", "pool_size"], SELF_TUNING);
        return redis.refuse_missing("url", "name the server, as in `url: redis://localhost:6379`");
    };
    let url = field.text().map(|url| {
        if secrets == InlineSecrets::Keep || variable_length(url) == Some(url.len()) {
            return escape_all_but_variables(url);
        }
        field.notice("the secret is not printed: set the variable REDIS_URL to it, or use `url_file`");
        "${REDIS_URL}".to_owned()
    });
    table.text("url", url);
    table.text("key_prefix", redis.get("key_prefix").and_then(|field| field.text()));
    table.text("ttl", seconds(redis.get("default_ttl_seconds")));
    redis.ignore(&["pool_size"], "Weir has one connection for each core, and asks for many keys at once");
}

fn topic<'a>(kafka: &Section<'a>, table: &mut Table, clusters: &mut Clusters<'a>) {
    table.text("kind", Some("topic"));
    match kafka.get("topic") {
        Some(field) => table.text("topic", field.text().filter(|topic| field.accept(check_topic(topic)).is_some())),
        None => kafka.refuse_missing("topic", "name the compacted topic that holds the entries"),
    }
    table.text("cluster", kafka.get("bootstrap").and_then(|brokers| clusters.like_source(&brokers, "cache")));
    let [key, value] =
        ["key_field", "value_field"].map(|name| rule(&kafka.get(name)?, |text, _| rules::any_path(text)));
    table.rule("transform", Some(rules::entry_transform(key, value).as_str()).filter(|text| !text.is_empty()));
    kafka.ignore(
        &["group_id", "warmup_on_start"],
        "Weir always reads the topic to its end before it starts, in no group",
    );
}
