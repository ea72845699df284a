//! Under `exactly_once`, the ids of a load's batches are stored in the transaction that writes its records.
//!
//! A record of that topic holds a version byte and then ids of 16 bytes each, in RFC 9562's order.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use uuid::Uuid;
use weir_kafka::TopicPartition;
use weir_kafka::batch::RecordView;

use super::ids::Ids;
use crate::EngineError;
use crate::client::{Bound, Client, ClientError, PartitionReader, Trouble};
use crate::commit::Transactor;
use crate::forward::{transaction_cluster, transactional_id};
use crate::inlet::{Destination, Inlet, Load, Receipt, Site, Undelivered};
use crate::metrics::{Outage, Subject};
use crate::plan::{TopicRole, prepare_topic};

const VERSION: u8 = 1;
/// Keeps a record far below any topic's limit.
const IDS_IN_A_RECORD_MAX: usize = 4096;
/// How many offsets are read first, going back from the end. Each further stretch is twice as long.
const FIRST_STRETCH: i64 = 256;

type Takeover = Result<(Transactor, VecDeque<Uuid>), ClientError>;

pub struct Journal {
    site: Site,
    topic: Arc<str>,
    state: State,
    /// Counts takeovers, so that each failure leads to one.
    term: u64,
    trouble: Rc<RefCell<Trouble>>,
}

enum State {
    /// Delivery is at least once, and nothing is stored.
    Unused,
    Held {
        cluster: usize,
        inlet: Inlet,
    },
    /// A transaction has failed, and only the topic can say whether it was committed.
    Lost {
        cluster: usize,
        takeover: Option<LocalBoxFuture<'static, Takeover>>,
    },
}

impl Journal {
    pub async fn open(site: Site, ids: &mut Ids) -> Result<Self, EngineError> {
        let topic = site.plan.pipeline.batches_topic().into();
        let mut journal = Self { site, topic, state: State::Unused, term: 0, trouble: Rc::default() };
        if let Some(cluster) = transaction_cluster(&journal.site.plan.pipeline) {
            let (site, topic) = (&journal.site, &journal.topic);
            let taken =
                site.clients[cluster].persist(async || take_over(site, cluster, topic, ids.capacity).await).await?;
            journal.hold(cluster, taken, ids);
        }
        Ok(journal)
    }

    fn hold(&mut self, cluster: usize, (transactor, stored): (Transactor, VecDeque<Uuid>), ids: &mut Ids) {
        if !stored.is_empty() {
            ids.clear_committed();
        }
        ids.restore(stored);
        self.term += 1;
        self.state = State::Held { cluster, inlet: self.site.inlet.transactional(cluster, transactor) };
    }

    #[inline]
    pub fn is_ready(&self) -> bool {
        !matches!(self.state, State::Lost { .. })
    }

    /// Gives the term of the transaction, if there is one, and the receipts.
    pub fn send(&self, load: Load, ids: &[Uuid]) -> (Option<u64>, Vec<Receipt>) {
        let State::Held { cluster, inlet } = &self.state else {
            assert!(self.is_ready(), "no batch is taken during a takeover");
            return (None, vec![self.site.inlet.send(load)]);
        };
        let mut note =
            inlet.load(Destination::Own { cluster: *cluster, topic: self.topic.clone(), role: TopicRole::BatchIds });
        for ids in ids.chunks(IDS_IN_A_RECORD_MAX) {
            let value: Vec<_> = [VERSION].into_iter().chain(ids.iter().flat_map(|id| id.into_bytes())).collect();
            note.push(self.site.host.epoch_ms(), None, Some(&value), std::iter::empty());
        }
        (Some(self.term), inlet.send_all([load, note]))
    }

    pub fn give_up(&mut self, term: u64, cause: &Undelivered) {
        if let State::Held { cluster, .. } = self.state
            && term == self.term
        {
            tracing::warn!("a transaction is given up, and its batches will have to be sent again: {cause}");
            self.state = State::Lost { cluster, takeover: None };
        }
    }

