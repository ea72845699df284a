//! Listeners, collectors, and pipelines with no source.

use crate::parse;

const HEAD: &str = "name = 'logs'\nclusters.a.brokers = 'localhost:9092'\n";
const ROUTE: &str = "routes = [{ topic = 'logs' }]\n";
const SENDING: &str = "source.topics = 'in'\ncollectors.central.address = 'logs:1601'\n";

#[test]
fn a_listener_needs_no_source_and_no_keys_on_loopback() {
    let pipeline = parse(&format!("{HEAD}{ROUTE}[listeners.forward]")).unwrap();
    assert!(!pipeline.has_source() && pipeline.has_inlet());
    assert_eq!(pipeline.listeners.forward.unwrap().listen.to_string(), "127.0.0.1:1601");
    parse(&format!("{HEAD}{ROUTE}listeners.forward = {{ listen = '0.0.0.0:1601', anonymous = true }}")).unwrap();
}

#[test]
fn a_route_to_a_collector_is_named_after_it_and_has_the_librarys_defaults() {
    let pipeline = parse(&format!("{HEAD}{SENDING}routes = [{{ collector = 'central' }}]")).unwrap();
    assert_eq!((pipeline.routes[0].name.as_str(), pipeline.routes[0].collector), ("central", Some(0)));
    let defaults =
        weir_config::Collector { name: "central".into(), ..weir_config::Collector::at("logs:1601").unwrap() };
    assert_eq!((pipeline.collectors, pipeline.warnings), (vec![defaults], Vec::new()));
}

#[test]
fn each_mistake_is_named() {
    for (tables, cause) in [
        (ROUTE.to_owned(), "`source` is missing"),
        (format!("{ROUTE}listeners.forward.listen = '[::]:1601'"), "has no login"),
        (format!("{ROUTE}listeners.forward = {{ msgpack = true, ndjson = true }}"), "no body is MessagePack"),
        (format!("{ROUTE}listeners.forward.tls = {{}}"), "`cert_file` is missing"),
        (format!("{ROUTE}clusters.b.brokers = 'b:1'\n[listeners.forward]"), "[dlq] must say which"),
        ("[listeners.forward]".to_owned(), "there is no route"),
        (
            "[listeners.forward]\n[[routes]]\ntopic = 'a'\naggregate = { window = '1m', metrics.n = 'count()' }".into(),
            "cannot aggregate",
        ),
        (format!("{SENDING}routes = [{{ collector = 'centrl' }}]"), "did you mean `central`"),
        (format!("{SENDING}routes = [{{ collector = 'central', cluster = 'a' }}]"), "no use for `cluster`"),
        (
            format!("{SENDING}delivery = 'exactly_once'\nroutes = [{{ collector = 'central' }}]"),
            "cannot join a transaction",
        ),
        (format!("{ROUTE}source.topics = 'in'\ncollectors.c.address = 'logs'"), "is not HOST:PORT"),
    ] {
        let mistakes = parse(&format!("{HEAD}{tables}")).unwrap_err().to_string();
        assert!(mistakes.contains(cause), "{mistakes}");
    }
}
