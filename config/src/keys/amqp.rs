//! The keys of `[listeners.amqp]`.

use serde_json::{Value as Schema, json};

use super::clusters::Brokers;
use super::listeners::ServerTlsKeys;
use super::values::Listen;
use crate::read::units::{DAY, HOUR, Interval, MIB, SECOND, Size};
use crate::read::{Count, List, Name, Node, Reader, SecretFile, Setting, Tables, TopicName, section};
use crate::{Allowed, Secret, Start, StoreKind};

section!(AmqpKeys, "[listeners.amqp]" {
    /// The addresses that clients may use, such as `[{ address = "orders" }]`.
    addresses: Tables<AddressKeys> = required,
    /// An IP address and port.
    listen: Listen = "127.0.0.1:5672",
    /// The cluster that has the topics. The default is the source's, or the only one.
    cluster: Name,
    /// A table of files for TLS. With `client_ca_file`, a certificate logs its client in, under its common name.
    tls: ServerTlsKeys,
    /// Let clients in without credentials, as the principal `anonymous`.
    anonymous: bool = false,
    /// Those who log in with a password.
    users: Tables<UserKeys> = [],
    /// The key of the HS256 JSON Web Tokens that clients may give as their password. At least 32 bytes.
    token_key: Secret,
    /// A file that holds `token_key`.
    token_key_file: SecretFile,
    /// Take passwords and tokens although there is no `tls`.
    plain_without_tls: bool = false,
    /// Where links and subscriptions are noted. `memory` suits one instance, and forgets them at a stop or reload.
    store: StoreKind = "kafka",
    /// The compacted topic that says which instance has each link. The default is `NAME.amqp.sessions`.
    sessions_topic: TopicName,
    /// The compacted topic of durable subscriptions. The default is `NAME.amqp.subscriptions`.
    subscriptions_topic: TopicName,
    /// A name of its own for each process that runs this file. The default is the host's name and the port.
    instance_id: TopicName,
    /// The host and port at which clients reach `listen` directly. Redirects lead there.
    advertise: Brokers,
    /// A second IP address and port, for a load balancer. Each of its clients is redirected to one instance.
    balanced: Listen,
    /// Redirect a queue's links from an instance that has none of its partitions.
    redirect_queues: bool = false,
    /// Sizes, counts and times.
    limits: LimitKeys = {},
});

section!(AddressKeys, "[[listeners.amqp.addresses]]" {
    /// What clients attach to. One `*` stands for any text.
    address: Name = required,
    /// Its topic, in which a `*` stands for the same text. The default is the address.
    topic: Name,
    /// Where a stream or a new subscription begins: `latest`, `earliest`, an RFC 3339 time or a UTC date.
    start: Start = "latest",
    /// The consumer group of its queue. The default is `amqp.ADDRESS`.
    group: TopicName,
    /// Who may send: a list of principals, `true` for all who can log in, or `false`.
    send: Allowed = true,
    /// Who may receive, in the same form.
    receive: Allowed = true,
});

section!(UserKeys, "[[listeners.amqp.users]]" {
    /// The name to log in with, which is the principal.
    name: Name = required,
    /// The password.
    password: Secret,
    /// A file that holds `password`.
    password_file: SecretFile,
});

section!(LimitKeys, "[listeners.amqp.limits]" {
    /// The most connections at a time.
    connections: Count<1, 1_000_000> = 10000,
    /// The most sessions on one connection.
    sessions: Count<1, 1024> = 16,
    /// The most links on one connection.
    links: Count<1, 16_384> = 256,
    /// The largest frame.
    frame: Size<512, MIB> = "64KiB",
    /// The largest message that a client may send.
    message: Size<1024, { 16 * MIB }> = "1MiB",
    /// How deep values and selectors may be nested.
    nesting: Count<8, 100> = 32,
    /// The longest selector.
    selector: Size<16, { 64 << 10 }> = "4KiB",
    /// How many messages one sender may have on their way to Kafka.
    credit: Count<1, 1_000_000> = 1000,
    /// How many records of a partition are handed out beyond the first that is not finished.
    uncommitted: Count<1, 1_000_000> = 10000,
    /// How many deliveries of a record may fail before it is dead-lettered.
    attempts: Count<1, 1_000_000> = 10,
    /// The most transactions that are open at a time.
    transactions: Count<1, 10_000> = 16,
    /// How long a client has to log in and open its connection.
    open_timeout: Interval<100, HOUR> = "10s",
    /// A connection that is silent for this long is closed.
    idle_timeout: Interval<SECOND, DAY> = "60s",
    /// How long a sender waits for Kafka before it is told that the outcome is unknown.
    send_timeout: Interval<100, HOUR> = "30s",
    /// How long a transaction may last, from its first message.
    transaction_timeout: Interval<100, HOUR> = "60s",
    /// How long a queue's group waits for an instance that has gone silent.
    session_timeout: Interval<SECOND, HOUR> = "45s",
});

impl Setting for Allowed {
    fn read(node: Node, reader: &mut Reader) -> Option<Self> {
        if node.get().is_bool() {
            return Some(if bool::read(node, reader)? { Self::All } else { Self::Only(Vec::new()) });
        }
        Some(Self::Only(List::<Name>::read(node, reader)?.values().map(|name| name.0.clone()).collect()))
    }

    fn schema() -> Schema {
        json!({ "anyOf": [{ "type": "boolean" }, List::<Name>::schema()] })
    }
}
