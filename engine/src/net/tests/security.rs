use std::sync::{Arc, mpsc};
use std::time::Duration;

use futures::future::join_all;
use kafka_protocol::messages::{ApiKey, SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeResponse};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use weir_config::{AwsIam, AwsKeys, Cluster, Login, OAuth, Sasl, Secret, Tls, TokenSource};
use weir_kafka::frame::decode_body;

use super::calls::{assert_echoes_pipelined_calls, fetch};
use super::peer::{Peer, cluster, listen, open};
use crate::host::tests::on_each_host;
use crate::memory::Pool;
use crate::net::{Connection, Dialer};
use crate::services::testing::Authority;

fn listen_with_tls(config: Arc<ServerConfig>) -> u16 {
    listen(move |peer, _| Peer(StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), peer.0)).greet().echo())
}

fn with_tls(tls: Tls) -> Cluster {
    Cluster { tls: Some(tls), ..cluster() }
}

fn with_sasl(sasl: Sasl) -> Cluster {
    Cluster { sasl: Some(sasl), ..cluster() }
}

fn plain(password: Secret) -> Cluster {
    with_sasl(Sasl::Plain(Login { username: Secret::new("user-7"), password }))
}

impl Peer {
    /// Accepts any mechanism, and gives the first message of the login, which it answers with `response`.
    fn log_in(&mut self, response: SaslAuthenticateResponse) -> String {
        let handshake = self.receive().unwrap();
        assert_eq!(handshake.api, ApiKey::SaslHandshake);
        self.answer(&handshake, &SaslHandshakeResponse::default());
        let request = self.receive().unwrap();
        self.answer(&request, &response);
        let request: SaslAuthenticateRequest = decode_body(request.api, request.version, request.body).unwrap();
        String::from_utf8(request.auth_bytes.into()).unwrap()
    }
}

fn session(lifetime_ms: i64) -> SaslAuthenticateResponse {
    SaslAuthenticateResponse::default().with_session_lifetime_ms(lifetime_ms)
}

fn refusal(message: &'static str) -> SaslAuthenticateResponse {
    SaslAuthenticateResponse::default().with_error_code(58).with_error_message(Some(message.into()))
}

#[test]
fn mutual_tls_carries_pipelined_calls() {
    on_each_host(|host| async move {
        let authority = Authority::new();
        let port = listen_with_tls(authority.server("127.0.0.1", true));
        assert_echoes_pipelined_calls(&open(&host, &with_tls(authority.mutual("weir")), port).await.unwrap()).await;
    });
}

#[test]
fn the_brokers_name_is_sent_for_routing() {
    on_each_host(|host| async move {
        let authority = Authority::new();
        let (config, (report, name)) = (authority.server("localhost", false), mpsc::channel());
        let port = listen(move |peer, _| {
            let mut peer = Peer(StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), peer.0));
            report.send(peer.greet().0.conn.server_name().map(str::to_owned)).unwrap();
        });
        let dialer = Dialer::new(&with_tls(authority.tls()), "weir").unwrap();
        Connection::open(host, dialer, "localhost".into(), port, Pool::new(0)).await.unwrap();
        assert_eq!(name.recv().unwrap().as_deref(), Some("localhost"));
    });
}

#[test]
fn refused_certificates_name_the_cause() {
    on_each_host(|host| async move {
        let (ours, theirs) = (Authority::new(), Authority::new());
        let stranger = Tls { identity: theirs.mutual("weir").identity, ..ours.tls() };
        for (server, tls, expected) in [
            (theirs.server("127.0.0.1", false), ours.tls(), "does not trust; set `tls.ca_file`"),
            (ours.server("other.test", false), ours.tls(), "is not valid for this host name, but for"),
            (ours.server("127.0.0.1", true), ours.tls(), "wants a client certificate"),
            (ours.server("127.0.0.1", true), stranger, "wants a client certificate"),
        ] {
            let error = open(&host, &with_tls(tls), listen_with_tls(server)).await.err().unwrap();
            assert!(error.is_login() && error.to_string().contains(expected), "{error}");
        }
    });
}

#[test]
fn each_connection_reads_the_certificate_files_again() {
    on_each_host(|host| async move {
        let (old, new) = (Authority::new(), Authority::new());
        let (tls, port) = (old.tls(), listen_with_tls(new.server("127.0.0.1", false)));
        let dialer = Dialer::new(&with_tls(tls.clone()), "weir").unwrap();
        let open = || Connection::open(host.clone(), dialer.clone(), "127.0.0.1".into(), port, Pool::new(0));
        assert!(open().await.is_err());
        std::fs::copy(new.tls().ca_file.unwrap(), tls.ca_file.unwrap()).unwrap();
        assert!(open().await.is_ok());
    });
}

