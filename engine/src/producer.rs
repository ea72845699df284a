//! Sending a program's own records through the middleware chain.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{SystemTime, UNIX_EPOCH};

use futures::FutureExt;
use serde::Serialize;
use weir_config::LIBRARY_ROUTE;
use weir_dsl::check_topic_name;

use crate::inlet::{Destination, Receipt};
use crate::route::{Failure, FailureKind};
use crate::{Engine, EngineError, ErrorKind};

/// Far above Kafka's default of 1 MiB, and below what a broker takes in one request.
pub const MESSAGE_BYTES_MAX: usize = 64 << 20;
/// The most that the lengths and deltas around one record or header take.
const FRAMING_BYTES: usize = 32;

/// A record to send.
#[derive(Clone, Debug)]
#[must_use]
pub struct Message {
    topic: Arc<str>,
    partition: Option<u32>,
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
    headers: Vec<(String, Vec<u8>)>,
    timestamp: Option<i64>,
}

impl Message {
    /// `value` enters the chain as JSON, which a `serialize` entry may turn into MessagePack.
    pub fn new(topic: &str, value: &(impl Serialize + ?Sized)) -> Result<Self, SendError> {
        let json = serde_json::to_vec(value).map_err(|error| SendError::Serialize(error.to_string()))?;
        Ok(Self::from_bytes(topic, json))
    }

    /// A value in any format, as it is.
    pub fn from_bytes(topic: &str, value: impl Into<Vec<u8>>) -> Self {
        Self::with_value(topic, Some(value.into()))
    }

    pub fn tombstone(topic: &str, key: impl Into<Vec<u8>>) -> Self {
        Self::with_value(topic, None).key(key)
    }

    fn with_value(topic: &str, value: Option<Vec<u8>>) -> Self {
        Self { topic: topic.into(), partition: None, key: None, value, headers: Vec::new(), timestamp: None }
    }

    pub fn key(self, key: impl Into<Vec<u8>>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// Adds a header, after those that it has.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<Vec<u8>>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// In milliseconds since the epoch. The default is the time at which it is queued.
    pub fn timestamp(self, milliseconds: i64) -> Self {
        Self { timestamp: Some(milliseconds), ..self }
    }

    /// Takes the place of the partitioner.
    pub fn partition(self, partition: u32) -> Self {
        Self { partition: Some(partition), ..self }
    }

    /// The room that it needs, unless it can never be sent.
    fn check(&self) -> Result<usize, Failure> {
        let refuse = |kind, message: &str| Failure { kind, message: message.into() };
        check_topic_name(self.topic.as_bytes()).map_err(|reason| refuse(FailureKind::Topic, reason))?;
        if self.timestamp.is_some_and(i64::is_negative) {
            return Err(refuse(FailureKind::Timestamp, "a timestamp cannot be negative"));
        }
        let headers = self.headers.iter().map(|(name, value)| name.len() + value.len() + FRAMING_BYTES);
        let bytes = [&self.key, &self.value].into_iter().flatten().map(Vec::len).chain(headers).sum::<usize>();
        if bytes > MESSAGE_BYTES_MAX {
            let limit = MESSAGE_BYTES_MAX >> 20;
            return Err(refuse(FailureKind::TooLarge, &format!("a message has at most {limit} MiB")));
        }
        Ok(bytes + FRAMING_BYTES)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SendError {
    #[error("the value cannot be written as JSON: {0}")]
    Serialize(String),
    /// Middleware or the broker refused it. It was not written, and has no dead letter.
    #[error("{}", .0.message)]
    Rejected(Failure),
    /// The engine ended first, and [`Engine::wait`] says why. It may have been written all the same.
    #[error("{0}")]
    Undelivered(String),
}

/// Sends from any thread, on any executor. It keeps its engine running, as a clone of that does.
#[derive(Clone)]
pub struct Producer {
    engine: Engine,
    route: Arc<str>,
}

impl Engine {
    /// Fails unless the config has a `[library]` table.
    pub fn producer(&self) -> Result<Producer, EngineError> {
        if self.status().pipeline.direct_route(LIBRARY_ROUTE).is_none() {
            return Err(EngineError::new(ErrorKind::Setup, "to send records, add a `[library]` table to the config"));
        }
        Ok(Producer { engine: self.clone(), route: LIBRARY_ROUTE.into() })
    }
}

impl Producer {
    /// Resolves when all in-sync replicas have the record, or middleware has dropped it. It waits out an outage.
    pub async fn send(&self, message: Message) -> Result<(), SendError> {
        self.queue(message).await?.await
    }

    /// Waits only for room in `engine.memory`, so that many messages can be under way. Those for one topic reach each
    /// partition in the order in which they were queued.
    pub async fn queue(&self, message: Message) -> Result<Acknowledgement, SendError> {
        let (bytes, inlet) = (message.check().map_err(SendError::Rejected)?, self.engine.inlet());
        let Message { topic, partition, key, value, headers, timestamp } = message;
        inlet.room().await;
        let mut load = inlet.load_with_room(Destination::Topic { route: self.route.clone(), topic }, bytes);
        let now_ms = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64;
        let headers = headers.iter().map(|(name, value)| (name.as_bytes(), Some(&value[..])));
        load.push(timestamp.unwrap_or_else(now_ms), key.as_deref(), value.as_deref(), headers);
        partition.inspect(|&partition| load.place_last(partition));
        Ok(Acknowledgement(inlet.send(load)))
    }
}

/// Resolves as [`Producer::send`] does. Dropping it cancels nothing.
#[must_use = "only this tells whether the record was written"]
pub struct Acknowledgement(Receipt);

impl Future for Acknowledgement {
    type Output = Result<(), SendError>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.poll_unpin(context).map(|receipt| {
            let rejected = receipt.map_err(|cause| SendError::Undelivered(cause.to_string()))?.pop();
            rejected.map_or(Ok(()), |rejected| Err(SendError::Rejected(rejected.failure)))
        })
    }
}
