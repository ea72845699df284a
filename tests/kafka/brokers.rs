//! Older releases of Kafka, the limits of other brokers, and clusters that change under a running pipeline.

use std::collections::BTreeSet;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ApiKey, ApiVersionsResponse, MetadataResponse};
use local_kafka::{Options, Version};
use weir_tests::{Batch, Call, Kafka, Proxy, Record, Reply, Scene, Trio, assert_same, numbered};

use crate::producing::check_that_refused_records_are_isolated;
use crate::{CODECS, EVERY_NUMBER};

type Ceilings = &'static [(ApiKey, i16)];

/// The newest version of each API in Redpanda's handlers, as of December 2024.
const REDPANDA: Ceilings = &[
    (ApiKey::Produce, 7),
    (ApiKey::Fetch, 11),
    (ApiKey::ListOffsets, 4),
    (ApiKey::Metadata, 8),
    (ApiKey::OffsetCommit, 8),
    (ApiKey::OffsetFetch, 7),
    (ApiKey::FindCoordinator, 3),
    (ApiKey::JoinGroup, 6),
    (ApiKey::InitProducerId, 3),
    (ApiKey::AddPartitionsToTxn, 3),
    (ApiKey::EndTxn, 3),
    (ApiKey::TxnOffsetCommit, 3),
];

/// Event Hubs has offered Produce by topic id beside a Metadata too old to give ids.
const EVENT_HUBS: Ceilings = &[(ApiKey::Metadata, 9)];

/// Offers no version above the ceilings and no features, and hangs up on a version above them.
fn within(ceilings: Ceilings, call: &Call) -> Reply {
    let ceiling = |key: i16| ceilings.iter().find(|(api, _)| *api as i16 == key).map_or(i16::MAX, |(_, max)| *max);
    match call.api {
        ApiKey::ApiVersions => call.forward_and(|response: &mut ApiVersionsResponse| {
            response.api_keys.iter_mut().for_each(|api| api.max_version = api.max_version.min(ceiling(api.api_key)));
            response.supported_features.clear();
            response.finalized_features.clear();
        }),
        api if call.version > ceiling(api as i16) => Reply::HangUp,
        _ => call.forward(),
    }
}

fn like_event_hubs(call: &mut Call) -> Reply {
    match call.api {
        ApiKey::ApiVersions if call.version >= 4 => Reply::HangUp,
        ApiKey::Metadata if call.version <= 9 => call.forward_and(|response: &mut MetadataResponse| {
            response.topics.iter_mut().flat_map(|topic| &mut topic.partitions).for_each(|each| each.leader_epoch = -1);
        }),
        _ => within(EVENT_HUBS, call),
    }
}

/// Creates a target, copies every codec, dead-letters a record, and resumes, in both delivery modes.
fn check_the_whole_job(source: &Kafka, target: &Kafka, proxy: Option<&Proxy>) {
    for delivery in ["at_least_once", "exactly_once"] {
        let scene = Scene::bare_between(source, target);
        let config = scene.config().with(&format!("delivery = '{delivery}'")).when(EVERY_NUMBER);
        let config = proxy.map_or_else(|| config.clone(), |proxy| config.via("source", proxy));
        let records = numbered(0..600, 2);
        scene.source.create(2, &[("retention.ms", "123456789")]).write([Record::new("key", "not JSON")]);
        for (part, codec) in records.chunks(100).zip(CODECS) {
            scene.source.writer(&[("compression.type", codec)]).write(part);
        }

        config.run_to_end().exits(3);
        scene.start_after(&records[500..], &config).stop().exits(0);

        assert_same(&scene.target.read(), &records);
        assert_eq!(scene.target.setting("retention.ms"), "123456789");
        assert_eq!(scene.letters.read().iter().map(Record::text).collect::<Vec<_>>(), ["not JSON"]);
    }
}

fn check_release(version: Version) {
    let old = Kafka::start(Options::default().version(version));
    check_the_whole_job(&old, &old, None);
    check_the_whole_job(&old, Kafka::target(), None);
    check_the_whole_job(Kafka::source(), &old, None);
}

#[test]
fn kafka_2_8_works_as_source_and_target() {
    check_release(Version::V2_8_2);
}

#[test]
fn kafka_3_9_works_as_source_and_target() {
    check_release(Version::V3_9_2);
}

