//! Sends an application's records to a collector, from any thread and any executor.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use jiff::Timestamp;
use weir_config::{Collector, Retry, Runtime};
use weir_forward::Schemas;
use weir_forward::pack::{Draft, Packing, Unfit};
use weir_forward::typed::Origin;

use super::{Uplink, packing, random_id};
use crate::host::{self, Host};

/// What a record counts as in the queue, beyond its bytes.
const RECORD_BYTES: usize = 64;
/// With this many batches under way, one that has room waits for more records.
const EAGER_BATCHES_MAX: usize = 2;
const CLOSE_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub struct ClientOptions {
    pub collector: Collector,
    /// A typed record's `AgentId`, `SourceType` and `SourceName`.
    pub agent: String,
    pub source_type: String,
    pub source_name: String,
    /// How much may be queued and not yet committed. One larger record still gets through.
    pub queue_bytes: usize,
    /// Once its attempts are used up, calls that would wait fail instead. The client goes on trying.
    pub retry: Retry,
    /// Offered to the collector in Hello.
    pub schemas: Schemas,
}

impl ClientOptions {
    /// A queue of 8 MiB, and ten attempts over about half a minute.
    pub fn new(collector: Collector, agent: impl Into<String>) -> Self {
        Self {
            collector,
            agent: agent.into(),
            source_type: "application".into(),
            source_name: "default".into(),
            queue_bytes: 8 << 20,
            retry: Retry { attempts: 10, backoff: Duration::from_millis(100), max_backoff: Duration::from_secs(10) },
            schemas: Schemas::default(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SendError {
    #[error(transparent)]
    Unfit(#[from] Unfit),
    #[error("the queue is full")]
    Full,
    /// The attempts are used up. What is queued stays so.
    #[error("{0}")]
    Unreachable(String),
    #[error("the client is closed")]
    Closed,
}

/// A forwarder on a thread of its own. It batches records in the order in which they are queued, and sends each batch
/// again under the same id until it is committed. When the last clone is dropped, it closes in the background.
#[derive(Clone)]
pub struct Client(Arc<Handle>);

struct Handle {
    queue: Arc<Queue>,
    packing: Packing,
    options: ClientOptions,
    /// Record ids are this and a count.
    run: String,
    records: AtomicU64,
}

#[derive(Default)]
struct Queue(Mutex<State>);

#[derive(Default)]
struct State {
    /// Those that the thread has yet to take, each with what it counts as.
    drafts: VecDeque<(Draft, usize)>,
    /// How many drafts have been begun, and how many from the first on are committed.
    begun: u64,
    committed: u64,
    bytes: usize,
    outage: Option<String>,
    is_closing: bool,
    is_closed: bool,
    thread: Option<Waker>,
    callers: Vec<Waker>,
}

impl Queue {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn begin_closing(&self) {
        let mut state = self.lock();
        state.is_closing = true;
        state.thread.take().into_iter().for_each(Waker::wake);
    }

    /// Waits until `is_done`, unless the collector cannot be reached.
    async fn wait(&self, is_done: impl Fn(&State) -> bool) -> Result<(), SendError> {
        poll_fn(|context| match &mut *self.lock() {
            state if is_done(state) => Poll::Ready(Ok(())),
            State { outage: Some(cause), .. } => Poll::Ready(Err(SendError::Unreachable(cause.clone()))),
            State { is_closed: true, .. } => Poll::Ready(Err(SendError::Closed)),
            state => {
                state.callers.push(context.waker().clone());
                Poll::Pending
            }
        })
        .await
    }
}

impl Client {
    /// Returns at once, and connects when there is something to send.
    pub fn start(options: ClientOptions) -> io::Result<Self> {
        let queue = Arc::<Queue>::default();
        let (for_thread, settings) = (queue.clone(), options.clone());
        let main = Box::new(move |host| serve(host, settings, for_thread).boxed_local());
        host::system(Runtime::Epoll)?.start_thread("weir-forward".into(), None, main)?;
        let run = format!("{:016x}", ahash::RandomState::new().hash_one(std::process::id()));
        Ok(Self(Arc::new(Handle { queue, packing: packing(&options.collector), options, run, records: 0.into() })))
    }

    /// Queues a value in the collector's `format`, or refuses it at once. It never waits.
    pub fn try_send(&self, value: &[u8]) -> Result<(), SendError> {
        let Handle { queue, packing, options, run, records } = &*self.0;
        let origin = Origin {
            agent: &options.agent,
            source_type: &options.source_type,
            source_name: &options.source_name,
            record_id: &format!("{run}:{}", records.fetch_add(1, Ordering::Relaxed)),
            created_ms: Timestamp::now().as_millisecond(),
        };
        let mut scratch = Vec::new();
        let record = packing.encode(&origin, value, &mut scratch)?;
        let mut state = queue.lock();
        if state.is_closing {
            return Err(SendError::Closed);
        } else if state.bytes >= options.queue_bytes.max(1) {
            return Err(SendError::Full);
        }
        if state.drafts.back().is_none_or(|(draft, _)| !packing.has_room(draft, record)) {
            state.drafts.push_back(Default::default());
            state.begun += 1;
            state.thread.take().into_iter().for_each(Waker::wake);
        }
        state.bytes += record.len() + RECORD_BYTES;
        let (draft, bytes) = state.drafts.back_mut().expect("there is one now");
        draft.push(record, origin.created_ms);
        *bytes += record.len() + RECORD_BYTES;
        Ok(())
    }

    /// Queues a value, once there is room. [`Self::flush`] says when it is committed.
    pub async fn send(&self, value: &[u8]) -> Result<(), SendError> {
        loop {
            self.0.queue.wait(|state| state.bytes < self.0.options.queue_bytes.max(1)).await?;
            match self.try_send(value) {
                Err(SendError::Full) => {}
                result => return result,
            }
        }
    }

    /// Resolves when the collector has committed all that was queued before.
    pub async fn flush(&self) -> Result<(), SendError> {
        let begun = self.0.queue.lock().begun;
        self.0.queue.wait(|state| state.committed >= begun).await
    }

    /// Takes no more from any clone, and resolves when all is committed and the session has ended.
    pub async fn close(&self) -> Result<(), SendError> {
        self.0.queue.begin_closing();
        self.0.queue.wait(|state| state.is_closed && state.committed == state.begun).await
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.queue.begin_closing();
    }
}

/// A batch's tag is its number and what it counts as.
type Link = Uplink<(u64, usize)>;

async fn serve(host: Rc<dyn Host>, options: ClientOptions, queue: Arc<Queue>) {
    let mut uplink = Uplink::new(host.clone(), options.collector, options.retry, options.schemas);
    poll_fn(|context| turn(&*host, &mut uplink, &queue, context)).await;
    uplink.close(CLOSE_PATIENCE).await;
    let mut state = queue.lock();
    state.is_closed = true;
    state.callers.drain(..).for_each(Waker::wake);
}

/// Ready when the client is closing, and has nothing left or no hope of sending it.
fn turn(host: &dyn Host, uplink: &mut Link, queue: &Queue, context: &mut Context<'_>) -> Poll<()> {
    loop {
        let mut freed = 0;
        let has_news = uplink.poll(context, |(_, bytes)| freed += bytes);
        let mut state = queue.lock();
        let first_waiting = state.begun - state.drafts.len() as u64;
        state.bytes -= freed;
        state.committed = uplink.forwarder.tags().next().map_or(first_waiting, |(number, _)| *number);
        state.outage =
            uplink.trouble.cause().filter(|_| uplink.trouble.is_exhausted()).map(|(cause, _)| cause.to_string());
        let callers = if has_news { std::mem::take(&mut state.callers) } else { Vec::new() };
        let is_over = state.is_closing && (state.committed == state.begun || state.outage.is_some());
        let lingering = usize::from(uplink.forwarder.tags().len() >= EAGER_BATCHES_MAX);
        let whole = state.drafts.len().saturating_sub(lingering);
        let drafts: Vec<_> = state.drafts.drain(..whole).collect();
        state.thread = Some(context.waker().clone());
        drop(state);

        callers.into_iter().for_each(Waker::wake);
        if is_over {
            return Poll::Ready(());
        } else if drafts.is_empty() {
            return Poll::Pending;
        }
        for (number, (draft, bytes)) in (first_waiting..).zip(drafts) {
            let batch = uplink.sealer.seal(&draft, random_id(host), Bytes::copy_from_slice);
            uplink.forwarder.push(batch, (number, bytes));
        }
    }
}
