//! The vocabulary of the lexer: classes of bytes, and markers that move along the text from one chunk into the next.

use crate::json::scan::level::Bits;

/// A chunk of text, one bit of every byte at a time. The compiler shares the terms that classes have in common.
#[derive(Clone, Copy)]
pub(super) struct Planes<B>(pub [B; 8]);

impl<B: Bits> Planes<B> {
    /// The bytes that equal `byte` in the bits of `mask`.
    #[inline(always)]
    pub fn like(&self, byte: u8, mask: u8) -> B {
        let high = self.bit(7, byte, mask) & self.bit(6, byte, mask) & self.bit(5, byte, mask);
        let middle = self.bit(4, byte, mask) & self.bit(3, byte, mask);
        let low = self.bit(2, byte, mask) & self.bit(1, byte, mask) & self.bit(0, byte, mask);
        high & middle & low
    }

    #[inline(always)]
    pub fn is(&self, byte: u8) -> B {
        self.like(byte, 0xff)
    }

    /// The byte, or the one that differs from it as a capital does from a small letter.
    #[inline(always)]
    pub fn is_either_case(&self, byte: u8) -> B {
        self.like(byte, !0x20)
    }

    #[inline(always)]
    pub fn digit(&self) -> B {
        self.like(b'0', 0xf8) | self.like(b'8', 0xfe)
    }

    #[inline(always)]
    pub fn control(&self) -> B {
        self.like(0, 0xe0)
    }

    #[inline(always)]
    fn bit(&self, index: usize, byte: u8, mask: u8) -> B {
        match (mask >> index & 1, byte >> index & 1) {
            (0, _) => B::splat(!0),
            (_, 0) => !self.0[index],
            _ => self.0[index],
        }
    }
}

/// Moves markers forward by a fixed distance.
#[derive(Clone, Copy)]
pub(super) struct Shift<B> {
    earlier: B,
}

impl<B: Bits> Shift<B> {
    #[inline(always)]
    pub fn new() -> Self {
        Self { earlier: B::splat(0) }
    }

    /// As if a marker stood just before the text.
    #[inline(always)]
    pub fn primed() -> Self {
        Self { earlier: B::splat(1 << 63) }
    }

    /// The bytes that follow the markers.
    #[inline(always)]
    pub fn next(&mut self, markers: B) -> B {
        self.feed(markers).plus(1)
    }

    #[inline(always)]
    pub fn feed(&mut self, markers: B) -> Markers<B> {
        let before = markers.words_before(self.earlier);
        self.earlier = markers;
        Markers { here: markers, before }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Markers<B> {
    here: B,
    before: B,
}

impl<B: Bits> Markers<B> {
    /// The bytes that lie `distance` after a marker, which must be under 64.
    #[inline(always)]
    pub fn plus(self, distance: u64) -> B {
        self.here.shift_in(self.before, distance)
    }

    /// Whether there is one in this chunk or the 64 bytes before it. If not, a check of what follows them can be left
    /// out, and its shifts hold nothing that could reach a later chunk.
    #[inline(always)]
    pub fn any_near(self) -> bool {
        (self.here | self.before).any()
    }
}

/// Moves markers to the end of a run of any length, as the carry of an addition.
#[derive(Clone, Copy, Default)]
pub(super) struct Slide {
    pub carry: u32,
}

impl Slide {
    /// The first byte outside `run` at or after each marker. A marker outside `run` must not follow a byte in it.
    #[inline(always)]
    pub fn past<B: Bits>(&mut self, markers: B, run: B) -> B {
        markers.add(run, &mut self.carry) & !run
    }

    /// A marker is on its way into the next chunk.
    #[inline(always)]
    pub fn is_moving(self) -> bool {
        self.carry != 0
    }
}
