//! Sends pages without copying them: into a pipe by reference, and from there to a socket.
//!
//! A copy, with the clearing of the pages that it goes to, is a third of all that a plain route costs.

use std::cell::RefCell;
use std::fs::File;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::io::Errno;
use rustix::pipe::{IoSliceRaw, PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice, vmsplice};

use super::Piece;

/// A user's pipes may hold 64 MiB in all by default, and each worker has one.
const PIPE_BYTES: usize = 512 << 10;

/// Empty between calls, so that one serves all of a thread's sockets.
struct Pipe {
    entry: OwnedFd,
    exit: OwnedFd,
    nowhere: File,
}

thread_local! {
    /// `None` where the system refuses any part of this, as some containers do.
    static PIPE: RefCell<Option<Pipe>> = Pipe::open().inspect_err(note_refusal).ok().into();
}

/// How much a socket took.
pub struct Sent {
    pub bytes: usize,
    /// It was offered more. An ordinary write finds out why, and waits if need be.
    pub fell_short: bool,
}

/// Sends the start of `pieces` to a socket that does not block.
pub fn send(socket: BorrowedFd<'_>, pieces: &[Piece<'_>]) -> Sent {
    PIPE.with_borrow_mut(|slot| {
        let Some(pipe) = slot else { return Sent { bytes: 0, fell_short: true } };
        let mut filled = 0;
        let refusal = pipe.fill(pieces, &mut filled).err();
        let bytes = splice(&pipe.exit, None, socket, None, filled, SpliceFlags::NONBLOCK).unwrap_or(0);
        if let Some(refusal) = refusal.or(pipe.discard(filled - bytes).err()) {
            note_refusal(&refusal);
            *slot = None;
        }
        Sent { bytes, fell_short: bytes == 0 || bytes < filled }
    })
}

/// Whether this thread can still send pages.
pub fn is_available() -> bool {
    PIPE.with_borrow(Option::is_some)
}

fn note_refusal(refusal: &io::Error) {
    tracing::debug!("batches are copied to their sockets, since pages cannot be lent here: {refusal}");
}

impl Pipe {
    fn open() -> io::Result<Self> {
        let (exit, entry) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
        fcntl_setpipe_size(&entry, PIPE_BYTES)?;
        let pipe = Self { entry, exit, nowhere: File::options().write(true).open("/dev/null")? };
        // Later, a refusal of `splice` would look like a full socket.
        pipe.discard(rustix::io::write(&pipe.entry, b"?")?).map(|()| pipe)
    }

    #[expect(unsafe_code, reason = "`vmsplice` has no safe wrapper")]
    fn fill(&self, pieces: &[Piece<'_>], filled: &mut usize) -> io::Result<()> {
        for piece in pieces {
            let written = if piece.is_lent {
                // SAFETY: given a pipe's write end, the call only reads the slice. The kernel counts its own hold on
                // the pages, so they may be unmapped at any time.
                unsafe { vmsplice(&self.entry, &[IoSliceRaw::from_slice(piece.bytes)], SpliceFlags::NONBLOCK) }
            } else {
                rustix::io::write(&self.entry, piece.bytes)
            };
            let bytes = written.or_else(|error| if error == Errno::AGAIN { Ok(0) } else { Err(error) })?;
            *filled += bytes;
            if bytes < piece.bytes.len() {
                break;
            }
        }
        Ok(())
    }

    fn discard(&self, bytes: usize) -> io::Result<()> {
        let is_empty =
            bytes == 0 || splice(&self.exit, None, &self.nowhere, None, bytes, SpliceFlags::NONBLOCK)? == bytes;
        if is_empty { Ok(()) } else { Err(io::Error::other("the pipe could not be emptied")) }
    }
}
