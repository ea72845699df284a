//! Fetched records, decompressed once for all the links that read them.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

use bytes::Bytes;
use weir_kafka::batch::RecordView;

use crate::memory::Pool;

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
    bodies: Vec<u8>,
    slots: Vec<Slot>,
}

impl PageBuilder {
    /// Says whether the page is full.
    #[inline]
    pub fn push(&mut self, record: &RecordView<'_>) -> bool {
        let start = self.bodies.len();
        self.bodies.extend_from_slice(record.body);
        self.slots.push(Slot { offset: record.offset, timestamp: record.timestamp, body: start..self.bodies.len() });
        self.bodies.len() + size_of_val(&*self.slots) >= PAGE_BYTES
    }

    pub fn finish(&mut self, pool: &Pool) -> Option<Rc<Page>> {
        if self.slots.is_empty() {
            return None;
        }
        // The buffer is taken large enough to stand for the slots too, which outweigh small records.
        let mut bodies = pool.take(self.bodies.len() + size_of_val(&*self.slots));
        bodies.truncate(self.bodies.len());
        bodies.copy_from_slice(&self.bodies);
        self.bodies.clear();
        self.bodies.shrink_to(2 * PAGE_BYTES);
        Some(Rc::new(Page { bodies: bodies.freeze(), slots: self.slots.drain(..).collect() }))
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
