//! Links: attaching, detaching, and credit, which counts messages.

use super::receiving::Partial;
use super::sending::Remainder;
use super::session::remaining;
use super::{Connection, Event, LinkId, out_of_turn};
use crate::performative::{Attach, Detach, Flow, Unsettled};
use crate::terminus::{Source, Target};
use crate::{Error, condition};

#[derive(Debug, PartialEq)]
pub enum Stage {
    /// The owner has yet to answer. This is what will be sent, less the terminus on our side.
    Asked(Box<Attach>),
    /// We attached it under this name, and the peer has yet to answer.
    Offered(String),
    Attached,
    /// Our `detach` is out, and the owner has heard that the link is gone.
    Detaching,
}

pub struct Link {
    pub channel: u16,
    /// Ours.
    pub handle: u32,
    pub stage: Stage,
    pub we_send: bool,
    pub delivery_count: u32,
    pub credit: u32,
    pub drain: bool,
    /// The peer asked for our state before we had attached.
    pub owes_echo: bool,
    pub partial: Option<Box<Partial>>,
    pub remainder: Option<Box<Remainder>>,
}

impl Link {
    pub fn is_sending(&self) -> bool {
        self.we_send && self.stage == Stage::Attached
    }
}

impl<T: Copy> Connection<T> {
    fn add_link(&mut self, channel: u16, we_send: bool, stage: Stage) -> Option<LinkId> {
        let mut used: Vec<_> =
            self.links.values().filter(|link| link.channel == channel).map(|link| link.handle).collect();
        used.sort_unstable();
        let handle = (0..).zip(&used).find(|(free, used)| free != *used).map_or(used.len() as u32, |(free, _)| free);
        let link = Link {
            channel,
            handle,
            stage,
            we_send,
            delivery_count: 0,
            credit: 0,
            drain: false,
            owes_echo: false,
            partial: None,
            remainder: None,
        };
        (handle <= self.sessions.get(&channel)?.peer_handle_max).then(|| self.links.insert(link))
    }

    pub(super) fn handle_attach(&mut self, channel: u16, mut attach: Attach) -> Result<(), Error> {
        let links_max = self.settings.links_max;
        let too_many = |condition| Error::new(condition, format_args!("a connection may have {links_max} links"));
        if attach.handle >= links_max {
            return Err(too_many(condition::FRAMING_ERROR));
        }
        if self.sessions[&channel].handles.contains_key(&attach.handle) {
            self.end(channel, Some(Error::new(condition::HANDLE_IN_USE, "another link has this handle")));
            return Ok(());
        }
        let is_offered = |link: &Link| matches!(&link.stage, Stage::Offered(name) if *name == attach.name);
        let offered = self.links.iter().find(|(_, link)| link.channel == channel && is_offered(link));
        let offered = offered.map(|(id, _)| id).filter(|_| attach.is_receiver);
        let id = match offered {
            Some(id) => {
                // These are the sender's to say, and our offer has said them.
                (attach.source, attach.sender_settle_mode) = (None, None);
                id
            }
            None => {
                let stage = Stage::Asked(Box::new(answer_to(&attach, self.settings.message_bytes_max)));
                self.add_link(channel, attach.is_receiver, stage).ok_or_else(|| too_many(condition::FRAMING_ERROR))?
            }
        };
        self.sessions.get_mut(&channel).ok_or_else(out_of_turn)?.handles.insert(attach.handle, id);
        if !attach.is_receiver {
            self.links[id].delivery_count = attach.initial_delivery_count.unwrap_or(0);
        }
        if self.links.values().filter(|link| link.stage != Stage::Detaching).count() > links_max as usize {
            self.put_detach(id, true, Some(too_many(condition::RESOURCE_LIMIT_EXCEEDED)));
            self.links[id].stage = Stage::Detaching;
        } else {
            self.events.push_back(Event::Attach(id, Box::new(attach)));
        }
        Ok(())
    }

    /// Attaches a link for the peer to receive on, in a session of our own. It is announced by an [`Event::Attach`]
    /// with no source when the peer answers. `false` if there is no room.
    pub fn offer(&mut self, name: &str, source: Source) -> bool {
        let has_room = self.is_open() && self.links.len() < self.settings.links_max as usize;
        let live = self.sessions.iter().find(|(_, session)| !session.has_ended).map(|(&channel, _)| channel);
        let channel = has_room.then(|| live.or_else(|| self.begin(None))).flatten();
        let Some(id) = channel.and_then(|channel| self.add_link(channel, true, Stage::Offered(name.into()))) else {
            return false;
        };
        let attach = Attach {
            name: name.into(),
            handle: self.links[id].handle,
            source: Some(source),
            target: Some(Target::Node(Default::default())),
            initial_delivery_count: Some(0),
            ..Attach::default()
        };
        self.output.frame(self.links[id].channel, &attach);
        true
    }

    /// Accepts a link on which the peer receives.
    pub fn accept_receiver(&mut self, id: LinkId, source: Source) {
        self.accept(id, |answer| answer.source = Some(source));
        if self.links.get(id).is_some_and(Link::is_sending) {
            self.events.push_back(Event::Credit(id));
        }
    }

