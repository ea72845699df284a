//! One stream's requests going out and responses coming in, in order.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes, BytesMut};
use kafka_protocol::messages::ApiKey;
use kafka_protocol::protocol::Encodable;
use weir_kafka::frame::{Exchange, encode_body};

use super::error::Fault;
use super::inbox::Inbox;
use crate::host::{Piece, Stream};
use crate::memory::{Loan, Pool};

/// Linux takes no more in one call.
const SLICES_PER_WRITE_MAX: usize = 1024;

/// Request heads are cut from one allocation of this size, which is used again once all of them are written.
const HEADS_BYTES: usize = 2048;

/// Some of a request's body. With a loan it is sent from where it lies, and the answer repays that.
pub struct Part {
    pub bytes: Bytes,
    pub loan: Option<Loan>,
}

impl From<Bytes> for Part {
    fn from(bytes: Bytes) -> Self {
        Self { bytes, loan: None }
    }
}

struct Unsent {
    bytes: Bytes,
    is_lent: bool,
}

pub struct Wire {
    stream: Box<dyn Stream>,
    client_id: Arc<str>,
    correlation_id: i32,
    heads: BytesMut,
    /// Never holds an empty part.
    unsent: VecDeque<Unsent>,
    /// TLS may hold back bytes that it has accepted.
    unflushed: bool,
    awaited: VecDeque<(Exchange, Vec<Loan>)>,
    /// Those of requests that get no response. The next response shows that they have been read.
    carried_loans: Vec<Loan>,
    inbox: Inbox,
    written_bytes: usize,
}

impl Wire {
    pub fn new(stream: Box<dyn Stream>, client_id: Arc<str>, responses: Pool) -> Self {
        Self {
            stream,
            client_id,
            correlation_id: 0,
            heads: BytesMut::with_capacity(HEADS_BYTES),
            unsent: VecDeque::new(),
            unflushed: false,
            awaited: VecDeque::new(),
            carried_loans: Vec::new(),
            inbox: Inbox::new(responses),
            written_bytes: 0,
        }
    }

    /// Queues a request. [`Self::poll_response`] writes it.
    pub fn send(&mut self, api: ApiKey, version: i16, body: Vec<Part>) -> Result<(), Fault> {
        self.correlation_id = self.correlation_id.wrapping_add(1) & i32::MAX;
        let exchange = Exchange { api, version, correlation_id: self.correlation_id };
        exchange.put_request_head(&self.client_id, body.iter().map(|part| part.bytes.len()).sum(), &mut self.heads)?;
        self.unsent.push_back(Unsent { bytes: self.heads.split().freeze(), is_lent: false });
        let mut loans = std::mem::take(&mut self.carried_loans);
        for Part { bytes, loan } in body.into_iter().filter(|part| !part.bytes.is_empty()) {
            self.unsent.push_back(Unsent { bytes, is_lent: loan.is_some() });
            loans.extend(loan);
        }
        self.awaited.push_back((exchange, loans));
        Ok(())
    }

    /// The request that was queued last will get no response.
    pub fn expect_no_response(&mut self) {
        self.carried_loans.extend(self.awaited.pop_back().into_iter().flat_map(|(_, loans)| loans));
    }

    /// Writes what it can, and gives the body of the oldest request's response. A blocked write never stops the
    /// reading, or a broker that is itself blocked in writing would deadlock with us.
    pub fn poll_response(&mut self, cx: &mut Context<'_>) -> Poll<Result<Bytes, Fault>> {
        let written = self.poll_write(cx);
        // What the peer said before it hung up counts for more than the write that failed.
        let due = self.awaited.front().map(|(exchange, _)| exchange);
        let Poll::Ready(frame) = self.inbox.poll_frame(cx, &mut *self.stream, due)? else {
            ready!(written)?;
            return Poll::Pending;
        };
        self.written_bytes = 0;
        let (exchange, loans) = self.awaited.pop_front().expect("a frame is read only for a request");
        loans.into_iter().for_each(Loan::repay);
        Poll::Ready(Ok(exchange.response_body(frame)?))
    }

    /// Whether to read a large response as it comes, at the cost of more wake-ups.
    pub fn hurry(&mut self, is_hurried: bool) {
        self.inbox.is_hurried = is_hurried;
    }

    /// The bytes that have moved, either way, since the last whole response.
    pub fn progress_bytes(&self) -> usize {
        self.written_bytes + self.inbox.partial_bytes()
    }

    /// One request and its response, while nothing else is under way.
    pub async fn exchange(&mut self, api: ApiKey, version: i16, request: &impl Encodable) -> Result<Bytes, Fault> {
        self.send(api, version, vec![encode_body(api, version, request)?.into()])?;
        poll_fn(|cx| self.poll_response(cx)).await
    }

    fn poll_write(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.unsent.is_empty() {
            let parts = self.unsent.iter().take(SLICES_PER_WRITE_MAX);
            let pieces: Vec<_> = parts.map(|part| Piece { bytes: &part.bytes, is_lent: part.is_lent }).collect();
            match ready!(self.stream.poll_send(cx, &pieces))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                bytes => self.consume(bytes),
            }
        }
        if self.unflushed {
            ready!(Pin::new(&mut *self.stream).poll_flush(cx))?;
            self.unflushed = false;
        }
        Poll::Ready(Ok(()))
    }

    fn consume(&mut self, mut bytes: usize) {
        self.unflushed = true;
        self.written_bytes += bytes;
        while let Some(part) = self.unsent.pop_front_if(|part| part.bytes.len() <= bytes) {
            bytes -= part.bytes.len();
        }
        if let Some(part) = self.unsent.front_mut() {
            part.bytes.advance(bytes);
        }
    }
}
