//! Picks the members whose names might be wanted, so that few are looked at one by one.

use super::stream::{Planes, Shift};
use super::strings::Quoted;
use crate::json::path::Paths;
use crate::json::scan::level::Bits;

/// Past this many, testing each costs more than looking at every member.
const PROBES_MAX: usize = 24;

/// A name's length and the low four bits of its last byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::json::scan) struct Probe {
    length: u64,
    /// All ones where the bit is clear.
    flips: [u64; 4],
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
        let last = u64::from(*name.last().unwrap_or(&b'"'));
        Self { length: name.len() as u64, flips: [0, 1, 2, 3].map(|bit| (last >> bit & 1).wrapping_sub(1)) }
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
        for probe in probes {
            let mut fits = opening_quotes.plus(probe.length);
            for bit in 0..4 {
                fits = fits & (bytes.0[bit] ^ B::splat(probe.flips[bit]));
            }
            last_bytes = last_bytes | fits;
        }
        colons & !self.unwanted.next(quoted.quotes & !(self.last_byte.next(last_bytes) | quoted.escaped_ends))
    }
}
