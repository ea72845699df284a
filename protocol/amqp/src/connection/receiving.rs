//! Deliveries from the peer.

use std::borrow::Cow;

use super::link::Stage;
use super::session::INCOMING_WINDOW;
use super::{Connection, Delivery, LinkId};
use crate::performative::{Disposition, Outcome, State, Transfer};
use crate::types::{Malformed, ShortBytes};
use crate::{Error, condition};

/// A delivery whose last frame has not come.
pub struct Partial {
    id: u32,
    settled: bool,
    transaction: Option<ShortBytes>,
    format: u32,
    pub payload: Vec<u8>,
}

impl<T: Copy> Connection<T> {
    #[inline]
    pub(super) fn handle_transfer<'a>(
        &mut self,
        channel: u16,
        transfer: Transfer,
        payload: &'a [u8],
    ) -> Result<Option<Delivery<'a>>, Error> {
        if let Some(session) = self.sessions.get_mut(&channel) {
            session.next_incoming_id = session.next_incoming_id.wrapping_add(1);
            session.incoming_window -= 1;
            if session.incoming_window < INCOMING_WINDOW / 2 {
                self.output.frame(channel, &session.flow());
            }
        }
        let Some(id) = self.link_of(channel, transfer.handle) else { return Ok(None) };
        let link = &mut self.links[id];
        let earlier_bytes = link.partial.as_ref().map_or(0, |partial| partial.payload.len());
        let bytes_max = self.settings.message_bytes_max;
        let refusal = match link.stage {
            Stage::Detaching => return Ok(None),
            _ if link.we_send || (link.partial.is_none() && link.credit == 0) => {
                Some(Error::new(condition::TRANSFER_LIMIT_EXCEEDED, "the link has no credit"))
            }
            _ => (earlier_bytes + payload.len() > bytes_max).then(|| {
                Error::new(condition::MESSAGE_SIZE_EXCEEDED, format_args!("a message may have {bytes_max} bytes"))
            }),
        };
        if let Some(error) = refusal {
            self.detach(id, error);
            return Ok(None);
        }

        let mut partial = match link.partial.take() {
            Some(partial) => *partial,
            None => {
                (link.credit, link.delivery_count) = (link.credit - 1, link.delivery_count.wrapping_add(1));
                let (id, format) =
                    (transfer.delivery_id.ok_or(Malformed::Field)?, transfer.message_format.unwrap_or(0));
                Partial { id, settled: false, transaction: None, format, payload: Vec::new() }
            }
        };
        self.partial_bytes -= earlier_bytes;
        partial.settled |= transfer.settled;
        if let Some(State { transaction: Some(transaction), .. }) = transfer.state {
            partial.transaction = Some(transaction);
        }
        // We remember no delivery of an earlier link, so one that is resumed has nothing to resume.
        if transfer.aborted == Some(true) || (transfer.resume == Some(true) && earlier_bytes + payload.len() == 0) {
            // No outcome will come to make the owner renew the credit that this took.
            link.credit += 1;
            self.put_link_flow(id);
            return Ok(None);
        }
        let payload = if earlier_bytes == 0 && !transfer.more {
            Cow::Borrowed(payload)
        } else {
            partial.payload.extend_from_slice(payload);
            if transfer.more {
                self.partial_bytes += partial.payload.len();
                link.partial = Some(Box::new(partial));
                return Ok(None);
            }
            Cow::Owned(partial.payload)
        };
        let Partial { settled, transaction, format, .. } = partial;
        Ok(Some(Delivery { link: id, id: (!settled).then_some(partial.id), transaction, format, payload }))
    }

    /// How many more messages may go over the link.
    #[inline]
    pub fn credit(&self, id: LinkId) -> u32 {
        self.links.get(id).map_or(0, |link| link.credit)
    }

    /// Lets the peer send `credit` messages from now on.
    pub fn grant(&mut self, id: LinkId, credit: u32) {
        if let Some(link) = self.links.get_mut(id).filter(|link| link.stage == Stage::Attached) {
            link.credit = credit;
            self.put_link_flow(id);
        }
    }

    /// Settles a delivery from the peer, unless its link is gone.
    #[inline]
    pub fn answer(&mut self, id: LinkId, delivery: u32, state: State) {
        let Some(link) = self.links.get(id).filter(|link| link.stage == Stage::Attached) else { return };
        match (self.sessions.get_mut(&link.channel), &state) {
            (Some(session), State { transaction: None, outcome: Some(Outcome::Accepted) }) => {
                session.accepted.push(delivery);
            }
            _ => {
                let state = Some(state);
                let answer = Disposition { is_receiver: true, first: delivery, last: None, settled: true, state };
                self.output.frame(link.channel, &answer);
            }
        }
    }
}
