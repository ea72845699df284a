use std::time::Instant;

use uuid::Uuid;

use super::{ID, encoded};
use crate::collector::{self, Event, Session, Terms};
use crate::forwarder::{self, ANSWER_PATIENCE, Batch, Fault, Forwarder, Offer};
use crate::frame::*;
use crate::{FrameReader, Output, Schemas, Violation};

/// Both ends, joined in memory. A batch's tag is its id.
struct Pair {
    forwarder: Forwarder<u128>,
    session: Session,
    terms: Terms,
    now: Instant,
}

fn drain(output: &mut Output) -> Vec<u8> {
    let bytes = output.pending().to_vec();
    output.consume(bytes.len());
    bytes
}

fn offer(window: u32) -> Offer {
    Offer { catalog: "7".into(), window, compresses: false, schemas: Schemas::default() }
}

impl Pair {
    fn new(offer: Offer) -> Self {
        let terms = Terms { window: 64, dedup_size: 100, catalogs: None, schemas: Schemas::default() };
        Self { forwarder: Forwarder::new(offer), session: Session::new(ID), terms, now: Instant::now() }
    }

    fn open(window: u32, batches: u128) -> Self {
        let mut pair = Self::new(offer(window));
        for id in 0..batches {
            let batch = Batch { is_typed: false, is_compressed: false, id: Uuid::from_u128(id), body: "x".into() };
            pair.forwarder.push(batch, id);
        }
        pair.connect().unwrap();
        pair
    }

    fn connect(&mut self) -> Result<(), Fault> {
        self.session = Session::new(ID);
        self.forwarder.handle_connected(self.now);
        assert_eq!(self.send(), []);
        self.answer()
    }

    /// Carries the forwarder's frames over, and gives the batches among them.
    fn send(&mut self) -> Vec<(Txnr, u128)> {
        let (bytes, mut reader) = (drain(self.forwarder.output(self.now)), FrameReader::new(FRAME_BYTES_DEFAULT));
        let (mut input, mut batches) = (&bytes[..], Vec::new());
        while let Some((txnr, frame)) = reader.next(&mut input).unwrap() {
            if let Some(Event::Batch(txnr, envelope)) = self.session.handle(txnr, frame, &mut self.terms).unwrap() {
                batches.push((txnr, envelope.id.as_u128()));
            }
        }
        batches
    }

    fn sent_ids(&mut self) -> Vec<u128> {
        self.send().into_iter().map(|(_, id)| id).collect()
    }

    fn answer(&mut self) -> Result<(), Fault> {
        self.forwarder.handle_input(&drain(&mut self.session.output))
    }

    fn commit(&mut self, batches: &[(Txnr, u128)]) -> Vec<u128> {
        batches.iter().for_each(|(txnr, _)| self.session.acknowledge(*txnr, Status::COMMITTED, ""));
        self.answer().unwrap();
        std::iter::from_fn(|| self.forwarder.poll_committed()).collect()
    }

    fn tell_forwarder(&mut self, frame: &Frame<'_>) -> Result<(), Fault> {
        self.forwarder.handle_input(&encoded(9, frame))
    }
}

fn hello(version: u16, resume_token: Uuid, window: u32) -> Frame<'static> {
    let known_schemas = Vec::new();
    Frame::Hello(Hello { version, resume_token, catalog: "0", window, dedup_size: 4096, compression: 9, known_schemas })
}

#[test]
fn the_collector_grants_no_more_than_either_side_allows() {
    let token = Uuid::from_u128(5);
    for (version, offered, resumed, granted) in
        [(1, 1000, token, 64), (1, 8, Uuid::nil(), 8), (1, 0, token, 1), (2, 1, token, 1)]
    {
        let Pair { mut session, mut terms, .. } = Pair::new(offer(1));
        let mut bytes = encoded(3, &hello(version, resumed, offered));
        bytes[3] = version as u8;
        let (txnr, frame) = Frame::decode(&bytes).unwrap();
        session.handle(txnr, frame, &mut terms).unwrap();
        let Ok((Txnr(3), Frame::HelloAck(answer))) = Frame::decode(session.output.pending()) else {
            panic!("no answer")
        };
        assert_eq!((answer.accepted, answer.reason.is_empty()), (version == 1, version == 1));
        assert_eq!((answer.window, answer.dedup_size, answer.compression), (granted, 100, COMPRESSION_NONE));
        assert_eq!(answer.session, if resumed.is_nil() { ID } else { token });
    }
}

#[test]
fn a_catalog_outside_the_list_is_refused_with_a_reason() {
    let mut pair = Pair::new(offer(1));
    pair.terms.catalogs = Some(vec!["6".into()]);
    std::assert_matches!(pair.connect(), Err(Fault::Refused(reason)) if reason.contains("catalog"));
    assert_eq!(pair.session.phase(), collector::Phase::Closed);
    pair.terms.catalogs = Some(vec!["6".into(), "7".into()]);
    assert_eq!(pair.connect(), Ok(()));
}

#[test]
fn the_opening_comes_first_and_once() {
    let mut pair = Pair::new(offer(1));
    assert_eq!(pair.session.handle(Txnr(1), Frame::Close, &mut pair.terms), Err(Violation::Opening));
    pair.forwarder.handle_connected(pair.now);
    assert_eq!(pair.tell_forwarder(&Frame::Close), Err(Violation::Opening.into()));
    pair.connect().unwrap();
    assert_eq!(pair.session.handle(Txnr(1), hello(1, ID, 1), &mut pair.terms), Err(Violation::Reopening));
    assert_eq!(pair.tell_forwarder(&hello(1, ID, 1)), Err(Violation::Reopening.into()));
}

