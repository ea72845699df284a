use std::io::Read;
use std::sync::mpsc;
use std::thread::sleep;
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::{LocalBoxFuture, join_all};
use kafka_protocol::messages::{ApiKey, HeartbeatRequest, HeartbeatResponse};

use super::peer::{Peer, Received, cluster, listen, open};
use crate::host::tests::{PATIENCE, on_each_host};
use crate::memory::Pool;
use crate::net::{Connection, Dialer, NetError, Part};

const SHORT: Duration = Duration::from_millis(100);

pub fn fetch(connection: &Connection, body: impl Into<Bytes>) -> LocalBoxFuture<'static, Result<Bytes, NetError>> {
    connection.call_raw(ApiKey::Fetch, 12, vec![Part::from(body.into())], PATIENCE).boxed_local()
}

pub fn noise(bytes: usize) -> Bytes {
    let mut noise = vec![0; bytes];
    fastrand::Rng::with_seed(bytes as u64).fill(&mut noise);
    noise.into()
}

/// The peer stops reading while it writes, so this deadlocks unless reading goes on behind a blocked write.
pub async fn assert_echoes_pipelined_calls(connection: &Connection) {
    let bodies = [0, 1, 4086, 4087, 4088, 16 << 20, 5, 70_000, 16 << 20, 300_000, 2].map(noise);
    let calls = bodies.clone().map(|body| fetch(connection, body));
    for (call, body) in calls.into_iter().zip(bodies).rev() {
        assert!(call.await.unwrap() == body, "a body of {} bytes changed", body.len());
    }
}

#[test]
fn pipelined_calls_get_their_own_answers() {
    on_each_host(|host| async move {
        let connection = open(&host, &cluster(), listen(|mut peer, _| peer.greet().echo())).await.unwrap();
        assert_echoes_pipelined_calls(&connection).await;
        let body = noise(3000);
        let parts = (0..body.len()).flat_map(|at| [body.slice(at..=at), Bytes::new()]).map(Part::from).collect();
        assert_eq!(connection.call_raw(ApiKey::Fetch, 4, parts, PATIENCE).await.unwrap(), body);
    });
}

#[test]
fn responses_may_arrive_in_any_pieces() {
    on_each_host(|host| async move {
        for (body_bytes, piece_bytes) in [(20, 1), (20, 7), (20, 1000), (700_000, 90_001)] {
            let port = listen(move |mut peer, _| {
                let requests = [peer.greet().receive(), peer.receive(), peer.receive()];
                let responses = requests.map(|request| request.unwrap().response(&noise(body_bytes))).concat();
                for piece in responses.chunks(piece_bytes) {
                    peer.write(piece);
                    sleep(Duration::from_millis(1));
                }
                peer.echo();
            });
            let connection = open(&host, &cluster(), port).await.unwrap();
            let answers = join_all([(); 3].map(|()| fetch(&connection, ""))).await;
            assert!(answers.into_iter().all(|answer| answer.unwrap() == noise(body_bytes)));
            assert_eq!(fetch(&connection, "small").await.unwrap(), "small");
        }
    });
}

#[test]
fn a_response_is_charged_to_the_pool_until_it_is_dropped() {
    on_each_host(|host| async move {
        let (pool, dialer) = (Pool::new(0), Dialer::new(&cluster(), "weir").unwrap());
        let port = listen(|mut peer, _| peer.greet().echo());
        let connection = Connection::open(host, dialer, "127.0.0.1".into(), port, pool.clone()).await.unwrap();
        let response = fetch(&connection, noise(100_000)).await.unwrap();
        assert!(pool.used_bytes() >= 100_000);
        drop(response);
        assert_eq!(pool.used_bytes(), 0);
    });
}

#[test]
fn typed_calls_are_encoded_and_decoded() {
    on_each_host(|host| async move {
        let port = listen(|mut peer, _| {
            let request = peer.greet().receive().unwrap();
            peer.answer(&request, &HeartbeatResponse::default().with_error_code(27));
            let request = peer.receive().unwrap();
            peer.write(&request.response(b"?"));
            peer.echo();
        });
        let connection = open(&host, &cluster(), port).await.unwrap();
        let heartbeat = || connection.call(&HeartbeatRequest::default(), 4, PATIENCE);
        assert_eq!(heartbeat().await.unwrap().error_code, 27);
        assert!(heartbeat().await.unwrap_err().to_string().ends_with("its Heartbeat v4 response is malformed"));
        assert!(connection.is_closed());
    });
}

#[test]
fn any_fault_fails_every_call() {
    type Misstep = fn(&mut Peer, Received);
    on_each_host(|host| async move {
        let missteps: [(Misstep, &str); 4] = [
            (|peer, request| peer.write(&Received { correlation_id: 99, ..request }.response(b"")), "request 99"),
            (|peer, _| peer.write(&i32::MAX.to_be_bytes()), "claims 2147483647 bytes, and the limit is 256 MiB"),
            (|peer, request| peer.write(&request.response(&noise(90_000))[..40_000]), "closed the connection"),
            (|_, _| (), "if this listener needs a login, set `sasl`"),
        ];
        for (misstep, expected) in missteps {
            let port = listen(move |mut peer, _| {
                let [first, _] = [peer.greet().receive(), peer.receive()];
                misstep(&mut peer, first.unwrap());
            });
            let connection = open(&host, &cluster(), port).await.unwrap();
            let mut outcomes = join_all([fetch(&connection, "a"), fetch(&connection, "b")]).await;
            outcomes.push(fetch(&connection, "late").await);
            for error in outcomes.into_iter().map(Result::unwrap_err) {
                assert!(error.to_string().contains(expected) && !error.is_login(), "{error}");
            }
            assert!(connection.is_closed());
        }
    });
}

