//! Streams to servers that are no brokers.

use std::io;
use std::rc::Rc;

use weir_config::{Broker, Tls};

use super::error::Fault;
use super::tls;
use crate::host::{Host, Stream};

/// The error names the cause and the fix.
pub async fn connect(host: &Rc<dyn Host>, address: &Broker, tls: Option<&Tls>) -> Result<Box<dyn Stream>, String> {
    let stream = host.connect(&address.host, address.port).await;
    let stream = stream.map_err(|error| format!("cannot connect: {error}; check that it is up at this address"))?;
    secure(host, address, tls, stream).await
}

/// Starts TLS on a stream to `address`, if there are settings for it.
pub async fn secure(
    host: &Rc<dyn Host>,
    address: &Broker,
    tls: Option<&Tls>,
    stream: Box<dyn Stream>,
) -> Result<Box<dyn Stream>, String> {
    let Some(settings) = tls else { return Ok(stream) };
    let hung_up = || "it closed the connection in the TLS handshake; check that this port uses TLS".to_owned();
    tls::secure(host, settings, &address.host, stream).await.map_err(|fault| describe(&fault).unwrap_or_else(hung_up))
}

/// What a stream's error means, unless it is only that the server has hung up.
pub fn explain(error: io::Error) -> Option<String> {
    describe(&error.into())
}

fn describe(fault: &Fault) -> Option<String> {
    (!matches!(fault, Fault::HungUp { .. })).then(|| fault.to_string())
}
