//! Requests whose pages go to the kernel without a copy.

use std::io::Read;
use std::sync::mpsc;
use std::thread::sleep;
use std::time::Duration;

use bytes::Bytes;
use futures::future::join_all;
use kafka_protocol::messages::ApiKey;

use super::calls::noise;
use super::peer::{cluster, listen, open};
use crate::host::tests::{PATIENCE, on_each_host};
use crate::memory::{Audience, Pool};
use crate::net::Part;

fn pool() -> Pool {
    Pool::new(64 << 20).shown_to(Audience::of([0]))
}

fn lent(pool: &Pool, bytes: &[u8]) -> Part {
    let bytes = pool.copy(bytes);
    Part { loan: Some(pool.lend(&bytes, 0).unwrap()), bytes }
}

/// The peer starts late, so that the socket fills up and pages have to be offered again.
#[test]
fn lent_and_copied_parts_arrive_whole_and_in_order() {
    on_each_host(|host| async move {
        let port = listen(|mut peer, _| {
            peer.greet();
            sleep(Duration::from_millis(50));
            peer.echo();
        });
        let (connection, pool) = (open(&host, &cluster(), port).await.unwrap(), pool());
        let bodies =
            [[70, 20_001, 3, 16 << 20, 9], [1 << 20, 65_537, 5, 17_000, 600_000]].map(|sizes| sizes.map(noise));
        let calls = bodies.each_ref().map(|parts| {
            let part =
                |(at, bytes): (usize, &Bytes)| if at % 2 == 1 { lent(&pool, bytes) } else { bytes.clone().into() };
            connection.call_raw(ApiKey::Fetch, 12, parts.iter().enumerate().map(part).collect(), PATIENCE)
        });
        for (answer, parts) in join_all(calls).await.into_iter().zip(bodies) {
            assert!(answer.unwrap() == parts.concat());
        }
    });
}

#[test]
fn an_answer_frees_the_buffers_of_its_request_and_of_unanswered_ones_before_it() {
    on_each_host(|host| async move {
        let port = listen(|mut peer, _| {
            peer.greet().receive();
            peer.echo();
        });
        let (connection, pool) = (open(&host, &cluster(), port).await.unwrap(), pool());
        for is_cast in [true, false] {
            let part = lent(&pool, &[1 + u8::from(is_cast); 20_000]);
            // As a producer keeps a batch until it knows the outcome.
            let kept = part.bytes.clone();
            match is_cast {
                true => connection.cast(ApiKey::Produce, 9, vec![part], PATIENCE).await.unwrap(),
                false => drop(connection.call_raw(ApiKey::Fetch, 12, vec![part], PATIENCE).await.unwrap()),
            }
            drop(kept);
            assert_eq!(pool.take(20_000)[0], 1 + u8::from(is_cast));
        }
    });
}

#[test]
fn a_peer_that_reads_after_the_call_has_failed_still_gets_what_was_sent() {
    on_each_host(|host| async move {
        let ((go, wait), (report, received)) = (mpsc::channel(), mpsc::channel());
        let port = listen(move |mut peer, _| {
            let mut bytes = Vec::new();
            peer.greet();
            wait.recv().unwrap();
            peer.0.read_to_end(&mut bytes).unwrap();
            report.send(bytes).unwrap();
        });
        let (connection, pool, sent) = (open(&host, &cluster(), port).await.unwrap(), pool(), noise(20_000));
        let call = connection.call_raw(ApiKey::Fetch, 12, vec![lent(&pool, &sent)], Duration::from_millis(200));
        assert!(call.await.is_err());
        host.yield_now().await;
        assert_eq!(pool.used_bytes(), 0);
        pool.take(sent.len()).fill(0);
        go.send(()).unwrap();
        assert!(host.unblock(move || received.recv().unwrap()).await.ends_with(&sent));
    });
}
