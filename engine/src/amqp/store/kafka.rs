//! A store in two compacted topics. Each instance follows both into memory, so the log's order decides every race.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use futures::channel::oneshot;
use futures::future::{join, try_join_all};
use futures::{FutureExt, StreamExt, TryFutureExt};
use weir_config::AmqpListener;
use weir_dsl::murmur2;
use weir_kafka::TopicPartition;
use weir_kafka::batch::{BatchBuilder, Decoder, RecordView};

use super::memory::MemoryStore;
use super::{Answer, Change, Store, Table};
use crate::amqp::tasks::Background;
use crate::client::{Bound, Client, ClientError, PartitionReader};
use crate::host::Host;
use crate::memory::Pool;
use crate::plan::{Plan, TopicRole, prepare_topic};

/// Keeps a batch well under a topic's default limit.
const BATCH_BYTES_MAX: usize = 512 << 10;
const FOLLOW_RETRY_GAP: Duration = Duration::from_secs(1);

pub struct KafkaStore {
    mirror: Rc<MemoryStore>,
    /// By table and partition.
    shards: [Vec<Rc<Shard>>; 2],
    _tasks: Vec<Background>,
}

struct Shard {
    /// Its own, since a long poll for one partition would hold up the others.
    client: Rc<Client>,
    partition: TopicPartition,
    writes: UnboundedSender<Write>,
    /// The mirror has all before this offset.
    position: Cell<i64>,
    waiters: RefCell<Vec<(i64, oneshot::Sender<()>)>>,
}

struct Write {
    key: String,
    value: Option<String>,
    /// Hears the offset after the batch.
    reply: oneshot::Sender<Result<i64, ClientError>>,
}

impl KafkaStore {
    /// Creates the topics if need be, and reads them to their ends.
    pub async fn open(host: &Rc<dyn Host>, plan: &Plan, settings: &AmqpListener) -> Result<Self, ClientError> {
        let (mirror, mut tasks, pool) = (Rc::<MemoryStore>::default(), Vec::new(), Pool::new(0));
        let (clients, mut shards) = (plan.clients(host, &pool), [Vec::new(), Vec::new()]);
        let client = &clients[settings.cluster];
        let tables =
            [(Table::Sessions, &settings.sessions_topic), (Table::Subscriptions, &settings.subscriptions_topic)];
        for (table, topic) in tables {
            let topic: Arc<str> = topic.as_str().into();
            let prepare =
                async || Ok(prepare_topic(plan, &clients, settings.cluster, &topic, &TopicRole::Checkpoints).await?);
            if client.persist(prepare).await?.settings.is_some_and(|settings| !settings.compacts()) {
                let fix = "set cleanup.policy=compact, or retention will delete subscriptions";
                return Err(ClientError::fatal(format_args!("topic {topic:?} holds the AMQP listener's state; {fix}")));
            }
            let count = client.view().topic(&topic).map_or(1, |view| view.leaders.len());
            for index in 0..count {
                let (writes, queued) = unbounded();
                let shard = Rc::new(Shard {
                    client: plan.clients(host, &pool)[settings.cluster].clone(),
                    partition: TopicPartition::new(topic.clone(), index as i32),
                    writes,
                    position: Cell::new(0),
                    waiters: RefCell::default(),
                });
                let work = join(shard.clone().follow(table, mirror.clone()), shard.clone().write(queued));
                tasks.push(Background::start(host, work.map(drop)));
                shards[table as usize].push(shard);
            }
        }
        try_join_all(shards.iter().flatten().cloned().map(Shard::catch_up)).await?;
        Ok(Self { mirror, shards, _tasks: tasks })
    }

    /// As Java's partitioner would place the client's id alone.
    fn shard(&self, table: Table, key: &str) -> Rc<Shard> {
        let (shards, client) = (&self.shards[table as usize], key.split('/').next().unwrap_or_default());
        shards[(murmur2(client.as_bytes()) & 0x7fff_ffff) as usize % shards.len()].clone()
    }

    fn write(&self, table: Table, key: &str, value: Option<String>) -> Answer<()> {
        let (shard, (reply, written)) = (self.shard(table, key), oneshot::channel());
        // If the writer has gone, the dropped reply says so.
        let _ = shard.writes.unbounded_send(Write { key: key.into(), value, reply });
        async move { shard.reach(written.await.map_err(|_| shard.silence())??).await }.boxed_local()
    }
}