#[test]
fn a_short_timeout_is_kept_after_a_long_one() {
    on_each_host(|host| async move {
        let port = listen(|mut peer, _| {
            let request = peer.greet().receive().unwrap();
            sleep(SHORT);
            peer.write(&request.response(b""));
            while peer.receive().is_some() {}
        });
        let connection = open(&host, &cluster(), port).await.unwrap();
        connection.call_raw(ApiKey::Fetch, 12, Vec::new(), Duration::MAX).await.unwrap();
        let error = connection.call_raw(ApiKey::Fetch, 12, Vec::new(), SHORT).await.unwrap_err();
        assert_eq!(error.to_string(), format!("broker 127.0.0.1:{port}: no answer to Fetch within 100ms"));
    });
}

#[test]
fn throttling_holds_requests_and_their_timeouts() {
    on_each_host(|host| async move {
        let port = listen(|mut peer, _| {
            peer.greet();
            while peer.receive().is_some() {}
        });
        let (connection, start) = (open(&host, &cluster(), port).await.unwrap(), host.now());
        let call = connection.call_raw(ApiKey::Fetch, 12, Vec::new(), SHORT);
        host.yield_now().await;
        connection.throttle_ms(3 * SHORT.as_millis() as i32);
        assert!(call.await.is_err() && host.now() - start >= 4 * SHORT);

        let connection = open(&host, &cluster(), listen(|mut peer, _| peer.greet().echo())).await.unwrap();
        let start = host.now();
        connection.throttle_ms(SHORT.as_millis() as i32);
        assert!(fetch(&connection, "held").await.is_ok() && host.now() - start >= SHORT);
    });
}

#[test]
fn the_socket_outlives_its_handles_until_the_last_call_and_no_longer() {
    on_each_host(|host| async move {
        let (report, gone) = mpsc::channel();
        let port = listen(move |mut peer, _| {
            peer.greet().echo();
            report.send(()).unwrap();
        });
        let call = fetch(&open(&host, &cluster(), port).await.unwrap(), "last");
        assert_eq!(call.await.unwrap(), "last");
        host.unblock(move || gone.recv()).await.unwrap();
    });
}

#[test]
fn nothing_is_written_after_close() {
    on_each_host(|host| async move {
        let (report, written) = mpsc::channel();
        let port = listen(move |mut peer, _| report.send(peer.greet().receive().is_some()).unwrap());
        let connection = open(&host, &cluster(), port).await.unwrap();
        let call = fetch(&connection, "never");
        connection.close();
        assert!(call.await.is_err());
        assert_eq!(host.unblock(move || written.recv()).await, Ok(false));
    });
}

#[test]
fn a_hang_up_while_idle_is_noticed() {
    on_each_host(|host| async move {
        let connection = open(&host, &cluster(), listen(|mut peer, _| _ = peer.greet())).await.unwrap();
        while !connection.is_closed() {
            host.sleep(Duration::from_millis(1)).await;
        }
        assert!(fetch(&connection, "").await.unwrap_err().to_string().ends_with("the broker closed the connection"));
    });
}

#[test]
fn a_refused_or_reset_handshake_is_retried_at_a_lower_version() {
    on_each_host(|host| async move {
        for resets in [false, true] {
            let port = listen(move |mut peer, _| {
                while let Some(request) = peer.receive() {
                    match request.version {
                        0 => peer.list_versions(&request),
                        _ if resets => return,
                        _ => peer.write(&request.response(&[0, 35, 0, 0, 0, 0])),
                    }
                }
            });
            let connection = open(&host, &cluster(), port).await.unwrap();
            assert_eq!(connection.versions().pick(ApiKey::Fetch, 4..=16), Ok(12));
        }
    });
}

#[test]
fn the_wrong_kind_of_peer_is_named() {
    on_each_host(|host| async move {
        let peers: [(&[u8], &str); 3] = [
            (&[0x15, 3, 3, 0, 2, 2, 0x50], "it speaks TLS on this port; set `tls`"),
            (b"HTTP/1.1 400 Bad Request\r\n\r\n", "it does not speak Kafka's protocol"),
            (b"", "check that this is a Kafka port"),
        ];
        for (answer, expected) in peers {
            let port = listen(move |mut peer, _| {
                assert!(peer.0.read(&mut [0; 1024]).unwrap() > 0);
                peer.write(answer);
            });
            let error = open(&host, &cluster(), port).await.err().unwrap().to_string();
            assert!(error.contains(expected), "{error}");
        }
    });
}

#[test]
fn a_silent_peer_times_out() {
    on_each_host(|host| async move {
        let cluster = weir_config::Cluster { request_timeout: SHORT, ..cluster() };
        let error = open(&host, &cluster, listen(|mut peer, _| while peer.receive().is_some() {})).await.err().unwrap();
        assert!(error.to_string().contains("no connection within 100ms"), "{error}");
    });
}

/// It takes longer than the timeout, and is smaller than what a socket may hold back.
#[test]
fn a_response_that_keeps_coming_does_not_time_out() {
    on_each_host(|host| async move {
        const BODY_BYTES: usize = 4 << 20;
        let port = listen(|mut peer, _| {
            let request = peer.greet().receive().unwrap();
            for piece in request.response(&noise(BODY_BYTES)).chunks(BODY_BYTES / 20) {
                peer.write(piece);
                sleep(SHORT);
            }
            peer.echo();
        });
        let connection = open(&host, &cluster(), port).await.unwrap();
        assert!(connection.call_raw(ApiKey::Fetch, 12, Vec::new(), 15 * SHORT).await.unwrap() == noise(BODY_BYTES));
    });
}
