//! The caches behind `lookup` and `put`.
//!
//! A [`Caches`] is the process's: tables in memory that all cores share, some of them filled from a topic. Each router
//! looks at it through a [`View`], which never waits. What only Redis knows becomes a question in the lane's
//! [`Dealings`], and the record is routed again once a [`Link`] has brought the answer.

mod dealings;
mod redis;
mod table;
mod topic;
mod view;

use std::sync::Arc;

use futures::future::try_join_all;
use weir_config::{Backend, Cache, CacheEntry, Pipeline};

pub(crate) use dealings::{Dealings, Receipt};
pub(crate) use redis::{Answer, Errand, Link};
pub(crate) use table::{Author, Clock};
pub(crate) use topic::Lapse;
pub(crate) use view::View;

use self::table::Table;
use self::topic::Follower;
use crate::EngineError;
use crate::host::Platform;
use crate::plan::{Clients, Plan};

/// Stands for an entry that is not JSON. It fails the rule that reads it, where a miss might go unnoticed.
const BROKEN: &[u8] = b"!";

/// What is kept of a value from outside: the JSON alone, without a byte order mark or white space around it.
fn content_of(value: &[u8]) -> &[u8] {
    weir_dsl::json::validate(value).map_or(BROKEN, |json| json.bytes())
}

/// The caches of one version of a pipeline, in its order. Clones share their entries.
#[derive(Clone, Default)]
pub struct Caches(Arc<[Store]>);

#[derive(Clone, Default)]
struct Store {
    /// All the entries, or those of Redis that are remembered, if any are.
    table: Option<Arc<Table>>,
    /// Whether Redis has the last word.
    is_remote: bool,
    follower: Option<Arc<Follower>>,
}

impl Store {
    fn local(table: Table) -> Self {
        Self { table: Some(Arc::new(table)), ..Self::default() }
    }
}

impl Caches {
    /// Empty caches that reach no server, to try rules with.
    pub fn detached(pipeline: &Pipeline) -> Self {
        let bounds = |backend: &Backend| if let Backend::Memory(bounds) = backend { Some(*bounds) } else { None };
        Self(pipeline.caches.iter().map(|cache| Store::local(Table::new(bounds(&cache.backend)))).collect())
    }

    /// Adds entries, as if they had been put at `now_ms`.
    pub fn seed(&self, entries: &[CacheEntry], now_ms: i64) {
        for CacheEntry { cache, key, value } in entries {
            self.write(*cache, key.as_bytes(), Some(content_of(value.as_bytes())), now_ms);
        }
    }

    /// Changes what memory holds.
    pub(crate) fn write(&self, cache: usize, key: &[u8], content: Option<&[u8]>, now_ms: i64) {
        self.0[cache].table.iter().for_each(|table| table.write(key, content, Clock::at(now_ms), Author::default()));
    }

    /// Reaches each Redis and reads each topic whole, within `[retry]`. A memory cache whose name and bounds are as in
    /// `previous` keeps its entries.
    pub(crate) async fn open(
        plan: &Plan,
        clients: &Clients,
        platform: &dyn Platform,
        previous: Option<&Plan>,
    ) -> Result<Self, EngineError> {
        let client = &clients[plan.pipeline.source.cluster];
        let stores = plan.pipeline.caches.iter().enumerate().map(async |(index, cache)| match &cache.backend {
            Backend::Memory(bounds) => {
                let kept = previous.and_then(|previous| {
                    let mut stores = previous.pipeline.caches.iter().zip(&*previous.caches.0);
                    let (old, store) = stores.find(|(old, _)| old.name == cache.name)?;
                    matches!(old.backend, Backend::Memory(old) if old == *bounds).then(|| store.clone())
                });
                Ok(kept.unwrap_or_else(|| Store::local(Table::new(Some(*bounds)))))
            }
            Backend::Redis(redis) => {
                client.persist(async || Link::new(&client.host, &cache.name, redis).probe().await).await?;
                let table = redis.memory.map(|bounds| Arc::new(Table::new(Some(bounds))));
                Ok(Store { table, is_remote: true, follower: None })
            }
            Backend::Topic(_) => {
                let table = Arc::new(Table::new(None));
                let follower = Follower::start(plan, index, table.clone(), platform).await?;
                Ok::<_, EngineError>(Store { table: Some(table), is_remote: false, follower: Some(Arc::new(follower)) })
            }
        });
        Ok(Self(try_join_all(stores).await?.into()))
    }

    /// Caches that share these ones' topics, and start without what rules have put or Redis has answered. Unless
    /// `asks_redis`, they are detached.
    pub(crate) fn branch(&self, pipeline: &Pipeline, asks_redis: bool) -> Self {
        let store = |((live, empty), cache): ((&Store, &Store), &Cache)| match live {
            Store { follower: Some(_), table, .. } => Store { table: table.clone(), ..Store::default() },
            _ if asks_redis && cache.redis().is_some() => Store { is_remote: true, ..Store::default() },
            _ => empty.clone(),
        };
        Self(self.0.iter().zip(&*Self::detached(pipeline).0).zip(&pipeline.caches).map(store).collect())
    }

    /// How many entries a cache has in memory, and about how many bytes they take.
    pub(crate) fn size(&self, cache: usize) -> (usize, usize) {
        self.0[cache].table.as_ref().map_or((0, 0), |table| table.size())
    }

    /// Why a cache no longer follows its topic, if it does not.
    pub(crate) fn lapse(&self, cache: usize) -> Option<Lapse> {
        self.0[cache].follower.as_ref()?.lapse()
    }

    /// How often following a cache's topic has failed since this was last asked.
    pub(crate) fn take_failures(&self, cache: usize) -> u64 {
        self.0[cache].follower.as_ref().map_or(0, |follower| follower.take_failures())
    }

    /// Removes from memory what a lane has put from an offset on, since those records will be read again. One that met
    /// its own entry could be taken for a repeat of itself, and be lost.
    pub(crate) fn take_back(&self, from: Author) {
        let own = self.0.iter().filter(|store| !store.is_remote && store.follower.is_none());
        own.flat_map(|store| &store.table).for_each(|table| table.take_back(from));
    }
}
