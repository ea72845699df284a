//! Compares the fingerprints of what should be in the targets with those of what is, in a few sorted passes.

use std::io;

use bytemuck::{Pod, Zeroable};

use super::sorter::{Sorted, Sorter};

/// All that is kept of a record. The fields' order is the order of sorting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub struct Print {
    pub target: u64,
    /// Zero for no key.
    pub key: u64,
    pub timestamp: i64,
    pub content: [u64; 2],
    pub place: Place,
    pub route: u32,
    pub flags: u32,
}

/// An offset in one of the partitions that were read, which are numbered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub struct Place {
    pub log: u64,
    pub offset: i64,
}

impl Print {
    /// The record has a dead letter, so it is absent, or was replayed out of its turn.
    pub const LETTERED: u32 = 1;
    /// It is outside the range of times, and is there only because it may have replaced another.
    pub const OUTSIDE: u32 = 1 << 1;
    /// The log on the other side is compacted.
    pub const OTHER_SIDE_COMPACTS: u32 = 1 << 2;
    /// A tombstone old enough for the target to have removed it.
    pub const EXPIRED_TOMBSTONE: u32 = 1 << 3;

    fn has(&self, flag: u32) -> bool {
        self.flags & flag != 0
    }

    fn key_group(&self) -> (u64, u64) {
        (self.target, self.key)
    }

    /// What still tells a record when its value or headers have changed.
    fn identity(&self) -> (u64, u64, i64) {
        (self.target, self.key, self.timestamp)
    }

