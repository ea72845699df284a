//! Keeps the connections' own buffers, with their half-sent messages, within their part of the budget.
//!
//! Over the limit no delivery is begun, and of the senders only the heaviest is read, so that it can finish. If that
//! does not help, the heaviest is closed: its client may never finish, or never read.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use weir_amqp::{Error, condition};
use weir_config::{AmqpListener, Pipeline};

use super::{Gateway, PeerId};

const RELIEF_PATIENCE: Duration = Duration::from_secs(5);

pub struct Buffers {
    pub bytes: usize,
    bytes_max: usize,
    over_since: Option<Instant>,
    heaviest: Option<PeerId>,
    held_back: BTreeSet<PeerId>,
}

impl Buffers {
    pub fn new(pipeline: &Pipeline, settings: &AmqpListener) -> Self {
        let bytes_max = (pipeline.engine.memory_bytes / 8).max(4 * settings.limits.message_bytes);
        Self { bytes: 0, bytes_max, over_since: None, heaviest: None, held_back: BTreeSet::new() }
    }

    pub fn is_tight(&self) -> bool {
        self.bytes > self.bytes_max / 2
    }

    #[inline]
    pub fn is_over(&self) -> bool {
        self.bytes > self.bytes_max
    }

    /// Whether a sender must wait. It is then resumed when it may go on.
    pub fn holds_back(&mut self, id: PeerId) -> bool {
        let must_wait = self.is_over() && self.heaviest != Some(id);
        self.held_back.extend(must_wait.then_some(id));
        must_wait
    }
}

impl Gateway {
    /// Counts what a peer's buffers take now.
    pub(super) fn weigh(&mut self, id: PeerId) {
        let peer = &mut self.peers[id];
        if self.buffers.is_tight() {
            peer.connection.output().shrink_to_fit();
        }
        let bytes = peer.connection.held_bytes() + peer.socket.unread.capacity();
        self.buffers.bytes = self.buffers.bytes + bytes - std::mem::replace(&mut peer.weight, bytes);
    }

    pub(super) fn relieve_buffers(&mut self) {
        while self.buffers.is_over()
            && let Some((id, _)) = self.peers.iter().max_by_key(|(_, peer)| peer.weight)
        {
            let buffers = &mut self.buffers;
            let is_late = self.now >= *buffers.over_since.get_or_insert(self.now) + RELIEF_PATIENCE;
            if !is_late && buffers.bytes <= buffers.bytes_max + buffers.bytes_max / 2 {
                buffers.heaviest = Some(id);
                return if buffers.held_back.remove(&id) {
                    self.resume(id)
                };
            }
            let error = Error::new(condition::RESOURCE_LIMIT_EXCEEDED, "the connection's buffers took too much memory");
            self.peers[id].connection.close(Some(error));
            // It goes whether or not it could be told why.
            let _ = self.peers[id].write(self.now);
            self.hang_up(id);
        }
        self.buffers.over_since = None;
        std::mem::take(&mut self.buffers.held_back).into_iter().for_each(|id| self.resume(id));
    }
}
