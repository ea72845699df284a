//! Lets a scenario see any request, and decide what becomes of it.

use std::cell::RefCell;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures::future::LocalBoxFuture;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ApiKey, ProduceResponse};
use kafka_protocol::protocol::{Decodable, Encodable, Request};

/// A request that has reached a broker.
pub struct Call {
    pub broker: i32,
    /// The machine that sent it.
    pub client: String,
    pub api: ApiKey,
    pub version: i16,
    pub(super) body: Bytes,
}

/// What becomes of a request. The default is to serve it as usual, and verdicts combine with [`Verdict::and`].
#[derive(Default)]
pub struct Verdict(pub(super) Vec<Effect>);

pub(super) enum Effect {
    Refuse(ResponseError),
    Hold(LocalBoxFuture<'static, ()>),
    HangUp,
    Throttle(Duration),
    Substitute(Bytes),
    HoldResponse(LocalBoxFuture<'static, ()>),
    LoseResponse(Duration),
    Rewrite(Box<dyn FnOnce(Bytes) -> Bytes>),
}

impl Verdict {
    /// Answers with this error wherever the response has room for one, and changes nothing.
    pub fn refuse(error: ResponseError) -> Self {
        Self(vec![Effect::Refuse(error)])
    }

    /// Serves it once `release` ends. The connection's later requests wait behind it.
    pub fn hold(release: impl Future<Output = ()> + 'static) -> Self {
        Self(vec![Effect::Hold(Box::pin(release))])
    }

    /// Closes the connection without serving it.
    pub fn hang_up() -> Self {
        Self(vec![Effect::HangUp])
    }

    /// Answers at once with a throttle time, then reads nothing for that long. A fetch comes back empty.
    pub fn throttle(time: Duration) -> Self {
        Self(vec![Effect::Throttle(time)])
    }

    /// Serves it, and answers once `release` ends.
    pub fn hold_response(release: impl Future<Output = ()> + 'static) -> Self {
        Self(vec![Effect::HoldResponse(Box::pin(release))])
    }

    /// Serves it, stays silent for a time, and closes the connection.
    pub fn lose_response(silence: Duration) -> Self {
        Self(vec![Effect::LoseResponse(silence)])
    }

    pub fn and(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }
}

impl Call {
    /// The request, if it is an `R`.
    pub fn request<R: Request>(&self) -> Option<R> {
        (R::KEY == self.api as i16).then(|| decode(self.body.clone(), self.version))
    }

    /// Serves `request` in its place.
    pub fn substitute<R: Request>(&self, request: &R) -> Verdict {
        Verdict(vec![Effect::Substitute(encode(request, self.version))])
    }

    /// Serves a Produce, and reports `error` for each batch that was in fact written.
    pub fn disguise_produce(&self, error: ResponseError) -> Verdict {
        self.rewrite(move |response: &mut ProduceResponse| {
            let answers = response.responses.iter_mut().flat_map(|topic| &mut topic.partition_responses);
            for answer in answers.filter(|answer| answer.error_code == 0) {
                (answer.error_code, answer.base_offset) = (error.code(), -1);
            }
        })
    }

    /// Serves it, and edits the response.
    pub fn rewrite<R: Decodable + Encodable>(&self, edit: impl FnOnce(&mut R) + 'static) -> Verdict {
        let version = self.version;
        Verdict(vec![Effect::Rewrite(Box::new(move |body| {
            let mut response = decode(body, version);
            edit(&mut response);
            encode(&response, version)
        }))])
    }
}

pub(super) fn decode<M: Decodable>(mut body: Bytes, version: i16) -> M {
    let name = std::any::type_name::<M>();
    let message = M::decode(&mut body, version).unwrap_or_else(|error| panic!("a bad {name} v{version}: {error}"));
    assert!(body.is_empty(), "{} stray bytes follow a {name} v{version}", body.len());
    message
}

pub(super) fn encode<M: Encodable>(message: &M, version: i16) -> Bytes {
    let (name, mut body) = (std::any::type_name::<M>(), BytesMut::new());
    message.encode(&mut body, version).unwrap_or_else(|error| panic!("cannot write a {name} v{version}: {error}"));
    body.freeze()
}

type Hook = Box<dyn FnMut(&Call) -> Option<Verdict>>;

#[derive(Default)]
pub(super) struct Hooks(RefCell<Vec<Hook>>);

impl Hooks {
    pub fn add(&self, hook: impl FnMut(&Call) -> Option<Verdict> + 'static) {
        self.0.borrow_mut().push(Box::new(hook));
    }

    pub fn ask(&self, call: &Call) -> Option<Verdict> {
        self.0.borrow_mut().iter_mut().find_map(|hook| hook(call))
    }
}
