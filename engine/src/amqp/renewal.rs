//! Logins that expire, and their renewal over two links of the client's.

use weir_amqp::connection::{Delivery, Demand};
use weir_amqp::message::{Body, Sections, challenge};
use weir_amqp::performative::Outcome;
use weir_amqp::{Error, condition};

use super::link::Role;
use super::{Gateway, LinkKey, PeerId, address, guard};

pub const CHALLENGE_LINK: &str = "$auth.challenge";
pub const RESPONSE_LINK: &str = "$auth.response";
/// How long before its expiry a client is asked for a new token.
const NOTICE_MS: i64 = 60_000;

impl Gateway {
    pub(super) fn watch_expiry(&mut self, id: PeerId) {
        let peer = &self.peers[id];
        let Some(expires_ms) = peer.login.expires_ms.filter(|expires_ms| expires_ms - self.now_ms <= NOTICE_MS) else {
            return;
        };
        if self.now_ms >= expires_ms {
            return self.close(id, Error::new(condition::UNAUTHORIZED_ACCESS, "the token has expired"));
        }
        let is_listening = |(link, key): &(_, &LinkKey)| {
            matches!(
                (&self.links[**key].role, peer.connection.demand(*link)),
                (Role::Challenge, Demand::Messages { .. })
            )
        };
        let link = peer.links.iter().find(is_listening).filter(|_| peer.challenged != Some(expires_ms));
        if let Some((link, _)) = link
            && let Some(peer) = self.touch(id)
        {
            peer.challenged = Some(expires_ms);
            peer.connection.send(link, expires_ms.to_be_bytes()[..].into(), None, &challenge(expires_ms));
        }
    }

    pub(super) fn handle_token(&mut self, key: LinkKey, delivery: &Delivery<'_>) {
        let token = match Sections::read(&delivery.payload, self.settings.limits.nesting).map(|sections| sections.body)
        {
            Ok(Body::Data(token)) => Some(token),
            Ok(Body::Value(token, _)) => token.bytes(),
            _ => None,
        };
        let login =
            token.and_then(|token| guard::read_token(&self.settings, std::str::from_utf8(token).ok()?, self.now_ms));
        let id = self.links[key].peer;
        let peer = &mut self.peers[id];
        let outcome = match login.filter(|login| login.principal == peer.login.principal) {
            Some(login) => {
                peer.login = login;
                Outcome::Accepted
            }
            None => Error::new(condition::UNAUTHORIZED_ACCESS, "this is no valid token for the same principal").into(),
        };
        delivery.id.inspect(|&number| peer.connection.answer(delivery.link, number, outcome.into()));
        peer.connection.grant(delivery.link, 1);

        for (link_id, &key) in &peer.links {
            let (link, pipeline) = (&self.links[key], &self.site.plan.pipeline);
            let check =
                |address| address::resolve(pipeline, &self.settings, address, Some((&peer.login, link.is_receiver)));
            if let Some(Err(error)) = link.address.as_deref().map(check) {
                peer.connection.detach(link_id, error);
            }
        }
    }
}
