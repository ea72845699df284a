//! What the gateway knows of each link, and what it does with a connection's events.

use weir_amqp::connection::{Connection, Event, LinkId};
use weir_amqp::{Error, condition};

use super::consumer::Place;
use super::inbound::Sender;
use super::outbound::Receiver;
use super::{Gateway, LinkKey, PeerId, guard};

pub struct Link {
    pub peer: PeerId,
    pub id: LinkId,
    /// The client's role.
    pub is_receiver: bool,
    /// Its permission is checked again when a login is renewed.
    pub address: Option<String>,
    /// Its key in the store, once it has laid claim to that.
    pub identity: Option<String>,
    /// Its claim is the last in the store.
    pub is_owner: bool,
    pub role: Role,
}

pub enum Role {
    Attaching,
    Sender(Sender),
    Receiver(Box<Receiver>),
    /// Whether the client can be told of a failure by a `rejected` outcome.
    Coordinator {
        takes_rejections: bool,
    },
    /// The client is told here that its token will expire.
    Challenge,
    /// The client sends its next token here.
    Response,
}

impl Gateway {
    #[inline]
    pub(super) fn handle_event(&mut self, id: PeerId, event: Event<'_, Place>) {
        let peer = &mut self.peers[id];
        match event {
            Event::Login { mechanism, response } => {
                let login =
                    guard::log_in(&self.settings, (&mechanism, &response), peer.certified.as_deref(), self.now_ms);
                peer.connection.finish_login(login.is_some());
                peer.login = login.unwrap_or_default();
            }
            Event::Opened { container_id } if peer.is_balanced => {
                let (host, port) = self.instances.choose(&container_id, &self.settings, self.now_ms);
                peer.connection.close(Some(Error::redirect(&host, port, None)));
            }
            Event::Opened { container_id } if container_id.len() > super::attach::NAME_BYTES_MAX => {
                peer.connection.close(Some(Error::new(condition::INVALID_FIELD, "the container id is too long")));
            }
            Event::Opened { container_id } => {
                peer.container_id = container_id;
                peer.connection.open();
            }
            Event::Attach(link, attach) => self.handle_attach(id, link, *attach),
            Event::Delivery(delivery) => {
                let Some(&key) = peer.links.get(delivery.link) else { return };
                match self.links[key].role {
                    Role::Coordinator { .. } => self.handle_control(key, &delivery),
                    Role::Response => self.handle_token(key, &delivery),
                    _ => self.handle_message(key, &delivery),
                }
            }
            Event::Disposition { link, id, token, state, settled } => {
                let Some(&key) = peer.links.get(link) else { return };
                self.handle_disposition(key, (id, token), state, settled);
            }
            Event::Credit(link) => peer.links.get(link).copied().into_iter().for_each(|key| self.wake(key)),
            Event::Detached { link, closed, unsettled } => {
                let Some(key) = peer.links.remove(link) else { return };
                self.remove_link(key, closed, unsettled);
            }
        }
    }

    /// The link's connection, which is given a turn, and its name there.
    #[inline]
    pub(super) fn connection_of(&mut self, key: LinkKey) -> Option<(&mut Connection<Place>, LinkId)> {
        let &Link { peer, id, .. } = self.links.get(key)?;
        Some((&mut self.touch(peer)?.connection, id))
    }

    /// The link is removed in its peer's next turn.
    pub(super) fn detach(&mut self, key: LinkKey, error: Error) {
        if let Some((connection, id)) = self.connection_of(key) {
            connection.detach(id, error);
        }
    }

    fn remove_link(&mut self, key: LinkKey, closed: bool, unsettled: Vec<Place>) {
        let Some(link) = self.links.remove(key) else { return };
        self.give_up_claim(key, &link);
        match link.role {
            Role::Receiver(receiver) => {
                self.leave_consumer(key, receiver.consumer, (closed, link.is_owner), &unsettled)
            }
            Role::Coordinator { .. } => self.roll_back_all(key),
            Role::Sender(_) => drop(self.inbound.starved.remove(&key)),
            _ => {}
        }
    }
}
