//! Picks the members whose names might be wanted, so that few are looked at one by one.

use super::stream::{Planes, Shift};
use super::strings::Quoted;
use crate::json::path::Paths;
use crate::json::scan::level::Bits;

/// Past this many, testing each costs more than looking at every member.
const PROBES_MAX: usize = 24;

/// A name's length and the low five bits of its last byte, which tell the letters apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::json::scan) struct Probe {
    length: u64,
    last: usize,
}

impl Probe {
    /// `None` if every member has to be looked at.
    pub fn for_paths(paths: &Paths) -> Option<Vec<Self>> {
        let mut probes: Vec<_> = paths.nodes[1..].iter().map(|node| Self::new(node.name.as_bytes())).collect();
        probes.sort_unstable();
        probes.dedup();
        (probes.len() <= PROBES_MAX && probes.iter().all(|probe| probe.length < 64)).then_some(probes)
    }

    fn new(name: &[u8]) -> Self {
        Self { length: name.len() as u64, last: usize::from(name.last().unwrap_or(&b'"') % 32) }
    }
}

pub(super) struct Sieve<B> {
    opening_quote: Shift<B>,
    last_byte: Shift<B>,
    unwanted: Shift<B>,
}

impl<B: Bits> Sieve<B> {
    #[inline(always)]
    pub fn new() -> Self {
        Self { opening_quote: Shift::new(), last_byte: Shift::new(), unwanted: Shift::new() }
    }

    /// The colons, less those directly after a name that has no escapes and fits no probe.
    #[inline(always)]
    pub fn sift(&mut self, probes: Option<&[Probe]>, bytes: &Planes<B>, quoted: &Quoted<B>, colons: B) -> B {
        let Some(probes) = probes else { return colons };
        let opening_quotes = self.opening_quote.feed(quoted.quotes & quoted.inside);
        let mut last_bytes = B::splat(0);
        let low = [bytes.like(0, 3), bytes.like(1, 3), bytes.like(2, 3), bytes.like(3, 3)];
        let middle = [bytes.like(0, 12), bytes.like(4, 12), bytes.like(8, 12), bytes.like(12, 12)];
        let high = [bytes.like(0, 16), bytes.like(16, 16)];
        for &Probe { length, last } in probes {
            let fits = low[last % 4] & middle[last / 4 % 4] & high[last / 16 % 2];
            last_bytes = last_bytes | (opening_quotes.plus(length) & fits);
        }
        colons & !self.unwanted.next(quoted.quotes & !(self.last_byte.next(last_bytes) | quoted.escaped_ends))
    }
}
