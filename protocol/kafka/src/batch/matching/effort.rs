//! Chooses between the codec's library and the matcher's settings. Which is best depends on the data, so each is tried
//! now and then.

use super::matcher::HASHED_BYTES;

const SAMPLE_BYTES_MAX: usize = 128 << 10;
/// Trials begin close together, and end up this many samples' lengths apart, where they take under 1% of the time.
const GAP_MAX: usize = 2048;
/// For the sake of speed, the output may be so many percent of the matcher's smallest, and of the library's.
const PERCENT_OF_SMALLEST: usize = 103;
const PERCENT_OF_LIBRARY: usize = 104;

/// The sizes are those of recent samples together, since one may be unlike the rest.
#[derive(Default)]
pub struct Effort {
    matcher_sizes: [usize; HASHED_BYTES.len()],
    library_size: usize,
    gap: usize,
    bytes_until_trial: usize,
}

impl Effort {
    /// How many bytes the matcher should hash, or `None` for the library. `size_with` compresses in either way.
    pub fn choose(&mut self, block: &[u8], mut size_with: impl FnMut(Option<usize>, &[u8]) -> usize) -> Option<usize> {
        if self.bytes_until_trial == 0 {
            let sample = &block[..block.len().min(SAMPLE_BYTES_MAX)];
            let ways = self.matcher_sizes.iter_mut().zip(HASHED_BYTES.map(Some));
            for (size, way) in ways.chain([(&mut self.library_size, None)]) {
                *size = *size - *size / 8 + size_with(way, sample);
            }
            self.gap = (4 * self.gap).clamp(2, GAP_MAX);
            self.bytes_until_trial = self.gap * sample.len();
        }
        self.bytes_until_trial = self.bytes_until_trial.saturating_sub(block.len());
        let limits = self.matcher_sizes.iter().map(|size| size * PERCENT_OF_SMALLEST);
        let limit = limits.fold(self.library_size * PERCENT_OF_LIBRARY, usize::min);
        self.matcher_sizes.iter().rposition(|size| size * 100 <= limit).map(|way| HASHED_BYTES[way])
    }
}
