//! The top level of a config: the source, and the blocks that all routes share.

use std::collections::HashSet;
use std::net::IpAddr;
use std::ops::RangeInclusive;

use regex_syntax::ast::{Ast, parse::Parser};

use super::InlineSecrets;
use super::caches::{self, Stores};
use super::clusters::{Clusters, Overrides};
use super::document::Node;
use super::output::Table;
use super::report::{Problem, Report};
use super::routes::{self, Shared};
use super::rules::check_regex;
use super::section::{Field, NO_COUNTERPART, SELF_TUNING, Section, has_variable, prefer};
use super::udfs::Modules;

const HOUR_MS: u32 = 3_600_000;
const ATTEMPTS_MAX: u32 = 1_000_000_000;
const STARTS: [(&str, &str); 6] = [
    ("earliest", "earliest"),
    ("smallest", "earliest"),
    ("beginning", "earliest"),
    ("latest", "latest"),
    ("largest", "latest"),
    ("end", "latest"),
];
const CODECS: [(&str, &str); 5] =
    [("none", "none"), ("gzip", "gzip"), ("snappy", "snappy"), ("lz4", "lz4"), ("zstd", "zstd")];

/// Gives the tables of the Weir config. They mean nothing if `report` holds a refusal.
pub(super) fn translate(root: &Node, secrets: InlineSecrets, report: &Report) -> Vec<Table> {
    let mut root = Field { key: String::new(), node: root, report }.section();
    if let Some(field) = root.get("apiVersion") {
        let fix = "import the config that the operator makes from it, which is in the pipeline's ConfigMap";
        field.refuse("this is a Kubernetes resource, not a StreamForge config", fix);
        root.rest();
        return Vec::new();
    }
    report.notice(
        "",
        "keys change partition on migration: StreamForge hashes them with SipHash, and Weir keeps the source \
         partition or uses murmur2. Let consumers drain the targets first if they rely on the order of a key",
    );

    let (mut clusters, overrides) = Clusters::read(&root);
    let mut top = Table::default();
    match prefer(overrides.group.clone(), root.get("appid")) {
        Some(name) => top.text("name", name.text().and_then(|text| name.accept(pipeline_name(text)))),
        None => root.refuse_missing("appid", "name the pipeline, which is also its consumer group"),
    }
    let source = source(&root, &overrides);

    // `commit_strategy` is a map or a word.
    let commits = match root.get("commit_strategy") {
        Some(word) if matches!(word.node, Node::Scalar(_)) => {
            word.ignore(SELF_TUNING);
            Field { node: &Node::Null, ..word }.section()
        }
        _ => root.section("commit_strategy"),
    };
    let dead_letters = root.section("dlq");
    let enabled = prefer(dead_letters.get("enabled"), commits.get("enable_dlq"));
    let disabled = enabled.filter(|field| field.boolean() == Some(false));
    if let Some(field) = &disabled {
        field.notice("with no dead letters, a bad record halts the pipeline");
    }
    let (modules, udfs) = Modules::read(&root);
    let shared = Shared {
        compression: compression(&root, overrides.compression),
        dead_letters: disabled.is_none(),
        stores: Stores::default(),
        modules,
    };
    let routes = routes::translate(&root, &shared, &mut clusters);
    let last = [retry(&root, &commits), dlq(&dead_letters, &commits, &mut clusters), http(&root)];

    commits.ignore_rest(SELF_TUNING);
    root.ignore(&["threads", "commit_interval_ms"], SELF_TUNING);
    root.ignore(&["group_id"], "StreamForge never read it, and its group is `appid`");
    let caches = caches::translate(&root, shared.stores, &mut clusters, secrets);
    [top]
        .into_iter()
        .chain(clusters.tables(secrets))
        .chain([source])
        .chain(caches)
        .chain(udfs)
        .chain(routes)
        .chain(last)
        .collect()
}

fn pipeline_name(name: &str) -> Result<&str, Problem> {
    routes::check_topic(name).map(|()| name).map_err(|_| {
        Problem::new(
            "Weir names topics after the pipeline, so its name holds only ASCII letters, digits, `.`, `_` and `-`",
            "rename it, and give the new group the old one's offsets with `kafka-consumer-groups.sh --reset-offsets`",
        )
    })
}

fn source(root: &Section, overrides: &Overrides) -> Table {
    let mut table = Table::new("[source]");
    table.text("cluster", Some("source"));
    match root.get("input") {
        Some(input) => match input.node {
            Node::Scalar(text) if text.trim_start().starts_with('^') => {
                table.text("pattern", input.text().and_then(|regex| input.accept(whole_name_pattern(regex))));
            }
            _ => table.list("topics", &topics(&input)),
        },
        None => root.refuse_missing("input", "name the topics to read, as in `input: orders`"),
    }
    // Always written, because StreamForge's default is not Weir's.
    let start = prefer(overrides.start.clone(), root.get("offset"));
    table.text("start", start.and_then(|field| field.choice_or_variable(&STARTS)).or(Some("latest")));
    let timeout = overrides.session_timeout.as_ref();
    table.text("session_timeout", timeout.and_then(|field| duration(field, 1000..=HOUR_MS)));
    table
}

fn topics<'a>(input: &Field<'a>) -> Vec<&'a str> {
    let (mut topics, mut seen) = (input.comma_separated().unwrap_or_default(), HashSet::new());
    topics.retain(|topic| seen.insert(*topic) && input.accept(routes::check_topic(topic)).is_some());
    topics
}

