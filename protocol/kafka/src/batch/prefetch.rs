//! Asks for bytes before they are read. A fetch response is larger than a core's own cache, and the processor foresees
//! neither the checksum's several streams nor the leaps from record to record.

/// Asks for the cache line `at` bytes from the start of `bytes`, which may lie beyond their end.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub fn line(bytes: &[u8], at: usize) {
    // SAFETY: every x86-64 processor has SSE, and a prefetch of any address is harmless.
    #[cfg(target_arch = "x86_64")]
    #[expect(unsafe_code)]
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(bytes.as_ptr().wrapping_add(at).cast());
    }
}

/// Asks for as much as `record` takes, a few records further on.
#[inline(always)]
pub fn beyond(record: &[u8]) {
    const AHEAD_BYTES: usize = 4 << 10;
    /// The processor foresees the rest of a longer record, if that is read at all.
    const BYTES_MAX: usize = 2 << 10;
    /// A line brings its neighbour along.
    const STEP_BYTES: usize = 128;
    (0..record.len().min(BYTES_MAX)).step_by(STEP_BYTES).for_each(|at| line(record, AHEAD_BYTES + at));
}