    fn whole(&self) -> ((u64, u64, i64), [u64; 2]) {
        (self.identity(), self.content)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    Matched,
    Missing,
    Repeated,
    Reordered,
    Different,
    DeadLettered,
    Compacted,
    /// In the target, and not from the source as it is now.
    Foreign,
}

/// What became of one record, with its places in the source and the target where it has them.
pub struct Found {
    pub fate: Fate,
    pub target: u64,
    pub source: Option<Place>,
    pub written: Option<Place>,
}

/// What the source says of one key.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
struct KeyHistory {
    target: u64,
    key: u64,
    last: Place,
    /// It comes from several partitions, so any of their records may be the one that compaction keeps.
    is_mixed: u32,
    matched: u32,
}

/// A record's first arrival.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
struct Arrival {
    target: u64,
    source_log: u64,
    route: u64,
    written: Place,
    source_offset: i64,
}

struct Leftovers {
    expected: Sorter<Print>,
    actual: Sorter<Print>,
    keys: Sorter<KeyHistory>,
    arrivals: Sorter<Arrival>,
}

/// Each of its four sorts uses `memory_bytes`.
pub fn compare(
    expected: Sorted<Print>,
    actual: Sorted<Print>,
    memory_bytes: usize,
    report: &mut impl FnMut(Found),
) -> io::Result<()> {
    let mut left = Leftovers {
        expected: Sorter::new(memory_bytes),
        actual: Sorter::new(memory_bytes),
        keys: Sorter::new(memory_bytes),
        arrivals: Sorter::new(memory_bytes),
    };
    pair_equals(expected, actual, &mut left, report)?;
    check_order(left.arrivals.finish()?, report)?;
    explain_rest(left.expected.finish()?, left.actual.finish()?, left.keys.finish()?, report)
}

fn found(fate: Fate, expected: Option<&Print>, actual: Option<&Print>) -> Found {
    let target = expected.or(actual).map_or(0, |print| print.target);
    Found { fate, target, source: expected.map(|print| print.place), written: actual.map(|print| print.place) }
}

fn pair_equals(
    mut expected: Sorted<Print>,
    mut actual: Sorted<Print>,
    left: &mut Leftovers,
    report: &mut impl FnMut(Found),
) -> io::Result<()> {
    let (mut previous, mut history) = (None, None::<KeyHistory>);
    while let Some(wanted) = expected.next_entry()? {
        while let Some(unasked) = actual.next_if(|actual| actual.whole() < wanted.whole())? {
            left.actual.push(unasked);
        }
        let copy = actual.next_if(|actual| actual.whole() == wanted.whole())?;
        let is_last_alike = expected.peek().is_none_or(|next| next.whole() != wanted.whole());
        // Among records that are exactly alike, nothing says which copy is whose.
        let is_unique = previous.replace(wanted.whole()) != Some(wanted.whole()) && is_last_alike;
        match copy {
            _ if wanted.has(Print::OUTSIDE) => {}
            Some(copy) => {
                report(found(Fate::Matched, Some(&wanted), Some(&copy)));
                if is_unique && !wanted.has(Print::LETTERED) {
                    let Place { log: source_log, offset: source_offset } = wanted.place;
                    left.arrivals.push(Arrival {
                        target: wanted.target,
                        source_log,
                        route: wanted.route.into(),
                        written: copy.place,
                        source_offset,
                    });
                }
            }
            None => left.expected.push(wanted),
        }
        while let Some(again) = actual.next_if(|actual| is_last_alike && actual.whole() == wanted.whole())? {
            if !wanted.has(Print::OUTSIDE) {
                report(found(Fate::Repeated, Some(&wanted), Some(&again)));
            }
        }

        if let Some(complete) = history.take_if(|history| (history.target, history.key) != wanted.key_group()) {
            left.keys.push(complete);
        }
        let history = history.get_or_insert(KeyHistory {
            target: wanted.target,
            key: wanted.key,
            last: wanted.place,
            is_mixed: 0,
            matched: 0,
        });
        history.is_mixed |= u32::from(history.last.log != wanted.place.log);
        history.matched |= u32::from(copy.is_some());
        if !wanted.has(Print::LETTERED) || copy.is_some() {
            history.last = history.last.max(wanted.place);
        }
    }
    history.into_iter().for_each(|last| left.keys.push(last));
    while let Some(unasked) = actual.next_entry()? {
        left.actual.push(unasked);
    }
    Ok(())
}

/// Order holds from each source partition to each target partition. One displaced record counts once.
fn check_order(mut arrivals: Sorted<Arrival>, report: &mut impl FnMut(Found)) -> io::Result<()> {
    let path = |arrival: &Arrival| (arrival.target, arrival.source_log, arrival.route, arrival.written.log);
    while let Some(arrival) = arrivals.next_entry()? {
        if let Some(late) =
            arrivals.peek().filter(|next| path(next) == path(&arrival) && next.source_offset < arrival.source_offset)
        {
            let source = Some(Place { log: late.source_log, offset: late.source_offset });
            report(Found { fate: Fate::Reordered, target: late.target, source, written: Some(late.written) });
        }
    }
    Ok(())
}

fn explain_rest(
    mut expected: Sorted<Print>,
    mut actual: Sorted<Print>,
    mut keys: Sorted<KeyHistory>,
    report: &mut impl FnMut(Found),
) -> io::Result<()> {
    loop {
        let is_actual_first =
            actual.peek().is_some_and(|actual| expected.peek().is_none_or(|next| actual.identity() < next.identity()));
        let Some(print) = (if is_actual_first { actual.next_entry()? } else { expected.next_entry()? }) else {
            return Ok(());
        };
        let history = keys.seek(|history| (history.target, history.key).cmp(&print.key_group()))?;
        let history = history.filter(|_| print.key != 0 && print.has(Print::OTHER_SIDE_COMPACTS));
        if is_actual_first {
            if !print.has(Print::OUTSIDE) {
                report(found(if history.is_some() { Fate::Compacted } else { Fate::Foreign }, None, Some(&print)));
            }
            continue;
        }
        let is_compacted = history.is_some_and(|history| {
            let is_replaced = if history.is_mixed == 0 {
                print.place < history.last
            } else {
                print.place < history.last || history.matched != 0
            };
            is_replaced || (print.has(Print::EXPIRED_TOMBSTONE) && history.matched == 0)
        });
        let stand_in = actual.next_if(|actual| !print.has(Print::LETTERED) && actual.identity() == print.identity())?;
        let fate = match stand_in {
            Some(_) => Fate::Different,
            None if print.has(Print::LETTERED) => Fate::DeadLettered,
            None if is_compacted => Fate::Compacted,
            None => Fate::Missing,
        };
        report(found(fate, Some(&print), stand_in.as_ref()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each record is a key and a value, stamped with its key's number; the fates come with their source offsets.
    fn fates(source: &[(u64, u64)], target: &[(u64, u64)], flags: u32) -> Vec<(Fate, Option<i64>)> {
        let sorted = |records: &[(u64, u64)], log| {
            let mut sorter = Sorter::new(200);
            for (offset, &(key, value)) in (0..).zip(records) {
                let place = Place { log, offset };
                sorter.push(Print {
                    target: 0,
                    key,
                    timestamp: key as i64,
                    content: [key, value],
                    place,
                    route: 0,
                    flags,
                });
            }
            sorter.finish().unwrap()
        };
        let mut all = Vec::new();
        compare(sorted(source, 0), sorted(target, 1), 200, &mut |found| {
            all.push((found.fate, found.source.map(|place| place.offset)))
        })
        .unwrap();
        all.retain(|(fate, _)| *fate != Fate::Matched);
        all.sort();
        all
    }

    #[test]
    fn each_kind_of_fault_is_found_once() {
        let source: Vec<_> = (1..=8).map(|key| (key, 0)).collect();
        let target = [(1, 0), (3, 0), (3, 0), (6, 0), (4, 0), (5, 0), (7, 9), (8, 0), (9, 0)];
        let expected = [
            (Fate::Missing, Some(1)),
            (Fate::Repeated, Some(2)),
            (Fate::Reordered, Some(3)),
            (Fate::Different, Some(6)),
            (Fate::Foreign, None),
        ];
        assert_eq!(fates(&source, &target, 0), expected);
    }

    #[test]
    fn records_that_are_alike_are_counted() {
        assert_eq!(fates(&[(1, 0), (2, 0), (1, 0)], &[(1, 0), (2, 0), (1, 0)], 0), []);
        assert_eq!(fates(&[(1, 0), (1, 0)], &[(1, 0)], 0), [(Fate::Missing, Some(1))]);
    }

    #[test]
    fn compaction_excuses_all_but_the_last_of_a_key() {
        let source = [(1, 1), (1, 2), (2, 1), (2, 2)];
        let expected = [(Fate::Missing, Some(3)), (Fate::Compacted, Some(0))];
        assert_eq!(fates(&source, &[(1, 2), (2, 1)], Print::OTHER_SIDE_COMPACTS), expected);
    }
}
