//! Fetched records, decompressed once for all the links that read them.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

use bytes::Bytes;
use weir_kafka::batch::RecordView;

use crate::memory::{Buffer, Pool};

/// One unsettled record keeps its whole page, so pages are small.
const PAGE_BYTES: usize = 64 << 10;

struct Slot {
    offset: i64,
    timestamp: i64,
    body: Range<usize>,
}

/// Never empty.
pub struct Page {
    bodies: Bytes,
    slots: Vec<Slot>,
}

impl Page {
    fn bytes(&self) -> usize {
        self.bodies.len() + size_of_val(&*self.slots)
    }
}

#[derive(Default)]
pub struct PageBuilder {
    bodies: Option<Buffer>,
    slots: Vec<Slot>,
}

impl PageBuilder {
    fn filled(&self) -> usize {
        self.slots.last().map_or(0, |slot| slot.body.end)
    }

    /// Whether the page has room for the record. Its buffer stands for the slots too, which outweigh small records.
    #[inline]
    pub fn takes(&self, record: &RecordView<'_>) -> bool {
        let bytes = self.filled() + record.body.len() + (self.slots.len() + 1) * size_of::<Slot>();
        self.bodies.as_ref().is_none_or(|bodies| bytes <= bodies.len())
    }

    #[inline]
    pub fn push(&mut self, record: &RecordView<'_>, pool: &Pool) {
        let body = self.filled()..self.filled() + record.body.len();
        let bodies = self.bodies.get_or_insert_with(|| pool.take(PAGE_BYTES.max(body.end + size_of::<Slot>())));
        bodies[body.clone()].copy_from_slice(record.body);
        self.slots.push(Slot { offset: record.offset, timestamp: record.timestamp, body });
    }

    pub fn finish(&mut self, pool: &Pool) -> Option<Rc<Page>> {
        let (mut bodies, filled) = (self.bodies.take()?, self.filled());
        let needed = filled + size_of_val(&*self.slots);
        // A trickle of records must not take a whole page each.
        if needed < bodies.len() / 4 * 3 {
            let larger = std::mem::replace(&mut bodies, pool.take(needed));
            bodies[..filled].copy_from_slice(&larger[..filled]);
        }
        bodies.truncate(filled);
        Some(Rc::new(Page { bodies: bodies.freeze(), slots: self.slots.split_off(0) }))
    }
}

/// Counts the bytes of the pages that one consumer keeps.
pub type Meter = Rc<Cell<usize>>;

struct Loan {
    page: Rc<Page>,
    meter: Meter,
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.meter.set(self.meter.get() - self.page.bytes());
    }
}

/// One record of a page, which it keeps.
#[derive(Clone)]
pub struct Kept {
    loan: Rc<Loan>,
    index: usize,
}

impl Kept {
    /// The first record of `page` from `offset` on.
    pub fn first(page: &Rc<Page>, offset: i64, meter: &Meter) -> Option<Self> {
        let index = page.slots.partition_point(|slot| slot.offset < offset);
        page.slots.get(index)?;
        meter.set(meter.get() + page.bytes());
        Some(Self { loan: Rc::new(Loan { page: page.clone(), meter: meter.clone() }), index })
    }

    #[inline]
    pub fn next(&self) -> Option<Self> {
        (self.index + 1 < self.loan.page.slots.len()).then(|| Self { loan: self.loan.clone(), index: self.index + 1 })
    }

    pub fn page_bytes(&self) -> usize {
        self.loan.page.bytes()
    }

    #[inline]
    pub fn offset(&self) -> i64 {
        self.loan.page.slots[self.index].offset
    }

    #[inline]
    pub fn view(&self) -> RecordView<'_> {
        let Page { bodies, slots } = &*self.loan.page;
        let Slot { offset, timestamp, body } = &slots[self.index];
        RecordView::from_body(*offset, *timestamp, &bodies[body.clone()]).expect("it was read from a batch")
    }
}