#[test]
fn redpandas_version_ceilings_are_enough() {
    let proxy = Proxy::to(Kafka::source());
    proxy.intercept(|call| within(REDPANDA, call));

    check_the_whole_job(Kafka::source(), Kafka::source(), Some(&proxy));

    assert_eq!(proxy.versions(ApiKey::Produce), BTreeSet::from([7]));
    assert!(REDPANDA.iter().all(|(api, max)| proxy.versions(*api).last() <= Some(max)));
}

#[test]
fn refused_records_are_found_although_the_broker_does_not_name_them() {
    let (scene, proxy) = (Scene::bare(), Proxy::to(Kafka::target()));
    proxy.intercept(|call| within(REDPANDA, call));

    check_that_refused_records_are_isolated(&scene, &scene.config().via("target", &proxy));
}

#[test]
fn event_hubs_quirks_are_tolerated() {
    let proxy = Proxy::to(Kafka::source());
    proxy.intercept(like_event_hubs);

    check_the_whole_job(Kafka::source(), Kafka::source(), Some(&proxy));

    assert!(proxy.versions(ApiKey::Produce).last() < Some(&13) && proxy.versions(ApiKey::Fetch).last() < Some(&13));
}

/// Copies one batch in each codec to a target that refuses all but gzip, and returns the codecs that it was offered.
fn copy_to_a_target_of_gzip_alone(settings: &str) -> BTreeSet<&'static str> {
    let (scene, proxy) = (Scene::new(1), Proxy::to(Kafka::target()));
    let records = numbered(0..500, 1);
    records.chunks(100).zip(CODECS).for_each(|(batch, codec)| scene.source.write_batch(batch, codec));
    let (offer, offered) = std::sync::mpsc::channel();
    proxy.on(ApiKey::Produce, move |call| {
        let mut request: kafka_protocol::messages::ProduceRequest = call.request();
        let codec = Batch(request.topic_data[0].partition_data[0].records.take().unwrap()).codec();
        offer.send(codec).unwrap();
        match codec {
            "none" | "gzip" => call.forward(),
            _ => call.refuse_produce(ResponseError::UnsupportedCompressionType),
        }
    });

    scene.config().via("target", &proxy).with(settings).run_to_end().exits(0);

    scene.assert_delivered(&records);
    offered.try_iter().collect()
}

#[test]
fn a_target_is_sent_only_the_codecs_that_the_config_lists() {
    let offered = copy_to_a_target_of_gzip_alone("clusters.target.codecs = ['gzip']");
    assert!(offered.is_subset(&BTreeSet::from(["none", "gzip"])), "{offered:?}");
}

#[test]
fn a_batch_that_is_refused_for_its_codec_is_sent_again_in_another() {
    assert!(copy_to_a_target_of_gzip_alone("").len() > 2);
}

#[test]
fn brokers_may_be_replaced_by_others_at_new_addresses_and_versions() {
    let scene = Scene::new(2);
    let mut proxies = [Kafka::source(), Kafka::target()].map(Proxy::to);
    let mut weir = scene.config().via("source", &proxies[0]).via("target", &proxies[1]).start();

    let records = scene.source.feed(|| {
        scene.advance(&mut weir);
        for proxy in &mut proxies {
            proxy.intercept(|call| within(REDPANDA, call));
            proxy.readdress();
        }
        let written = scene.source.written();
        weir.until("later records", || scene.group.progress() > written + 500);
    });

    scene.finish(weir);
    scene.assert_delivered(&records);
}

#[test]
fn another_cluster_at_the_targets_address_is_refused() {
    let (scene, proxy) = (Scene::new(1), Proxy::to(Kafka::target()));
    let records = numbered(0..200, 1);
    let impostor = Kafka::with_original_transactions().topic(&scene.target.name);
    impostor.create(1, &[]);
    let config = scene.config().via("target", &proxy).with("engine.drain_timeout = '2s'");
    let weir = scene.start_after(&records[..100], &config);

    proxy.redirect(impostor.kafka);
    scene.source.write(&records[100..]);

    weir.wait().exits(1).logs("cluster");
    assert_eq!((impostor.written(), scene.group.progress()), (0, 100));
}

#[test]
fn the_death_of_a_broker_that_leads_and_coordinates_transactions_costs_nothing() {
    let trio = Trio::take();
    let scene = Scene::between(&trio, &trio, 3);
    let mut weir = scene.config().exactly_once().with("engine.drain_timeout = '100s'").start();

    let records = scene.source.feed(|| {
        scene.advance(&mut weir);
        trio.kill(trio.topic("__transaction_state").leader(0)).unwrap();
        scene.advance(&mut weir);
        scene.advance(&mut weir);
    });

    scene.finish(weir);
    scene.assert_delivered(&records);
}
