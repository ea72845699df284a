//! The ids of the batches that are under way, and of the latest that were committed.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex, PoisonError};

use ahash::AHashMap;
use uuid::Uuid;

/// The number of no flight.
const LANDED: u64 = 0;

/// Carries the committed ids over a reload.
#[derive(Clone, Default)]
pub struct KeptIds(Arc<Mutex<VecDeque<Uuid>>>);

pub struct Ids {
    /// The flight that has or had each batch. It is only ever looked up.
    flights: AHashMap<Uuid, u64>,
    /// Oldest first.
    committed: VecDeque<Uuid>,
    pub capacity: usize,
    kept: KeptIds,
}

impl Ids {
    pub fn new(kept: KeptIds, capacity: usize) -> Self {
        let earlier = std::mem::take(&mut *kept.0.lock().unwrap_or_else(PoisonError::into_inner));
        let mut ids = Self { flights: AHashMap::new(), committed: VecDeque::new(), capacity, kept };
        ids.restore(earlier);
        ids
    }

    /// Notes that `flight` has the batch, unless an earlier one has or had it, whose number is then given.
    #[inline]
    pub fn claim(&mut self, id: Uuid, flight: u64) -> Option<u64> {
        match self.flights.entry(id) {
            Entry::Occupied(earlier) => Some(*earlier.get()),
            Entry::Vacant(place) => {
                place.insert(flight);
                None
            }
        }
    }

    #[inline]
    pub fn commit(&mut self, id: Uuid) {
        if self.committed.len() == self.capacity
            && let Some(oldest) = self.committed.pop_front()
        {
            self.forget(oldest);
        }
        self.committed.push_back(id);
    }

    /// The batch has failed, so it is no repeat when it comes again.
    #[inline]
    pub fn forget(&mut self, id: Uuid) {
        self.flights.remove(&id);
    }

    /// Adds ids that were committed earlier, oldest first.
    pub fn restore(&mut self, ids: impl IntoIterator<Item = Uuid>) {
        for id in ids {
            if self.claim(id, LANDED).is_none() {
                self.commit(id);
            }
        }
    }

    /// Drops the committed ids, so that stored ones can take their place in their own order.
    pub fn clear_committed(&mut self) {
        std::mem::take(&mut self.committed).into_iter().for_each(|id| self.forget(id));
    }
}

impl Drop for Ids {
    fn drop(&mut self) {
        *self.kept.0.lock().unwrap_or_else(PoisonError::into_inner) = std::mem::take(&mut self.committed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_committed_id_goes_first_and_one_under_way_never() {
        let (kept, id) = (KeptIds::default(), Uuid::from_u128);
        let mut ids = Ids::new(kept.clone(), 2);
        assert_eq!(ids.claim(id(9), 1), None);
        ids.restore([1, 2, 3].map(id));
        assert_eq!([9, 1, 2].map(|number| ids.claim(id(number), 2)), [Some(1), None, Some(LANDED)]);
        ids.forget(id(9));
        assert_eq!(ids.claim(id(9), 3), None);

        drop(ids);
        let mut reloaded = Ids::new(kept, 2);
        assert_eq!([9, 2, 3].map(|number| reloaded.claim(id(number), 1)), [None, Some(LANDED), Some(LANDED)]);
    }
}
