//! The keys of `[listeners]`.

use super::amqp::AmqpKeys;
use super::values::Listen;
use crate::Secret;
use crate::read::units::{DAY, Interval, MIB, SECOND, Size};
use crate::read::{Count, List, Name, PemFile, SecretFile, TopicName, section};

section!(ListenersKeys, "[listeners]" {
    /// A collector for the Forward protocol. It feeds the routes, as `[source]` does.
    forward: ForwardKeys,
    /// A listener for AMQP 1.0 clients. It needs no `[source]` and no routes.
    amqp: AmqpKeys,
});

section!(ServerTlsKeys, "a listener's `tls`" {
    /// The listener's PEM certificate chain.
    cert_file: PemFile = required,
    /// Its PEM private key.
    key_file: PemFile = required,
    /// The password of an encrypted `key_file`.
    key_password: Secret,
    /// A file that holds `key_password`.
    key_password_file: SecretFile,
    /// PEM certificates of the authorities that sign clients' certificates. Clients with no other login must show one.
    client_ca_file: PemFile,
});

section!(ForwardKeys, "[listeners.forward]" {
    /// An IP address and port. Any but loopback needs `tls.client_ca_file`, or `anonymous`.
    listen: Listen = "127.0.0.1:1601",
    /// A table of files for TLS.
    tls: ServerTlsKeys,
    /// Take batches from anyone who can reach `listen`, wherever that is.
    anonymous: bool = false,
    /// The catalog versions that are accepted. The default is any.
    catalogs: List<Name>,
    /// Keep each typed record's MessagePack as its value, in place of JSON.
    msgpack: bool = false,
    /// Every body is lines of JSON, and each line becomes a record.
    ndjson: bool = false,
    /// The most batches that one connection is allowed to have unacknowledged.
    window: Count<1, 65_536> = 64,
    /// How many ids of committed batches are kept, to notice repeats.
    dedup_size: Count<1, 16_777_216> = 65536,
    /// The most connections at a time.
    max_connections: Count<1, 1_000_000> = 1000,
    /// The largest frame, and the largest record in a batch.
    max_frame: Size<1024, { 16 * MIB }> = "1MiB",
    /// A connection that sends no whole frame for this long is closed.
    idle_timeout: Interval<SECOND, DAY> = "5m",
    /// Under `exactly_once`, a name of its own for each process that runs this file.
    instance_id: TopicName,
});
