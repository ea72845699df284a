//! Sessions: their life cycle and their windows, which count transfer frames.

use std::collections::BTreeMap;

use super::{Connection, DeliveryId, Event, LinkId, Output, out_of_turn};
use crate::performative::{Begin, Disposition, End, Flow, Outcome};
use crate::{Error, condition};

/// Credit and the socket are what hold a sender back, so this is wide, and is renewed when half of it is used.
pub const INCOMING_WINDOW: u32 = 1 << 16;
const OUTGOING_WINDOW: u32 = i32::MAX as u32;

pub struct Session<T> {
    /// Whether the peer's `begin` has come.
    pub has_begun: bool,
    /// Whether our `end` is out, so that all but the peer's is ignored.
    pub has_ended: bool,
    pub peer_handle_max: u32,
    /// By the peer's handle.
    pub handles: BTreeMap<u32, LinkId>,
    pub next_incoming_id: u32,
    pub incoming_window: u32,
    pub next_outgoing_id: u32,
    /// How many more transfer frames the peer takes.
    pub peer_window: u32,
    pub next_delivery: u64,
    pub unsettled: BTreeMap<DeliveryId, (LinkId, T)>,
    /// The peer's deliveries that are accepted. They go out together, as ranges.
    pub accepted: Vec<u32>,
}

impl<T> Session<T> {
    fn new() -> Self {
        Self {
            has_begun: false,
            has_ended: false,
            peer_handle_max: u32::MAX,
            handles: BTreeMap::new(),
            next_incoming_id: 0,
            incoming_window: INCOMING_WINDOW,
            next_outgoing_id: 0,
            peer_window: 0,
            next_delivery: 0,
            unsettled: BTreeMap::new(),
            accepted: Vec::new(),
        }
    }

    /// Our side's state, which opens our window in full.
    pub fn flow(&mut self) -> Flow {
        self.incoming_window = INCOMING_WINDOW;
        Flow {
            next_incoming_id: self.has_begun.then_some(self.next_incoming_id),
            incoming_window: INCOMING_WINDOW,
            next_outgoing_id: self.next_outgoing_id,
            outgoing_window: OUTGOING_WINDOW,
            ..Flow::default()
        }
    }

    pub fn flush(&mut self, channel: u16, output: &mut Output) {
        self.accepted.sort_unstable();
        for run in self.accepted.chunk_by(|left, right| left.checked_add(1) == Some(*right)) {
            let (last, state) = (run.last().copied(), Some(Outcome::Accepted.into()));
            output.frame(channel, &Disposition { is_receiver: true, first: run[0], last, settled: true, state });
        }
        self.accepted.clear();
    }
}

/// `granted` less what was sent after the peer had `seen`, on counters that wrap.
pub fn remaining(granted: u32, seen: u32, sent: u32) -> u32 {
    granted.saturating_sub(sent.wrapping_sub(seen).cast_signed().max(0).cast_unsigned())
}

impl<T: Copy> Connection<T> {
    /// Begins our side of a session, and gives its channel.
    pub(super) fn begin(&mut self, remote_channel: Option<u16>) -> Option<u16> {
        let last = self.peer_channel_max.min(self.settings.sessions_max - 1);
        let channel = (0..=last).find(|channel| !self.sessions.contains_key(channel))?;
        self.sessions.insert(channel, Session::new());
        let begin = Begin {
            remote_channel,
            next_outgoing_id: 0,
            incoming_window: INCOMING_WINDOW,
            outgoing_window: OUTGOING_WINDOW,
            handle_max: Some(self.settings.links_max - 1),
        };
        self.output.frame(channel, &begin);
        Some(channel)
    }

    pub(super) fn handle_begin(&mut self, peer_channel: u16, begin: Begin) -> Result<(), Error> {
        let channel = begin.remote_channel.or_else(|| self.begin(Some(peer_channel)));
        let channel = channel.ok_or_else(|| Error::new(condition::RESOURCE_LIMIT_EXCEEDED, "no channel is free"))?;
        let session = self.sessions.get_mut(&channel).filter(|session| !session.has_begun).ok_or_else(out_of_turn)?;
        (session.has_begun, session.peer_handle_max) = (true, begin.handle_max.unwrap_or(u32::MAX));
        (session.next_incoming_id, session.peer_window) = (begin.next_outgoing_id, begin.incoming_window);
        self.channels.insert(peer_channel, channel);
        Ok(())
    }

    pub(super) fn handle_end(&mut self, peer_channel: u16, channel: u16) {
        self.end(channel, None);
        self.channels.remove(&peer_channel);
        self.sessions.remove(&channel);
    }

    pub(super) fn end(&mut self, channel: u16, error: Option<Error>) {
        let Some(session) = self.sessions.get_mut(&channel).filter(|session| !session.has_ended) else { return };
        session.flush(channel, &mut self.output);
        session.has_ended = true;
        self.output.frame(channel, &End { error });
        let links: Vec<_> = self.links.iter().filter(|(_, link)| link.channel == channel).map(|(id, _)| id).collect();
        links.into_iter().for_each(|link| self.forget_link(link, false));
    }

    /// The link that the peer calls `handle`. A wrong one ends the session.
    #[inline]
    pub(super) fn link_of(&mut self, channel: u16, handle: u32) -> Option<LinkId> {
        let link = self.sessions.get(&channel)?.handles.get(&handle).copied();
        if link.is_none() {
            self.end(channel, Some(Error::new(condition::UNATTACHED_HANDLE, "no link has this handle")));
        }
        link
    }

    pub(super) fn handle_flow(&mut self, channel: u16, flow: &Flow) {
        let Some(session) = self.sessions.get_mut(&channel) else { return };
        let was_shut = session.peer_window == 0;
        session.peer_window =
            remaining(flow.incoming_window, flow.next_incoming_id.unwrap_or(0), session.next_outgoing_id);
        if was_shut && session.peer_window > 0 {
            let senders = self.links.iter().filter(|(_, link)| link.channel == channel && link.is_sending());
            self.events.extend(senders.map(|(id, _)| Event::Credit(id)));
        }
        match flow.handle {
            Some(handle) => self.link_of(channel, handle).into_iter().for_each(|id| self.handle_link_flow(id, flow)),
            None if flow.echo => self.output.frame(channel, &session.flow()),
            None => {}
        }
    }
}