/// librdkafka searches a name for the regex, where Weir matches all of the name.
fn whole_name_pattern(regex: &str) -> Result<String, Problem> {
    check_regex(regex)?;
    let has_alternatives = matches!(Parser::new().parse(regex), Ok(Ast::Alternation(_)));
    let body = &regex[1..];
    Ok(match body.strip_suffix('$') {
        _ if has_alternatives => format!(".*(?:{regex}).*"),
        Some(anchored) if !anchored.ends_with('\\') => anchored.to_owned(),
        _ if body.ends_with(".*") && !body.ends_with("\\.*") => body.to_owned(),
        _ => format!("{body}.*"),
    })
}

fn duration(field: &Field, milliseconds: RangeInclusive<u32>) -> Option<String> {
    let text = field.integer_or_variable(milliseconds)?;
    Some(text.strip_suffix("000").map_or_else(|| format!("{text}ms"), |seconds| format!("{seconds}s")))
}

fn compression<'a>(root: &Section<'a>, property: Option<Field<'a>>) -> Option<&'a str> {
    let (block, performance) = (root.section("compression"), root.section("performance"));
    let (kind, algorithm) = (block.get("compression_type"), block.get("compression_algo"));
    let tuned = performance.get("compression");
    performance.ignore_rest(SELF_TUNING);
    let codec = |field: Field<'a>| field.choice_or_variable(&CODECS);
    let chosen = match kind {
        Some(kind) if kind.is("enveloped") => kind.accept(Err(Problem::new(
            "`enveloped` rewrites each value, with no marker that tells a consumer so",
            "write `raw`, which is Kafka's own compression",
        ))),
        Some(kind) => {
            let is_raw = kind.over(tuned).choice(&[("raw", true), ("none", false)])?;
            if is_raw { algorithm.map_or(Some("gzip"), codec) } else { Some("none") }
        }
        None => {
            block.ignore(&["compression_algo"], "`compression_type` is not given");
            tuned.and_then(codec)
        }
    };
    property.map_or(chosen, codec)
}

fn retry(root: &Section, commits: &Section) -> Table {
    let (retry, backoff) = (root.section("retry"), commits.section("retry_backoff"));
    let mut table = Table::new("[retry]");
    let counts_first_try = retry.get("max_attempts").is_some();
    let attempts = prefer(retry.get("max_attempts"), commits.get("max_retries"));
    let attempts = attempts.and_then(|field| match counts_first_try {
        true => field.integer(1..=ATTEMPTS_MAX),
        false => field.integer(0..=ATTEMPTS_MAX - 1).map(|retries| retries + 1),
    });
    table.set("attempts", attempts);
    let longest = prefer(retry.get("max_delay_ms"), backoff.get("max_backoff_ms"));
    let mut first = prefer(retry.get("initial_delay_ms"), backoff.get("initial_backoff_ms"));
    // StreamForge caps the first delay too, where Weir would call it a mistake.
    let number = |field: &Option<Field>| field.as_ref()?.text()?.parse::<u32>().ok();
    if number(&longest).is_some() && number(&first) > number(&longest) {
        first = longest.clone();
    }
    table.text("backoff", first.and_then(|field| duration(&field, 0..=HOUR_MS)));
    table.text("max_backoff", longest.and_then(|field| duration(&field, 0..=24 * HOUR_MS)));
    for block in [retry, backoff] {
        block.ignore(&["multiplier", "jitter"], SELF_TUNING);
    }
    table
}

fn dlq<'a>(block: &Section<'a>, commits: &Section<'a>, clusters: &mut Clusters<'a>) -> Table {
    let mut table = Table::new("[dlq]");
    let topic = prefer(block.get("topic"), commits.get("dlq_topic"));
    let topic = topic.and_then(|field| field.text().filter(|topic| field.accept(routes::check_topic(topic)).is_some()));
    table.text("topic", topic.or(Some("streamforge-dlq")));
    table.text("cluster", block.get("brokers").and_then(|brokers| clusters.like_source(&brokers, "dlq")));
    block.ignore(
        &[
            "include_original_headers",
            "include_error_headers",
            "include_stack_trace",
            "max_dlq_retries",
            "max_retries",
            "compression",
        ],
        NO_COUNTERPART,
    );
    table
}

fn http(root: &Section) -> Table {
    let (observability, metrics) = (root.section("observability"), root.section("metrics"));
    observability.ignore(&["metrics_path", "lag_monitoring_enabled", "lag_monitoring_interval_secs"], NO_COUNTERPART);
    metrics.ignore(&["path"], NO_COUNTERPART);
    let enabled = prefer(observability.get("metrics_enabled"), metrics.get("enabled"));
    let port = prefer(observability.get("metrics_port"), metrics.get("port"));
    let port = port.and_then(|field| field.integer_or_variable(1..=u16::MAX.into()));
    let address = observability.get("metrics_bind_address").and_then(|field| field.accept(host(field.text()?)));

    let mut table = Table::new("[http]");
    if let Some(field) = enabled.filter(|field| field.boolean() == Some(false)) {
        field.notice("Weir still serves its metrics, on its default loopback address");
    } else if let Some(block) = [&observability, &metrics].into_iter().find(|block| block.is_given()) {
        let host = address.unwrap_or_else(|| {
            block.field.notice("metrics are served on 127.0.0.1 only: set `http.listen` to let other hosts in");
            "127.0.0.1".to_owned()
        });
        table.text("listen", Some(format!("{host}:{}", port.as_deref().unwrap_or("9090"))));
    }
    table
}

fn host(address: &str) -> Result<String, Problem> {
    match address.trim_matches(['[', ']']).parse() {
        Ok(IpAddr::V6(address)) => Ok(format!("[{address}]")),
        Ok(IpAddr::V4(address)) => Ok(address.to_string()),
        Err(_) if has_variable(address) || address.eq_ignore_ascii_case("localhost") => Ok(address.to_owned()),
        Err(_) => Err(Problem::new("this is not an IP address", "write `127.0.0.1`, or `0.0.0.0` for every interface")),
    }
}
