//! `[listeners.amqp]`.

use crate::{mistakes, parse};

fn listener(keys: &str) -> String {
    format!("name = 'bus'\nclusters.prod.brokers = 'localhost:9092'\n[listeners.amqp]\n{keys}\n")
}

#[test]
fn it_needs_no_source_or_routes_and_stays_on_loopback() {
    let pipeline =
        parse(&listener("anonymous = true\naddresses = [{ address = 'a/*', topic = 'a.*', send = false }]")).unwrap();
    let amqp = pipeline.listeners.amqp.as_ref().unwrap();
    assert_eq!((amqp.listen.to_string(), &*amqp.sessions_topic), ("127.0.0.1:5672".into(), "bus.amqp.sessions"));
    assert!(!amqp.addresses[0].send.includes("anyone") && amqp.addresses[0].receive.includes("anyone"));
    assert!(pipeline.is_internal_topic("bus.amqp.subscriptions") && pipeline.warnings.is_empty());
}

#[test]
fn what_is_unsafe_or_cannot_work_is_refused_without_showing_a_secret() {
    let (address, open) = ("addresses = [{ address = 'a' }]", "anonymous = true");
    let cases = [
        (address, "", "has no way to log in"),
        (address, "users = [{ name = 'ada', password = 'hunter2' }]", "in the clear"),
        (address, "users = [{ name = 'anonymous', password = 'hunter2' }]", "this name is taken"),
        (address, "users = [{ name = 'ada' }]", "has no password"),
        (address, "token_key = 'hunter2'", "can be guessed"),
        (address, "balanced = '127.0.0.1:5673'", "nowhere to lead"),
        (address, "redirect_queues = true\nadvertise = 'a:1'\nstore = 'memory'", "find each other in Kafka"),
        (address, "sessions_topic = 'bus.amqp.subscriptions'", "the same topic"),
        ("addresses = []", open, "has no address"),
        ("addresses = [{ address = 'a/b' }]", open, "cannot be a topic's name"),
        ("addresses = [{ address = 'a', topic = 'a.*' }]", open, "too many `*`"),
        ("addresses = [{ address = '*' }, { address = 'a', send = false }]", open, "an earlier entry takes"),
    ];
    for (addresses, keys, expected) in cases {
        let found = mistakes(&listener(&format!("{addresses}\n{keys}")));
        assert!(found.contains(expected) && !found.contains("hunter2"), "{found}");
    }
}
