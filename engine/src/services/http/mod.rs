//! `/health`, `/ready`, `/metrics` and the status page, from a thread of their own. Nothing here changes anything.

use std::collections::VecDeque;
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::time::Duration;

use futures::future::select;
use hyper::header::{ALLOW, CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::task::JoinHandle;

use crate::Engine;
use crate::metrics::{Snapshot, prometheus};

/// One more closes the oldest, so idle clients cannot keep a probe out.
const CONNECTIONS_MAX: usize = 64;
/// A connection carries one request, and has this long for it.
const CONNECTION_TIME_MAX: Duration = Duration::from_secs(10);
const REQUEST_BYTES_MAX: usize = 16 << 10;
/// Accepting fails while the process is out of descriptors.
const ACCEPT_BACKOFF: Duration = Duration::from_millis(100);

/// The page loads nothing from anywhere else, and runs no script but its own.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; frame-ancestors 'none'";
const TEXT: &str = "text/plain; charset=utf-8";

/// Serves `engine`'s status on `listener` until the engine ends.
pub fn serve(listener: TcpListener, engine: Engine) -> io::Result<SocketAddr> {
    let address = listener.local_addr()?;
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
    let run = move || drop(runtime.block_on(select(Box::pin(accept(listener, &engine)), Box::pin(engine.finished()))));
    std::thread::Builder::new().name("weir-http".into()).spawn(run).map(|_| address)
}

async fn accept(listener: tokio::net::TcpListener, engine: &Engine) {
    let mut connections = VecDeque::<JoinHandle<()>>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_BACKOFF).await;
            continue;
        };
        connections.retain(|connection| !connection.is_finished());
        connections.drain(..connections.len().saturating_sub(CONNECTIONS_MAX - 1)).for_each(|oldest| oldest.abort());
        let engine = engine.clone();
        let service = service_fn(move |request| std::future::ready(Ok::<_, !>(respond(&request, &engine))));
        let served = http1::Builder::new()
            .keep_alive(false)
            .max_buf_size(REQUEST_BYTES_MAX)
            .serve_connection(TokioIo::new(stream), service);
        // A client that goes away or stalls is its own business.
        connections.push_back(tokio::spawn(async { drop(tokio::time::timeout(CONNECTION_TIME_MAX, served).await) }));
        tokio::task::yield_now().await;
    }
}

fn respond<B>(request: &Request<B>, engine: &Engine) -> Response<String> {
    let verdict = |objections: Vec<String>, fine: &str| match objections.is_empty() {
        true => (StatusCode::OK, TEXT, format!("{fine}\n")),
        false => (StatusCode::SERVICE_UNAVAILABLE, TEXT, objections.join("\n") + "\n"),
    };
    let (status, content_type, body) = match request.uri().path() {
        _ if !matches!(*request.method(), Method::GET | Method::HEAD) => {
            (StatusCode::METHOD_NOT_ALLOWED, TEXT, "read-only\n".into())
        }
        "/health" => verdict(engine.status().hung_thread().into_iter().collect(), "ok"),
        "/ready" => verdict(engine.status().unreadiness(), "ready"),
        "/metrics" => (StatusCode::OK, prometheus::CONTENT_TYPE, prometheus::encode(engine.status())),
        "/status" => (
            StatusCode::OK,
            "application/json",
            serde_json::to_string(&Snapshot::of(&engine.status())).unwrap_or_default(),
        ),
        "/" => (StatusCode::OK, "text/html; charset=utf-8", include_str!("page.html").into()),
        "/page.css" => (StatusCode::OK, "text/css; charset=utf-8", include_str!("page.css").into()),
        "/page.js" => (StatusCode::OK, "text/javascript; charset=utf-8", include_str!("page.js").into()),
        _ => (StatusCode::NOT_FOUND, TEXT, "try /, /health, /ready, /metrics or /status\n".into()),
    };
    let headers = [
        (CONTENT_TYPE, content_type),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-store"),
        (ALLOW, "GET, HEAD"),
    ];
    let response = headers
        .into_iter()
        .fold(Response::builder().status(status), |response, (name, value)| response.header(name, value));
    response.body(body).expect("the headers are constant and valid")
}
