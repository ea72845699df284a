use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

use futures::executor::block_on;
use serde_json::{Value, json};
use tracing_subscriber::layer::SubscriberExt;
use uuid::Uuid;
use weir_config::Collector;
use weir_forward::FrameReader;
use weir_forward::body::{Reading, Unpacker};
use weir_forward::collector::{Event, Phase, Session, Terms};
use weir_forward::frame::{FRAME_BYTES_DEFAULT, Status};

use super::{Client, ClientOptions, ForwardLayer, Schemas, SendError, Unfit};

fn start(queue_bytes: usize) -> (TcpListener, Client) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let collector = Collector::at(&listener.local_addr().unwrap().to_string()).unwrap();
    (listener, Client::start(ClientOptions { queue_bytes, ..ClientOptions::new(collector, "test") }).unwrap())
}

/// Answers each batch of one connection with `status`. Gives each record's batch id and fields, and whether the
/// connection was closed in order.
fn collect(mut stream: TcpStream, status: Status) -> (Vec<(Uuid, Value)>, bool) {
    let mut terms = Terms { window: 4, dedup_size: 1, catalogs: None, schemas: Schemas::default() };
    let (mut session, mut reader) = (Session::new(Uuid::max()), FrameReader::new(FRAME_BYTES_DEFAULT));
    let (mut unpacker, mut buffer, mut records) = (Unpacker::new(Reading::Json, 1 << 20), [0; 4096], Vec::new());
    while let Ok(filled @ 1..) = stream.read(&mut buffer) {
        let mut input = &buffer[..filled];
        while let Some((txnr, frame)) = reader.next(&mut input).unwrap() {
            let Some(Event::Batch(txnr, envelope)) = session.handle(txnr, frame, &mut terms).unwrap() else { continue };
            let contents = unpacker.unpack(&envelope).unwrap();
            assert_eq!(contents.id, envelope.id);
            let fields = |json| serde_json::from_slice::<Value>(json).unwrap()["Fields"].take();
            records.extend(contents.records().map(|record| (contents.id, fields(record.value))));
            session.acknowledge(txnr, status, "");
        }
        let _ = stream.write_all(session.output.pending());
        session.output.consume(session.output.pending().len());
    }
    (records, session.phase() == Phase::Closed)
}

#[test]
fn a_rejected_batch_goes_again_under_its_id_and_senders_wait_for_room() {
    let (listener, client) = start(2000);
    let collector = thread::spawn(move || {
        [Status::REJECTED, Status::COMMITTED].map(|status| collect(listener.accept().unwrap().0, status))
    });
    assert_eq!(client.try_send(b"[]"), Err(SendError::Unfit(Unfit::NotAnObject)));
    (0..300).for_each(|n| block_on(client.send(json!({ "n": n }).to_string().as_bytes())).unwrap());
    block_on(client.close()).unwrap();
    assert_eq!(client.try_send(b"{}"), Err(SendError::Closed));

    let [(rejected, _), (committed, is_orderly)] = collector.join().unwrap();
    assert!(is_orderly && !rejected.is_empty() && committed.starts_with(&rejected));
    assert!(committed.into_iter().map(|(_, fields)| fields).eq((0..300).map(|n| json!({ "n": n }))));
}

#[test]
fn the_layer_ships_events_and_counts_those_that_find_the_queue_full() {
    let (listener, client) = start(1);
    let layer = ForwardLayer::new(client.clone());
    let _subscriber = tracing::subscriber::set_default(tracing_subscriber::registry().with(layer.clone()));
    let span = tracing::info_span!("request", id = 7, user = tracing::field::Empty);
    span.record("user", "ann").in_scope(|| tracing::warn!(target: "shop", total = 1.5, paid = false, "order {}", 9));
    (0..3).for_each(|_| tracing::info!("nothing is committed yet"));
    assert_eq!(layer.dropped(), 3);

    let collector = thread::spawn(move || collect(listener.accept().unwrap().0, Status::COMMITTED).0);
    block_on(client.flush()).unwrap();
    tracing::info!("after");
    block_on(client.close()).unwrap();
    let [(_, first), (_, second)] = collector.join().unwrap().try_into().unwrap();
    let expected = json!({
        "level": "WARN", "target": "shop", "message": "order 9", "fields": { "total": 1.5, "paid": false },
        "spans": [{ "name": "request", "fields": { "id": 7, "user": "ann" } }],
    });
    assert_eq!((first, &second["message"], &second["dropped_before"]), (expected, &json!("after"), &json!(3)));
}
