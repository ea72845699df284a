//! A proxy that speaks Kafka, so that a test can lose, delay, refuse or rewrite any request or response.

mod call;
mod connection;

use std::collections::{BTreeSet, HashMap};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::thread;

use kafka_protocol::messages::ApiKey;
use local_kafka::Port;

pub use self::call::{Call, Reply};
use crate::Kafka;

type Hook = Arc<dyn Fn(&mut Call) -> Reply + Send + Sync>;

#[derive(Default)]
struct State {
    /// Each node's real address, from node 1.
    upstream: Vec<String>,
    /// The port that clients are told for each node.
    advertised: Vec<u16>,
    hook: Option<Hook>,
    /// How many requests came, by API and version.
    seen: HashMap<(i16, i16), usize>,
    clients: Vec<Weak<TcpStream>>,
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<State>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }
}

/// It rewrites the addresses in responses, so that its clients stay with it while others use the brokers directly.
pub struct Proxy {
    shared: Shared,
    bootstrap: Vec<Door>,
    advertised: Vec<Door>,
}

impl Proxy {
    pub fn to(kafka: &Kafka) -> Self {
        let shared = Shared::default();
        shared.lock().upstream = kafka.brokers();
        let bootstrap = kafka.nodes().map(|node| Door::open(node, &shared)).collect();
        let mut proxy = Self { shared, bootstrap, advertised: Vec::new() };
        proxy.readdress();
        proxy
    }

    /// The addresses for a config's `brokers`.
    pub fn brokers(&self) -> Vec<String> {
        self.bootstrap.iter().map(|door| door.port.address()).collect()
    }

    /// Gives every request to `hook`, in place of any earlier one. It runs on the connection's thread and may block.
    pub fn intercept(&self, hook: impl Fn(&mut Call) -> Reply + Send + Sync + 'static) {
        self.shared.lock().hook = Some(Arc::new(hook));
    }

    /// Like [`Self::intercept`], for one API.
    pub fn on(&self, api: ApiKey, hook: impl Fn(&mut Call) -> Reply + Send + Sync + 'static) {
        self.intercept(move |call| if call.api == api { hook(call) } else { call.forward() });
    }

    /// Closes all connections, and each new one at its first request, until [`Self::heal`].
    pub fn go_down(&self) {
        self.intercept(|_| Reply::HangUp);
        self.cut();
    }

    /// Forwards everything from now on.
    pub fn heal(&self) {
        self.shared.lock().hook = None;
    }

    /// Closes every open connection.
    pub fn cut(&self) {
        for client in self.shared.lock().clients.drain(..).filter_map(|client| client.upgrade()) {
            // It fails only if the client has already gone.
            let _ = client.shutdown(Shutdown::Both);
        }
    }

    /// Moves every node to a new port. Only the bootstrap addresses still work.
    pub fn readdress(&mut self) {
        self.advertised = (1..=self.bootstrap.len() as i32).map(|node| Door::open(node, &self.shared)).collect();
        self.shared.lock().advertised = self.advertised.iter().map(|door| door.port.number()).collect();
        self.cut();
    }

    /// Puts another cluster, of as many nodes, behind the same addresses.
    pub fn redirect(&self, kafka: &Kafka) {
        self.shared.lock().upstream = kafka.brokers();
        self.cut();
    }

    /// How many requests of an API have come.
    pub fn count(&self, api: ApiKey) -> usize {
        self.shared.lock().seen.iter().filter(|((key, _), _)| *key == api as i16).map(|(_, count)| count).sum()
    }

    /// The versions in which an API was called.
    pub fn versions(&self, api: ApiKey) -> BTreeSet<i16> {
        self.shared.lock().seen.keys().filter(|(key, _)| *key == api as i16).map(|(_, version)| *version).collect()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.cut();
    }
}

/// A listening port that leads to one node.
struct Door {
    port: Port,
    is_open: Arc<AtomicBool>,
}

impl Door {
    fn open(node: i32, shared: &Shared) -> Self {
        let door = Self { port: Port::free().unwrap(), is_open: Arc::new(AtomicBool::new(true)) };
        let listener = TcpListener::bind(door.port.address()).unwrap();
        let (is_open, shared) = (door.is_open.clone(), shared.clone());
        thread::spawn(move || {
            for client in listener.incoming().take_while(|_| is_open.load(Ordering::SeqCst)).flatten() {
                let shared = shared.clone();
                // An error is a closed connection, which the other side learns when this one closes too.
                thread::spawn(move || connection::serve(node, client, &shared));
            }
        });
        door
    }
}

impl Drop for Door {
    fn drop(&mut self) {
        self.is_open.store(false, Ordering::SeqCst);
        // Wakes the accepting thread, unless a client just has.
        let _ = TcpStream::connect(self.port.address());
    }
}
