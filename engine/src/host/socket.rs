//! A TCP socket, the same under either runtime.

use std::io::{self, IoSlice};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::pin::Pin;
use std::task::{Context, Poll};

use futures::io::{AsyncRead, AsyncWrite};
use libc::{IPPROTO_TCP, SOL_SOCKET, c_int};

use super::{Piece, Stream, poll_copy, splice};

/// Well inside the four minutes after which some load balancers forget a quiet connection.
const KEEPALIVE_IDLE_SECONDS: c_int = 60;
const KEEPALIVE_INTERVAL_SECONDS: c_int = 10;
const KEEPALIVE_PROBES: c_int = 3;

/// Less than this usually arrives in one piece, so a mark would cost two system calls and save nothing.
const LOW_WATER_BYTES_MIN: usize = 16 << 10;
/// The kernel holds this much for us, outside the memory budget.
const LOW_WATER_BYTES_MAX: usize = 4 << 20;

/// How much is copied to a socket that seems full, to make the runtime wait for it.
const PROBE_BYTES: usize = 64 << 10;

pub struct Socket<T> {
    stream: T,
    seems_full: bool,
    low_water_bytes: usize,
}

impl<T: AsRawFd + AsyncRead + AsyncWrite + Unpin + 'static> Socket<T> {
    pub fn tune(stream: T) -> io::Result<Box<dyn Stream>> {
        set_option(&stream, IPPROTO_TCP, libc::TCP_NODELAY, 1)?;
        set_option(&stream, SOL_SOCKET, libc::SO_KEEPALIVE, 1)?;
        set_option(&stream, IPPROTO_TCP, libc::TCP_KEEPIDLE, KEEPALIVE_IDLE_SECONDS)?;
        set_option(&stream, IPPROTO_TCP, libc::TCP_KEEPINTVL, KEEPALIVE_INTERVAL_SECONDS)?;
        set_option(&stream, IPPROTO_TCP, libc::TCP_KEEPCNT, KEEPALIVE_PROBES)?;
        Ok(Box::new(Self { stream, seems_full: false, low_water_bytes: 1 }))
    }
}

impl<T: AsRawFd + AsyncRead + AsyncWrite + Unpin> Stream for Socket<T> {
    /// A wake-up costs as much as copying 200 KB, and without the mark a large response takes one for every burst.
    fn wake_at(&mut self, bytes: usize) {
        let mark = if bytes < LOW_WATER_BYTES_MIN { 1 } else { bytes.min(LOW_WATER_BYTES_MAX) };
        if mark != self.low_water_bytes
            && set_option(&self.stream, SOL_SOCKET, libc::SO_RCVLOWAT, mark as c_int).is_ok()
        {
            self.low_water_bytes = mark;
        }
    }

    #[expect(unsafe_code, reason = "glommio's sockets lend only a raw descriptor")]
    fn poll_send(&mut self, context: &mut Context<'_>, pieces: &[Piece<'_>]) -> Poll<io::Result<usize>> {
        if !pieces.iter().any(|piece| piece.is_lent) || !splice::is_available() {
            return poll_copy(self, context, pieces);
        }
        if !self.seems_full {
            // SAFETY: the borrow of `self` keeps the descriptor open.
            let sent = splice::send(unsafe { BorrowedFd::borrow_raw(self.stream.as_raw_fd()) }, pieces);
            self.seems_full = sent.fell_short;
            if sent.bytes > 0 {
                return Poll::Ready(Ok(sent.bytes));
            }
        }
        self.seems_full = false;
        let first = pieces[0].bytes;
        Pin::new(self).poll_write(context, &first[..first.len().min(PROBE_BYTES)])
    }
}

#[expect(unsafe_code, reason = "no safe wrapper has SO_RCVLOWAT, and glommio's sockets lend only a raw descriptor")]
fn set_option(socket: &impl AsRawFd, level: c_int, name: c_int, value: c_int) -> io::Result<()> {
    let size = size_of::<c_int>() as libc::socklen_t;
    // SAFETY: the borrow keeps the descriptor open, and the kernel only reads the `size` bytes of `value`.
    let status = unsafe { libc::setsockopt(socket.as_raw_fd(), level, name, (&raw const value).cast(), size) };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

impl<T: AsyncRead + Unpin> AsyncRead for Socket<T> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for Socket<T> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, slices)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_close(cx)
    }
}
