//! Looks at a pipeline's clusters without running it.

mod caches;
mod letters;
mod probe;
mod sample;
mod verify;

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use futures::FutureExt;
use futures::channel::oneshot;
use weir_config::Runtime;
use weir_kafka::{Code, TopicPartition};

pub use caches::sample_caches;
pub use letters::{Letter, Replay, Replayed, list_letters, replay_letters};
pub use probe::{Finding, Verdict, probe};
pub use sample::{OwnedRecord, sample};
pub use verify::{Example, Fate, Progress, TargetReport, Verification, verify};

pub use crate::checkpoint::Selection;
use crate::client::{Action, Bound, Client, ClientError, PartitionReader};
use crate::host::{self, Host, Platform};
use crate::{EngineError, ErrorKind};

fn platform() -> Result<Arc<dyn Platform>, EngineError> {
    host::system(Runtime::Epoll).map_err(|error| EngineError::new(ErrorKind::Setup, error))
}

/// Runs `task` on an unpinned thread of its own, and waits for it.
pub(crate) fn block_on<T: Send + 'static>(
    task: impl AsyncFnOnce(Rc<dyn Host>) -> Result<T, EngineError> + Send + 'static,
) -> Result<T, EngineError> {
    let (finish, result) = oneshot::channel();
    let main = async move |host| drop(finish.send(task(host).await));
    let started = platform()?.start_thread("weir-inspect".into(), None, Box::new(|host| main(host).boxed_local()));
    started.map_err(|error| EngineError::new(ErrorKind::Setup, error))?;
    futures::executor::block_on(result)
        .unwrap_or_else(|_| Err(EngineError::new(ErrorKind::Setup, "the thread ended without a result")))
}

/// Some offsets of one partition.
struct Stretch {
    partition: TopicPartition,
    offsets: Range<i64>,
}

impl Stretch {
    fn span(&self) -> u64 {
        (self.offsets.end - self.offsets.start).max(0).cast_unsigned()
    }

    fn reader<'a>(&self, client: &'a Client) -> PartitionReader<'a> {
        PartitionReader::new(client, self.partition.clone(), self.offsets.start, self.offsets.end)
    }
}

/// Each of a topic's partitions, from `from` to its last stable offset. A topic that does not exist has none.
async fn stretches(client: &Client, topic: &Arc<str>, from: Bound) -> Result<Vec<Stretch>, ClientError> {
    let attempt = async || {
        client.refresh(Some(std::slice::from_ref(topic))).await?;
        let count = match client.view().topic(topic) {
            Ok(view) => view.leaders.len() as i32,
            Err(Code::UNKNOWN_TOPIC_OR_PARTITION) => return Ok(Vec::new()),
            Err(code) => return Err(client.refused(code, Action::ReadTopic(topic))),
        };
        let partitions: Vec<_> = (0..count).map(|partition| TopicPartition::new(topic.clone(), partition)).collect();
        let (starts, ends) =
            (client.list_offsets(&partitions, from).await?, client.list_offsets(&partitions, Bound::Stable).await?);
        Ok(starts
            .into_iter()
            .map(|(partition, start)| Stretch { offsets: start..ends[&partition], partition })
            .collect())
    };
    client.persist(attempt).await
}
