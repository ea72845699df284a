//! Checks the keys against each other, and joins them into a [`Pipeline`].
//!
//! Each function makes all of its checks before it gives up with `None`, so that one mistake never hides another.

mod aggregate;
mod amqp;
mod caches;
mod cases;
mod clusters;
mod collectors;
mod library;
mod listeners;
mod middleware;
mod routes;
mod udfs;

use std::collections::HashSet;
use std::sync::Arc;

use weir_dsl::Diagnostic;

use crate::error::code;
use crate::keys::{DlqKeys, EngineKeys, FileKeys, HttpKeys, RetryKeys, SourceKeys};
use crate::read::Reader;
use crate::{Cores, Dlq, EngineSettings, Http, Pipeline, Retry, Source, Topics};

use clusters::Clusters;
pub use library::LIBRARY_ROUTE;
pub use routes::{ROUTES_MAX, with_translation};
pub use udfs::UDFS_MAX;

pub fn pipeline(keys: &FileKeys, reader: &mut Reader) -> Option<Pipeline> {
    let name = keys.name.get().map(|name| name.0.as_str());
    let clusters = Clusters::build(&keys.clusters, reader);
    let source_cluster = clusters.of_source(keys, reader);
    let source = source(keys, source_cluster, reader);
    let collectors = collectors::build(keys, reader);
    let amqp_cluster =
        listeners::amqp_keys(keys).and_then(|amqp| clusters.named_or(&amqp.cluster, source_cluster, reader));
    let listeners = listeners::build(keys, amqp_cluster, reader);
    let mut direct = listeners::direct_routes(keys, amqp_cluster);
    direct.extend(library::direct(keys, &clusters, source_cluster, reader));
    let udfs = udfs::build(keys, reader);
    let routes = routes::build(keys, &clusters, source_cluster, &direct, &udfs, reader);
    let caches = caches::build(keys, &clusters, source_cluster, reader);
    let tests = cases::build(keys, &routes.names, reader);
    let retry = keys.retry.get().and_then(|keys| retry(keys, reader));
    let has_source = keys.source.is_given();
    let dlq = keys.dlq.get().and_then(|keys| {
        let cluster =
            if has_source { clusters.named_or(&keys.cluster, source_cluster, reader) } else { source_cluster };
        dlq(keys, name?, cluster?)
    });
    if let (Some(dlq), Some(source), Some(source_keys)) = (&dlq, &source, keys.source.get()) {
        check_dlq_is_not_read(dlq, source, source_keys, reader);
    }
    let mut pipeline = Pipeline {
        name: name?.to_owned(),
        delivery: keys.delivery.value?,
        clusters: clusters.finish()?,
        source: source?,
        listeners: listeners?,
        collectors: collectors?,
        routes: routes.routes?,
        program: Arc::new(routes.program?),
        middleware: routes.middleware,
        caches: caches?,
        udfs,
        retry: retry?,
        dlq: dlq?,
        engine: engine(keys.engine.get()?)?,
        http: http(keys.http.get()?)?,
        tests: tests?,
        warnings: Vec::new(),
    };
    library::adjust(keys, &mut pipeline.routes);
    pipeline.widen_plans();
    middleware::warn_of_unreached(&pipeline, keys, reader);
    caches::check_uses(&pipeline, keys, reader);
    routes::warn_of_targets(&pipeline, keys, reader);
    Some(pipeline)
}

fn source(file: &FileKeys, cluster: Option<usize>, reader: &mut Reader) -> Option<Source> {
    let keys = file.source.get()?;
    Some(Source {
        topics: if file.source.is_given() { topics(keys, reader)? } else { Topics::None },
        cluster: cluster?,
        start: keys.start.value?,
        on_gap: keys.on_gap.value?,
        key_format: keys.key_format.value?,
        value_format: keys.value_format.value?,
        json: keys.json.value?,
        session_timeout: keys.session_timeout.get()?.0,
        instance_id: keys.instance_id.get().map(|id| id.0.clone()),
        refresh: keys.refresh.get()?.0,
    })
}

fn topics(keys: &SourceKeys, reader: &mut Reader) -> Option<Topics> {
    match (keys.topics.is_given(), keys.pattern.is_given()) {
        (false, false) => {
            let fix = r#"add `topics = ["orders"]`, or `pattern = 'orders\..*'`"#;
            reader.refuse(code::MISSING_KEY, keys.origin.span.clone(), "[source] names no topic to read", fix)
        }
        (true, true) => {
            let message = "[source] has both `topics` and `pattern`";
            reader.conflict(message, keys.pattern.span(), keys.topics.span(), "keep one of them");
            None
        }
        (false, true) => {
            Some(Topics::Pattern { include: keys.pattern.value.clone()?, exclude: keys.exclude.value.clone() })
        }
        (true, false) => {
            if keys.exclude.is_given() {
                let fix = "remove `exclude`, or use `pattern` in place of `topics`";
                reader.conflict("`exclude` applies only to a pattern", keys.exclude.span(), keys.topics.span(), fix);
            }
            let mut seen = HashSet::new();
            let names = keys.topics.get()?.values().map(|name| &name.0);
            Some(Topics::List(names.filter(|name| seen.insert(*name)).cloned().collect()))
        }
    }
}

fn retry(keys: &RetryKeys, reader: &mut Reader) -> Option<Retry> {
    let (backoff, max_backoff) = (keys.backoff.get()?.0, keys.max_backoff.get()?.0);
    if max_backoff < backoff && keys.backoff.is_given() && keys.max_backoff.is_given() {
        let message = "`max_backoff` is shorter than `backoff`";
        reader.conflict(message, keys.max_backoff.span(), keys.backoff.span(), "make it at least as long");
    }
    // The one that the file gives wins over the other's default.
    let backoff = if keys.backoff.is_given() { backoff } else { backoff.min(max_backoff) };
    Some(Retry { attempts: keys.attempts.value?.0 as u32, backoff, max_backoff: max_backoff.max(backoff) })
}

fn dlq(keys: &DlqKeys, name: &str, cluster: usize) -> Option<Dlq> {
    Some(Dlq {
        topic: keys.topic.get().map_or_else(|| format!("{name}.dlq"), |topic| topic.0.clone()),
        cluster,
        retention: keys.retention.get()?.0,
        halt_after: keys.halt_after.value?.0,
    })
}

fn check_dlq_is_not_read(dlq: &Dlq, source: &Source, keys: &SourceKeys, reader: &mut Reader) {
    if dlq.cluster == source.cluster && matches!(&source.topics, Topics::List(names) if names.contains(&dlq.topic)) {
        reader.report(
            Diagnostic::error(code::CONFLICT, "the source reads this pipeline's own dead letters")
                .at(keys.topics.span(), "a bad record would go round for ever")
                .fix("give [dlq] another `topic`; `weir dlq replay` sends letters through the rules again"),
        );
    }
}

fn engine(keys: &EngineKeys) -> Option<EngineSettings> {
    Some(EngineSettings {
        cores: keys.cores.value.clone().unwrap_or(Cores::Auto),
        memory_bytes: usize::try_from(keys.memory.get()?.0).unwrap_or(usize::MAX),
        runtime: keys.runtime.value?,
        drain_timeout: keys.drain_timeout.get()?.0,
    })
}

fn http(keys: &HttpKeys) -> Option<Http> {
    Some(Http { listen: keys.listen.get()?.0, required: keys.listen.is_given() })
}
