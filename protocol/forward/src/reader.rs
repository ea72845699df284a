//! Cuts a stream of bytes into frames.

use crate::Violation;
use crate::frame::{Frame, Txnr, frame_bytes};

/// A buffer that one large frame has grown past this is not kept.
const KEPT_BYTES_MAX: usize = 4 << 10;

/// Frames are read where they lie. Only one that the input ends in the middle of is copied, and its buffer grows with
/// the bytes that come, not with the length that it declares.
pub struct FrameReader {
    held: Vec<u8>,
    /// How much of `held` has been given out.
    at: usize,
    bytes_max: usize,
}

impl FrameReader {
    pub fn new(frame_bytes_max: usize) -> Self {
        Self { held: Vec::new(), at: 0, bytes_max: frame_bytes_max }
    }

    /// The next frame of what is held and `input`. With `None`, all of `input` is held.
    #[inline]
    pub fn next<'s, 'i: 's>(&'s mut self, input: &mut &'i [u8]) -> Result<Option<(Txnr, Frame<'s>)>, Violation> {
        if self.at == self.held.len() {
            self.let_go();
            if let Some(frame) = input.split_off(..frame_bytes(input, self.bytes_max)?) {
                return Frame::decode(frame).map(Some);
            }
        }
        loop {
            let (start, held) = (self.at, &self.held[self.at..]);
            let length = frame_bytes(held, self.bytes_max)?;
            if held.len() >= length {
                self.at += length;
                return Frame::decode(&self.held[start..self.at]).map(Some);
            }
            let (more, rest) = input.split_at(input.len().min(length - held.len()));
            self.hold(more);
            if std::mem::replace(input, rest).is_empty() {
                return Ok(None);
            }
        }
    }

    /// Keeps input that cannot be dealt with now. It comes before any other.
    pub fn hold(&mut self, input: &[u8]) {
        self.let_go();
        self.held.extend_from_slice(input);
    }

    #[inline]
    fn let_go(&mut self) {
        if self.at > 0 {
            self.held.drain(..std::mem::take(&mut self.at));
            self.held.shrink_to(KEPT_BYTES_MAX);
        }
    }

    pub fn held_bytes(&self) -> usize {
        self.held.len() - self.at
    }

    /// What has to be held before another frame can be given out.
    pub fn needed_bytes(&self) -> usize {
        let held = &self.held[self.at..];
        frame_bytes(held, self.bytes_max).unwrap_or(0).max(held.len())
    }
}
