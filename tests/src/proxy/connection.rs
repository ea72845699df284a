//! One client's connection. Like a broker, it serves one request at a time.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use kafka_protocol::messages::{
    ApiKey, BrokerId, FetchResponse, FindCoordinatorResponse, MetadataResponse, ProduceResponse, ResponseHeader,
};
use kafka_protocol::protocol::Encodable;

use super::{Call, Reply, Shared};

/// After a lost response, the connection closes once the client has sent nothing for this long.
const QUIET_TIME: Duration = Duration::from_millis(300);

pub(super) fn serve(node: i32, client: TcpStream, shared: &Shared) -> io::Result<()> {
    let connection = Arc::new(client);
    let mut client = &*connection;
    let address = {
        let mut state = shared.lock();
        state.clients.push(Arc::downgrade(&connection));
        state.upstream[node as usize - 1].clone()
    };
    let broker = TcpStream::connect(address)?;
    broker.set_nodelay(true)?;
    client.set_nodelay(true)?;
    let mut is_losing_responses = false;
    loop {
        let mut call = Call::parse(node, read_frame(client)?, &broker);
        let hook = {
            let mut state = shared.lock();
            *state.seen.entry((call.api as i16, call.version)).or_default() += 1;
            state.hook.clone()
        };
        let reply = match hook {
            Some(hook) => hook(&mut call),
            None => call.forward(),
        };
        match reply {
            Reply::Send(_) if is_losing_responses || call.is_unanswered() => {}
            Reply::Send(body) => {
                let ports = shared.lock().advertised.clone();
                let mut header = BytesMut::new();
                let version = call.api.response_header_version(call.version);
                ResponseHeader::default()
                    .with_correlation_id(call.correlation_id())
                    .encode(&mut header, version)
                    .unwrap();
                write_frame(client, &header, &readdressed(&call, body, &ports))?;
            }
            Reply::Raw(bytes) => client.write_all(&bytes)?,
            Reply::Lose => {
                is_losing_responses = true;
                client.set_read_timeout(Some(QUIET_TIME))?;
            }
            Reply::Silence => return io::copy(&mut client, &mut io::sink()).map(drop),
            Reply::HangUp => return Ok(()),
        }
    }
}

pub(super) fn read_frame(mut stream: &TcpStream) -> io::Result<Bytes> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut frame = vec![0; u32::from_be_bytes(length) as usize];
    stream.read_exact(&mut frame)?;
    Ok(frame.into())
}

pub(super) fn write_frame(mut stream: &TcpStream, header: &[u8], body: &[u8]) -> io::Result<()> {
    stream.write_all(&[&((header.len() + body.len()) as u32).to_be_bytes(), header, body].concat())
}

/// Swaps each broker's port for the proxy's. All hosts are 127.0.0.1 already.
fn readdressed(call: &Call, body: Bytes, ports: &[u16]) -> Bytes {
    let swap = |node: BrokerId, port: &mut i32| {
        if node.0 > 0 {
            *port = ports[node.0 as usize - 1].into();
        }
    };
    match call.api {
        ApiKey::Metadata => call.rewrite(body, |response: &mut MetadataResponse| {
            response.brokers.iter_mut().for_each(|broker| swap(broker.node_id, &mut broker.port));
        }),
        ApiKey::FindCoordinator => call.rewrite(body, |response: &mut FindCoordinatorResponse| {
            swap(response.node_id, &mut response.port);
            response.coordinators.iter_mut().for_each(|broker| swap(broker.node_id, &mut broker.port));
        }),
        ApiKey::Produce => call.rewrite(body, |response: &mut ProduceResponse| {
            response.node_endpoints.iter_mut().for_each(|broker| swap(broker.node_id, &mut broker.port));
        }),
        ApiKey::Fetch => call.rewrite(body, |response: &mut FetchResponse| {
            response.node_endpoints.iter_mut().for_each(|broker| swap(broker.node_id, &mut broker.port));
        }),
        _ => body,
    }
}
