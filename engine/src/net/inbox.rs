//! Cuts a stream into response frames.

use std::ops::Range;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use weir_kafka::frame::{Exchange, FrameError, LENGTH_BYTES};

use super::error::Fault;
use crate::host::Stream;
use crate::memory::{Buffer, Pool};

/// One read takes in several acknowledgements, and no more than this of a large response is ever copied.
const STAGING_BYTES: usize = 4096;

/// Read in steps of this size, a response shows its progress however slowly it comes.
const HURRIED_WAKE_BYTES: usize = 512 << 10;

pub struct Inbox {
    /// The response is late, so it is not left in the kernel until all of it has come.
    pub is_hurried: bool,
    pool: Pool,
    staging: Box<[u8; STAGING_BYTES]>,
    staged: Range<usize>,
    /// The frame that is arriving, and how much of it has.
    frame: Option<(Buffer, usize)>,
}

impl Inbox {
    pub fn new(pool: Pool) -> Self {
        Self { is_hurried: false, pool, staging: Box::new([0; STAGING_BYTES]), staged: 0..0, frame: None }
    }

    /// How much has arrived of a frame that is not yet whole.
    pub fn partial_bytes(&self) -> usize {
        self.frame.as_ref().map_or(0, |(_, filled)| *filled)
    }

    /// The response to `due`, less its length. With none due it still reads, to notice a hang-up.
    pub fn poll_frame(
        &mut self,
        cx: &mut Context<'_>,
        stream: &mut dyn Stream,
        due: Option<&Exchange>,
    ) -> Poll<Result<Bytes, Fault>> {
        loop {
            if let Some((frame, _)) = self.frame.take_if(|(frame, filled)| frame.len() == *filled) {
                return Poll::Ready(Ok(frame.freeze()));
            } else if let Some((frame, filled)) = &mut self.frame {
                let rest = &mut frame[*filled..];
                let awaited_bytes = if self.is_hurried { rest.len().min(HURRIED_WAKE_BYTES) } else { rest.len() };
                *filled += ready!(poll_read(cx, stream, awaited_bytes, rest))?;
            } else if !self.begin_frame(due)? {
                self.staging.copy_within(self.staged.clone(), 0);
                self.staged = 0..self.staged.len();
                self.staged.end += ready!(poll_read(cx, stream, 1, &mut self.staging[self.staged.end..]))?;
            }
        }
    }

    /// Takes a buffer for the next frame, once enough is staged to know its size.
    fn begin_frame(&mut self, due: Option<&Exchange>) -> Result<bool, FrameError> {
        let staged = &self.staging[self.staged.clone()];
        if staged.is_empty() {
            return Ok(false);
        }
        let Some(bytes) = due.ok_or(FrameError::Unasked)?.response_bytes(staged)? else { return Ok(false) };
        let start = &staged[LENGTH_BYTES..staged.len().min(LENGTH_BYTES + bytes)];
        let mut frame = self.pool.take(bytes);
        frame[..start.len()].copy_from_slice(start);
        self.staged.start += LENGTH_BYTES + start.len();
        self.frame = Some((frame, start.len()));
        Ok(true)
    }
}

fn poll_read(
    cx: &mut Context<'_>,
    stream: &mut dyn Stream,
    awaited_bytes: usize,
    buffer: &mut [u8],
) -> Poll<Result<usize, Fault>> {
    match Pin::new(&mut *stream).poll_read(cx, buffer)? {
        Poll::Ready(0) => Poll::Ready(Err(Fault::HUNG_UP)),
        Poll::Ready(bytes) => Poll::Ready(Ok(bytes)),
        Poll::Pending => {
            stream.wake_at(awaited_bytes);
            Poll::Pending
        }
    }
}
