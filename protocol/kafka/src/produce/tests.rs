use bytes::{Buf, Bytes};
use kafka_protocol::messages::ProduceRequest;
use kafka_protocol::protocol::Decodable;

use super::*;
use crate::batch::{Batch, BatchBuilder, Codec, Decoder, encode_body};
use crate::{Code, TopicPartition};

const FIRST: Identity = Identity { id: 1, epoch: 0, transactional: false };
/// Records are stamped 0, so at this time they are old enough for a broker to forget their producer.
const WEEK_MS: i64 = 7 * 24 * 3_600_000;

/// A batch whose records are these bytes, tagged with them.
fn batch(values: &[u8]) -> (Batch, Vec<u8>) {
    let (mut builder, mut body) = (BatchBuilder::new(Vec::new()), Vec::new());
    for value in values {
        encode_body(&mut body, None, Some(&[*value]), std::iter::empty());
        builder.push(0, &body, |len| vec![0; len]);
    }
    (builder.finish(Codec::None, |buffer, len| Bytes::from(buffer).slice(..len)), values.to_vec())
}

/// A partition that validates, then looks for a duplicate, then checks the sequence, as Kafka does.
#[derive(Default)]
struct Broker {
    log: Vec<u8>,
    records_max: usize,
    bad_value: Option<u8>,
    /// Producer, first sequence and record count.
    appended: Vec<(i64, Sequence, u32)>,
}

impl Broker {
    fn produce(&mut self, attempt: &Attempt) -> Outcome {
        let batch = Batch::take(&mut [&attempt.header[..], &attempt.payload].concat().into()).unwrap().unwrap();
        let mut values = Vec::new();
        Decoder::default().for_each(&batch, |record| values.push(record.value.unwrap()[0])).unwrap();
        if values.len() > self.records_max || values.iter().any(|&value| Some(value) == self.bad_value) {
            return Outcome::Refused(Refusal { code: Code::MESSAGE_TOO_LARGE, records: Vec::new() });
        }
        let entry = (batch.header.producer_id, Sequence((&attempt.header[53..]).get_i32()), batch.header.record_count);
        let recent: Vec<_> = self.appended.iter().rev().filter(|earlier| earlier.0 == entry.0).take(5).collect();
        if recent.contains(&&entry) {
            return Outcome::Written;
        }
        if recent.first().is_some_and(|last| last.1.after(last.2) != entry.1) {
            return Outcome::OutOfStep(Code::OUT_OF_ORDER_SEQUENCE_NUMBER);
        }
        self.appended.push(entry);
        self.log.extend(values);
        Outcome::Written
    }
}

/// Sends all of `producer`, halving refused batches. `deliver` gives each attempt's outcome, by its number.
fn run(
    mut producer: PartitionProducer<Vec<u8>>,
    mut deliver: impl FnMut(usize, &Attempt) -> Outcome,
) -> (Vec<u8>, Vec<u8>) {
    (0..8)
        .map(|index| batch(&[0, 1, 2, 3].map(|at| index * 4 + at)))
        .for_each(|(batch, tag)| producer.push(batch, tag));
    let (mut identity, mut attempts, mut written, mut refused) = (FIRST, 0, Vec::new(), Vec::new());
    while !producer.is_empty() {
        identity.id += i64::from(producer.has_spent(identity));
        let round: Vec<_> = std::iter::from_fn(|| producer.poll_send(identity)).collect();
        assert!((1..=5).contains(&round.len()) && attempts < 1000);
        for attempt in round {
            producer.handle_outcome(attempt.sequence, deliver(attempts, &attempt));
            attempts += 1;
        }
        while let Some(verdict) = producer.poll_verdict(WEEK_MS) {
            match verdict {
                Verdict::Written(values) => written.extend(values),
                Verdict::Refused(_, values, _) if values.len() == 1 => {
                    refused.extend(values);
                    producer.replace_refused(Vec::new());
                }
                Verdict::Refused(_, values, _) => {
                    producer.replace_refused(values.chunks(values.len() / 2).map(batch).collect())
                }
                Verdict::Retry => {}
                Verdict::OutOfStep(code) => panic!("{code}"),
            }
        }
    }
    (written, refused)
}

fn all() -> Vec<u8> {
    (0..32).collect()
}

#[test]
fn any_lost_request_or_response_leaves_each_record_once_and_in_order() {
    for (lost, reaches_broker) in (0..8).flat_map(|lost| [(lost, true), (lost, false)]) {
        let mut broker = Broker { records_max: 4, ..Broker::default() };
        let (written, _) = run(PartitionProducer::default(), |number, attempt| {
            let outcome = (number != lost || reaches_broker).then(|| broker.produce(attempt));
            outcome.filter(|_| number != lost).unwrap_or(Outcome::Unknown)
        });
        assert_eq!((written, broker.log), (all(), all()));
    }
}

