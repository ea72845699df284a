//! Checks `[listeners.amqp]`.

use weir_dsl::check_topic_name;

use super::clusters::either;
use super::listeners::{optional, server_tls};
use crate::error::code;
use crate::keys::{AddressKeys, AmqpKeys, LimitKeys};
use crate::read::{Field, Purpose, Reader, TopicName};
use crate::{Address, AmqpLimits, AmqpListener, Broker, Secret, ServerTls, StoreKind};

/// RFC 7518 asks for a key as long as the hash.
const TOKEN_KEY_BYTES_MIN: usize = 32;

pub fn build(keys: &AmqpKeys, name: Option<&str>, cluster: Option<usize>, reader: &mut Reader) -> Option<AmqpListener> {
    let tls = optional(&keys.tls, |keys| server_tls(keys, reader));
    let (users, token_key) = (users(keys, reader), token_key(keys, reader));
    let has_other_logins = check_logins(keys, reader);
    let addresses = addresses(keys, reader);
    let advertise = advertise(keys, reader);
    let topic = |given: &Field<TopicName>, suffix| {
        given.get().map(|topic| topic.0.clone()).or_else(|| Some(format!("{}.amqp.{suffix}", name?)))
    };
    let sessions_topic = topic(&keys.sessions_topic, "sessions")?;
    let subscriptions_topic = topic(&keys.subscriptions_topic, "subscriptions")?;
    if sessions_topic == subscriptions_topic {
        let (one, other) = (keys.sessions_topic.span(), keys.subscriptions_topic.span());
        reader.conflict("sessions and subscriptions have the same topic", one, other, "give each its own");
    }
    Some(AmqpListener {
        listen: keys.listen.get()?.0,
        cluster: cluster?,
        tls: tls?.map(|tls| ServerTls { takes_any_client: has_other_logins, ..tls }),
        anonymous: keys.anonymous.value?,
        users: users?,
        token_key,
        addresses: addresses?,
        store: keys.store.value?,
        sessions_topic,
        subscriptions_topic,
        instance_id: keys.instance_id.get().map(|id| id.0.clone()),
        advertise,
        balanced: keys.balanced.get().map(|listen| listen.0),
        redirect_queues: keys.redirect_queues.value?,
        limits: limits(keys.limits.get()?)?,
    })
}

/// Says whether there is a way in besides a certificate.
fn check_logins(keys: &AmqpKeys, reader: &mut Reader) -> bool {
    let has_users = keys.users.is_given() && keys.users.get().is_none_or(|users| !users.0.is_empty());
    let has_plain = has_users || keys.token_key.is_given() || keys.token_key_file.is_given();
    let has_certificates = keys.tls.is_given() && keys.tls.get().is_none_or(|tls| tls.client_ca_file.is_given());
    let has_others = has_plain || keys.anonymous.value != Some(false);
    if !has_others && !has_certificates {
        let fix = "add `users`, `token_key` or `tls.client_ca_file`, or set `anonymous = true`";
        reader.refuse::<()>(code::MISSING_KEY, keys.origin.span.clone(), "[listeners.amqp] has no way to log in", fix);
    }
    if has_plain && !keys.tls.is_given() && keys.plain_without_tls.value == Some(false) {
        let message = "passwords and tokens would cross the network in the clear";
        reader.refuse::<()>(
            code::RISK,
            keys.origin.span.clone(),
            message,
            "add `tls`, or set `plain_without_tls = true`",
        );
    }
    has_others
}

fn users(keys: &AmqpKeys, reader: &mut Reader) -> Option<Vec<(String, Secret)>> {
    let mut users = Vec::new();
    for user in &keys.users.get()?.0 {
        let password = either(&user.password, &user.password_file, reader);
        let Some(name) = user.name.get().map(|name| name.0.clone()) else { continue };
        if !password.is_given() {
            let fix = "add `password` or `password_file`";
            reader.refuse::<()>(code::MISSING_KEY, user.name.span(), "this user has no password", fix);
        } else if name == AmqpListener::ANONYMOUS || users.iter().any(|(other, _)| *other == name) {
            reader.refuse::<()>(code::REPEAT, user.name.span(), "this name is taken", "give each user another");
        }
        users.extend(password.value.map(|password| (name, password)));
    }
    Some(users)
}

