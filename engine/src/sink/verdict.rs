//! What a producer does with a broker's answer: settle, retry, reshape or give up.

use kafka_protocol::messages::ProduceResponse;
use weir_config::{OnError, OnGap, OnOutage};
use weir_kafka::batch::Codec;
use weir_kafka::produce::{Outcome, Refusal, Verdict, outcome_of};
use weir_kafka::{Class, Code};

use super::parcel::{Cut, Parcel, records_bytes_max};
use super::producer::{Producer, Sent};
use super::target::unusable_topic;
use super::{Settlement, Shared};
use crate::client::{Action, ClientError};
use crate::lane::{Cargo, Manifest, Ticket};
use crate::route::{Failure, FailureKind};
use crate::{EngineError, ErrorKind};

/// From this version on, a broker names the records that it refuses.
const RECORD_ERRORS_VERSION: i16 = 8;
/// A limit that is learnt by being refused is not taken below this.
const LEARNT_BATCH_BYTES_MIN: usize = 1 << 10;

impl Producer {
    pub(super) fn handle_produced(
        &mut self,
        sent: &Sent,
        response: Result<ProduceResponse, ClientError>,
        shared: &mut Shared,
    ) {
        let mut codes = vec![None; sent.batches.len()];
        if let Ok(response) = &response {
            sent.connection.throttle_ms(response.throttle_time_ms);
            self.round_trip.note(self.client.host.now() - sent.at);
            for (topic, answer) in response
                .responses
                .iter()
                .flat_map(|topic| topic.partition_responses.iter().map(move |answer| (topic, answer)))
            {
                let found = sent.batches.binary_search_by(|(index, _)| {
                    let partition = &self.queues[*index].partition;
                    (&*partition.topic, partition.partition).cmp(&(topic.name.as_str(), answer.index))
                });
                if let Ok(at) = found {
                    codes[at] = Some((Code(answer.error_code), outcome_of(answer)));
                }
            }
        }
        for (&(index, sequence), answer) in sent.batches.iter().zip(codes) {
            let queue = &mut self.queues[index];
            let (outcome, error) = match (answer, &response) {
                (Some((_, Outcome::Written)), _) => (Outcome::Written, None),
                (Some((code, outcome)), _) => {
                    (outcome, Some(self.client.refused(code, Action::WriteTopic(&queue.partition.topic))))
                }
                (None, Ok(_)) => (Outcome::Unknown, Some(self.client.unanswered("a partition that was written"))),
                (None, Err(error)) => (Outcome::Unknown, Some(error.clone())),
            };
            if let Some(transactor) = self.transactor.as_mut().filter(|_| outcome == Outcome::Unknown) {
                transactor.note_unanswered();
            }
            shared.counters.clusters[self.cluster].produce_failures += u64::from(error.is_some());
            queue.first_error = queue.first_error.take().or(error);
            queue.sealed.handle_outcome(sequence, outcome);
            while let Some(verdict) = self.queues[index].sealed.poll_verdict(shared.now_ms) {
                self.follow(index, verdict, sent.version, shared);
            }
        }
    }

    /// A broker that hangs up may have lost its partitions, so the next batches wait for new metadata.
    pub(super) fn handle_cast(&mut self, sent: &Sent, result: Result<(), ClientError>, shared: &mut Shared) {
        for &(index, sequence) in &sent.batches {
            self.queues[index].sealed.handle_outcome(sequence, Outcome::Written);
            while let Some(verdict) = self.queues[index].sealed.poll_verdict(shared.now_ms) {
                self.follow(index, verdict, sent.version, shared);
            }
            if let Err(error) = &result {
                shared.counters.clusters[self.cluster].produce_failures += 1;
                self.stumble(index, error.clone(), shared);
            }
        }
    }

    fn follow(&mut self, index: usize, verdict: Verdict<Manifest>, version: i16, shared: &mut Shared) {
        let queue = &mut self.queues[index];
        match verdict {
            Verdict::Written(manifest) => {
                queue.trouble.clear();
                queue.last_written = Some(shared.now);
                self.targets[queue.target].ever_written = true;
                shared.settlements.extend(manifest.into_tickets().into_iter().map(Settlement::Written));
            }
            Verdict::Retry => {
                if let Some(error) = queue.first_error.take() {
                    self.stumble(index, error, shared);
                }
            }
            Verdict::Refused(batch, manifest, refusal) => {
                queue.first_error = None;
                self.reshape(index, (batch, manifest), &refusal, version, shared);
            }
            Verdict::OutOfStep(code) => self.fall_out_of_step(index, code, shared),
        }
    }

