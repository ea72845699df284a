//! Link stealing. Each attach writes a claim to the store, and the last claim wins, on whichever instance.

use std::collections::BTreeMap;

use slotmap::Key;
use weir_amqp::{Error, condition};

use super::link::Link;
use super::store::{Answer, Change, Claim, Entry, Table};
use super::{Gateway, LinkKey};

#[derive(Default)]
pub struct Claims {
    /// By identity: the links here that own it, or have a claim on its way.
    claimants: BTreeMap<String, Vec<LinkKey>>,
    /// By identity: the claims of other instances, and of earlier runs.
    pub foreign: BTreeMap<String, Claim>,
}

impl Claims {
    pub fn claimants(&self, identity: &str) -> &[LinkKey] {
        self.claimants.get(identity).map_or(&[], Vec::as_slice)
    }
}

impl Gateway {
    pub(super) fn claim(&mut self, key: LinkKey, identity: &str) -> Answer<()> {
        self.links[key].identity = Some(identity.into());
        self.claims.claimants.entry(identity.into()).or_default().push(key);
        let (owner, run) = (self.instances.name(), self.instances.run);
        self.store.put(
            Table::Sessions,
            identity,
            Claim { owner, run, link: key.data().as_ffi(), at_ms: self.now_ms }.encode(),
        )
    }

    pub(super) fn handle_claim_change(&mut self, Change { key: identity, value, .. }: Change) {
        self.claims.foreign.remove(&identity);
        // A deletion takes nothing away: it may be that of an owner who had not yet heard of its successor.
        let Some(claim) = value.and_then(|value| Claim::decode(&value).ok()) else { return };
        let (is_ours, claimants) = (claim.run == self.instances.run, self.claims.claimants(&identity).to_vec());
        for &key in &claimants {
            let is_winner = is_ours && claim.link == key.data().as_ffi();
            if std::mem::replace(&mut self.links[key].is_owner, is_winner) && !is_winner {
                self.detach(key, Error::new(condition::STOLEN, "the link has been attached again elsewhere"));
            }
        }
        if !is_ours {
            self.claims.foreign.insert(identity, claim);
        } else if claimants.is_empty() {
            self.erase(&identity);
        }
    }

    pub(super) fn give_up_claim(&mut self, key: LinkKey, link: &Link) {
        let Some(identity) = &link.identity else { return };
        let Some(claimants) = self.claims.claimants.get_mut(identity) else { return };
        claimants.retain(|other| *other != key);
        if claimants.is_empty() {
            self.claims.claimants.remove(identity);
            if link.is_owner {
                self.erase(identity);
            }
        }
    }

    /// If this fails, the entry is swept once its run has been silent for long enough.
    pub(super) fn erase(&mut self, key: &str) {
        self.then(self.store.delete(Table::Sessions, key), |_, _| {});
    }
}