#[test]
fn unknown_schemas_are_pushed_and_either_side_may_ask() {
    let mut offer = offer(1);
    offer.schemas.learn(1, b"ours");
    offer.schemas.learn(2, b"new");
    let mut pair = Pair::new(offer);
    pair.terms.schemas.learn(1, b"theirs");
    pair.connect().unwrap();
    let response = |fingerprint, schema| Frame::SchemaResponse { fingerprint, schema };
    assert_eq!(pair.forwarder.output(pair.now).pending(), encoded(2, &response(2, Some(b"new"))));
    pair.send();
    for (fingerprint, schema) in [(2, Some(&b"new"[..])), (3, None)] {
        pair.session.handle(Txnr(9), Frame::SchemaRequest { fingerprint }, &mut pair.terms).unwrap();
        pair.tell_forwarder(&Frame::SchemaRequest { fingerprint }).unwrap();
        for output in [&mut pair.session.output, pair.forwarder.output(pair.now)] {
            assert_eq!(drain(output), encoded(9, &response(fingerprint, schema)));
        }
    }
}

#[test]
fn acks_come_in_any_order_and_across_the_wrap() {
    let mut pair = Pair::new(offer(3));
    pair.connect().unwrap();
    pair.forwarder.output(pair.now).txnr = Txnr(u32::MAX);
    for id in 0..5 {
        pair.forwarder
            .push(Batch { is_typed: true, is_compressed: false, id: Uuid::from_u128(id), body: "".into() }, id);
    }
    let sent = pair.send();
    assert_eq!(sent, [(Txnr(u32::MAX), 0), (Txnr(1), 1), (Txnr(2), 2)]);
    assert_eq!(pair.commit(&[sent[2], sent[0]]), [2, 0]);
    assert_eq!(pair.sent_ids(), [3, 4]);
}

#[test]
fn a_window_is_a_total_and_a_throttle_holds_until_it_is_lifted() {
    let mut pair = Pair::open(3, 9);
    let sent = pair.send();
    pair.tell_forwarder(&Frame::Control(Control::Window(2))).unwrap();
    pair.commit(&sent[..1]);
    assert_eq!(pair.sent_ids(), []);
    pair.commit(&sent[1..2]);
    assert_eq!(pair.sent_ids(), [3]);
    pair.session.set_throttled(true);
    pair.commit(&sent[2..]);
    assert_eq!(pair.sent_ids(), []);
    pair.session.set_throttled(false);
    pair.answer().unwrap();
    assert_eq!(pair.sent_ids(), [4]);
}

#[test]
fn a_failed_batch_goes_again_in_order_under_its_id_on_a_new_connection() {
    let mut pair = Pair::open(3, 4);
    let sent = pair.send();
    assert_eq!(pair.forwarder.poll_timeout(), Some(pair.now + ANSWER_PATIENCE));
    pair.commit(&sent[1..2]);
    pair.session.acknowledge(sent[0].0, Status(2), "");
    assert_eq!(pair.answer(), Err(Fault::NotCommitted(2)));
    pair.forwarder.handle_disconnected();
    assert_eq!(pair.forwarder.withdraw_unsent(|_| true), [3]);
    pair.connect().unwrap();
    assert_eq!(pair.sent_ids(), [0, 2]);
}

#[test]
fn the_forwarder_closes_only_after_its_acks() {
    let mut pair = Pair::open(3, 1);
    pair.forwarder.close();
    let sent = pair.send();
    assert_eq!(pair.session.phase(), collector::Phase::Open);
    pair.commit(&sent);
    pair.send();
    pair.answer().unwrap();
    assert_eq!((pair.session.phase(), pair.forwarder.phase()), (collector::Phase::Closed, forwarder::Phase::Closed));
}

#[test]
fn a_peers_close_is_answered_after_its_batches() {
    let mut pair = Pair::open(3, 1);
    let sent = pair.send();
    pair.session.handle(Txnr(7), Frame::Close, &mut pair.terms).unwrap();
    assert_eq!(pair.session.output.pending(), [0_u8; 0]);
    pair.session.acknowledge(sent[0].0, Status::COMMITTED, "");
    let ack = encoded(2, &Frame::Ack { status: Status::COMMITTED, detail: "" });
    assert_eq!(pair.session.output.pending(), [ack, encoded(7, &Frame::CloseAck)].concat());
}

#[test]
fn the_collector_throttles_answers_and_only_then_closes() {
    let mut pair = Pair::open(2, 3);
    pair.session.begin_closing();
    assert_eq!(pair.session.output.pending(), encoded(1, &Frame::Control(Control::Throttle(1))));
    let crossed = pair.send();
    pair.session.close_if_answered();
    assert_eq!(pair.commit(&crossed), [0, 1]);
    assert_eq!((pair.sent_ids(), pair.forwarder.phase()), (vec![], forwarder::Phase::Open));
    pair.session.close_if_answered();
    pair.answer().unwrap();
    pair.send();
    assert_eq!((pair.session.phase(), pair.forwarder.phase()), (collector::Phase::Closed, forwarder::Phase::Closed));
    pair.connect().unwrap();
    assert_eq!(pair.sent_ids(), [2]);
}
