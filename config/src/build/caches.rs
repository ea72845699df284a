//! Caches: which keys go with which kind, and how the rules use them.

use std::sync::Arc;

use percent_encoding::percent_decode_str;
use weir_dsl::{CacheName, Diagnostic, Plan, Program, RouteText, Settings};

use super::Clusters;
use super::clusters::{either, tls};
use super::routes::secrets;
use crate::error::{code, suggest};
use crate::keys::{
    CacheKeys, CacheSize, EntryCount, FileKeys, Lifetime, MiddlewareKeys, TestKeys, is_loopback, parse_broker,
};
use crate::read::{Entry, Field, Purpose, Reader};
use crate::{Backend, Bounds, Broker, Cache, CacheEntry, CacheKind, CacheTopic, Delivery, Format, Pipeline};
use crate::{MiddlewareEntry, Redis, Secret, Step};

/// Each may take a connection on every core, or a thread.
const CACHES_MAX: usize = 64;
const NAME_BYTES_MAX: usize = 200;
const REDIS_PORT: u16 = 6379;

fn entries(file: &FileKeys) -> &[Entry<CacheKeys>] {
    file.caches.get().map_or(&[], |caches| &caches.0)
}

/// Also those that have a mistake, so that the rules which name them do not make a second one.
pub fn names(file: &FileKeys) -> Vec<CacheName<'_>> {
    let is_topic = |keys: &CacheKeys| keys.kind.value == Some(CacheKind::Topic);
    let named = entries(file).iter().map(|entry| (&entry.name, entry.value.as_ref().is_some_and(is_topic)));
    named.map(|(name, is_read_only)| CacheName { name, is_read_only }).collect()
}

pub fn build(file: &FileKeys, clusters: &Clusters, source: Option<usize>, reader: &mut Reader) -> Option<Vec<Cache>> {
    if let Some(excess) = entries(file).get(CACHES_MAX) {
        let message = format!("a pipeline has at most {CACHES_MAX} caches");
        return reader.refuse(
            code::LIMIT,
            excess.name_span.clone(),
            message,
            "let one cache hold several kinds of key",
        );
    }
    let mut cache = |Entry { name, name_span, value, .. }: &Entry<CacheKeys>| {
        if name.is_empty() || name.len() > NAME_BYTES_MAX || name.contains(char::is_control) {
            let (message, fix) = ("this cannot name a cache", "use a word, such as `customers`");
            return reader.refuse(code::VALUE, name_span.clone(), message, fix);
        }
        let keys = value.as_ref()?;
        refuse_other_kinds_keys(keys, reader);
        let backend = match keys.kind.value? {
            CacheKind::Memory => Backend::Memory(bounds(&keys.max_entries, &keys.max_size, &keys.ttl, &keys.idle)?),
            CacheKind::Redis => Backend::Redis(Box::new(redis(name, keys, reader)?)),
            CacheKind::Topic => {
                let cluster = clusters.named_or(&keys.cluster, source, reader);
                Backend::Topic(topic(file, keys, cluster, reader)?)
            }
        };
        Some(Cache { name: name.clone(), on_miss: keys.on_miss.value?, backend })
    };
    let caches: Vec<_> = entries(file).iter().map(&mut cache).collect();
    caches.into_iter().collect()
}

/// A key that is ignored would look as if it worked.
fn refuse_other_kinds_keys(keys: &CacheKeys, reader: &mut Reader) {
    let Some(kind) = keys.kind.value else { return };
    let own: &[&str] = match kind {
        CacheKind::Memory => &["max_entries", "max_size", "ttl", "idle"],
        CacheKind::Redis => &["url", "password", "tls", "key_prefix", "ttl", "timeout", "memory"],
        CacheKind::Topic => &["topic", "cluster", "transform", "key_format", "value_format", "max_size"],
    };
    for (name, span) in &keys.origin.keys {
        if !matches!(*name, "kind" | "on_miss") && !own.contains(&name.trim_end_matches("_file")) {
            let message = format!("a `{kind}` cache has no use for `{name}`");
            let fix = format!("remove it; the keys that apply are `on_miss`, `{}`", own.join("`, `"));
            reader.refuse::<()>(code::CONFLICT, span.clone(), message, fix);
        }
    }
}

