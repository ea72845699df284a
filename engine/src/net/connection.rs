//! The handle that callers hold.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use futures::channel::oneshot;
use kafka_protocol::messages::ApiKey;
use kafka_protocol::protocol::Request;
use weir_config::Broker;
use weir_kafka::frame::{decode_body, encode_body};
use weir_kafka::versions::Versions;

use super::dialer::Dialer;
use super::error::{Fault, NetError};
use super::pump::{Call, Mailbox, Pump};
use super::wire::Part;
use crate::host::Host;
use crate::memory::Pool;

/// Keeps deadlines far from the end of the clock.
const TIMEOUT_MAX: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// A broker that has answered and accepted our login. Clones share one socket, which closes when the last clone and
/// the last call are dropped.
#[derive(Clone)]
pub struct Connection(Rc<Handle>);

struct Handle {
    host: Rc<dyn Host>,
    versions: Versions,
    mailbox: Rc<Mailbox>,
}

impl Connection {
    /// Connects, negotiates and logs in, within the cluster's `request_timeout`. Responses are read into `responses`.
    pub async fn open(
        host: Rc<dyn Host>,
        dialer: Dialer,
        broker_host: String,
        port: u16,
        responses: Pool,
    ) -> Result<Self, NetError> {
        let broker = Broker { host: broker_host, port };
        // Other brokers supply this name, so it is escaped.
        let place: Arc<str> = format!("broker {}", broker.to_string().escape_debug()).into();
        let dialed = dialer.dial(&host, broker, &responses).await;
        let link = dialed.map_err(|fault| NetError::new(place.clone(), fault))?;
        tracing::debug!("connected to {place}");
        let mailbox = Rc::new(Mailbox::new(place, host.now()));
        let versions = link.versions.clone();
        host.spawn(Pump::new(host.clone(), link, mailbox.clone()).run().boxed_local());
        Ok(Self(Rc::new(Handle { host, versions, mailbox })))
    }

    pub fn versions(&self) -> &Versions {
        &self.0.versions
    }

    pub fn is_closed(&self) -> bool {
        self.0.mailbox.failure().is_some()
    }

    /// Fails every call that is under way. Nothing more is written.
    pub fn close(&self) {
        self.0.mailbox.close(Fault::Closed);
    }

    /// Holds new requests for a response's `throttle_time_ms` (KIP-219), and starts timeouts only after it.
    pub fn throttle_ms(&self, milliseconds: i32) {
        if milliseconds > 0 {
            let time = Duration::from_millis(milliseconds.cast_unsigned().into());
            self.0.mailbox.hold_until(self.0.host.now() + time.min(TIMEOUT_MAX));
        }
    }

    /// Like [`Self::call_raw`], with the encoding and decoding done.
    pub fn call<R: Request>(
        &self,
        request: &R,
        version: i16,
        timeout: Duration,
    ) -> impl Future<Output = Result<R::Response, NetError>> + use<R> {
        let api = ApiKey::try_from(R::KEY).expect("every request has a key");
        let body = encode_body(api, version, request).map_err(|error| self.0.mailbox.close(error.into()));
        let response = body.map(|body| self.call_raw(api, version, vec![body.into()], timeout));
        let connection = self.clone();
        async move { decode_body(api, version, response?.await?).map_err(|error| connection.0.mailbox.close(error.into())) }
    }

    /// Queues a request that the broker will not answer, and then the cheapest one that it will. A broker serves them
    /// in order, so this resolves once it has dealt with the first.
    pub fn cast(
        &self,
        api: ApiKey,
        version: i16,
        body: Vec<Part>,
        timeout: Duration,
    ) -> impl Future<Output = Result<(), NetError>> + use<> {
        self.0.mailbox.post(Call { api, version, body, timeout, reply: None });
        self.call_raw(ApiKey::ApiVersions, 0, Vec::new(), timeout).map(|answer| answer.map(drop))
    }

    /// Queues a request now, behind those before it, and gives its response's body. The parts are written as they are,
    /// with no copy.
    ///
    /// A broker serves one request at a time, so `timeout` runs from the answer to the one before.
    pub fn call_raw(
        &self,
        api: ApiKey,
        version: i16,
        body: Vec<Part>,
        timeout: Duration,
    ) -> impl Future<Output = Result<Bytes, NetError>> + use<> {
        let (reply, response) = oneshot::channel();
        self.0.mailbox.post(Call { api, version, body, timeout: timeout.min(TIMEOUT_MAX), reply: Some(reply) });
        let connection = self.clone();
        response.map(move |body| body.map_err(|_| connection.0.mailbox.close(Fault::Closed)))
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.mailbox.close(Fault::Closed);
    }
}
