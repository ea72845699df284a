//! Unsigned JSON Web Tokens, which Kafka's default validator takes, and a server that issues them.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::json;
use weir_tests::{Counter, now_ms};

pub const CLIENT_SECRET: &str = "planted-client";

/// A token for `weir` that expires in `seconds`.
pub fn token(seconds: i64) -> String {
    let now = now_ms() / 1000;
    let parts = [json!({"alg": "none"}), json!({"sub": "weir", "iat": now - 3600, "exp": now + seconds})];
    parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()) + ".").concat()
}

/// A token endpoint on loopback, for one client.
pub struct Issuer {
    url: String,
    pub issued: Counter,
}

impl Issuer {
    pub fn start(lifetime_seconds: i64) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/token", listener.local_addr().unwrap());
        let (issued, counter) = Counter::pair();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                // A `weir` that is stopped in mid-request is no failure.
                let _ = answer(&stream, lifetime_seconds, &counter);
            }
        });
        Self { url, issued }
    }

    pub fn login(&self, secret: &str) -> String {
        let url = &self.url;
        format!(
            "sasl = {{ mechanism = 'oauthbearer', token_url = {url:?}, client_id = 'weir', client_secret = {secret:?} }}"
        )
    }
}

fn answer(mut stream: &TcpStream, lifetime_seconds: i64, issued: &Counter) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let mut form = *b"grant_type=client_credentials";
    reader.read_exact(&mut form)?;
    let login = format!("authorization: Basic {}", BASE64_STANDARD.encode(format!("weir:{CLIENT_SECRET}")));
    if head.contains(&login) && form == *b"grant_type=client_credentials" {
        issued.bump();
        let grant = json!({"access_token": token(lifetime_seconds), "expires_in": lifetime_seconds});
        write!(stream, "HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{grant}")
    } else {
        write!(stream, "HTTP/1.1 401 Unauthorized\r\nconnection: close\r\n\r\n{}", json!({"error": "invalid_client"}))
    }
}