fn bounds(
    entries: &Field<EntryCount>,
    size: &Field<CacheSize>,
    ttl: &Field<Lifetime>,
    idle: &Field<Lifetime>,
) -> Option<Bounds> {
    let [ttl, idle] = [ttl, idle].map(|field| field.get().map(|lifetime| lifetime.0));
    Some(Bounds { entries_max: entries.get()?.0 as usize, bytes_max: size.get()?.0 as usize, ttl, idle })
}

fn missing<T>(keys: &CacheKeys, name: &str, fix: &str, reader: &mut Reader) -> Option<T> {
    let message = format!("a `{}` cache needs `{name}`", keys.kind.value?);
    reader.refuse(code::MISSING_KEY, keys.kind.span(), message, fix)
}

fn topic(file: &FileKeys, keys: &CacheKeys, cluster: Option<usize>, reader: &mut Reader) -> Option<CacheTopic> {
    let formats = [keys.key_format.value?, keys.value_format.value?];
    let [key_format, value_format] = formats.map(Into::into);
    // The routes report the mistakes in secrets.
    let reported = reader.diagnostics.len();
    let secrets = &secrets(file, reader);
    reader.diagnostics.truncate(reported);
    let text = RouteText { transform: keys.transform.get().map(|text| &*text.0), topic: "cache", ..Default::default() };
    let compiled = Program::compile(&[text], &Settings { key_format, value_format, secrets, ..Settings::default() });
    for found in compiled.as_ref().map_or_else(|mistakes| &mistakes[..], Program::warnings) {
        reader.report_in_string(keys.transform.span(), found.diagnostic.clone());
    }
    if !keys.topic.is_given() {
        return missing(keys, "topic", "name a compacted topic, whose keys and values are the entries", reader);
    }
    Some(CacheTopic {
        cluster: cluster?,
        topic: keys.topic.get()?.0.clone(),
        bytes_max: keys.max_size.get()?.0 as usize,
        program: Arc::new(compiled.ok()?),
        framing_bytes: formats.map(|format| if format == Format::ConfluentJson { 5 } else { 0 }),
    })
}

fn redis(name: &str, keys: &CacheKeys, reader: &mut Reader) -> Option<Redis> {
    let url = either(&keys.url, &keys.url_file, reader);
    let password = either(&keys.password, &keys.password_file, reader);
    let files = keys.tls.get().map(|keys| tls(keys, reader));
    if !url.is_given() {
        return missing(keys, "url", r#"add `url = "redis://localhost:6379"`, or `url_file`"#, reader);
    }
    // Secrets are not read for rules alone, and nothing connects.
    let text = if reader.purpose == Purpose::Rules { "rediss://unread" } else { url.get()?.expose() };
    let Some(parsed) = Url::parse(text) else {
        let fix = "write redis://[[USER]:PASSWORD@]HOST[:PORT][/DATABASE], or rediss://… for TLS; in a login, \
                   percent-encode `/`, `?` and `#`";
        return reader.refuse(code::VALUE, url.span(), "this is not the URL of a Redis server", fix);
    };
    if password.is_given() && parsed.password.is_some() {
        reader.conflict("the URL holds a password too", password.span(), url.span(), "keep one");
    }
    if keys.tls.is_given() && !parsed.has_tls {
        reader.conflict("`tls` is given, and the URL asks for none", url.span(), keys.tls.span(), "write `rediss://`");
    }
    let password = password.value.or(parsed.password);
    if password.is_some() && !parsed.has_tls && !is_loopback(&parsed.server.host) {
        let warning = Diagnostic::warning(code::RISK, "without TLS, this login crosses the network readable");
        reader.report(warning.at(url.span(), "").fix("write `rediss://`"));
    }
    let ttl = keys.ttl.get().map(|ttl| ttl.0);
    let memory = keys.memory.get().and_then(|keys| bounds(&keys.max_entries, &keys.max_size, &keys.ttl, &keys.idle));
    Some(Redis {
        server: parsed.server,
        tls: parsed.has_tls.then(|| files.unwrap_or_default()),
        username: parsed.username,
        password,
        database: parsed.database,
        key_start: keys.key_prefix.get().map(|prefix| format!("{}:", prefix.0)).unwrap_or_default() + name + ":",
        ttl,
        timeout: keys.timeout.get()?.0,
        // Memory must not hold on to what is put for longer than Redis does.
        memory: memory.map(|bounds| Bounds { ttl: bounds.ttl.into_iter().chain(ttl).min(), ..bounds }),
    })
}

struct Url {
    has_tls: bool,
    username: Option<Secret>,
    password: Option<Secret>,
    server: Broker,
    database: u32,
}

impl Url {
    fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = text.trim_start_matches('\u{feff}').trim().split_once("://")?;
        let has_tls = ["redis", "rediss"].iter().position(|known| scheme.eq_ignore_ascii_case(known))? == 1;
        let (authority, database) = rest.split_once('/').unwrap_or((rest, ""));
        let (login, address) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (username, password) = login.split_once(':').unwrap_or((login, ""));
        let decode = |part: &str| {
            let plain = percent_decode_str(part).decode_utf8().ok()?;
            Some((!plain.is_empty()).then(|| Secret::new(&plain)))
        };
        Some(Self {
            has_tls,
            username: decode(username)?,
            password: decode(password)?,
            server: parse_broker(address).or_else(|| parse_broker(&format!("{address}:{REDIS_PORT}")))?,
            database: if database.is_empty() { 0 } else { database.parse().ok()? },
        })
    }
}

