//! One request in a hook's hands.

use std::io;
use std::net::TcpStream;

use bytes::{Bytes, BytesMut};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::produce_response::{PartitionProduceResponse, TopicProduceResponse};
use kafka_protocol::messages::{ApiKey, FetchResponse, ProduceRequest, ProduceResponse, RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, StrBytes, decode_request_header_from_buffer};

use super::connection::{read_frame, write_frame};

/// What the client gets.
pub enum Reply {
    /// This response body.
    Send(Bytes),
    /// These bytes, with no frame around them.
    Raw(Vec<u8>),
    /// No response, to this request or those behind it, which are still served. Then the connection closes.
    Lose,
    /// Nothing ever again, on a connection that stays open.
    Silence,
    HangUp,
}

pub struct Call<'a> {
    /// The broker that the request is for.
    pub node: i32,
    pub api: ApiKey,
    pub version: i16,
    header: RequestHeader,
    body: Bytes,
    broker: &'a TcpStream,
}

impl<'a> Call<'a> {
    pub(super) fn parse(node: i32, mut frame: Bytes, broker: &'a TcpStream) -> Self {
        let header = decode_request_header_from_buffer(&mut frame).expect("a request header");
        let api = ApiKey::try_from(header.request_api_key).expect("a known API");
        Self { node, api, version: header.request_api_version, header, body: frame, broker }
    }

    pub(super) fn correlation_id(&self) -> i32 {
        self.header.correlation_id
    }

    pub(super) fn is_unanswered(&self) -> bool {
        self.api == ApiKey::Produce && self.request::<ProduceRequest>().acks == 0
    }

    pub fn request<R: Decodable>(&self) -> R {
        R::decode(&mut self.body.clone(), self.version).expect("a well-formed request")
    }

    /// Changes the request that [`Self::forward`] will send.
    pub fn edit_request<R: Decodable + Encodable>(&mut self, edit: impl FnOnce(&mut R)) {
        self.body = self.rewrite(self.body.clone(), edit);
    }

    /// Changes the client id that the broker sees, and so the quota that it applies.
    pub fn set_client_id(&mut self, id: &str) {
        self.header.client_id = Some(StrBytes::from_string(id.into()));
    }

    /// Lets the broker serve the request.
    pub fn forward(&self) -> Reply {
        self.exchange().map_or(Reply::HangUp, Reply::Send)
    }

    /// Lets the broker serve the request, and reads or changes its response.
    pub fn forward_and<R: Decodable + Encodable>(&self, edit: impl FnOnce(&mut R)) -> Reply {
        self.exchange().map_or(Reply::HangUp, |body| Reply::Send(self.rewrite(body, edit)))
    }

    /// Forwards a Fetch, and replaces the bytes of each partition that has any.
    pub fn forward_fetch(&self, mut replace: impl FnMut(Bytes) -> Bytes) -> Reply {
        self.forward_and(|response: &mut FetchResponse| {
            for partition in response.responses.iter_mut().flat_map(|topic| &mut topic.partitions) {
                if let Some(records) = partition.records.take_if(|records| !records.is_empty()) {
                    partition.records = Some(replace(records));
                }
            }
        })
    }

    /// Answers in the broker's place.
    pub fn answer(&self, response: &impl Encodable) -> Reply {
        Reply::Send(self.encode(response))
    }

    /// Answers a Produce with `error` for every partition. The broker never sees it.
    pub fn refuse_produce(&self, error: ResponseError) -> Reply {
        let refused = PartitionProduceResponse::default().with_error_code(error.code()).with_base_offset(-1);
        let topics = self.request::<ProduceRequest>().topic_data.into_iter().map(|topic| {
            let partitions = topic.partition_data.iter().map(|partition| refused.clone().with_index(partition.index));
            let response = TopicProduceResponse::default().with_partition_responses(partitions.collect());
            response.with_name(topic.name).with_topic_id(topic.topic_id)
        });
        self.answer(&ProduceResponse::default().with_responses(topics.collect()))
    }

    pub(super) fn rewrite<M: Decodable + Encodable>(&self, mut body: Bytes, edit: impl FnOnce(&mut M)) -> Bytes {
        let mut message = M::decode(&mut body, self.version).expect("a well-formed message");
        edit(&mut message);
        self.encode(&message)
    }

    fn encode(&self, message: &impl Encodable) -> Bytes {
        let mut bytes = BytesMut::new();
        message.encode(&mut bytes, self.version).expect("fields that the version has");
        bytes.freeze()
    }

    fn exchange(&self) -> io::Result<Bytes> {
        let mut header = BytesMut::new();
        self.header.encode(&mut header, self.api.request_header_version(self.version)).unwrap();
        write_frame(self.broker, &header, &self.body)?;
        if self.is_unanswered() {
            return Ok(Bytes::new());
        }
        let mut frame = read_frame(self.broker)?;
        ResponseHeader::decode(&mut frame, self.api.response_header_version(self.version)).unwrap();
        Ok(frame)
    }
}
