use kafka_protocol::messages::ApiKey;
use rustix::process::Signal;
use weir_tests::{Counter, Kafka, Proxy, Scene, Weir, numbered};

use super::{DEDUPLICATE, until_metric};

#[test]
fn entries_are_shared_by_all_cores_and_outlive_a_reload() {
    let scene = Scene::new(4);
    let config = scene.config().with("caches.seen.kind = 'memory'").transform(DEDUPLICATE);
    let records = numbered(0..400, 4);
    let mut weir = scene.start_after(&records, &config);

    weir.signal(Signal::HUP);
    weir.until_logged("reloaded");
    scene.source.write(records.iter().map(|record| record.clone().in_partition((record.partition + 1) % 4)));
    scene.catch_up(&mut weir);

    for (name, count) in [("hits_total", 400), ("misses_total", 400), ("puts_total", 400), ("entries", 400)] {
        until_metric(&mut weir, &format!("cache_{name}"), count);
    }
    scene.finish(weir);
    scene.assert_delivered(&records);
    let audit = Weir::spawn("verify", &config, &[]).wait();
    assert!(audit.output.contains("unverifiable"), "{audit:?}");
}

#[test]
fn a_record_whose_transaction_failed_does_not_meet_its_own_put() {
    let (scene, proxy) = (Scene::new(1), Proxy::to(Kafka::target()));
    let records = numbered(0..100, 1);
    let (failures, counted) = Counter::pair();
    // This refusal makes Weir give the transaction up, and read its records again.
    proxy.on(ApiKey::Produce, move |call| match counted.bump() {
        0 => call.refuse_produce(kafka_protocol::ResponseError::InvalidTxnState),
        _ => call.forward(),
    });
    let config = scene.config().via("target", &proxy).exactly_once().with("caches.seen.kind = 'memory'");

    let mut weir = scene.start_after(&records, &config.transform(DEDUPLICATE));

    weir.until_logged("a transaction is given up");
    scene.finish(weir);
    assert!(failures.get() > 1);
    scene.assert_delivered(&records);
}
