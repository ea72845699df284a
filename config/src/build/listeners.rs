//! Listeners, and the routes that a pipeline has beyond those of its file.

use super::clusters::either;
use crate::error::code;
use crate::keys::{AmqpKeys, FileKeys, ForwardKeys, ServerTlsKeys};
use crate::read::{Field, Reader};
use crate::{AmqpListener, ForwardListener, Identity, Listeners, OnError, Route, ServerTls};

/// A route for records that name their own topic. It has no rules, and takes nothing from the source.
pub struct Direct {
    pub name: &'static str,
    pub cluster: Option<usize>,
    pub create_topic: bool,
    pub on_error: OnError,
    pub is_unacknowledged: bool,
}

impl Direct {
    pub const TOPIC: &str = "{source.topic}";

    pub fn route(&self) -> Option<Route> {
        Some(Route {
            name: self.name.to_owned(),
            cluster: self.cluster?,
            topic: Self::TOPIC.to_owned(),
            create_topic: self.create_topic,
            is_create_topic_given: true,
            on_error: self.on_error,
            is_direct: true,
            is_unacknowledged: self.is_unacknowledged,
            ..Route::default()
        })
    }
}

/// The direct routes that the file calls for. They follow its own in the pipeline.
pub fn direct_routes(file: &FileKeys, amqp_cluster: Option<usize>) -> Vec<Direct> {
    // A sender hears that its message is bad, so that needs no dead letter.
    let amqp = [(AmqpListener::NAME, false), (AmqpListener::SETTLED_ROUTE, true)].map(|(name, is_unacknowledged)| {
        Direct { name, cluster: amqp_cluster, create_topic: false, on_error: OnError::Skip, is_unacknowledged }
    });
    amqp.into_iter().filter(|_| file.listeners.get().is_some_and(|keys| keys.amqp.is_given())).collect()
}

pub fn amqp_keys(file: &FileKeys) -> Option<&AmqpKeys> {
    file.listeners.get()?.amqp.get()
}

/// Whether anything feeds `[[routes]]`.
pub fn feeds_routes(file: &FileKeys) -> bool {
    file.source.is_given() || file.listeners.get().is_some_and(|keys| keys.forward.is_given())
}

pub fn build(file: &FileKeys, amqp_cluster: Option<usize>, reader: &mut Reader) -> Option<Listeners> {
    let keys = file.listeners.get()?;
    let forward = optional(&keys.forward, |keys| forward(keys, reader));
    let name = file.name.get().map(|name| name.0.as_str());
    let amqp = optional(&keys.amqp, |keys| super::amqp::build(keys, name, amqp_cluster, reader));
    Some(Listeners { forward: forward?, amqp: amqp? })
}

/// What `build` makes of a table that may be left out. The outer `None` is a mistake that has been reported.
pub fn optional<Keys, T>(field: &Field<Keys>, build: impl FnOnce(&Keys) -> Option<T>) -> Option<Option<T>> {
    if field.is_given() { field.get().and_then(build).map(Some) } else { Some(None) }
}

pub fn server_tls(keys: &ServerTlsKeys, reader: &mut Reader) -> Option<ServerTls> {
    let key_password = either(&keys.key_password, &keys.key_password_file, reader).value;
    let (cert_file, key_file) = (keys.cert_file.get()?.0.clone(), keys.key_file.get()?.0.clone());
    Some(ServerTls {
        identity: Identity { cert_file, key_file, key_password },
        client_ca_file: keys.client_ca_file.get().map(|file| file.0.clone()),
        takes_any_client: false,
    })
}

fn forward(keys: &ForwardKeys, reader: &mut Reader) -> Option<ForwardListener> {
    let tls = optional(&keys.tls, |keys| server_tls(keys, reader));
    let checks_clients = keys.tls.get().is_some_and(|tls| tls.client_ca_file.is_given());
    let is_remote = keys.listen.get().is_some_and(|listen| !listen.0.ip().to_canonical().is_loopback());
    if is_remote && !checks_clients && keys.anonymous.value == Some(false) {
        let message = "the Forward protocol has no login, so anyone who reaches this address could write";
        let fix = "ask for client certificates with `tls.client_ca_file`, or set `anonymous = true`";
        reader.refuse::<()>(code::RISK, keys.listen.span(), message, fix);
    }
    if checks_clients && keys.anonymous.value == Some(true) {
        let message = "`tls.client_ca_file` turns away every client without a certificate";
        reader.conflict(message, keys.anonymous.span(), keys.tls.span(), "keep one of them");
    }
    if keys.msgpack.value == Some(true) && keys.ndjson.value == Some(true) {
        let message = "with `ndjson`, no body is MessagePack";
        reader.conflict(message, keys.msgpack.span(), keys.ndjson.span(), "keep one of them");
    }
    Some(ForwardListener {
        listen: keys.listen.get()?.0,
        tls: tls?,
        catalogs: keys.catalogs.get().map(|list| list.values().map(|name| name.0.clone()).collect()),
        msgpack: keys.msgpack.value?,
        ndjson: keys.ndjson.value?,
        window: keys.window.value?.0 as u32,
        dedup_size: keys.dedup_size.value?.0 as u32,
        connections_max: keys.max_connections.value?.0 as usize,
        frame_bytes_max: keys.max_frame.get()?.0 as usize,
        idle_timeout: keys.idle_timeout.get()?.0,
        instance_id: keys.instance_id.get().map(|id| id.0.clone()),
    })
}
