//! Produce requests, written by hand because the generated encoder copies every payload.

use bytes::{BufMut, Bytes, BytesMut};
use kafka_protocol::messages::produce_response::PartitionProduceResponse;

use super::{Outcome, Refusal, Sequence};
use crate::batch::HEADER_BYTES;
use crate::{Class, Code, TopicPartition};

const FIRST_FLEXIBLE_VERSION: i16 = 9;
/// A smaller payload costs less to copy than to send as a slice of its own.
const SHARED_PAYLOAD_BYTES_MIN: usize = 1024;

/// Who must have a batch before the broker answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acks {
    /// All in-sync replicas.
    All = -1,
    /// The broker never answers.
    None = 0,
}

/// One batch as it goes on the wire: a header of its own, over a payload that others may share.
#[derive(Clone, Debug)]
pub struct Attempt {
    pub sequence: Sequence,
    pub header: [u8; HEADER_BYTES],
    pub payload: Bytes,
}

/// The body of a request of version 3 to 12. A partition may appear once, and those of a topic should be adjacent.
pub fn encode_request(
    version: i16,
    transactional_id: Option<&str>,
    acks: Acks,
    timeout_ms: i32,
    batches: &[(TopicPartition, Attempt)],
) -> Vec<Bytes> {
    let mut writer = Writer { flexible: version >= FIRST_FLEXIBLE_VERSION, out: BytesMut::new() };
    writer.out.reserve(512 + batches.len() * (HEADER_BYTES + 16));
    let mut pieces = Vec::with_capacity(2 * batches.len() + 1);
    let topics = || batches.chunk_by(|(left, _), (right, _)| left.topic == right.topic);

    writer.string(transactional_id);
    writer.out.put_i16(acks as i16);
    writer.out.put_i32(timeout_ms);
    writer.length(topics().count());
    for topic in topics() {
        writer.string(Some(&topic[0].0.topic));
        writer.length(topic.len());
        for (partition, attempt) in topic {
            writer.out.put_i32(partition.partition);
            writer.length(HEADER_BYTES + attempt.payload.len());
            writer.out.put_slice(&attempt.header);
            if attempt.payload.len() < SHARED_PAYLOAD_BYTES_MIN {
                writer.out.put_slice(&attempt.payload);
            } else {
                pieces.extend([writer.out.split().freeze(), attempt.payload.clone()]);
            }
            writer.end_struct();
        }
        writer.end_struct();
    }
    writer.end_struct();
    pieces.extend((!writer.out.is_empty()).then(|| writer.out.freeze()));
    pieces
}

struct Writer {
    flexible: bool,
    out: BytesMut,
}

impl Writer {
    fn length(&mut self, length: usize) {
        if self.flexible { self.varint(length + 1) } else { self.out.put_u32(length as u32) }
    }

    fn string(&mut self, text: Option<&str>) {
        if self.flexible {
            self.varint(text.map_or(0, |text| text.len() + 1));
        } else {
            self.out.put_i16(text.map_or(-1, |text| text.len() as i16));
        }
        self.out.put_slice(text.unwrap_or_default().as_bytes());
    }

    /// No tagged fields follow.
    fn end_struct(&mut self) {
        if self.flexible {
            self.varint(0);
        }
    }

    fn varint(&mut self, mut value: usize) {
        while value >= 0x80 {
            self.out.put_u8(value as u8 | 0x80);
            value >>= 7;
        }
        self.out.put_u8(value as u8);
    }
}

/// Reads one partition's answer. The broker's messages are dropped, since they can quote a record.
pub fn outcome_of(response: &PartitionProduceResponse) -> Outcome {
    let code = Code(response.error_code);
    if matches!(code, Code::NONE | Code::DUPLICATE_SEQUENCE_NUMBER) {
        return Outcome::Written;
    }
    match code.class() {
        Class::Reshape => Outcome::Refused(refusal_of(response)),
        Class::Sequence | Class::Fenced => Outcome::OutOfStep(code),
        _ if code.may_have_written() => Outcome::Unknown,
        _ => Outcome::NotWritten,
    }
}

/// Kafka gives mixed faults the one code INVALID_TIMESTAMP, and only its messages tell them apart. The records that
/// share the first one's fault are named now; the others are refused again, under their own code.
fn refusal_of(response: &PartitionProduceResponse) -> Refusal {
    let code = Code(response.error_code);
    let named = response.record_errors.iter().filter_map(|error| {
        let message = error.batch_index_error_message.as_ref().filter(|_| code == Code::INVALID_TIMESTAMP);
        let lacks_key = message.is_some_and(|message| message.contains("without key"));
        Some((u32::try_from(error.batch_index).ok()?, if lacks_key { Code::INVALID_RECORD } else { code }))
    });
    let mut named: Vec<_> = named.collect();
    named.sort_unstable_by_key(|&(index, _)| index);
    let code = named.first().map_or(code, |&(_, code)| code);
    Refusal { code, records: named.into_iter().filter(|&(_, own)| own == code).map(|(index, _)| index).collect() }
}
