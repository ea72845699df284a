//! One stream's requests going out and responses coming in, in order.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes, BytesMut};
use kafka_protocol::messages::ApiKey;
use kafka_protocol::protocol::Encodable;
use weir_kafka::frame::{Exchange, encode_body};

use super::error::Fault;
use super::inbox::Inbox;
use crate::host::Stream;
use crate::memory::Pool;

/// Linux takes no more in one call.
const SLICES_PER_WRITE_MAX: usize = 1024;

/// Request heads are cut from one allocation of this size, which is used again once all of them are written.
const HEADS_BYTES: usize = 2048;

pub struct Wire {
    stream: Box<dyn Stream>,
    client_id: Arc<str>,
    correlation_id: i32,
    heads: BytesMut,
    /// Never holds an empty part.
    unsent: VecDeque<Bytes>,
    /// TLS may hold back bytes that it has accepted.
    unflushed: bool,
    awaited: VecDeque<Exchange>,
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
            inbox: Inbox::new(responses),
            written_bytes: 0,
        }
    }

    /// Queues a request. [`Self::poll_response`] writes it.
    pub fn send(&mut self, api: ApiKey, version: i16, body: Vec<Bytes>) -> Result<(), Fault> {
        self.correlation_id = self.correlation_id.wrapping_add(1) & i32::MAX;
        let exchange = Exchange { api, version, correlation_id: self.correlation_id };
        exchange.put_request_head(&self.client_id, body.iter().map(Bytes::len).sum(), &mut self.heads)?;
        self.unsent.push_back(self.heads.split().freeze());
        self.unsent.extend(body.into_iter().filter(|part| !part.is_empty()));
        self.awaited.push_back(exchange);
        Ok(())
    }

    /// The request that was queued last will get no response.
    pub fn expect_no_response(&mut self) {
        self.awaited.pop_back();
    }

    /// Writes what it can, and gives the body of the oldest request's response. A blocked write never stops the
    /// reading, or a broker that is itself blocked in writing would deadlock with us.
    pub fn poll_response(&mut self, cx: &mut Context<'_>) -> Poll<Result<Bytes, Fault>> {
        let written = self.poll_write(cx);
        // What the peer said before it hung up counts for more than the write that failed.
        let Poll::Ready(frame) = self.inbox.poll_frame(cx, &mut *self.stream, self.awaited.front())? else {
            ready!(written)?;
            return Poll::Pending;
        };
        self.written_bytes = 0;
        let exchange = self.awaited.pop_front().expect("a frame is read only for a request");
        Poll::Ready(Ok(exchange.response_body(frame)?))
    }

    /// The bytes that have moved, either way, since the last whole response.
    pub fn progress_bytes(&self) -> usize {
        self.written_bytes + self.inbox.partial_bytes()
    }

    /// One request and its response, while nothing else is under way.
    pub async fn exchange(&mut self, api: ApiKey, version: i16, request: &impl Encodable) -> Result<Bytes, Fault> {
        self.send(api, version, vec![encode_body(api, version, request)?])?;
        poll_fn(|cx| self.poll_response(cx)).await
    }

    fn poll_write(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.unsent.is_empty() {
            let slices: Vec<_> = self.unsent.iter().take(SLICES_PER_WRITE_MAX).map(|part| IoSlice::new(part)).collect();
            match ready!(Pin::new(&mut *self.stream).poll_write_vectored(cx, &slices))? {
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
        while let Some(part) = self.unsent.pop_front_if(|part| part.len() <= bytes) {
            bytes -= part.len();
        }
        if let Some(part) = self.unsent.front_mut() {
            part.advance(bytes);
        }
    }
}
