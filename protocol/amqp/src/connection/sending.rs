//! Deliveries to the peer.

use super::{Connection, DeliveryId, Event, LinkId};
use crate::frame::{Layer, put_frame};
use crate::performative::{Disposition, State, Transfer};
use crate::types::ShortBytes;

/// The most that a frame's header and a transfer with a tag of 32 octets take.
const TRANSFER_BYTES_MAX: usize = 72;

/// A message that takes more than one frame.
pub struct Remainder {
    pub payload: Vec<u8>,
    sent_bytes: usize,
    id: u32,
    settled: bool,
}

/// What a link on which we send can do with its turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Demand {
    /// It lacks credit or window. An [`Event::Credit`] says when to ask again.
    Blocked,
    /// It is in the middle of a message: call [`Connection::send_more`].
    Continue,
    /// It takes this many messages. With `drain`, call [`Connection::drained`] when there are no more.
    Messages { credit: u32, drain: bool },
}

impl<T: Copy> Connection<T> {
    #[inline]
    pub fn demand(&self, id: LinkId) -> Demand {
        let Some(link) = self.links.get(id).filter(|link| link.is_sending()) else { return Demand::Blocked };
        match self.sessions.get(&link.channel).map_or(0, |session| session.peer_window) {
            0 => Demand::Blocked,
            _ if link.remainder.is_some() => Demand::Continue,
            _ if link.credit == 0 => Demand::Blocked,
            _ => Demand::Messages { credit: link.credit, drain: link.drain },
        }
    }

    /// Sends the first frame of a message, which [`Self::demand`] must have asked for. With no `token` it is settled.
    #[inline]
    pub fn send(&mut self, id: LinkId, tag: ShortBytes, token: Option<T>, payload: &[u8]) {
        let link = &mut self.links[id];
        let session = self.sessions.get_mut(&link.channel).expect("an attached link has a session");
        (link.credit, link.delivery_count) = (link.credit - 1, link.delivery_count.wrapping_add(1));
        let (delivery, settled) = (session.next_delivery, token.is_none());
        session.next_delivery += 1;
        if let Some(token) = token {
            session.unsettled.insert(DeliveryId(delivery), (id, token));
        }
        let sent_bytes = self.put_transfer(id, delivery as u32, Some(tag), settled, payload);
        if sent_bytes < payload.len() {
            self.partial_bytes += payload.len();
            let remainder = Remainder { payload: payload.to_vec(), sent_bytes, id: delivery as u32, settled };
            self.links[id].remainder = Some(Box::new(remainder));
        }
    }

    /// Sends one more frame of the link's message.
    pub fn send_more(&mut self, id: LinkId) {
        let Some(mut rest) = self.links[id].remainder.take() else { return };
        rest.sent_bytes += self.put_transfer(id, rest.id, None, rest.settled, &rest.payload[rest.sent_bytes..]);
        if rest.sent_bytes < rest.payload.len() {
            self.links[id].remainder = Some(rest);
        } else {
            self.partial_bytes -= rest.payload.len();
        }
    }

    /// Gives how much of `payload` fitted.
    #[inline]
    fn put_transfer(
        &mut self,
        id: LinkId,
        delivery: u32,
        tag: Option<ShortBytes>,
        settled: bool,
        payload: &[u8],
    ) -> usize {
        let link = &self.links[id];
        let session = self.sessions.get_mut(&link.channel).expect("an attached link has a session");
        session.peer_window -= 1;
        session.next_outgoing_id = session.next_outgoing_id.wrapping_add(1);
        let bytes = payload.len().min(self.output.frame_bytes_max - TRANSFER_BYTES_MAX);
        let transfer = Transfer {
            handle: link.handle,
            delivery_id: Some(delivery),
            delivery_tag: tag,
            message_format: Some(0),
            settled,
            more: bytes < payload.len(),
            ..Transfer::default()
        };
        put_frame(&mut self.output.bytes, Layer::Amqp, link.channel, &transfer, &payload[..bytes]);
        bytes
    }

    /// Gives the link's credit back, because there is nothing to send.
    pub fn drained(&mut self, id: LinkId) {
        let link = &mut self.links[id];
        link.delivery_count = link.delivery_count.wrapping_add(std::mem::take(&mut link.credit));
        self.put_link_flow(id);
    }

    /// Whether a delivery of ours is still open on both sides.
    pub fn is_unsettled(&self, link: LinkId, delivery: DeliveryId) -> bool {
        let session = self.links.get(link).and_then(|link| self.sessions.get(&link.channel));
        session.is_some_and(|session| session.unsettled.contains_key(&delivery))
    }

    /// Settles a delivery of ours, unless the peer has.
    pub fn settle(&mut self, link: LinkId, delivery: DeliveryId, state: State) {
        let Some(channel) = self.links.get(link).map(|link| link.channel) else { return };
        if self.sessions.get_mut(&channel).and_then(|session| session.unsettled.remove(&delivery)).is_some() {
            let (first, state) = (delivery.0 as u32, Some(state));
            self.output.frame(channel, &Disposition { is_receiver: false, first, last: None, settled: true, state });
        }
    }

    pub(super) fn handle_disposition(&mut self, channel: u16, disposition: Disposition) {
        let Disposition { is_receiver, first, last, settled, state } = disposition;
        let state = state.unwrap_or_default();
        let says_anything = is_receiver && (settled || state.outcome.is_some());
        let Some(session) = self.sessions.get_mut(&channel).filter(|_| says_anything) else { return };
        // The wire has only the low half of each id. It stands for the nearest number that ends so.
        let behind = (session.next_delivery as u32).wrapping_sub(first).cast_signed();
        let start = session.next_delivery.cast_signed() - i64::from(behind);
        let end = start + i64::from(last.unwrap_or(first).wrapping_sub(first)) + 1;
        let range = DeliveryId(start.max(0).cast_unsigned())..DeliveryId(end.max(0).cast_unsigned());
        let event = |id, (link, token)| Event::Disposition { link, id, token, state: state.clone(), settled };
        if settled {
            self.events.extend(session.unsettled.extract_if(range, |_, _| true).map(|(id, sent)| event(id, sent)));
        } else {
            self.events.extend(session.unsettled.range(range).map(|(&id, &sent)| event(id, sent)));
        }
    }
}