#[test]
fn a_broker_that_forgets_between_unanswered_batches_costs_only_repeats() {
    for (forgets_at, records_max) in (2..6).flat_map(|at| [(at, 4), (at, 2)]) {
        let mut broker = Broker { records_max: 4, ..Broker::default() };
        let (written, _) = run(PartitionProducer::default(), |number, attempt| {
            if number == forgets_at {
                broker.appended.clear();
            }
            // With the lower limit, the first of the unanswered batches and every retry of it is refused.
            broker.records_max = if number == 1 || number > 5 { records_max } else { 4 };
            let outcome = broker.produce(attempt);
            if (1..6).contains(&number) { Outcome::Unknown } else { outcome }
        });
        assert_eq!(written, all());
        assert!(broker.log.ends_with(&all()[4..]), "{:?}", broker.log);
    }
}

#[test]
fn a_sequence_that_a_new_leader_or_recent_records_cannot_excuse_is_reported() {
    for (has_new_leader, now_ms) in [(true, WEEK_MS), (false, 0)] {
        let mut producer = PartitionProducer::default();
        (0..3).map(|value| batch(&[value])).for_each(|(batch, tag)| producer.push(batch, tag));
        let round = |producer: &mut PartitionProducer<_>, outcome: Outcome| {
            let attempts: Vec<_> = std::iter::from_fn(|| producer.poll_send(FIRST)).collect();
            attempts.iter().for_each(|attempt| producer.handle_outcome(attempt.sequence, outcome.clone()));
            producer.poll_verdict(now_ms)
        };
        round(&mut producer, Outcome::Written);
        round(&mut producer, Outcome::Unknown);
        if has_new_leader {
            producer.note_new_leader();
        }
        let verdict = round(&mut producer, Outcome::OutOfStep(Code::OUT_OF_ORDER_SEQUENCE_NUMBER));
        std::assert_matches!(verdict, Some(Verdict::OutOfStep(_)));
    }
}

#[test]
fn sequences_wrap_inside_a_batch() {
    let mut broker = Broker { records_max: 4, ..Broker::default() };
    run(PartitionProducer::starting_at(FIRST, Sequence(i32::MAX - 5)), |_, attempt| broker.produce(attempt));
    assert_eq!((broker.log, broker.appended[2].1), (all(), Sequence(2)));
}

#[test]
fn a_limit_lowered_behind_a_lost_response_repeats_nothing() {
    for (lost, records_max) in (0..8).flat_map(|lost| [(lost, 1), (lost, 2)]) {
        let mut broker = Broker { records_max: 4, ..Broker::default() };
        let (written, _) = run(PartitionProducer::default(), |number, attempt| {
            let outcome = broker.produce(attempt);
            broker.records_max = if number == lost { records_max } else { broker.records_max };
            if number == lost { Outcome::Unknown } else { outcome }
        });
        assert_eq!((written, broker.log), (all(), all()), "lost {lost}");
    }
}

#[test]
fn a_refused_record_leaves_alone_whichever_response_is_lost() {
    for (bad, lost) in [0, 5, 8, 31].into_iter().flat_map(|bad| (0..20).map(move |lost| (bad, lost))) {
        let mut broker = Broker { records_max: 4, bad_value: Some(bad), ..Broker::default() };
        let (written, refused) = run(PartitionProducer::default(), |number, attempt| {
            let outcome = broker.produce(attempt);
            if number == lost { Outcome::Unknown } else { outcome }
        });
        let others: Vec<_> = (0..32).filter(|&value| value != bad).collect();
        assert_eq!((written, refused, broker.log), (others.clone(), vec![bad], others), "lost {lost}");
    }
}

#[test]
fn requests_decode_as_the_schema_says_in_every_version() {
    let attempt = |len| Attempt { sequence: Sequence(0), header: [1; 61], payload: vec![2; len].into() };
    let batches = [("a", 0, 5), ("a", 3, 5000), ("b", 1, 2000)];
    let sent = batches.map(|(topic, partition, len)| (TopicPartition::new(topic, partition), attempt(len)));
    for (version, id) in (3..=12).zip([None, Some("id")].into_iter().cycle()) {
        let mut bytes = Bytes::from(encode_request(version, id, super::Acks::All, 2000, &sent).concat());
        let request = ProduceRequest::decode(&mut bytes, version).unwrap();
        let read = request.topic_data.iter().flat_map(|topic| {
            let partitions = topic.partition_data.iter();
            partitions.map(|data| (topic.name.as_str(), data.index, data.records.as_ref().unwrap().len() - 61))
        });
        assert_eq!(read.collect::<Vec<_>>(), batches);
        assert_eq!((request.acks, request.timeout_ms, bytes.len()), (-1, 2000, 0));
        assert_eq!(request.transactional_id.as_ref().map(|id| id.as_str()), id);
    }
}
