//! As much of RESP2 as `MGET`, `SET`, `DEL`, `AUTH` and `SELECT` need. A reply is read piece by piece, so that no server
//! can make Weir hold more than it chooses to.

use std::io::{self, ErrorKind, Write};

use futures::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

/// Error messages are the longest lines.
const LINE_BYTES_MAX: u64 = 4096;

/// The start of a reply.
#[derive(Debug, PartialEq, Eq)]
pub enum Head {
    /// A status or a number.
    Done,
    /// The first word of an error. The rest may quote a key, and so a record.
    Refused(String),
    Nil,
    /// So many bytes follow.
    Bytes(u64),
    /// So many replies follow.
    List(u64),
}

pub fn begin_command(out: &mut Vec<u8>, arguments: usize) {
    write!(out, "*{arguments}\r\n").expect("a vector takes every write");
}

/// One argument, given in pieces.
pub fn push_argument(out: &mut Vec<u8>, pieces: &[&[u8]]) {
    write!(out, "${}\r\n", pieces.iter().map(|piece| piece.len()).sum::<usize>()).expect("a vector takes every write");
    pieces.iter().for_each(|piece| out.extend_from_slice(piece));
    out.extend_from_slice(b"\r\n");
}

pub fn push_command(out: &mut Vec<u8>, arguments: &[&[u8]]) {
    begin_command(out, arguments.len());
    arguments.iter().for_each(|argument| push_argument(out, &[argument]));
}

pub fn not_redis() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "this is not how Redis answers; check the port, and whether it needs TLS")
}

/// `line` is scratch space.
pub async fn read_head(stream: &mut (impl AsyncBufRead + Unpin), line: &mut Vec<u8>) -> io::Result<Head> {
    line.clear();
    if stream.take(LINE_BYTES_MAX).read_until(b'\n', line).await? == 0 {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    let length =
        |digits: &[u8]| str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok()).ok_or_else(not_redis);
    Ok(match line.strip_suffix(b"\r\n").ok_or_else(not_redis)? {
        [b'+' | b':', ..] => Head::Done,
        [b'-', message @ ..] => {
            let code = message.iter().take(16).take_while(|byte| byte.is_ascii_uppercase());
            Head::Refused(code.copied().map(char::from).collect())
        }
        b"$-1" => Head::Nil,
        [b'$', digits @ ..] => Head::Bytes(length(digits)?),
        [b'*', digits @ ..] => Head::List(length(digits)?),
        _ => return Err(not_redis()),
    })
}

/// Reads what follows [`Head::Bytes`] into `out`, or past it if there is no `out`.
pub async fn read_bytes(
    stream: &mut (impl AsyncBufRead + Unpin),
    length: u64,
    out: Option<&mut Vec<u8>>,
) -> io::Result<()> {
    if let Some(out) = out {
        out.resize(length as usize, 0);
        stream.read_exact(out).await?;
    } else {
        futures::io::copy_buf(stream.take(length), &mut futures::io::sink()).await?;
    }
    let mut ending = [0; 2];
    stream.read_exact(&mut ending).await?;
    if ending == *b"\r\n" { Ok(()) } else { Err(not_redis()) }
}

#[cfg(test)]
mod tests {
    use futures::executor::block_on;

    use super::*;

    fn head(mut reply: &[u8]) -> Result<Head, ErrorKind> {
        block_on(read_head(&mut reply, &mut Vec::new())).map_err(|error| error.kind())
    }

    #[test]
    fn an_error_keeps_only_its_code() {
        assert_eq!(head(b"-NOPERM no access to the 'customers:4111' key\r\n"), Ok(Head::Refused("NOPERM".into())));
    }

    #[test]
    fn what_is_not_resp_is_refused() {
        let endless = [b'+'; 10_000];
        for reply in
            [&b"HTTP/1.1 400\r\n"[..], b"$x\r\n", b"$-2\r\n", b"*99999999999999999999999\r\n", b"+OK\n", &endless]
        {
            assert_eq!(head(reply), Err(ErrorKind::InvalidData));
        }
        assert_eq!(head(b""), Err(ErrorKind::UnexpectedEof));
    }

    #[test]
    fn bytes_must_be_as_long_as_announced() {
        let read =
            |mut reply: &[u8], length| block_on(read_bytes(&mut reply, length, None)).map_err(|error| error.kind());
        assert_eq!(read(b"a\r\nb\r\n", 4), Ok(()));
        assert_eq!(read(b"abc\r\n", 2), Err(ErrorKind::InvalidData));
        assert_eq!(read(b"abc\r\n", u64::MAX), Err(ErrorKind::UnexpectedEof));
    }
}
