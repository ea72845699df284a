//! Feeds an open AMQP connection frames of any content, and takes the same bytes as a message and as a selector.

#![no_main]

use libfuzzer_sys::fuzz_target;
use weir_amqp::connection::{Connection, Demand, Event, Settings};
use weir_amqp::frame::{AMQP_HEADER, Frame, Layer, put_frame};
use weir_amqp::message::{Arrival, Mapper, Sections, Stored, Types, Writer};
use weir_amqp::performative::{Attach, Begin, Open, Outcome};
use weir_amqp::selector::Selector;
use weir_amqp::terminus::{Source, Target};
use weir_amqp::types::{Value, check};

const DEPTH_MAX: u32 = 32;
const FRAME_BYTES_MAX: u32 = 4096;

fuzz_target!(|bodies: Vec<&[u8]>| {
    converse(&bodies);
    bodies.iter().for_each(|body| map(body));
    let headers = bodies.chunks_exact(2).map(|pair| (pair[0], Some(pair[1])));
    if let Some(Ok(Ok(selector))) =
        bodies.last().map(|text| str::from_utf8(text).map(|text| Selector::parse(text, DEPTH_MAX)))
    {
        selector.matches(headers.clone(), &mut Types::default());
    }
    let record =
        Stored { topic: "t", partition: 0, offset: 0, timestamp: 0, key: None, value: bodies.last().copied(), headers };
    Sections::read(Writer::new(DEPTH_MAX).write(record, 0), DEPTH_MAX).expect("any record makes a well-formed message");
});

fn map(message: &[u8]) {
    let (Ok(sections), mut mapper) = (Sections::read(message, DEPTH_MAX), Mapper::default()) else { return };
    let Ok(mapped) = mapper.map(&sections, Arrival { container_id: "c", principal: "p", now_ms: 0 }) else { return };
    let (key, value, headers) = (mapped.key, mapped.value, mapped.headers());
    let record = Stored { topic: "t", partition: 0, offset: 0, timestamp: 0, key, value, headers };
    Sections::read(Writer::new(DEPTH_MAX).write(record, 0), DEPTH_MAX).expect("a message comes back well formed");
}

fn converse(bodies: &[&[u8]]) {
    let mut input = AMQP_HEADER.to_vec();
    put_frame(&mut input, Layer::Amqp, 0, &Open::default(), &[]);
    put_frame(&mut input, Layer::Amqp, 0, &Begin { incoming_window: 4, ..Begin::default() }, &[]);
    for handle in 0..2 {
        put_frame(&mut input, Layer::Amqp, 0, &Attach { handle, is_receiver: handle == 1, ..Attach::default() }, &[]);
    }
    for body in bodies {
        input.extend([&(body.len() as u32 + 8).to_be_bytes(), &[2, 0, 0, 0], *body].concat());
    }
    let mut connection = Connection::new(Settings {
        container_id: "weir".into(),
        mechanisms: vec!["ANONYMOUS".into()],
        frame_bytes_max: FRAME_BYTES_MAX,
        message_bytes_max: 256,
        sessions_max: 2,
        links_max: 4,
        depth_max: DEPTH_MAX,
        idle_ms: 1000,
    });
    let (mut rest, mut links) = (&*input, Vec::new());
    for _ in 0..2 {
        while let Some(event) = connection.receive(&mut rest) {
            act(&mut connection, event, &mut links);
        }
        connection.close(None);
    }
    assert_eq!(links, [], "every link ends");
    let mut output = &connection.output()[AMQP_HEADER.len()..];
    while let Some(frame) = Frame::take(&mut output, FRAME_BYTES_MAX).expect("our frames are within the limit") {
        Value::of(frame.body).and_then(|body| check(body, DEPTH_MAX + 4)).expect("our frames are well formed");
    }
}

fn act(connection: &mut Connection<()>, event: Event<'_, ()>, links: &mut Vec<weir_amqp::connection::LinkId>) {
    match event {
        Event::Login { .. } => connection.finish_login(true),
        Event::Opened { .. } => connection.open(),
        Event::Attach(link, attach) if attach.is_receiver => {
            links.push(link);
            connection.accept_receiver(link, attach.source.unwrap_or(Source::default()));
        }
        Event::Attach(link, attach) => {
            links.push(link);
            connection.accept_sender(link, attach.target.unwrap_or(Target::Node(Default::default())));
            connection.grant(link, 3);
        }
        Event::Delivery(delivery) => {
            connection.answer(delivery.link, delivery.id.unwrap_or(0), Outcome::Accepted.into())
        }
        Event::Disposition { link, id, .. } => connection.settle(link, id, Outcome::Accepted.into()),
        Event::Credit(link) => match connection.demand(link) {
            Demand::Messages { drain: true, .. } => connection.drained(link),
            Demand::Messages { .. } => connection.send(link, Default::default(), Some(()), b"\x00\x53\x77\x40"),
            Demand::Continue => connection.send_more(link),
            Demand::Blocked => {}
        },
        Event::Detached { link, .. } => links.retain(|other| *other != link),
    }
}
