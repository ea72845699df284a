//! Commits safe positions to the group: one request at a time, always with the latest values.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use weir_kafka::TopicPartition;

use crate::alarm::Alarm;
use crate::checkpoint::{Authority, Checkpoint, WindowMark};
use crate::client::{Client, ClientError, Member, Trouble};

/// How long after an unanswered commit all positions are sent again.
const REPEAT_DELAY: Duration = Duration::from_secs(30);

pub struct Committer {
    client: Rc<Client>,
    group: String,
    kept_in: Authority,
    /// Each owned partition's latest position, and whether the group has it.
    positions: BTreeMap<TopicPartition, (Checkpoint, bool)>,
    in_flight: Option<Vec<(TopicPartition, Checkpoint)>>,
    /// A commit that was given up may yet arrive, behind a later one, and an idle partition would stay set back.
    repeat_at: Option<Instant>,
    pub trouble: Trouble,
}

impl Committer {
    pub fn new(client: Rc<Client>, group: String, kept_in: Authority) -> Self {
        Self {
            client,
            group,
            kept_in,
            positions: BTreeMap::new(),
            in_flight: None,
            repeat_at: None,
            trouble: Trouble::default(),
        }
    }

    pub fn offer(&mut self, partition: &TopicPartition, checkpoint: Checkpoint) {
        if self.positions.get(partition).is_none_or(|(known, _)| *known != checkpoint) {
            self.positions.insert(partition.clone(), (checkpoint, false));
        }
    }

    pub fn has(&self, partition: &TopicPartition) -> bool {
        self.positions.contains_key(partition)
    }

    /// Asks `marks` what each position, given by its offset, is now to say of windows.
    pub fn revise_windows(&mut self, marks: impl Fn(&TopicPartition, i64) -> Option<Vec<WindowMark>>) {
        for (partition, (checkpoint, is_committed)) in &mut self.positions {
            if let Some(marks) =
                marks(partition, checkpoint.position.offset).filter(|marks| *marks != checkpoint.windows)
            {
                (checkpoint.windows, *is_committed) = (marks, false);
            }
        }
    }

    /// The partition is no longer ours to commit, or its topic is gone.
    pub fn forget(&mut self, partition: &TopicPartition) {
        self.positions.remove(partition);
    }

    /// Whether the partition can be handed on: its position is committed, and no older one is under way. Offsets
    /// that are only for display are not worth waiting out a failure for.
    pub fn is_done_with(&self, partition: &TopicPartition) -> bool {
        let is_committed = self.positions.get(partition).is_none_or(|(_, is_committed)| *is_committed);
        let is_in_flight = self.in_flight.iter().flatten().any(|(sent, _)| sent == partition);
        !is_in_flight && (is_committed || (self.kept_in == Authority::Topic && self.trouble.failures() > 2))
    }

    /// The next request, if one is due. Its result goes to [`Self::handle_result`].
    pub fn start(
        &mut self,
        member: Member,
        now: Instant,
        alarm: &mut Alarm,
    ) -> Option<impl Future<Output = Result<(), ClientError>> + use<>> {
        if self.repeat_at.take_if(|at| *at <= now).is_some() {
            self.positions.values_mut().for_each(|(_, is_committed)| *is_committed = false);
        }
        self.repeat_at.inspect(|&at| alarm.set(at));
        let changed = self.positions.iter().filter(|(_, (_, is_committed))| !is_committed);
        let changed: Vec<_> =
            changed.map(|(partition, (checkpoint, _))| (partition.clone(), checkpoint.clone())).collect();
        if changed.is_empty() && self.in_flight.is_none() {
            self.trouble.clear();
        }
        let waits_until = self.trouble.waits_until(now).inspect(|&until| alarm.set(until));
        if changed.is_empty() || self.in_flight.is_some() || waits_until.is_some() {
            return None;
        }
        let offsets: Vec<_> =
            changed.iter().map(|(name, checkpoint)| (name.clone(), checkpoint.to_committed(self.kept_in))).collect();
        self.in_flight = Some(changed);
        let (client, group) = (self.client.clone(), self.group.clone());
        Some(async move { client.commit(&group, &member, &offsets).await })
    }

    /// One more try before an exit, whatever is under way or has failed.
    pub fn start_last(&mut self, member: Member) -> Option<impl Future<Output = Result<(), ClientError>> + use<>> {
        self.in_flight = None;
        self.trouble.clear();
        self.start(member, self.client.host.now(), &mut Alarm::default())
    }

    pub fn handle_result(&mut self, result: Result<(), ClientError>) {
        let sent = self.in_flight.take().unwrap_or_default();
        if let Err(error) = result {
            if error.code().is_none() {
                self.repeat_at = Some(self.client.host.now() + REPEAT_DELAY);
            }
            return self.trouble.note(&self.client, error);
        }
        self.trouble.clear();
        for (partition, sent) in sent {
            if let Some((latest, is_committed)) = self.positions.get_mut(&partition) {
                *is_committed = *latest == sent;
            }
        }
    }
}
