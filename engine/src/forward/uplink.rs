//! Keeps a connection to one collector for as long as there are batches for it, and replaces it after any fault.

use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures::future::LocalBoxFuture;
use futures::{AsyncRead, FutureExt};
use weir_config::{Collector, CollectorCompression, CollectorFormat, Retry};
use weir_forward::Schemas;
use weir_forward::forwarder::{Fault, Forwarder, Offer, Phase};
use weir_forward::pack::{Format, Packing, Sealer};

use super::poll_write;
use crate::alarm::Alarm;
use crate::client::{ClientError, Trouble};
use crate::host::{Host, Stream};
use crate::net;

const CONNECT_PATIENCE: Duration = Duration::from_secs(10);
/// A collector sends only answers, which are small.
const READ_BYTES: usize = 8 << 10;

pub fn packing(collector: &Collector) -> Packing {
    let format = match collector.format {
        CollectorFormat::Typed => Format::Typed,
        CollectorFormat::Raw => Format::Raw,
        CollectorFormat::Ndjson => Format::Ndjson,
        CollectorFormat::Msgpack => Format::Msgpack,
    };
    Packing { format, frame_bytes_max: collector.frame_bytes_max }
}

/// After pushing batches to `forwarder`, call [`Self::poll`].
pub struct Uplink<T> {
    pub forwarder: Forwarder<T>,
    pub sealer: Sealer,
    pub trouble: Trouble,
    host: Rc<dyn Host>,
    collector: Collector,
    retry: Retry,
    link: Link,
    alarm: Alarm,
}

enum Link {
    Down,
    Connecting(LocalBoxFuture<'static, Result<Box<dyn Stream>, String>>),
    Up(Box<dyn Stream>, Box<[u8; READ_BYTES]>),
}

impl<T> Uplink<T> {
    pub fn new(host: Rc<dyn Host>, collector: Collector, retry: Retry, schemas: Schemas) -> Self {
        let compresses = collector.compression == CollectorCompression::Zstd;
        let offer = Offer { catalog: collector.catalog.clone(), window: collector.window, compresses, schemas };
        Self {
            forwarder: Forwarder::new(offer),
            sealer: Sealer::new(packing(&collector).format, compresses),
            trouble: Trouble::default(),
            link: Link::Down,
            alarm: Alarm::default(),
            host,
            collector,
            retry,
        }
    }

    fn is_idle(&self) -> bool {
        self.forwarder.tags().len() == 0
    }

    /// Moves all that can be moved, and gives `committed` the tags of the batches that are. Says whether one was, or
    /// whether a failure has been noted.
    pub fn poll(&mut self, context: &mut Context<'_>, mut committed: impl FnMut(T)) -> bool {
        let mut has_news = false;
        loop {
            let ended = self.poll_link(context);
            while let Some(tag) = self.forwarder.poll_committed() {
                self.trouble.clear();
                committed(tag);
                has_news = true;
            }
            if self.forwarder.phase() == Phase::Open && self.is_idle() {
                self.trouble.clear();
            }
            let Poll::Ready(cause) = ended else {
                if self.alarm.poll(&*self.host, context) {
                    continue;
                }
                return has_news;
            };
            // A collector may close a connection that has nothing to carry.
            if !self.is_idle() || matches!(self.link, Link::Connecting(_)) || self.trouble.failures() > 0 {
                self.trouble.note_on(&*self.host, self.retry, ClientError::passing(self.describe(&cause)));
                has_news = true;
            }
            self.link = Link::Down;
            self.forwarder.handle_disconnected();
        }
    }

    fn describe(&self, cause: &str) -> String {
        match (&self.collector.name, self.collector.address.to_string()) {
            (name, address) if *name == address => format!("the collector at {address}: {cause}"),
            (name, address) => format!("collector {name:?} at {address}: {cause}"),
        }
    }