fn token_key(keys: &AmqpKeys, reader: &mut Reader) -> Option<Secret> {
    let key = either(&keys.token_key, &keys.token_key_file, reader);
    if reader.purpose == Purpose::Connecting && key.get()?.expose().len() < TOKEN_KEY_BYTES_MIN {
        let fix = format!("use {TOKEN_KEY_BYTES_MIN} bytes or more, as from `openssl rand -hex 32`");
        return reader.refuse(code::RISK, key.span(), "a token key this short can be guessed", fix);
    }
    key.value
}

fn addresses(keys: &AmqpKeys, reader: &mut Reader) -> Option<Vec<Address>> {
    let entries = &keys.addresses.get()?.0;
    if entries.is_empty() {
        let fix = r#"add one, such as `{ address = "orders" }`"#;
        return reader.refuse(code::MISSING_KEY, keys.addresses.span(), "[listeners.amqp] has no address", fix);
    }
    let mut addresses = Vec::<Address>::new();
    for entry in entries {
        let Some(address) = address(entry, reader) else { continue };
        if addresses.iter().any(|earlier| crate::match_address(&earlier.pattern, &address.pattern).is_some()) {
            let fix = "remove it, or move it up: the first entry that matches decides";
            reader.refuse::<()>(code::REPEAT, entry.address.span(), "an earlier entry takes this address", fix);
        }
        addresses.push(address);
    }
    Some(addresses)
}

fn address(keys: &AddressKeys, reader: &mut Reader) -> Option<Address> {
    let named = if keys.topic.is_given() { &keys.topic } else { &keys.address };
    let (pattern, topic) = (keys.address.get()?.0.clone(), named.get()?.0.clone());
    let stars = |text: &str| text.matches('*').count();
    if stars(&pattern) > 1 || stars(&topic) > stars(&pattern) {
        let fix = "use one `*` in the address, and the same or none in the topic";
        return reader.refuse(code::VALUE, named.span(), "there are too many `*`", fix);
    }
    if let Err(rule) = check_topic_name(topic.replace('*', "x").as_bytes()) {
        let fix = format!("set `topic` to a name that Kafka allows: {rule}");
        return reader.refuse(code::VALUE, named.span(), "this cannot be a topic's name", fix);
    }
    Some(Address {
        pattern,
        topic,
        start: keys.start.value?,
        group: keys.group.get().map(|group| group.0.clone()),
        send: keys.send.value.clone()?,
        receive: keys.receive.value.clone()?,
    })
}

fn advertise(keys: &AmqpKeys, reader: &mut Reader) -> Option<Broker> {
    let redirects =
        [(keys.balanced.is_given(), keys.balanced.span()), (keys.redirect_queues.value?, keys.redirect_queues.span())];
    for (_, span) in redirects.into_iter().filter(|(is_on, _)| *is_on) {
        if !keys.advertise.is_given() {
            let fix = r#"add `advertise = "HOST:PORT"`, where clients reach this instance directly"#;
            reader.refuse::<()>(code::MISSING_KEY, span, "a redirect has nowhere to lead", fix);
        } else if keys.store.value == Some(StoreKind::Memory) {
            reader.conflict("instances find each other in Kafka", span, keys.store.span(), "remove `store`");
        }
    }
    match &keys.advertise.get()?.0[..] {
        [one] => Some(one.clone()),
        _ => reader.refuse(code::VALUE, keys.advertise.span(), "this is several addresses", "keep one"),
    }
}

fn limits(keys: &LimitKeys) -> Option<AmqpLimits> {
    Some(AmqpLimits {
        connections: keys.connections.value?.0 as usize,
        sessions: keys.sessions.value?.0 as u16,
        links: keys.links.value?.0 as u32,
        frame_bytes: keys.frame.get()?.0 as u32,
        message_bytes: keys.message.get()?.0 as usize,
        nesting: keys.nesting.value?.0 as u32,
        selector_bytes: keys.selector.get()?.0 as usize,
        credit: keys.credit.value?.0 as u32,
        uncommitted: keys.uncommitted.value?.0 as usize,
        attempts: keys.attempts.value?.0 as u32,
        transactions: keys.transactions.value?.0 as usize,
        open_timeout: keys.open_timeout.get()?.0,
        idle_timeout: keys.idle_timeout.get()?.0,
        send_timeout: keys.send_timeout.get()?.0,
        transaction_timeout: keys.transaction_timeout.get()?.0,
        session_timeout: keys.session_timeout.get()?.0,
    })
}
