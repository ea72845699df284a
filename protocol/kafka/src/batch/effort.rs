//! Chooses the quickest way to compress whose output is nearly as small as that of the usual way. Which that is depends
//! on the data, so each is tried now and then.

const SAMPLE_BYTES_MAX: usize = 128 << 10;
/// Trials begin close together, and end up this many samples' lengths apart, where they take under 1% of the time.
const GAP_MAX: usize = 2048;
/// For the sake of speed, the output may be so many percent of the smallest shortcut's, and of the usual way's.
const PERCENT_OF_SMALLEST: usize = 103;
const PERCENT_OF_USUAL: usize = 104;

/// The sizes are those of recent samples together, since one may be unlike the rest.
pub struct Effort<const SHORTCUTS: usize> {
    shortcut_sizes: [usize; SHORTCUTS],
    usual_size: usize,
    gap: usize,
    bytes_until_trial: usize,
}

impl<const SHORTCUTS: usize> Default for Effort<SHORTCUTS> {
    fn default() -> Self {
        Self { shortcut_sizes: [0; SHORTCUTS], usual_size: 0, gap: 0, bytes_until_trial: 0 }
    }
}

impl<const SHORTCUTS: usize> Effort<SHORTCUTS> {
    /// One of `shortcuts`, which end with the quickest, or `None` for the usual way. `size_with` compresses in either.
    pub fn choose<Way: Copy>(
        &mut self,
        shortcuts: [Way; SHORTCUTS],
        block: &[u8],
        mut size_with: impl FnMut(Option<Way>, &[u8]) -> usize,
    ) -> Option<Way> {
        if self.bytes_until_trial == 0 {
            let sample = &block[..block.len().min(SAMPLE_BYTES_MAX)];
            let ways = self.shortcut_sizes.iter_mut().zip(shortcuts.map(Some));
            for (size, way) in ways.chain([(&mut self.usual_size, None)]) {
                *size = *size - *size / 8 + size_with(way, sample);
            }
            self.gap = (4 * self.gap).clamp(2, GAP_MAX);
            self.bytes_until_trial = self.gap * sample.len();
        }
        self.bytes_until_trial = self.bytes_until_trial.saturating_sub(block.len());
        let limits = self.shortcut_sizes.iter().map(|size| size * PERCENT_OF_SMALLEST);
        let limit = limits.fold(self.usual_size * PERCENT_OF_USUAL, usize::min);
        self.shortcut_sizes.iter().rposition(|size| size * 100 <= limit).map(|index| shortcuts[index])
    }
}
