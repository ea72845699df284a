//! A broker whose every move a test scripts.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::rc::Rc;

use bytes::{BufMut, Bytes};
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::{ApiKey, ApiVersionsResponse};
use kafka_protocol::protocol::{Encodable, decode_request_header_from_buffer};
use weir_config::Cluster;
use weir_kafka::frame::encode_body;

use crate::host::Host;
use crate::host::tests::PATIENCE;
use crate::memory::Pool;
use crate::net::{Connection, Dialer, NetError};

pub struct Peer<S = TcpStream>(pub S);

pub struct Received {
    pub api: ApiKey,
    pub version: i16,
    pub correlation_id: i32,
    pub body: Bytes,
}

/// Plays `script` to each connection in turn, with its number, and gives the port.
pub fn listen(script: impl Fn(Peer, usize) + Send + 'static) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for (number, stream) in listener.incoming().map(Result::unwrap).enumerate() {
            stream.set_nodelay(true).unwrap();
            script(Peer(stream), number);
        }
    });
    port
}

pub fn cluster() -> Cluster {
    let (name, brokers, codecs) = ("test".into(), Vec::new(), Vec::new());
    Cluster { name, brokers, tls: None, sasl: None, rack: None, request_timeout: PATIENCE, codecs }
}

pub async fn open(host: &Rc<dyn Host>, cluster: &Cluster, port: u16) -> Result<Connection, NetError> {
    Connection::open(host.clone(), Dialer::new(cluster, "weir")?, "127.0.0.1".into(), port, Pool::new(0)).await
}

impl Received {
    pub fn response(&self, body: &[u8]) -> Vec<u8> {
        let tags: &[u8] = if self.api.response_header_version(self.version) > 0 { &[0] } else { &[] };
        let mut frame = Vec::new();
        frame.put_i32((4 + tags.len() + body.len()) as i32);
        frame.put_i32(self.correlation_id);
        [&frame, tags, body].concat()
    }
}

impl<S: Read + Write> Peer<S> {
    /// `None` once the client has gone.
    pub fn receive(&mut self) -> Option<Received> {
        let mut length = [0; 4];
        self.0.read_exact(&mut length).ok()?;
        let mut frame = vec![0; u32::from_be_bytes(length) as usize];
        self.0.read_exact(&mut frame).ok()?;
        let mut body = Bytes::from(frame);
        let header = decode_request_header_from_buffer(&mut body).unwrap();
        let api = ApiKey::try_from(header.request_api_key).unwrap();
        Some(Received { api, version: header.request_api_version, correlation_id: header.correlation_id, body })
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.0.write_all(bytes).unwrap();
    }

    pub fn answer(&mut self, request: &Received, response: &impl Encodable) {
        self.write(&request.response(&encode_body(request.api, request.version, response).unwrap()));
    }

    pub fn list_versions(&mut self, request: &Received) {
        let offer = |(api, max)| ApiVersion::default().with_api_key(api as i16).with_max_version(max);
        let apis = [(ApiKey::Fetch, 12), (ApiKey::SaslHandshake, 1), (ApiKey::SaslAuthenticate, 2)];
        self.answer(request, &ApiVersionsResponse::default().with_api_keys(apis.map(offer).into()));
    }

    pub fn greet(&mut self) -> &mut Self {
        if let Some(request) = self.receive() {
            self.list_versions(&request);
        }
        self
    }

    /// Answers every request with its own body.
    pub fn echo(&mut self) {
        while let Some(request) = self.receive() {
            self.write(&request.response(&request.body));
        }
    }
}
