//! Finds where a log starts, and notices when it no longer has our position.

use futures::FutureExt;
use weir_config::OnGap;

use super::reader::Step;
use super::{Answer, Fetcher};
use crate::checkpoint::Position;
use crate::client::{Bound, ClientError, Listed};
use crate::lane::{Chunk, LaneId, Lanes};
use crate::{EngineError, ErrorKind};

impl Fetcher {
    pub(super) fn start_seek(&mut self, node: i32, ids: Vec<LaneId>) {
        let partitions: Vec<_> =
            self.engage(&ids).into_iter().map(|(name, leader_epoch, _)| (name, leader_epoch)).collect();
        if !ids.is_empty() {
            let client = self.client.clone();
            let listed = async move { client.list_offsets_at(node, &partitions, Bound::Earliest).await };
            self.tasks.push(listed.map(|listed| Answer::Listed(ids, listed)).boxed_local());
        }
    }

    pub(super) fn start_validation(&mut self, node: i32, ids: Vec<LaneId>) {
        let partitions = self.engage(&ids);
        if !ids.is_empty() {
            let client = self.client.clone();
            let listed = async move { client.epoch_ends_at(node, &partitions).await };
            self.tasks.push(listed.map(|listed| Answer::Listed(ids, listed)).boxed_local());
        }
    }

    /// Marks the readers as waiting for an answer, and gives each one's partition, leader epoch and position's epoch.
    fn engage(&mut self, ids: &[LaneId]) -> Vec<(weir_kafka::TopicPartition, i32, i32)> {
        let engage = |&id: &LaneId| {
            let reader = &mut self.readers[id];
            (reader.is_busy, reader.asked) = (true, (reader.step(), reader.leader_epoch()));
            (
                reader.partition.clone(),
                reader.leader_epoch(),
                reader.position.map_or(-1, |position| position.leader_epoch),
            )
        };
        ids.iter().map(engage).collect()
    }

    pub(super) fn handle_listed(&mut self, ids: &[LaneId], listed: &Result<Listed, ClientError>, lanes: &mut Lanes) {
        for &id in ids {
            let Some(reader) = self.readers.get_mut(id) else { continue };
            reader.is_busy = false;
            let answer = listed.as_ref().map_err(Clone::clone).and_then(|listed| {
                listed.get(&reader.partition).cloned().unwrap_or_else(|| Err(self.client.unanswered(&reader.partition)))
            });
            let (step, leader_epoch) = reader.asked;
            match (answer, reader.position.map(|position| position.offset)) {
                (Err(error), _) => self.stumble(id, error),
                (Ok(earliest), None) => self.move_to(id, earliest, lanes),
                (Ok(earliest), Some(offset)) if step == Step::Seek && offset < earliest => {
                    let loss = format!("offsets {offset} to {} were deleted before they were read", earliest - 1);
                    self.meet_gap(id, &loss, earliest, lanes);
                }
                (Ok(earliest), Some(offset)) if step == Step::Seek => {
                    let loss = format!(
                        "offset {offset} is past the end of the log, which starts at {earliest}: it was truncated or created again"
                    );
                    self.meet_gap(id, &loss, earliest, lanes);
                }
                (Ok(end), Some(offset)) if (0..offset).contains(&end) => {
                    let loss = format!(
                        "the log was truncated at offset {end}, so it has lost offsets {end} to {} that were already read",
                        offset - 1
                    );
                    self.meet_gap(id, &loss, end, lanes);
                }
                (Ok(_), Some(_)) => reader.validated_epoch = leader_epoch,
            }
        }
    }

    fn meet_gap(&mut self, id: LaneId, loss: &str, resume_at: i64, lanes: &mut Lanes) {
        let reader = &mut self.readers[id];
        self.gaps += 1;
        if self.on_gap == OnGap::Resume {
            tracing::error!("gap in {}: {loss}; going on from offset {resume_at}", reader.partition);
            return self.move_to(id, resume_at, lanes);
        }
        let fix = format!("set `on_gap = \"resume\"` under [source] to go on from offset {resume_at}");
        reader.stop(EngineError::new(ErrorKind::Gap, format_args!("gap in {}: {loss}; {fix}", reader.partition)));
    }

    /// The lane's safe position follows once all that was read before is settled.
    fn move_to(&mut self, id: LaneId, offset: i64, lanes: &mut Lanes) {
        let reader = &mut self.readers[id];
        (reader.position, reader.is_out_of_range) = (Some(Position::at(offset)), false);
        reader.trouble.clear();
        lanes[id].push(Chunk::new(None, offset, Position::at(offset), self.client.host.now()));
    }
}