impl Store for KafkaStore {
    fn get(&self, table: Table, key: &str) -> Answer<Option<String>> {
        let (mirror, key) = (self.mirror.clone(), key.to_owned());
        self.shard(table, &key).catch_up().and_then(move |()| mirror.get(table, &key)).boxed_local()
    }

    fn put(&self, table: Table, key: &str, value: String) -> Answer<()> {
        self.write(table, key, Some(value))
    }

    fn delete(&self, table: Table, key: &str) -> Answer<()> {
        self.write(table, key, None)
    }

    fn list(&self, table: Table, client: Option<&str>) -> Answer<Vec<(String, String)>> {
        let shards = client.map_or_else(|| self.shards[table as usize].clone(), |id| vec![self.shard(table, id)]);
        let (mirror, client) = (self.mirror.clone(), client.map(str::to_owned));
        let caught_up = try_join_all(shards.into_iter().map(Shard::catch_up));
        caught_up.and_then(move |_| mirror.list(table, client.as_deref())).boxed_local()
    }

    fn watch(&self) -> UnboundedReceiver<Change> {
        self.mirror.watch()
    }
}

impl Shard {
    fn silence(&self) -> ClientError {
        self.client.unanswered(&self.partition)
    }

    async fn catch_up(self: Rc<Self>) -> Result<(), ClientError> {
        let ends = async || self.client.list_offsets(std::slice::from_ref(&self.partition), Bound::End).await;
        self.reach(self.client.persist(ends).await?[&self.partition]).await
    }

    /// Waits for the mirror, for as long as that gets further.
    async fn reach(&self, offset: i64) -> Result<(), ClientError> {
        while let before = self.position.get()
            && before < offset
        {
            let (waiter, reached) = oneshot::channel();
            self.waiters.borrow_mut().push((offset, waiter));
            self.client.host.timeout(self.client.settings.request_timeout, reached).await;
            if self.position.get() == before {
                return Err(self.silence());
            }
        }
        Ok(())
    }

    async fn follow(self: Rc<Self>, table: Table, mirror: Rc<MemoryStore>) {
        let mut reader = PartitionReader::new(&self.client, self.partition.clone(), 0, i64::MAX);
        let (mut decoder, text) = (Decoder::default(), |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned());
        // The reader finds its leader only by failing, which would cost the start a backoff.
        let _ = self.client.refresh(Some(std::slice::from_ref(&self.partition.topic))).await;
        loop {
            let apply = |record: RecordView<'_>| {
                mirror.apply(Change {
                    table,
                    key: text(record.key.unwrap_or_default()),
                    value: record.value.map(text),
                });
            };
            if let Err(error) = reader.read(&mut decoder, apply).await {
                tracing::warn!("the AMQP listener cannot read its state, so links cannot attach: {error}");
                self.client.host.sleep(FOLLOW_RETRY_GAP).await;
            }
            self.position.set(reader.position());
            // Dropping a waiter wakes it.
            self.waiters.borrow_mut().retain(|(offset, waiter)| *offset > reader.position() && !waiter.is_canceled());
        }
    }

    /// One batch at a time, of all that has gathered meanwhile.
    async fn write(self: Rc<Self>, mut queued: UnboundedReceiver<Write>) {
        let size = |write: &Write| write.key.len() + write.value.as_ref().map_or(0, String::len);
        while let Some(first) = queued.next().await {
            let (mut bytes, mut writes) = (size(&first), vec![first]);
            while bytes < BATCH_BYTES_MAX
                && let Ok(next) = queued.try_recv()
            {
                bytes += size(&next);
                writes.push(next);
            }
            let records = writes.iter().map(|write| (write.key.as_bytes(), write.value.as_deref().map(str::as_bytes)));
            let batch = BatchBuilder::of_pairs(self.client.host.epoch_ms(), records);
            let written = self.client.persist(async || self.client.write_batch(&self.partition, &batch).await).await;
            let end = written.map(|first_offset| first_offset + writes.len() as i64);
            // A caller need not wait for its write.
            writes.into_iter().for_each(|write| drop(write.reply.send(end.clone())));
        }
    }
}
