//! Bytes on their way to the peer.

use crate::frame::{Frame, Txnr};

/// A buffer that has grown past this is not kept.
const KEPT_BYTES_MAX: usize = 512 << 10;

pub struct Output {
    bytes: Vec<u8>,
    written: usize,
    pub(crate) txnr: Txnr,
}

impl Default for Output {
    fn default() -> Self {
        Self { bytes: Vec::new(), written: 0, txnr: Txnr::FIRST }
    }
}

impl Output {
    /// What has yet to be written.
    pub fn pending(&self) -> &[u8] {
        &self.bytes[self.written..]
    }

    /// Notes that this much of [`Self::pending`] has been written.
    pub fn consume(&mut self, bytes: usize) {
        self.written += bytes;
        if self.written >= self.bytes.len() - self.written {
            self.bytes.drain(..std::mem::take(&mut self.written));
            self.bytes.shrink_to(KEPT_BYTES_MAX);
        }
    }

    /// Adds a frame under a number of its own.
    pub(crate) fn request(&mut self, frame: &Frame<'_>) -> Txnr {
        let txnr = self.txnr.take();
        self.reply(txnr, frame);
        txnr
    }

    pub(crate) fn reply(&mut self, txnr: Txnr, frame: &Frame<'_>) {
        frame.encode(txnr, &mut self.bytes);
    }
}
