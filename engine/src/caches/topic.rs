//! Keeps a table in step with a compacted topic, on a thread of its own.

use std::collections::BTreeMap;
use std::pin::pin;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::select;
use uuid::Uuid;
use weir_config::{CacheTopic, ENTRY_BYTES_MAX};
use weir_dsl::{Evaluator, Record};
use weir_kafka::TopicPartition;
use weir_kafka::batch::{Decoder, RecordView};

use super::{Author, BROKEN, Clock, Table, content_of};
use crate::client::{Action, Bound, Client, ClientError, PartitionReader};
use crate::host::{Host, Platform};
use crate::memory::Pool;
use crate::plan::Plan;
use crate::worker::{HeaderList, record_of};
use crate::{EngineError, ErrorKind};

/// How often the topic's ends are looked at, and so about how far a cache lags behind its topic.
const POLL_GAP: Duration = Duration::from_millis(100);
const IDLE_FETCH_BYTES: usize = 2 << 20;

/// Following has used up `[retry]`, or cannot go on at all.
#[derive(Clone)]
pub struct Lapse {
    pub cause: ClientError,
    pub since_ms: i64,
}

#[derive(Default)]
struct Health {
    lapse: Mutex<Option<Lapse>>,
    failures: AtomicU64,
}

impl Health {
    fn lapse(&self) -> MutexGuard<'_, Option<Lapse>> {
        self.lapse.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The thread ends when this is dropped.
pub struct Follower {
    health: Arc<Health>,
    _leash: oneshot::Sender<()>,
}

impl Follower {
    /// Returns when `table` holds all that the topic held at the start.
    pub async fn start(
        plan: &Plan,
        cache: usize,
        table: Arc<Table>,
        platform: &dyn Platform,
    ) -> Result<Self, EngineError> {
        let name = plan.pipeline.caches[cache].name.clone();
        let settings = plan.pipeline.caches[cache].topic().expect("only a topic cache is followed").clone();
        let new_client = plan.client_maker(settings.cluster);
        let ((leash, dropped), (loaded, first_read)) = (oneshot::channel(), oneshot::channel());
        let follower = Self { health: Arc::default(), _leash: leash };
        let health = follower.health.clone();
        let main = async move |host: Rc<dyn Host>| {
            let client = new_client(host, Pool::new(IDLE_FETCH_BYTES));
            let reader = Reader::new(name, settings, client, health);
            select(pin!(reader.run(&table, loaded)), dropped).await;
        };
        let setup = |error: &dyn std::fmt::Display| EngineError::new(ErrorKind::Setup, error);
        let started = platform.start_thread("weir-cache".into(), None, Box::new(|host| main(host).boxed_local()));
        started.map_err(|error| setup(&error))?;
        first_read.await.map_err(|vanished| setup(&vanished))??;
        Ok(follower)
    }

    pub fn lapse(&self) -> Option<Lapse> {
        self.health.lapse().clone()
    }

    pub fn take_failures(&self) -> u64 {
        self.health.failures.swap(0, Ordering::Relaxed)
    }
}

struct Reader {
    name: String,
    topic: Arc<str>,
    settings: CacheTopic,
    client: Rc<Client>,
    health: Arc<Health>,
    evaluator: Evaluator,
    topic_id: Uuid,
    /// The next offset of each partition.
    positions: BTreeMap<TopicPartition, i64>,
}

impl Reader {
    fn new(name: String, settings: CacheTopic, client: Rc<Client>, health: Arc<Health>) -> Self {
        let (topic, evaluator) = (settings.topic.as_str().into(), Evaluator::new(settings.program.clone()));
        Self { name, topic, settings, client, health, evaluator, topic_id: Uuid::nil(), positions: BTreeMap::new() }
    }

    async fn run(mut self, table: &Table, loaded: oneshot::Sender<Result<(), ClientError>>) {
        tracing::info!(cache = self.name, topic = &*self.topic, "reading the cache's topic before anything is routed");
        let first_read = self.read_whole(table).await.map_err(|error| self.named(&error));
        let has_failed = first_read.is_err();
        if loaded.send(first_read).is_err() || has_failed {
            return;
        }
        if self.client.topic_settings(&self.topic).await.is_ok_and(|settings| !settings.compacts()) {
            let warning =
                "the cache's topic is not compacted, so a restart will lack the entries that retention has deleted";
            tracing::warn!(cache = self.name, topic = &*self.topic, "{warning}");
        }
        loop {
            self.client.host.sleep(POLL_GAP).await;
            let since_ms = self.client.host.epoch_ms();
            // After an outage of unknown length, compaction may have taken tombstones that were never read.
            let has_lapsed = self.health.lapse().is_some();
            let result = if has_lapsed { self.read_whole(table).await } else { self.catch_up(table).await };
            let mut lapse = self.health.lapse();
            let since_ms = lapse.as_ref().map_or(since_ms, |lapse| lapse.since_ms);
            *lapse = result.err().map(|error| Lapse { cause: self.named(&error), since_ms });
            self.health.failures.fetch_add(u64::from(lapse.is_some()), Ordering::Relaxed);
            if lapse.as_ref().is_some_and(|lapse| lapse.cause.is_fatal()) {
                return;
            }
        }
    }

    fn named(&self, error: &ClientError) -> ClientError {
        let message = format!("cache {:?}: {error}", self.name);
        if error.is_fatal() { ClientError::fatal(message) } else { ClientError::passing(message) }
    }