/// What a test's `caches` gives.
pub fn test_entries(file: &FileKeys, test: &TestKeys, reader: &mut Reader) -> Vec<CacheEntry> {
    let known = || entries(file).iter().map(|entry| entry.name.as_str());
    let mut all = Vec::new();
    for Entry { name, name_span, value, .. } in test.caches.get().into_iter().flat_map(|caches| &caches.0) {
        let Some(cache) = known().position(|known| known == name) else {
            let fix = if known().next().is_none() { "add a `[caches.NAME]`".into() } else { suggest(name, known()) };
            reader.refuse::<()>(code::UNKNOWN_NAME, name_span.clone(), "no cache has this name", fix);
            continue;
        };
        let given = value.iter().flat_map(|entries| &entries.0);
        all.extend(given.filter_map(|entry| {
            Some(CacheEntry { cache, key: entry.name.clone(), value: entry.value.as_ref()?.0.clone() })
        }));
    }
    all
}

/// Reports caches that the rules use in a way that cannot work.
pub fn check_uses(pipeline: &Pipeline, file: &FileKeys, reader: &mut Reader) {
    let plans = || (0..pipeline.routes.len()).map(|route| pipeline.program.plan(route));
    for (index, (cache, entry)) in pipeline.caches.iter().zip(entries(file)).enumerate() {
        let is_read = plans().any(|plan| plan.lookups.contains(&index));
        let is_written = plans().any(|plan| plan.puts.contains(&index));
        let (diagnostic, fix) = match (cache.kind(), is_read, is_written) {
            (_, false, false) => (Diagnostic::warning(code::RISK, "no rule uses this cache"), "remove it"),
            (CacheKind::Memory, true, false) => (
                Diagnostic::warning(code::RISK, "no rule writes this cache, so every lookup misses"),
                "fill it with `put`, or keep the entries in a cache of kind `topic` or `redis`",
            ),
            (CacheKind::Redis, true, true) if pipeline.delivery == Delivery::ExactlyOnce => (
                Diagnostic::error(
                    code::CONFLICT,
                    "under `exactly_once`, rules cannot both read and write a Redis cache: a record whose transaction \
                     failed would meet its own `put` when it is read again",
                ),
                "use a cache of kind `memory`, or `at_least_once`",
            ),
            _ => continue,
        };
        reader.report(diagnostic.at(entry.name_span.clone(), "").fix(fix));
    }
}

/// Middleware runs once for each record that is written, so it can neither wait nor be undone.
pub fn check_middleware(file: &FileKeys, keys: &MiddlewareKeys, entry: &MiddlewareEntry, reader: &mut Reader) {
    let kind = |cache: usize| entries(file)[cache].value.as_ref().and_then(|keys| keys.kind.value);
    let is_beyond_it = |plan: Plan| {
        !plan.puts.is_empty() || plan.lookups.into_iter().any(|cache| kind(cache) == Some(CacheKind::Redis))
    };
    if entry.steps.iter().map(Step::plan).any(is_beyond_it) {
        let message = "middleware can look up only `memory` and `topic` caches, and cannot `put`";
        reader.refuse::<()>(code::CONFLICT, keys.origin.span.clone(), message, "move this into a route's `transform`");
    }
}
