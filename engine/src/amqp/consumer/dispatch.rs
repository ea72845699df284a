//! Hands records to links: in order, and in a queue one at a time for each key.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::collections::hash_map::Entry as Slot;

use slotmap::Key;
use twox_hash::XxHash3_128;
use weir_amqp::message::{Types, expires_ms, was_sent_by};
use weir_kafka::batch::RecordView;

use super::{Consumer, Entry, Filter, Note, Place, Stage, Tries};
use crate::amqp::LinkKey;
use crate::amqp::pages::Kept;

impl Filter {
    #[inline]
    fn passes(&self, record: &RecordView<'_>, types: &mut Types) -> bool {
        self.not_from.as_ref().is_none_or(|container_id| !was_sent_by(record.headers(), container_id))
            && self.selector.as_ref().is_none_or(|(_, selector)| selector.matches(record.headers(), types))
    }
}

fn hash(bytes: &[u8]) -> u64 {
    XxHash3_128::oneshot(bytes) as u64
}

impl Consumer {
    /// The link's next record, which is from now on [`Stage::Sent`]. With none, the link is woken when there may be one.
    #[inline]
    pub fn take(&mut self, link: LinkKey, now_ms: i64, types: &mut Types) -> Option<(Place, Kept, Tries)> {
        loop {
            let own = &mut self.members.get_mut(&link)?.ready;
            let ready = if own.peek() > self.ready.peek() { own } else { &mut self.ready };
            let Some(Reverse(place)) = ready.pop() else {
                if self.admit(types) {
                    continue;
                }
                self.members.get_mut(&link)?.is_hungry = true;
                return None;
            };
            let Some(entry) = self.entry(place) else { continue };
            entry.stage = Stage::Sent;
            let (record, mut tries) = (entry.record.clone(), entry.tries);
            match self.notes.remove(&(place.partition, record.offset())) {
                Some(Note::Decided(outcome)) => {
                    self.resolve(place, Stage::Sent, link, &outcome);
                    continue;
                }
                Some(Note::Tried(earlier)) => (tries, self.entry(place)?.tries) = (earlier, earlier),
                None => {}
            }
            if expires_ms(record.view().headers()).is_none_or(|expires_ms| now_ms < expires_ms) {
                return Some((place, record, tries));
            }
            self.finish(place);
        }
    }

    /// Reads one record, from each partition in turn. Says whether there was one.
    #[inline]
    fn admit(&mut self, types: &mut Types) -> bool {
        let window = self.limits.uncommitted;
        let read = |(&partition, cursor): (&i32, &mut super::Cursor)| Some((partition, cursor.read(window)?));
        let found = self.cursors.range_mut(self.rotation + 1..).find_map(read);
        let Some((partition, record)) = found.or_else(|| self.cursors.range_mut(..=self.rotation).find_map(read))
        else {
            return false;
        };
        self.rotation = partition;
        let view = record.view();
        if self.filter.passes(&view, types) {
            let (order, key) = (self.next_order, view.key.filter(|_| self.orders_keys).map(hash));
            self.next_order += 1;
            let entry =
                Entry { order, record, key, stage: Stage::Waiting, tries: Tries::default(), refused_by: Vec::new() };
            let slot = self.cursors.get_mut(&partition).expect("it was just read").enter(entry);
            self.line_up(Place { order, partition, slot }, key);
        }
        true
    }

    #[inline]
    fn line_up(&mut self, place: Place, key: Option<u64>) {
        match key.map(|key| self.behind.entry(key)) {
            Some(Slot::Occupied(mut behind)) => return behind.get_mut().push_back(place),
            Some(Slot::Vacant(free)) => drop(free.insert(VecDeque::new())),
            None => {}
        }
        self.offer(place);
    }

    /// Makes a waiting record ready. A rendezvous hash picks its link, so a link that comes or goes moves few keys.
    #[inline]
    pub(super) fn offer(&mut self, place: Place) {
        let cursor = self.cursors.get_mut(&place.partition).filter(|cursor| cursor.revoked_until.is_none());
        let Some(Some(entry)) = cursor.and_then(|cursor| cursor.slot(place.slot)) else { return };
        if (entry.key.is_none() && entry.refused_by.is_empty()) || self.members.is_empty() {
            self.ready.push(Reverse(place));
            return self.wake_all();
        }
        let seed = u128::from(entry.key.unwrap_or(place.order)) << 64;
        let eligible = self.members.iter_mut().filter(|(link, _)| !entry.refused_by.contains(link));
        match eligible.max_by_key(|(link, _)| hash(&(seed | u128::from(link.data().as_ffi())).to_le_bytes())) {
            Some((&link, member)) => {
                member.ready.push(Reverse(place));
                self.woken.extend(std::mem::take(&mut member.is_hungry).then_some(link));
            }
            None => self.condemn(place, "no receiver will take it"),
        }
    }

    #[inline]
    pub fn wake_all(&mut self) {
        for (&link, member) in &mut self.members {
            self.woken.extend(std::mem::take(&mut member.is_hungry).then_some(link));
        }
    }

    /// Shares the waiting records out anew, after links or partitions have changed. A key whose record is out stays
    /// where it is until that is resolved.
    pub fn rehash(&mut self) {
        self.ready.clear();
        self.behind.clear();
        self.members.values_mut().for_each(|member| member.ready.clear());
        let mut waiting = Vec::new();
        for (&partition, cursor) in &self.cursors {
            for (slot, entry) in cursor.entries() {
                match (entry.stage, entry.key) {
                    (Stage::Waiting, key) if cursor.revoked_until.is_none() => {
                        waiting.push((Place { order: entry.order, partition, slot }, key));
                    }
                    (Stage::Waiting, _) | (_, None) => {}
                    (_, Some(key)) => drop(self.behind.insert(key, VecDeque::new())),
                }
            }
        }
        waiting.sort_unstable();
        waiting.into_iter().for_each(|(place, key)| self.line_up(place, key));
    }
}
