//! Steps over a string or container, 64 bytes at a time and with hardly a branch.

use super::block::{Block, parity};

/// Just past the string or container that opens at `start`. On text that is not JSON, some later place within it.
#[inline]
pub(super) fn closing(text: &[u8], start: usize) -> usize {
    #[cfg(target_arch = "x86_64")]
    if let Some(end) = wide::closing(text, start) {
        return end;
    }
    narrow_closing(text, start)
}

#[inline(never)]
fn narrow_closing(text: &[u8], start: usize) -> usize {
    closing_with(text, start, |block, byte| block.any_of([byte]), |word| parity(word, &mut 0))
}

#[inline(always)]
fn closing_with(text: &[u8], start: usize, find: impl Find, parity: impl Fn(u64) -> u64) -> usize {
    if text[start] == b'"' {
        return search(text, start, find, |_, quotes| (quotes != 0).then(|| quotes.trailing_zeros()));
    }
    // Only brackets of the container's own kind are counted, since the others pair up between them.
    let (opener, closer) = (text[start], text[start] + (b']' - b'['));
    let (mut depth, mut was_inside) = (1, 0);
    search(text, start, find, |block, quotes| {
        let inside = parity(quotes) ^ was_inside;
        was_inside = (inside >> 63).wrapping_neg();
        let (openers, closers) = (find(block, opener) & !inside, find(block, closer) & !inside);
        // Each opener's carry stops at the next closer, which therefore cannot be the last.
        let unpaired = closers & !(!closers).wrapping_add(openers);
        let last = (unpaired.count_ones() >= depth).then(|| last_closer(depth, openers, closers)).flatten();
        depth = (depth + openers.count_ones()).wrapping_sub(closers.count_ones());
        last
    })
}

/// Gives a bit for each place of a byte.
trait Find: Fn(&Block<64>, u8) -> u64 + Copy {}
impl<F: Fn(&Block<64>, u8) -> u64 + Copy> Find for F {}

/// Just past the place that `pick` finds in a block after `start`, given the block's quotes that are not escaped.
#[inline(always)]
fn search(text: &[u8], start: usize, find: impl Find, mut pick: impl FnMut(&Block<64>, u64) -> Option<u32>) -> usize {
    const ODD: u64 = 0xaaaa_aaaa_aaaa_aaaa;
    let (mut at, mut first_is_escaped, mut spare) = (start + 1, 0, None);
    while at < text.len() {
        let block = Block::at(text, at, &mut spare);
        // In a run of backslashes every other one escapes. The sum clears the runs that begin at an odd place.
        let backslashes = find(&block, b'\\') & !first_is_escaped;
        let escapes = backslashes & ((backslashes & !(backslashes << 1) & ODD).wrapping_add(backslashes) ^ ODD);
        if let Some(place) = pick(&block, find(&block, b'"') & !(escapes << 1 | first_is_escaped)) {
            return at + place as usize + 1;
        }
        (at, first_is_escaped) = (at + 64, escapes >> 63);
    }
    text.len()
}

/// The closer that leaves nothing open.
#[inline(always)]
fn last_closer(mut depth: u32, openers: u64, mut closers: u64) -> Option<u32> {
    while closers != 0 {
        let place = closers.trailing_zeros();
        depth = depth.wrapping_sub(1);
        if depth.wrapping_add((openers & !(!0 << place)).count_ones()) == 0 {
            return Some(place);
        }
        closers &= closers - 1;
    }
    None
}

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod wide {
    use std::arch::x86_64::*;

    #[inline]
    pub fn closing(text: &[u8], start: usize) -> Option<usize> {
        let is_present = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("pclmulqdq")
            && is_x86_feature_detected!("popcnt");
        // SAFETY: these are the features that `run` enables.
        is_present.then(|| unsafe { run(text, start) })
    }

    #[target_feature(enable = "avx2,bmi1,bmi2,pclmulqdq,popcnt")]
    fn run(text: &[u8], start: usize) -> usize {
        let parity = |word: u64| {
            _mm_cvtsi128_si64(_mm_clmulepi64_si128::<0>(_mm_cvtsi64_si128(word as i64), _mm_set1_epi8(-1))) as u64
        };
        super::closing_with(text, start, |block, byte| block.wide_places_of(byte), parity)
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    /// One byte at a time.
    fn expected(text: &[u8], start: usize) -> usize {
        let (mut depth, mut is_inside, mut is_escaped) = (0, false, false);
        let is_last = |&at: &usize| {
            match (text[at], is_inside, std::mem::take(&mut is_escaped)) {
                (b'\\', _, false) => is_escaped = true,
                (b'"', _, false) => is_inside = !is_inside,
                (b'[', false, _) => depth += 1,
                (b']', false, _) => depth -= 1,
                _ => {}
            }
            depth == 0 && !is_inside
        };
        (start..text.len()).find(is_last).map_or(text.len(), |at| at + 1)
    }

    #[test]
    fn every_way_finds_the_same_end() {
        let random = &mut Rng::with_seed(1);
        for _ in 0..20_000 {
            let alphabet: Vec<_> = br#"[]"\x"#.iter().flat_map(|&byte| vec![byte; 1 << random.u32(..7)]).collect();
            let mut text: Vec<_> =
                (0..random.usize(1..300)).map(|_| alphabet[random.usize(..alphabet.len())]).collect();
            let start = random.usize(..text.len());
            text[start] = if random.bool() { b'[' } else { b'"' };
            let ends = [super::closing(&text, start), super::narrow_closing(&text, start)];
            assert_eq!(ends, [expected(&text, start); 2], "from {start} in {}", text.escape_ascii());
        }
    }
}
