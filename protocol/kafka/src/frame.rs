//! The envelope of every request and response: a length, a header and a body.

use bytes::{BufMut, Bytes, BytesMut};
use kafka_protocol::messages::{ApiKey, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable};

const MIB: usize = 1 << 20;

/// A fetch returns its first batch whole, which can be 100 MiB, on top of the broker's own 55 MiB limit.
pub const RECORDS_FRAME_BYTES_MAX: usize = 256 * MIB;

/// Metadata for a million partitions fits. Decoding allocates many times a frame's size, so this is no higher.
const CONTROL_FRAME_BYTES_MAX: usize = 64 * MIB;

/// These come from a peer that has proved nothing yet.
const HANDSHAKE_FRAME_BYTES_MAX: usize = MIB;

pub const LENGTH_BYTES: usize = 4;
const CORRELATION_ID_BYTES: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    #[error("it speaks TLS on this port; set `tls` for this cluster")]
    Tls,
    #[error("it does not speak Kafka's protocol on this port; check `brokers` and the broker's `advertised.listeners`")]
    NotKafka,
    #[error("its {api:?} response claims {bytes} bytes, and the limit is {} MiB", bytes_max / MIB)]
    ResponseLength { api: ApiKey, bytes: i32, bytes_max: usize },
    #[error("it answered request {found} when request {expected} was due")]
    WrongCorrelationId { expected: i32, found: i32 },
    #[error("it sent bytes that no request asked for")]
    Unasked,
    #[error("its {api:?} v{version} response is malformed")]
    Malformed { api: ApiKey, version: i16 },
    #[error("a {api:?} request of {bytes} bytes is over the limit of {} MiB", RECORDS_FRAME_BYTES_MAX / MIB)]
    RequestLength { api: ApiKey, bytes: usize },
    #[error("a {api:?} v{version} request cannot be encoded: {reason}")]
    Unencodable { api: ApiKey, version: i16, reason: String },
}

/// What ties a response to its request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exchange {
    pub api: ApiKey,
    pub version: i16,
    pub correlation_id: i32,
}

impl Exchange {
    /// Appends the length and header that go before a body of `body_bytes`.
    pub fn put_request_head(&self, client_id: &str, body_bytes: usize, out: &mut BytesMut) -> Result<(), FrameError> {
        let client_id = &client_id[..client_id.floor_char_boundary(i16::MAX as usize)];
        let has_tags = self.api.request_header_version(self.version) >= 2;
        let bytes = 10 + client_id.len() + usize::from(has_tags) + body_bytes;
        if bytes > RECORDS_FRAME_BYTES_MAX {
            return Err(FrameError::RequestLength { api: self.api, bytes });
        }
        out.put_i32(bytes as i32);
        out.put_i16(self.api as i16);
        out.put_i16(self.version);
        out.put_i32(self.correlation_id);
        // The client id keeps its old, non-compact form even in flexible headers (KIP-482).
        out.put_i16(client_id.len() as i16);
        out.put_slice(client_id.as_bytes());
        if has_tags {
            out.put_u8(0);
        }
        Ok(())
    }

    /// How many bytes follow the length in the response that begins with `start`, or `None` until enough of it is
    /// there to tell. Both the length and the correlation id are checked before anyone allocates.
    pub fn response_bytes(&self, start: &[u8]) -> Result<Option<usize>, FrameError> {
        let Some((length, rest)) = start.split_first_chunk::<LENGTH_BYTES>() else { return Ok(None) };
        let bytes = i32::from_be_bytes(*length);
        let bytes_max = self.response_bytes_max();
        if !(CORRELATION_ID_BYTES as i32..=bytes_max as i32).contains(&bytes) {
            return Err(self.explain(start, FrameError::ResponseLength { api: self.api, bytes, bytes_max }));
        }
        match rest.first_chunk().copied().map(i32::from_be_bytes) {
            None => Ok(None),
            Some(found) if found == self.correlation_id => Ok(Some(bytes as usize)),
            Some(found) => {
                Err(self.explain(start, FrameError::WrongCorrelationId { expected: self.correlation_id, found }))
            }
        }
    }

    /// The body of a response, given all that followed its length.
    pub fn response_body(&self, mut frame: Bytes) -> Result<Bytes, FrameError> {
        ResponseHeader::decode(&mut frame, self.api.response_header_version(self.version))
            .map_err(|_| FrameError::Malformed { api: self.api, version: self.version })?;
        Ok(frame)
    }

    fn response_bytes_max(&self) -> usize {
        match self.api {
            ApiKey::Fetch => RECORDS_FRAME_BYTES_MAX,
            ApiKey::ApiVersions | ApiKey::SaslHandshake | ApiKey::SaslAuthenticate => HANDSHAKE_FRAME_BYTES_MAX,
            _ => CONTROL_FRAME_BYTES_MAX,
        }
    }

