use super::*;
use crate::frame::{AMQP_HEADER, SASL_HEADER};
use crate::performative::*;
use crate::terminus::{Source, Target};

/// A server that welcomes everything, and notes what it hears.
struct Server {
    connection: Connection<u8>,
    unread: Vec<u8>,
    links: Vec<LinkId>,
    heard: Vec<String>,
}

fn frame(body: &impl Field, payload: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    put_frame(&mut out, Layer::Amqp, 0, body, payload);
    out
}

fn opening(window: u32) -> Vec<u8> {
    let mut out = SASL_HEADER.to_vec();
    put_frame(&mut out, Layer::Sasl, 0, &SaslInit { mechanism: "PLAIN".into(), initial_response: None }, &[]);
    put_frame(&mut out, Layer::Sasl, 0, &SaslResponse { response: b"\0a\0b"[..].into() }, &[]);
    out.extend(AMQP_HEADER);
    out.extend(frame(&Open { max_frame_size: Some(512), ..Open::default() }, &[]));
    out.extend(frame(&Begin { next_outgoing_id: u32::MAX, incoming_window: window, ..Begin::default() }, &[]));
    out.extend(frame(&Attach { initial_delivery_count: Some(u32::MAX), ..Attach::default() }, &[]));
    out.extend(frame(&Attach { handle: 1, is_receiver: true, ..Attach::default() }, &[]));
    out
}

fn transfer(id: Option<u32>, more: bool, aborted: bool, payload: &[u8]) -> Vec<u8> {
    frame(&Transfer { delivery_id: id, more, aborted: Some(aborted), ..Transfer::default() }, payload)
}

fn flow(window: u32, seen_frames: u32, seen_messages: u32, credit: u32) -> Vec<u8> {
    let (next_incoming_id, delivery_count, link_credit) = (Some(seen_frames), Some(seen_messages), Some(credit));
    let flow = Flow { next_incoming_id, delivery_count, link_credit, ..Flow::default() };
    frame(&Flow { incoming_window: window, handle: Some(1), ..flow }, &[])
}

impl Server {
    fn new() -> Self {
        let settings = Settings {
            container_id: "weir".into(),
            mechanisms: vec!["PLAIN".into()],
            frame_bytes_max: 4096,
            message_bytes_max: 5000,
            sessions_max: 2,
            links_max: 4,
            depth_max: 32,
            idle_ms: 1000,
        };
        Self { connection: Connection::new(settings), unread: Vec::new(), links: Vec::new(), heard: Vec::new() }
    }

    fn opened(window: u32) -> Self {
        let mut server = Self::new();
        server.feed(&opening(window));
        server.connection.output().clear();
        server
    }

    fn feed(&mut self, bytes: &[u8]) {
        let all = [&self.unread, bytes].concat();
        let mut input = &*all;
        while let Some(event) = self.connection.receive(&mut input) {
            match event {
                Event::Login { response, .. } => self.connection.finish_login(*response == *b"\0a\0b"),
                Event::Opened { .. } => self.connection.open(),
                Event::Attach(link, attach) if attach.is_receiver => {
                    self.links.push(link);
                    self.connection.accept_receiver(link, Source::default());
                }
                Event::Attach(link, _) => {
                    self.links.push(link);
                    self.connection.accept_sender(link, Target::Node(Default::default()));
                    self.connection.grant(link, 2);
                }
                Event::Delivery(delivery) => self.heard.push(String::from_utf8_lossy(&delivery.payload).into()),
                Event::Disposition { token, .. } => self.heard.push(format!("settled {token}")),
                Event::Detached { link, unsettled, .. } => {
                    self.links.retain(|other| *other != link);
                    self.heard.push(format!("detached {unsettled:?}"));
                }
                Event::Credit(_) => {}
            }
        }
        self.unread = input.to_vec();
    }

    fn sent<F: Field>(&mut self) -> Vec<F> {
        let output = std::mem::take(self.connection.output());
        let mut rest = &*output;
        let frames = std::iter::from_fn(|| Frame::take(&mut rest, 512).unwrap());
        frames.filter_map(|frame| F::read(Value::of(frame.body).unwrap()).ok()).collect()
    }

    fn has_said(&mut self, condition: &str) -> bool {
        self.connection.output().windows(condition.len()).any(|window| window == condition.as_bytes())
    }
}

fn conversation() -> Vec<u8> {
    let aborted = [transfer(Some(0), true, false, b"no"), transfer(None, false, true, b"")];
    let whole = [transfer(Some(1), true, false, b"one "), transfer(None, false, false, b"two")];
    [opening(9), aborted.concat(), whole.concat(), flow(9, 0, 0, 5), frame(&End::default(), &[])].concat()
}

#[test]
fn input_may_be_cut_at_any_byte() {
    let bytes = conversation();
    for cut in 0..bytes.len() {
        let mut server = Server::new();
        server.feed(&bytes[..cut]);
        server.feed(&bytes[cut..]);
        assert_eq!(server.heard, ["one two", "detached []", "detached []"], "cut at {cut}");
    }
}