    fn fall_out_of_step(&mut self, index: usize, code: Code, shared: &mut Shared) {
        let queue = &mut self.queues[index];
        let error = self.client.refused(code, Action::WriteTopic(&queue.partition.topic));
        let target = &self.targets[queue.target];
        queue.first_error = None;
        if self.transactor.is_some() {
            self.broken = Some(target.censor(error));
            return;
        }
        // Any other code says that the broker has forgotten the producer, which a new identity mends.
        if code == Code::OUT_OF_ORDER_SEQUENCE_NUMBER {
            let lost = target.censor(ClientError::passing(format_args!(
                "cluster {:?} has lost records that it acknowledged in topic {:?} partition {}, as after an unclean leader election",
                self.client.settings.name, queue.partition.topic, queue.partition.partition
            )));
            shared.counters.gaps += 1;
            if shared.plan.pipeline.source.on_gap == OnGap::Halt {
                let fix = "find them with `weir verify` and copy them with `--from`; a restart goes on from here";
                shared.halt(EngineError::new(ErrorKind::Gap, format_args!("{lost}; {fix}")));
                return self.abandon_queue(index, shared);
            }
            tracing::error!("{lost}; going on, since `on_gap` is \"resume\"");
        }
        self.stumble(index, error, shared);
    }

    pub(super) fn note_transaction_error(&mut self, error: &ClientError) {
        if error.is(Class::Fenced) {
            self.broken = Some(error.clone());
        } else if let Some(transactor) = self.transactor.as_mut().filter(|_| error.code().is_none()) {
            transactor.note_unanswered();
        }
    }

    /// Counts a failure that is no record's fault, and waits before the next attempt.
    pub(super) fn stumble(&mut self, index: usize, error: ClientError, shared: &mut Shared) {
        let queue = &mut self.queues[index];
        let (id, code) = (queue.target, error.code());
        let target = &self.targets[id];
        let error = target.censor(error);
        if error.is_fatal() {
            shared.halt(error.clone());
        }
        if code == Some(Code::TOPIC_AUTHORIZATION_FAILED)
            && target.role.is_computed()
            && !target.ever_written
            && self.transactor.is_none()
        {
            queue.seal(&mut shared.compressor);
            let tickets = queue.sealed.take_unwritten().into_iter().flat_map(|(_, manifest)| manifest.into_singles());
            shared.settlements.extend(tickets.map(|ticket| Settlement::Failed(ticket, unusable_topic("is forbidden"))));
        }
        shared.note_failure(self.cluster, &mut queue.trouble, error);
        queue.trouble.waits_until(shared.now).inspect(|&until| shared.alarm.set(until));
        // A topic that stays unknown has been deleted, and may have to be created again.
        if code == Some(Code::UNKNOWN_TOPIC_OR_PARTITION) && queue.trouble.failures() > 3 {
            self.look_up(id);
        }
        self.divert(index, shared);
    }

    /// Applies `on_outage` to a queue that has used up `[retry]`.
    pub(super) fn divert(&mut self, index: usize, shared: &mut Shared) {
        let queue = &mut self.queues[index];
        let Some((cause, _)) = queue.trouble.cause().filter(|_| queue.sealed.in_flight() == 0) else { return };
        if !cause.is_fatal() && (!queue.trouble.is_exhausted() || !shared.acts_on_outages) {
            return;
        }
        let cause = cause.clone();
        if cause.is_fatal() || shared.halt_on_outage(queue.tickets(), &cause) {
            return self.abandon_queue(index, shared);
        }
        let is_diverted = |shared: &Shared, ticket: &Ticket| shared.on_outage(ticket) == OnOutage::Dlq;
        if !queue.tickets().any(|ticket| is_diverted(shared, ticket)) {
            return;
        }
        queue.seal(&mut shared.compressor);
        for (batch, manifest) in queue.sealed.take_unwritten() {
            let diverted = manifest.tickets().iter().filter(|ticket| is_diverted(shared, ticket)).count();
            let pieces = if diverted == 0 {
                vec![(batch, manifest)]
            } else {
                let cut = Cut { codec: batch.header.codec, bytes_max: usize::MAX, records_max: u32::MAX };
                self.rebuild((batch, manifest), &cut, shared, |_, ticket, on_outage, _| match on_outage {
                    OnOutage::Dlq => Err(Settlement::outage(ticket, &cause)),
                    _ => Ok(ticket),
                })
            };
            pieces.into_iter().for_each(|(batch, manifest)| self.queues[index].sealed.push(batch, manifest));
        }
    }

    /// Gives up on all that a queue holds or will be given. Nothing may be in flight.
    pub(super) fn abandon_queue(&mut self, index: usize, shared: &mut Shared) {
        let queue = &mut self.queues[index];
        queue.seal(&mut shared.compressor);
        queue.halted = true;
        shared.settlements.extend(queue.sealed.take_all().flat_map(Manifest::into_tickets).map(Settlement::Abandoned));
    }