    /// Accepts a link on which the peer sends. It has no credit yet.
    pub fn accept_sender(&mut self, id: LinkId, target: Target) {
        self.accept(id, |answer| answer.target = Some(target));
    }

    fn accept(&mut self, id: LinkId, complete: impl FnOnce(&mut Attach)) {
        let Some(link) = self.links.get_mut(id).filter(|link| link.stage != Stage::Detaching) else { return };
        if let Stage::Asked(mut answer) = std::mem::replace(&mut link.stage, Stage::Attached) {
            answer.handle = link.handle;
            complete(&mut answer);
            self.output.frame(link.channel, &*answer);
        }
        if link.owes_echo {
            self.put_link_flow(id);
        }
    }

    /// Ends a link, or refuses one that has not been accepted.
    pub fn detach(&mut self, id: LinkId, error: Error) {
        if self.links.get(id).is_some_and(|link| link.stage != Stage::Detaching) {
            self.put_detach(id, true, Some(error));
            self.release(id, false);
        }
    }

    fn put_detach(&mut self, id: LinkId, closed: bool, error: Option<Error>) {
        let link = &mut self.links[id];
        if let Stage::Asked(answer) = &mut link.stage {
            answer.handle = link.handle;
            self.output.frame(link.channel, &**answer);
        }
        self.sessions.get_mut(&link.channel).into_iter().for_each(|session| {
            session.flush(link.channel, &mut self.output);
        });
        self.output.frame(link.channel, &Detach { handle: link.handle, closed, error });
    }

    pub(super) fn handle_detach(&mut self, channel: u16, detach: &Detach) {
        let Some(id) = self.link_of(channel, detach.handle) else { return };
        if self.links[id].stage != Stage::Detaching {
            self.put_detach(id, detach.closed, None);
        }
        self.forget_link(id, detach.closed);
        self.sessions.get_mut(&channel).map(|session| session.handles.remove(&detach.handle));
    }

    pub(super) fn forget_link(&mut self, id: LinkId, closed: bool) {
        self.release(id, closed);
        self.links.remove(id);
    }

    /// Tells the owner that the link is gone, unless it has been told.
    fn release(&mut self, id: LinkId, closed: bool) {
        let link = &mut self.links[id];
        self.partial_bytes -= link.partial.take().map_or(0, |partial| partial.payload.len());
        self.partial_bytes -= link.remainder.take().map_or(0, |remainder| remainder.payload.len());
        if std::mem::replace(&mut link.stage, Stage::Detaching) == Stage::Detaching {
            return;
        }
        let session = self.sessions.get_mut(&link.channel).filter(|_| link.we_send);
        let unsettled =
            session.into_iter().flat_map(|session| session.unsettled.extract_if(.., |_, (link, _)| *link == id));
        let unsettled = unsettled.map(|(_, (_, token))| token).collect();
        self.events.push_back(Event::Detached { link: id, closed, unsettled });
    }

    pub(super) fn handle_link_flow(&mut self, id: LinkId, flow: &Flow) {
        if flow.names_transaction() {
            return self
                .detach(id, Error::new(condition::NOT_IMPLEMENTED, "transactional acquisition is not supported"));
        }
        let link = &mut self.links[id];
        if link.we_send {
            if let Some(granted) = flow.link_credit {
                link.credit = remaining(granted, flow.delivery_count.unwrap_or(0), link.delivery_count);
            }
            link.drain = flow.drain;
        } else if let Some(count) = flow.delivery_count {
            link.credit = remaining(link.credit, link.delivery_count, count);
            link.delivery_count = count;
        }
        if link.is_sending() {
            self.events.push_back(Event::Credit(id));
        }
        match link.stage {
            Stage::Attached if flow.echo => self.put_link_flow(id),
            _ => link.owes_echo |= flow.echo,
        }
    }

    pub(super) fn put_link_flow(&mut self, id: LinkId) {
        let link = &self.links[id];
        let Some(session) = self.sessions.get_mut(&link.channel) else { return };
        let flow = Flow {
            handle: Some(link.handle),
            delivery_count: Some(link.delivery_count),
            link_credit: Some(link.credit),
            drain: link.drain,
            ..session.flow()
        };
        self.output.frame(link.channel, &flow);
    }
}

/// With no terminus on our side, which is how a link is refused.
fn answer_to(attach: &Attach, message_bytes_max: usize) -> Attach {
    let we_send = attach.is_receiver;
    Attach {
        name: attach.name.clone(),
        is_receiver: !we_send,
        sender_settle_mode: attach.sender_settle_mode,
        // We settle what we receive as soon as we know its outcome.
        receiver_settle_mode: attach.receiver_settle_mode.filter(|_| we_send),
        source: attach.source.clone().filter(|_| !we_send),
        target: attach.target.clone().filter(|_| we_send),
        unsettled: attach.unsettled.as_ref().map(|_| Unsettled::default()),
        initial_delivery_count: we_send.then_some(0),
        max_message_size: (!we_send).then_some(message_bytes_max as u64),
        ..Attach::default()
    }
}