#[test]
fn damaged_input_never_panics_and_every_link_ends() {
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..5000 {
        let (mut bytes, mut server) = (conversation(), Server::new());
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..bytes.len());
            bytes[at] = random.u8(..);
        }
        server.feed(&bytes);
        server.connection.close(None);
        server.feed(&[]);
        assert_eq!((server.links.len(), server.connection.partial_bytes), (0, 0));
    }
}

#[test]
fn a_transfer_needs_credit_and_window() {
    let mut server = Server::opened(2);
    let link = server.links[1];
    assert_eq!(server.connection.demand(link), Demand::Blocked);
    server.feed(&flow(2, 0, 0, 3));
    server.connection.send(link, [1; 32].into(), Some(1), &[0; 1000]);
    server.connection.send_more(link);
    assert_eq!(server.connection.demand(link), Demand::Blocked);
    // The peer had seen one frame and no message when it wrote this.
    server.feed(&flow(3, 1, 0, 3));
    server.connection.send_more(link);
    assert_eq!(server.connection.demand(link), Demand::Messages { credit: 2, drain: false });
    assert_eq!(server.sent::<Transfer>().iter().map(|sent| sent.more).collect::<Vec<_>>(), [true, true, false]);
    server.connection.drained(link);
    let [flow] = &server.sent::<Flow>()[..] else { panic!("one flow is sent") };
    assert_eq!((flow.delivery_count, flow.link_credit), (Some(3), Some(0)));
}

#[test]
fn dispositions_cover_ranges_that_wrap() {
    let mut server = Server::opened(9);
    server.feed(&flow(9, 0, 0, 9));
    server.connection.sessions.get_mut(&0).unwrap().next_delivery = u64::from(u32::MAX) - 1;
    (0..4).for_each(|token| server.connection.send(server.links[1], ShortBytes::new(), Some(token), b"x"));
    let range = Disposition { is_receiver: true, first: u32::MAX, last: Some(0), settled: true, state: None };
    server.feed(&[frame(&range, &[]), frame(&Detach { handle: 1, ..Detach::default() }, &[])].concat());
    assert_eq!(server.heard, ["settled 1", "settled 2", "detached [0, 3]"]);

    [4, 2, 1].into_iter().for_each(|id| server.connection.answer(server.links[0], id, Outcome::Accepted.into()));
    let ranges: Vec<_> = server.sent::<Disposition>().iter().map(|sent| (sent.first, sent.last)).collect();
    assert_eq!(ranges, [(1, Some(2)), (4, Some(4))]);
}

#[test]
fn each_violation_ends_no_more_than_it_must() {
    let attach = |handle| frame(&Attach { handle, ..Attach::default() }, &[]);
    let large = [transfer(Some(0), true, false, &[0; 3000]), transfer(None, true, false, &[0; 3000])].concat();
    let mut properties = Vec::new();
    crate::types::put_map(&mut properties, [(Value::Symbol("txn-id"), Value::Binary(b"1"))]);
    let acquiring = Flow { handle: Some(1), properties: Some(crate::types::Encoded(properties)), ..Flow::default() };
    let cases = [
        (transfer(Some(0), false, false, b"x").repeat(3), condition::TRANSFER_LIMIT_EXCEEDED, 1, true),
        (large, condition::MESSAGE_SIZE_EXCEEDED, 1, true),
        (frame(&acquiring, &[]), condition::NOT_IMPLEMENTED, 1, true),
        (attach(1), condition::HANDLE_IN_USE, 0, true),
        (frame(&Detach { handle: 3, ..Detach::default() }, &[]), condition::UNATTACHED_HANDLE, 0, true),
        (attach(4), condition::FRAMING_ERROR, 0, false),
        (b"\xff\xff\xff\xff\x02\x00\x00\x00".to_vec(), condition::FRAMING_ERROR, 0, false),
        (b"\x00\x00\x00\x0d\x02\x00\x00\x00\xb0\xff\xff\xff\xf0".to_vec(), condition::DECODE_ERROR, 0, false),
        (frame(&Open::default(), &[]), condition::ILLEGAL_STATE, 0, false),
    ];
    for (bytes, condition, links, is_open) in cases {
        let mut server = Server::opened(9);
        server.feed(&bytes);
        assert!(server.has_said(condition), "{condition}");
        assert_eq!((server.links.len(), server.connection.is_open()), (links, is_open), "{condition}");
    }
}

#[test]
fn a_client_that_skips_sasl_is_shown_our_header() {
    for header in [&AMQP_HEADER, b"GET / HT"] {
        let mut server = Server::new();
        server.feed(header);
        assert_eq!(*server.connection.output(), SASL_HEADER);
        assert!(server.connection.is_closed());
    }
}