    /// The topic's id, and `bound` for each of its partitions.
    async fn ends(&self, bound: Bound) -> Result<(Uuid, BTreeMap<TopicPartition, i64>), ClientError> {
        let Self { client, topic, .. } = self;
        let attempt = async || {
            client.refresh(Some(std::slice::from_ref(topic))).await?;
            let view = client.view().topic(topic).map(|view| (view.id, view.leaders.len() as i32));
            let (id, count) = view.map_err(|code| client.refused(code, Action::ReadTopic(topic)))?;
            let partitions: Vec<_> =
                (0..count).map(|partition| TopicPartition::new(topic.clone(), partition)).collect();
            Ok((id, client.list_offsets(&partitions, bound).await?))
        };
        client.persist(attempt).await
    }

    /// Lookups see the old entries until all the new ones are there.
    async fn read_whole(&mut self, table: &Table) -> Result<(), ClientError> {
        // Committed records may lie beyond an open transaction, so the last stable offset would not do.
        let (topic_id, ends) = self.ends(Bound::End).await?;
        let successor = table.successor();
        (self.topic_id, self.positions) = (topic_id, BTreeMap::new());
        self.read(&successor, ends).await?;
        table.replace(successor);
        let (entries, bytes) = table.size();
        tracing::info!(cache = self.name, entries, bytes, "the cache has read its topic");
        Ok(())
    }

    async fn catch_up(&mut self, table: &Table) -> Result<(), ClientError> {
        let (topic_id, ends) = self.ends(Bound::Stable).await?;
        let mut is_replaced = topic_id != self.topic_id;
        // The last stable offset may lie behind a first read. Only a log that was cut ends there.
        if !is_replaced && self.is_past(&ends) {
            is_replaced = self.is_past(&self.ends(Bound::End).await?.1);
        }
        if is_replaced { self.read_whole(table).await } else { self.read(table, ends).await }
    }

    fn is_past(&self, ends: &BTreeMap<TopicPartition, i64>) -> bool {
        self.positions.iter().any(|(partition, position)| ends.get(partition).is_some_and(|end| end < position))
    }

    async fn read(&mut self, table: &Table, ends: BTreeMap<TopicPartition, i64>) -> Result<(), ClientError> {
        let (client, mut decoder) = (self.client.clone(), Decoder::default());
        for (partition, end) in ends {
            let from = self.positions.get(&partition).copied().unwrap_or(0);
            let mut reader = PartitionReader::new(&client, partition.clone(), from, end);
            while !reader.is_finished() {
                let (now_ms, before) = (client.host.epoch_ms(), reader.position());
                reader.read(&mut decoder, |record| self.apply(table, &partition, &record, now_ms)).await?;
                // An open transaction will end, but a log that has lost its end may never reach it again.
                if reader.position() == before && self.ends(Bound::End).await?.1.get(&partition) < Some(&end) {
                    return Err(ClientError::passing(format_args!(
                        "{partition} was cut short while it was being read"
                    )));
                }
                if table.size().1 > self.settings.bytes_max {
                    return Err(ClientError::fatal(format_args!(
                        "topic {:?} holds more than the cache's `max_size`; raise that, or keep less of each record \
                         with `transform`",
                        self.topic
                    )));
                }
            }
            self.positions.insert(partition, reader.position());
        }
        Ok(())
    }

    fn apply(&mut self, table: &Table, source: &TopicPartition, view: &RecordView<'_>, now_ms: i64) {
        let [key_framing, value_framing] = self.settings.framing_bytes;
        let plan = self.settings.program.plan(0);
        let mut headers = HeaderList::new();
        let record @ Record { key, value, topic, partition, offset, .. } =
            record_of(source, view, &mut headers, plan.uses_headers);
        // What does not get through the transform still supersedes the record before it, where its key is known.
        let own_key = key.filter(|_| !plan.edits_key || value.is_none());
        let mut pass = self.evaluator.start(&record, now_ms);
        let (key, content) = match pass.transform(0) {
            Ok(Some(output)) => {
                let content = |value| unframed(value, value_framing).map_or(BROKEN, content_of);
                (output.key, output.value.map(content))
            }
            Ok(None) => match own_key {
                Some(key) => (Some(key), None),
                None => return,
            },
            Err(_) => (own_key, value.map(|_| BROKEN)),
        };
        let key = key.and_then(|key| unframed(key, key_framing));
        let fits = |content: &[u8]| key.map_or(0, <[u8]>::len) + content.len() <= ENTRY_BYTES_MAX;
        let content = content.map(|content| if fits(content) { content } else { BROKEN });
        if (key.is_none() || content == Some(BROKEN)) && self.health.failures.fetch_add(1, Ordering::Relaxed) == 0 {
            let warning = "a record of the cache's topic has no key, is not JSON or fails the cache's `transform`";
            tracing::warn!(cache = self.name, topic, partition, offset, "{warning}");
        }
        if let Some(key) = key {
            table.write(key, content, Clock::default(), Author::default());
        }
    }
}

/// Confluent's frame starts with a zero byte.
fn unframed(bytes: &[u8], framing_bytes: usize) -> Option<&[u8]> {
    bytes.get(framing_bytes..).filter(|_| framing_bytes == 0 || bytes[0] == 0)
}
