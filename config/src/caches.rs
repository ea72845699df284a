//! The caches that rules read with `lookup` and write with `put`.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use weir_dsl::Program;

use crate::{Broker, CacheKind, OnMiss, Pipeline, Secret, Tls};

/// The key and the value of one entry together.
pub const ENTRY_BYTES_MAX: usize = 16 << 20;

#[derive(Clone, Debug)]
pub struct Cache {
    pub name: String,
    pub on_miss: OnMiss,
    pub backend: Backend,
}

#[derive(Clone, Debug)]
pub enum Backend {
    Memory(Bounds),
    Redis(Box<Redis>),
    Topic(CacheTopic),
}

/// What is kept in memory, and for how long.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub entries_max: usize,
    pub bytes_max: usize,
    /// Since an entry was written.
    pub ttl: Option<Duration>,
    /// Since it was read or written.
    pub idle: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Redis {
    pub server: Broker,
    pub tls: Option<Tls>,
    pub username: Option<Secret>,
    pub password: Option<Secret>,
    pub database: u32,
    /// What stands before an entry's key in Redis: `NAME:` or `PREFIX:NAME:`.
    pub key_start: String,
    /// How long Redis keeps what is put.
    pub ttl: Option<Duration>,
    pub timeout: Duration,
    /// What is remembered of Redis's answers.
    pub memory: Option<Bounds>,
}

#[derive(Clone, Debug)]
pub struct CacheTopic {
    pub cluster: usize,
    pub topic: String,
    pub bytes_max: usize,
    /// Its one route makes an entry of each record.
    pub program: Arc<Program>,
    /// How many bytes at the start of a key, and of a value, are no part of the entry.
    pub framing_bytes: [usize; 2],
}

/// An entry that a test or a trial starts with.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CacheEntry {
    pub cache: usize,
    pub key: String,
    /// JSON text.
    pub value: String,
}

impl Cache {
    pub fn kind(&self) -> CacheKind {
        match self.backend {
            Backend::Memory(_) => CacheKind::Memory,
            Backend::Redis(_) => CacheKind::Redis,
            Backend::Topic(_) => CacheKind::Topic,
        }
    }

    pub fn redis(&self) -> Option<&Redis> {
        if let Backend::Redis(redis) = &self.backend { Some(redis) } else { None }
    }

    pub fn topic(&self) -> Option<&CacheTopic> {
        if let Backend::Topic(topic) = &self.backend { Some(topic) } else { None }
    }
}

impl Pipeline {
    /// The routes whose rules read or write a cache.
    pub fn users_of_cache(&self, cache: usize) -> impl Iterator<Item = usize> {
        let uses = move |route: &usize| {
            let plan = self.program.plan(*route);
            plan.lookups.contains(&cache) || plan.puts.contains(&cache)
        };
        (0..self.routes.len()).filter(uses)
    }

    /// Whether a record may have to wait for an answer from Redis.
    pub fn waits_for_redis(&self) -> bool {
        let mut lookups = (0..self.routes.len()).flat_map(|route| &self.program.plan(route).lookups);
        lookups.any(|&cache| self.caches[cache].redis().is_some())
    }

    pub(crate) fn describe_cache(&self, cache: &Cache) -> String {
        let place = match &cache.backend {
            Backend::Memory(bounds) => format!("in memory, {bounds}"),
            Backend::Redis(redis) => {
                let memory = redis.memory.map(|bounds| format!(", behind memory: {bounds}")).unwrap_or_default();
                format!("keys {}KEY in Redis at {}{memory}", redis.key_start, redis.server)
            }
            Backend::Topic(topic) => format!("topic {} on {}", topic.topic, self.clusters[topic.cluster].name),
        };
        let miss = if cache.on_miss == OnMiss::Error { "; a miss is an error" } else { "" };
        format!("{}: {place}{miss}", cache.name)
    }
}

impl fmt::Display for Bounds {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "at most {} entries", self.entries_max)?;
        self.ttl.iter().try_for_each(|ttl| write!(formatter, ", each for {ttl:?}"))?;
        self.idle.iter().try_for_each(|idle| write!(formatter, ", unused for {idle:?} at most"))
    }
}