    /// Nonsense in answer to a connection's first request means the wrong kind of peer.
    fn explain(&self, start: &[u8], otherwise: FrameError) -> FrameError {
        match (self.api, start) {
            // A TLS record begins with its type, alert or handshake, and a version of 3.x.
            (ApiKey::ApiVersions, [0x15 | 0x16, 3, 0..=4, ..]) => FrameError::Tls,
            (ApiKey::ApiVersions, _) => FrameError::NotKafka,
            _ => otherwise,
        }
    }
}

pub fn encode_body(api: ApiKey, version: i16, request: &impl Encodable) -> Result<Bytes, FrameError> {
    let encode = || {
        let mut body = BytesMut::with_capacity(request.compute_size(version)?);
        request.encode(&mut body, version).map(|()| body.freeze())
    };
    encode().map_err(|error| FrameError::Unencodable { api, version, reason: error.to_string() })
}

pub fn decode_body<T: Decodable>(api: ApiKey, version: i16, mut body: Bytes) -> Result<T, FrameError> {
    T::decode(&mut body, version).map_err(|_| FrameError::Malformed { api, version })
}

#[cfg(test)]
mod tests {
    use bytes::Buf;
    use kafka_protocol::protocol::decode_request_header_from_buffer;

    use super::*;

    fn exchange(api: ApiKey, version: i16) -> Exchange {
        Exchange { api, version, correlation_id: 7 }
    }

    fn start(length: i32, correlation_id: i32) -> Vec<u8> {
        [length.to_be_bytes(), correlation_id.to_be_bytes()].concat()
    }

    #[test]
    fn request_heads_match_the_generated_decoder() {
        for (api, version) in [(ApiKey::Produce, 3), (ApiKey::Produce, 13), (ApiKey::ApiVersions, 3)] {
            let mut head = BytesMut::new();
            exchange(api, version).put_request_head("wéir", 100, &mut head).unwrap();
            let mut head = head.freeze();
            assert_eq!(head.get_i32() as usize, head.len() + 100);
            let header = decode_request_header_from_buffer(&mut head).unwrap();
            assert_eq!((header.request_api_key, header.request_api_version), (api as i16, version));
            assert_eq!((header.correlation_id, header.client_id.as_deref()), (7, Some("wéir")));
            assert!(head.is_empty());
        }
    }

    #[test]
    fn an_oversized_request_is_refused() {
        let result = exchange(ApiKey::Produce, 9).put_request_head("", RECORDS_FRAME_BYTES_MAX, &mut BytesMut::new());
        std::assert_matches!(result, Err(FrameError::RequestLength { .. }));
    }

    #[test]
    fn a_length_is_believed_only_within_the_limit_and_with_the_right_id() {
        let fetch = exchange(ApiKey::Fetch, 12);
        let large = start(155 << 20, 7);
        assert!((0..8).all(|cut| fetch.response_bytes(&large[..cut]) == Ok(None)));
        assert_eq!(fetch.response_bytes(&large), Ok(Some(155 << 20)));
        assert!(exchange(ApiKey::Metadata, 12).response_bytes(&large).is_err());
        for length in [-1, 0, 3, (256 << 20) + 1, i32::MAX] {
            std::assert_matches!(fetch.response_bytes(&start(length, 7)), Err(FrameError::ResponseLength { .. }));
        }
        assert_eq!(fetch.response_bytes(&start(9, 8)), Err(FrameError::WrongCorrelationId { expected: 7, found: 8 }));
    }

    #[test]
    fn other_protocols_are_recognised() {
        let first = exchange(ApiKey::ApiVersions, 3);
        assert_eq!(first.response_bytes(&[0x15, 3, 3, 0, 2, 2, 0x50]), Err(FrameError::Tls));
        assert_eq!(first.response_bytes(b"HTTP/1.1 400 Bad Request"), Err(FrameError::NotKafka));
        assert_eq!(first.response_bytes(&[0, 0, 18, 4, 0, 0, 0, 0, 0]), Err(FrameError::NotKafka));
    }

    #[test]
    fn only_flexible_responses_have_tags_and_api_versions_never_does() {
        let frame = Bytes::from_static(b"\0\0\0\x07\0body");
        assert_eq!(exchange(ApiKey::Fetch, 12).response_body(frame.clone()).unwrap(), "body");
        assert_eq!(exchange(ApiKey::Fetch, 11).response_body(frame.clone()).unwrap(), "\0body");
        assert_eq!(exchange(ApiKey::ApiVersions, 3).response_body(frame.clone()).unwrap(), "\0body");
        assert!(exchange(ApiKey::Fetch, 12).response_body(frame.slice(..4)).is_err());
    }
}
