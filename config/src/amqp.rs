//! A listener for AMQP 1.0 clients.

use std::net::SocketAddr;
use std::time::Duration;

use crate::{Broker, Secret, ServerTls, Start, StoreKind};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AmqpListener {
    pub listen: SocketAddr,
    pub cluster: usize,
    pub tls: Option<ServerTls>,
    pub anonymous: bool,
    pub users: Vec<(String, Secret)>,
    /// What tokens are signed with.
    pub token_key: Option<Secret>,
    /// The first that matches counts.
    pub addresses: Vec<Address>,
    pub store: StoreKind,
    pub sessions_topic: String,
    pub subscriptions_topic: String,
    pub instance_id: Option<String>,
    /// Where clients reach `listen` without a load balancer.
    pub advertise: Option<Broker>,
    /// A second port, whose clients are all redirected.
    pub balanced: Option<SocketAddr>,
    pub redirect_queues: bool,
    pub limits: AmqpLimits,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AmqpLimits {
    pub connections: usize,
    pub sessions: u16,
    pub links: u32,
    pub frame_bytes: u32,
    pub message_bytes: usize,
    pub nesting: u32,
    pub selector_bytes: usize,
    pub credit: u32,
    pub uncommitted: usize,
    pub attempts: u32,
    pub transactions: usize,
    pub open_timeout: Duration,
    pub idle_timeout: Duration,
    pub send_timeout: Duration,
    pub transaction_timeout: Duration,
    pub session_timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    /// A `*` stands for any text.
    pub pattern: String,
    /// A `*` stands for what the pattern's did.
    pub topic: String,
    pub start: Start,
    /// Of its queue, in place of `amqp.ADDRESS`.
    pub group: Option<String>,
    pub send: Allowed,
    pub receive: Allowed,
}

/// Who may do something, of those who have logged in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Allowed {
    All,
    Only(Vec<String>),
}

impl Allowed {
    pub fn includes_anyone(&self) -> bool {
        *self != Self::Only(Vec::new())
    }

    pub fn includes(&self, principal: &str) -> bool {
        match self {
            Self::All => true,
            Self::Only(names) => names.iter().any(|name| name == principal),
        }
    }
}

/// What the one `*` in `pattern` stands for, if `address` matches. Without a `*` that is nothing.
pub fn match_address<'a>(pattern: &str, address: &'a str) -> Option<&'a str> {
    match pattern.split_once('*') {
        Some((before, after)) => address.strip_circumfix(before, after),
        None => (pattern == address).then_some(""),
    }
}

impl AmqpListener {
    /// Also the name of the direct route that senders write through.
    pub const NAME: &str = "amqp";
    /// The direct route of senders that want no acknowledgement.
    pub const SETTLED_ROUTE: &str = "amqp-settled";
    /// The principal of a client that shows no credentials.
    pub const ANONYMOUS: &str = "anonymous";

    /// `listen`, and then `balanced` if there is one.
    pub fn ports(&self) -> impl Iterator<Item = SocketAddr> + use<> {
        [self.listen].into_iter().chain(self.balanced)
    }
}