#[test]
fn a_session_is_renewed_after_draining_and_with_the_password_as_it_is_then() {
    on_each_host(|host| async move {
        let (report, logins) = mpsc::channel();
        let (received, first_is_in_flight) = mpsc::channel();
        let port = listen(move |mut peer, _| {
            report.send(peer.greet().log_in(session(1000))).unwrap();
            let slow = peer.receive().unwrap();
            received.send(()).unwrap();
            peer.0.set_read_timeout(Some(Duration::from_millis(1500))).unwrap();
            assert!(peer.receive().is_none(), "nothing may be sent until the answer has come");
            peer.0.set_read_timeout(None).unwrap();
            peer.write(&slow.response(&slow.body));
            report.send(peer.log_in(session(i64::MAX))).unwrap();
            peer.echo();
        });
        let files = Authority::new();
        let password = Secret::from_file(&files.file("password", "old\n")).unwrap();
        let connection = open(&host, &plain(password), port).await.unwrap();
        let first = fetch(&connection, "a");
        host.unblock(move || first_is_in_flight.recv()).await.unwrap();
        files.file("password", "new\n");
        host.sleep(Duration::from_millis(1000)).await;
        let answers = join_all([first, fetch(&connection, "b"), fetch(&connection, "c")]).await;
        assert_eq!(answers.into_iter().map(Result::unwrap).collect::<Vec<_>>(), ["a", "b", "c"]);
        assert_eq!(logins.try_iter().collect::<Vec<_>>(), ["\0user-7\0old", "\0user-7\0new"]);
    });
}

#[test]
fn a_refused_renewal_ends_the_connection_and_is_no_verdict_on_the_login() {
    on_each_host(|host| async move {
        let port = listen(|mut peer, _| {
            peer.greet().log_in(session(1));
            peer.log_in(refusal("Cannot change principals"));
        });
        let connection = open(&host, &plain(Secret::new("pw")), port).await.unwrap();
        host.sleep(Duration::from_millis(2)).await;
        let error = fetch(&connection, "").await.unwrap_err();
        assert!(!error.is_login() && error.to_string().contains("Cannot change principals"), "{error}");
    });
}

#[test]
fn a_broker_that_repeats_a_secret_is_not_quoted_on_it() {
    on_each_host(|host| async move {
        let port = listen(|mut peer, _| _ = peer.greet().log_in(refusal("no user-7 with planted\n")));
        let error = open(&host, &plain(Secret::new("planted")), port).await.err().unwrap();
        let expected = "it refused the login with \"no *** with ***\"; check `sasl.username` and `sasl.password`";
        assert!(error.is_login() && error.to_string().ends_with(expected), "{error}");
    });
}

#[test]
fn an_oauth_reply_is_a_refusal_whatever_follows() {
    on_each_host(|host| async move {
        let port = listen(|mut peer, _| {
            peer.greet().log_in(session(0).with_auth_bytes(r#"{"status":"invalid_token"}"#.into()));
            let acknowledgement = peer.receive().unwrap();
            peer.answer(&acknowledgement, &session(0));
        });
        let oauth = OAuth { token: TokenSource::Given(Secret::new("a.b.c")), extensions: Vec::new() };
        let error = open(&host, &with_sasl(Sasl::OAuthBearer(oauth)), port).await.err().unwrap();
        assert!(error.is_login() && error.to_string().contains("invalid_token"), "{error}");
    });
}

#[test]
fn an_aws_login_is_signed_for_the_broker_that_gets_it() {
    on_each_host(|host| async move {
        let (report, message) = mpsc::channel();
        let port = listen(move |mut peer, _| {
            report.send(peer.greet().log_in(session(0).with_auth_bytes(r#"{"request-id":"1"}"#.into()))).unwrap();
            peer.echo();
        });
        let keys =
            AwsKeys { access_key_id: "A".into(), secret_access_key: Secret::new("planted"), session_token: None };
        let cluster = with_sasl(Sasl::AwsMskIam(AwsIam { region: "eu-west-1".into(), keys: Some(keys) }));
        assert_eq!(fetch(&open(&host, &cluster, port).await.unwrap(), "in").await.unwrap(), "in");
        let message = message.recv().unwrap();
        assert!(message.contains(r#""host":"127.0.0.1""#) && message.contains("/eu-west-1/kafka-cluster/"));
        assert!(!message.contains("planted"));
    });
}