    /// Moves a takeover on. It begins only when `may_begin`, since a batch that still counts as under way would not be
    /// restored as committed.
    pub fn poll(&mut self, context: &mut Context<'_>, may_begin: bool, ids: &mut Ids) -> Result<(), EngineError> {
        let State::Lost { cluster, takeover } = &mut self.state else { return Ok(()) };
        let (cluster, capacity) = (*cluster, ids.capacity);
        if takeover.is_none() && may_begin {
            let (site, topic, trouble) = (self.site.clone(), self.topic.clone(), self.trouble.clone());
            *takeover = Some(keep_taking_over(site, cluster, topic, capacity, trouble).boxed_local());
        }
        if let Some(Poll::Ready(taken)) = takeover.as_mut().map(|takeover| takeover.poll_unpin(context)) {
            self.trouble.borrow_mut().clear();
            self.hold(cluster, taken?, ids);
        }
        Ok(())
    }

    pub fn report_outage(&self) {
        self.site.set_outage(weir_config::ForwardListener::NAME, Outage::of(Subject::Listener, &self.trouble.borrow()));
    }
}

async fn keep_taking_over(
    site: Site,
    cluster: usize,
    topic: Arc<str>,
    count: usize,
    trouble: Rc<RefCell<Trouble>>,
) -> Takeover {
    let client = &site.clients[cluster];
    loop {
        // This comes before the first attempt too: two processes with one id must not fence each other at full speed.
        let due = trouble.borrow().waits_until(site.host.now());
        site.host.sleep_until(due.unwrap_or_else(|| site.host.now() + site.plan.pipeline.retry.backoff)).await;
        match take_over(&site, cluster, &topic, count).await {
            Err(error) if !error.is_fatal() => trouble.borrow_mut().note(client, error),
            taken => return taken,
        }
    }
}

/// Fences the last holder of the transactional id, and only then reads what was committed.
async fn take_over(site: &Site, cluster: usize, topic: &Arc<str>, count: usize) -> Takeover {
    let (client, id) = (&site.clients[cluster], transactional_id(&site.plan.pipeline).expect("it has transactions"));
    prepare_topic(&site.plan, &site.clients, cluster, topic, &TopicRole::BatchIds).await.map_err(ClientError::from)?;
    let transactor = Transactor::take_over(client, &id).await?;
    Ok((transactor, read_newest(client, TopicPartition::new(topic.clone(), 0), count).await?))
}

/// The last `count` ids, oldest first. It reads to the high watermark, as another process's open transaction would
/// hide what follows it.
async fn read_newest(client: &Client, partition: TopicPartition, count: usize) -> Result<VecDeque<Uuid>, ClientError> {
    let bound = async |bound| {
        Ok::<_, ClientError>(client.list_offsets(std::slice::from_ref(&partition), bound).await?[&partition])
    };
    let (start, mut end) = (bound(Bound::Earliest).await?, bound(Bound::End).await?);
    let (mut newest, mut stretch, mut is_foreign) = (VecDeque::new(), FIRST_STRETCH, false);
    while end > start && newest.len() < count {
        let (from, wanted, mut found) = ((end - stretch).max(start), count - newest.len(), VecDeque::new());
        let take = |record: RecordView<'_>| match record.value.unwrap_or_default() {
            [VERSION, ids @ ..] if ids.len() % 16 == 0 => {
                found.extend(ids.as_chunks().0.iter().copied().map(Uuid::from_bytes));
                found.drain(..found.len().saturating_sub(wanted));
            }
            _ => is_foreign = true,
        };
        PartitionReader::new(client, partition.clone(), from, end).read_to_end(take).await?;
        found.append(&mut newest);
        (newest, end, stretch) = (found, from, stretch * 2);
    }
    if is_foreign {
        let fix = "it is from a later release or another program; upgrade Weir, or delete the topic";
        return Err(ClientError::fatal(format_args!(
            "topic {:?} holds a record that is no list of ids: {fix}",
            partition.topic
        )));
    }
    Ok(newest)
}