    /// Ready with the cause when a connection, or the attempt at one, has ended.
    fn poll_link(&mut self, context: &mut Context<'_>) -> Poll<String> {
        loop {
            let (now, is_idle) = (self.host.now(), self.is_idle());
            match &mut self.link {
                // After a failure it goes on probing, though its batches may have been diverted.
                Link::Down if is_idle && self.trouble.failures() == 0 => return Poll::Pending,
                Link::Down => match self.trouble.waits_until(now) {
                    Some(until) => {
                        self.alarm.set(until);
                        return Poll::Pending;
                    }
                    None => self.connect(),
                },
                Link::Connecting(connecting) => match ready!(connecting.poll_unpin(context)) {
                    Ok(stream) => {
                        self.forwarder.handle_connected(now);
                        self.link = Link::Up(stream, Box::new([0; READ_BYTES]));
                    }
                    Err(cause) => return Poll::Ready(cause),
                },
                Link::Up(stream, buffer) => {
                    if let Err(cause) = exchange(&mut self.forwarder, stream, &mut buffer[..], now, context) {
                        return Poll::Ready(cause);
                    }
                    return match self.forwarder.poll_timeout() {
                        Some(due) if due <= now => Poll::Ready(Fault::Silence.to_string()),
                        due => {
                            due.inspect(|&due| self.alarm.set(due));
                            Poll::Pending
                        }
                    };
                }
            }
        }
    }

    fn connect(&mut self) {
        let (host, Collector { address, tls, .. }) = (self.host.clone(), self.collector.clone());
        let connecting = async move {
            let connected = host.timeout(CONNECT_PATIENCE, net::connect(&host, &address, tls.as_ref())).await;
            connected.unwrap_or_else(|| Err(format!("no connection within {CONNECT_PATIENCE:?}")))
        };
        self.link = Link::Connecting(connecting.boxed_local());
    }

    /// Says goodbye, if all is committed and the collector answers within `patience`.
    pub async fn close(&mut self, patience: Duration) {
        self.forwarder.close();
        if self.is_idle() && matches!(self.link, Link::Up(..)) {
            let host = self.host.clone();
            host.timeout(patience, std::future::poll_fn(|context| self.poll_link(context))).await;
        }
    }

    /// Opens a session and sends nothing.
    pub async fn probe(mut self) -> Result<String, String> {
        self.connect();
        let opened = std::future::poll_fn(|context| match self.poll_link(context) {
            Poll::Ready(cause) => Poll::Ready(Err(self.describe(&cause))),
            Poll::Pending if self.forwarder.phase() == Phase::Open => {
                Poll::Ready(Ok(self.describe("opened a session")))
            }
            Poll::Pending if self.alarm.poll(&*self.host, context) => Poll::Ready(Err(self.describe("no answer"))),
            Poll::Pending => Poll::Pending,
        });
        let opened = opened.await?;
        self.close(CONNECT_PATIENCE).await;
        Ok(opened)
    }
}

/// Reads and writes until the socket has to be waited for. The error is why the connection is over.
fn exchange<T>(
    forwarder: &mut Forwarder<T>,
    stream: &mut Box<dyn Stream>,
    buffer: &mut [u8],
    now: std::time::Instant,
    context: &mut Context<'_>,
) -> Result<(), String> {
    /// A collector that never stops talking must not keep the thread to itself.
    const READS_MAX: usize = 256;
    let is_opening = forwarder.phase() == Phase::AwaitingHelloAck;
    let hint = if is_opening { " at once; check `tls`, and whether it has room for another" } else { "" };
    let hung_up = || format!("it closed the connection{hint}");
    let failed = |error| net::explain(error).unwrap_or_else(hung_up);
    let mut reads = 0..READS_MAX;
    while forwarder.wants_input() {
        if reads.next().is_none() {
            context.waker().wake_by_ref();
            break;
        }
        match Pin::new(&mut *stream).poll_read(context, buffer).map_err(failed)? {
            Poll::Ready(0) => return Err(hung_up()),
            Poll::Ready(filled) => forwarder.handle_input(&buffer[..filled]).map_err(|fault| fault.to_string())?,
            Poll::Pending => break,
        }
    }
    let was_reading = forwarder.wants_input();
    while poll_write(stream, forwarder.output(now), context).map_err(failed)?.is_ready() {
        if forwarder.output(now).pending().is_empty() {
            break;
        }
    }
    match forwarder.phase() {
        Phase::Closed => Err("it closed the session".to_owned()),
        _ if !was_reading && forwarder.wants_input() => {
            context.waker().wake_by_ref();
            Ok(())
        }
        _ => Ok(()),
    }
}