    /// Finds the records at fault in a refused batch, and queues the others again in its place.
    fn reshape(&mut self, index: usize, parcel: Parcel, refusal: &Refusal, version: i16, shared: &mut Shared) {
        let id = self.queues[index].target;
        let (header, code) = (parcel.0.header, refusal.code);
        let is_about_size = matches!(code, Code::MESSAGE_TOO_LARGE | Code::RECORD_LIST_TOO_LARGE);
        let is_about_codec = code == Code::UNSUPPORTED_COMPRESSION_TYPE && header.codec != Codec::None;
        if code == Code::INVALID_RECORD && refusal.records.is_empty() && version >= RECORD_ERRORS_VERSION {
            let error = self.client.refused(code, Action::WriteTopic(&self.queues[index].partition.topic));
            let error = self.targets[id].censor(error);
            shared.halt(EngineError::new(
                ErrorKind::Halt,
                format_args!("{error}; it names no record, so the batch's framing is at fault"),
            ));
            shared.settlements.extend(parcel.1.into_tickets().into_iter().map(Settlement::Abandoned));
            return self.abandon_queue(index, shared);
        }

        let target = &mut self.targets[id];
        if is_about_codec && !target.refused_codecs.contains(&header.codec) {
            target.refused_codecs.push(header.codec);
        }
        let shrinks = is_about_size && header.record_count > 1 && parcel.0.wire_bytes() <= target.batch_bytes_max;
        if shrinks {
            target.batch_bytes_max = (parcel.0.wire_bytes() / 2).max(LEARNT_BATCH_BYTES_MIN);
        }
        let named = |at: u32| refusal.records.binary_search(&at).is_ok();
        let names_any = refusal.records.first().is_some_and(|&first| first < header.record_count);
        let is_alone = header.record_count == 1 && !is_about_codec;
        let records_max = if names_any || is_about_codec { u32::MAX } else { header.record_count.div_ceil(2) };
        let cut = Cut {
            codec: target.codec(header.codec),
            bytes_max: records_bytes_max(target.batch_bytes_max),
            records_max,
        };
        if shrinks {
            self.look_up(id);
        }

        let mut halts = false;
        let pieces = self.rebuild(parcel, &cut, shared, |at, ticket, _, on_error| {
            if halts {
                return Err(Settlement::Abandoned(ticket));
            }
            if !is_alone && !named(at) {
                return Ok(ticket);
            }
            halts = on_error == OnError::Halt;
            Err(Settlement::Failed(ticket, failure_of(code)))
        });
        if halts {
            self.abandon_queue(index, shared);
        }
        self.queues[index].sealed.replace_refused(pieces);
    }

    /// Builds a parcel again from the records that `judge` keeps. It sees each one's index, ticket and policies.
    fn rebuild(
        &self,
        parcel: Parcel,
        cut: &Cut,
        shared: &mut Shared,
        mut judge: impl FnMut(u32, Ticket, OnOutage, OnError) -> Result<Ticket, Settlement>,
    ) -> Vec<Parcel> {
        let (routes, settlements) = (&shared.plan.pipeline.routes, &mut shared.settlements);
        let rebuilt = cut.rebuild(parcel, &self.pool, &mut shared.compressor, shared.now, |at, ticket| {
            let (on_outage, on_error) = match ticket.origin.cargo {
                Cargo::Routed(route) => (routes[route].on_outage, routes[route].on_error),
                // Its feeder is told, and the queue goes on.
                Cargo::Own => (OnOutage::Pause, OnError::Skip),
                Cargo::Letter(route) if routes[route].is_direct => (OnOutage::Pause, OnError::Skip),
                Cargo::Result(route) if routes[route].on_error == OnError::Skip => (OnOutage::Pause, OnError::Skip),
                Cargo::Letter(_) | Cargo::Result(_) | Cargo::Checkpoint => (OnOutage::Pause, OnError::Halt),
            };
            judge(at, ticket, on_outage, on_error).map_err(|settlement| settlements.push(settlement)).ok()
        });
        rebuilt.unwrap_or_else(|(corrupt, tickets)| {
            let first = tickets.first().map_or(-1, |ticket| ticket.first_offset);
            shared.halt(EngineError::new(
                ErrorKind::Halt,
                format_args!("the source batch at offset {first} is corrupt: {corrupt}"),
            ));
            shared.settlements.extend(tickets.into_iter().map(Settlement::Abandoned));
            Vec::new()
        })
    }
}

fn failure_of(code: Code) -> Failure {
    let (kind, reason) = match code {
        Code::MESSAGE_TOO_LARGE | Code::RECORD_LIST_TOO_LARGE => {
            (FailureKind::TooLarge, "is above the target's max.message.bytes")
        }
        Code::INVALID_TIMESTAMP => {
            (FailureKind::Timestamp, "has a timestamp outside the range that the target accepts")
        }
        _ => (FailureKind::Refused, "was refused by the target, as one without a key is by a compacted topic"),
    };
    Failure { kind, message: format!("the record {reason}: {code}") }
}
