use std::process::Command;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::ApiKey;
use local_kafka::Port;
use rustix::process::Signal;
use weir_tests::{Config, Kafka, Proxy, Record, Redis, Scene, Weir, assert_same, numbered};

use super::{DEDUPLICATE, ENRICH, enriched, impatient, until_metric, until_outage};

fn cache(name: &str, redis: &Redis) -> String {
    format!("caches.{name} = {{ kind = 'redis', url = 'redis://{}' }}", redis.address())
}

/// Customer N has tier `tN`.
fn stage(partitions: i32, customers: u64) -> (Scene<'static>, Redis, Config) {
    let (scene, redis) = (Scene::new(partitions), Redis::start(&[]));
    let entries: String =
        (0..customers).map(|number| format!(r#" customers:{number} '{{"tier":"t{number}"}}'"#)).collect();
    assert_eq!(redis.run(&format!("MSET{entries}")), "OK");
    let config = scene.config().with(&cache("customers", &redis)).transform(ENRICH);
    (scene, redis, config)
}

fn all_enriched(records: &[Record]) -> Vec<Record> {
    records.iter().map(|record| enriched(record, &format!("t{}", record.number()))).collect()
}

#[test]
fn misses_go_out_together_and_every_route_keeps_its_order() {
    let (scene, redis, config) = stage(3, 9000);
    let (records, copy) = (numbered(0..10_000, 3), scene.beside_target("copy"));
    scene.source.writer(&[("compression.type", "lz4")]).write(&records);

    let mut weir = config.and_route("copy", "target", &copy.name).start();
    scene.catch_up(&mut weir);

    for (name, count) in
        [("cache_hits", 9000), ("cache_misses", 1000), ("records_consumed", 10_000), ("records_filtered", 0)]
    {
        until_metric(&mut weir, &format!("{name}_total"), count);
    }
    scene.finish(weir);
    scene.assert_delivered(&[&all_enriched(&records[..9000]), &records[9000..]].concat());
    assert_same(&copy.read(), &records);
    assert!(redis.calls("mget") <= 110, "a request for each batch at most");
}

#[test]
fn lookups_may_depend_on_each_other_on_a_loop_and_on_the_clock() {
    let (scene, redis, config) = stage(1, 3);
    redis.run("SET customers:t1 '\"linked\"'\nSET customers:2 'planted-4111'");
    let records = numbered(0..3, 1);
    scene.source.write(&records);
    let rule = "set $ = [lookup('customers', lookup('customers', $n).tier), lookup('customers', now()), \
                map([1, 9, 0], lookup('customers', .).tier)]";

    config.transform(rule).exactly_once().run_to_end().exits(3).never_shows("planted");

    let expected = [r#"[null,null,["t1","t0"]]"#, r#"["linked",null,["t1","t0"]]"#];
    assert_eq!(scene.target.read().iter().map(Record::text).collect::<Vec<_>>(), expected);
    assert!(scene.letters.read()[0].header("weir.error").contains("not JSON"));
}

#[test]
fn answers_larger_than_the_memory_budget_are_taken_a_few_at_a_time() {
    let (scene, redis, config) = stage(1, 1);
    let script = r#"for n = 0, 59 do redis.call("SET", "customers:" .. n, cjson.encode({tier = "t" .. n, pad = string.rep("x", 200000)})) end"#;
    redis.run(&format!("EVAL '{script}' 0"));
    let records = numbered(0..60, 1);
    scene.source.write(&records);

    config.with("engine.memory = '8MiB'").run_to_end().exits(0);

    scene.assert_delivered(&all_enriched(&records));
    assert!(redis.calls("mget") > 10);
}

#[test]
fn only_memory_in_front_spares_redis_a_second_question() {
    for (memory, second_tier) in [("", "changed"), ("caches.customers.memory.ttl = '1h'", "t0")] {
        let (scene, redis, config) = stage(1, 1);
        let records = numbered(0..2, 1);
        let weir = scene.start_after(&records, &config.with(memory));

        redis.run(r#"MSET customers:0 '{"tier":"changed"}' customers:1 '{"tier":"added"}'"#);
        scene.source.write(&records);

        scene.finish(weir);
        let [zero, one] = records.try_into().unwrap();
        scene.assert_delivered(&[
            enriched(&zero, "t0"),
            one.clone(),
            enriched(&zero, second_tier),
            enriched(&one, "added"),
        ]);
    }
}

#[test]
fn a_redis_that_is_down_or_silent_is_an_outage_and_no_miss() {
    let (scene, mut redis, config) = stage(2, 900);
    let config = impatient(&config).with("caches.customers.timeout = '2s'");
    let (records, config) =
        (numbered(0..900, 2), config.transform("set $tier = try(lookup('customers', $n).tier, 'none')"));
    let mut weir = scene.start_after(&records[..300], &config);

    redis.stop();
    scene.source.write(&records[300..600]);
    until_outage(&mut weir, "customers");
    assert_eq!(scene.group.progress(), 300);
    redis.restart();
    scene.catch_up(&mut weir);
    until_metric(&mut weir, "route_up", 1);

    redis.signal(Signal::STOP);
    scene.source.write(&records[600..]);
    until_outage(&mut weir, "customers");
    weir.stop().exits(0).logs("no answer within `timeout`");
    redis.signal(Signal::CONT);

    config.run_to_end().exits(0);
    scene.assert_delivered(&all_enriched(&records));
}

#[test]
fn on_outage_may_halt_or_write_letters() {
    let (scene, mut redis, config) = stage(1, 30);
    let (records, config) = (numbered(0..30, 1), impatient(&config).with("dlq.halt_after = 2"));
    let weir = scene.start_after(&records[..10], &config.route("on_outage = 'halt'"));
    redis.stop();
    scene.source.write(&records[10..20]);
    weir.wait().exits(1).logs("on_outage").logs("cache \"customers\"");
    config.run_to_end().exits(1).logs("cannot connect");
    redis.restart();

    let mut weir = config.route("on_outage = 'dlq'\non_error = 'pass'").start();
    scene.catch_up(&mut weir);
    redis.stop();
    scene.source.write(&records[20..]);
    scene.catch_up(&mut weir);
    until_metric(&mut weir, "route_up", 0);
    redis.restart();
    until_metric(&mut weir, "route_up", 1);
    scene.finish(weir);

    let letters = scene.letters.read();
    assert_eq!(letters.iter().map(|letter| letter.header("weir.error.kind")).collect::<Vec<_>>(), ["outage"; 10]);
    Weir::spawn("dlq replay", &config, &[]).wait().exits(0);
    assert_same(&scene.target.read(), &all_enriched(&records));
}

#[test]
fn a_put_is_seen_at_once_and_written_with_its_prefix_and_ttl() {
    let (scene, redis) = (Scene::new(1), Redis::start(&[]));
    let config = scene.config().with(&cache("seen", &redis)).with("caches.seen = { key_prefix = 'weir', ttl = '1h' }");
    let records = numbered(0..500, 1);
    let last = [Record::tombstone("key-7"), Record::new("key-8", "{}"), Record::new("bad", r#"{"n":"x"}"#)];
    scene.source.write(records.iter().flat_map(|record| [record, record]).chain(&last));
    let rule = "drop when lookup('seen', key) != null and not is_tombstone()\nput seen[key] = $n\nset $n = . + 0";

    config.transform(rule).run_to_end().exits(3);

    assert_same(&scene.target.read(), &[&records[..], &last[..1]].concat());
    assert_eq!(redis.run("DBSIZE\nGET weir:seen:key-499\nEXISTS weir:seen:key-7 weir:seen:bad"), "499\n499\n0");
    assert!((1..=3600).contains(&redis.run("TTL weir:seen:key-0").parse::<i64>().unwrap()));
}

#[test]
fn a_put_waits_for_its_record_and_the_commit_waits_for_the_put() {
    let (scene, redis, proxy) = (Scene::new(1), Redis::start(&[]), Proxy::to(Kafka::target()));
    let config =
        scene.config().via("target", &proxy).instance("only").with(&cache("seen", &redis)).transform(DEDUPLICATE);
    let records = numbered(0..200, 1);
    scene.source.write(&records);

    proxy.on(ApiKey::Produce, |call| call.refuse_produce(ResponseError::NotEnoughReplicas));
    let mut weir = config.start();
    weir.until("retries", || proxy.count(ApiKey::Produce) > 5);
    drop(weir);
    assert_eq!(redis.run("DBSIZE"), "0");

    proxy.heal();
    redis.run("CONFIG SET maxmemory 1");
    let mut weir = config.start();
    weir.until_logged("OOM");
    assert_eq!(scene.group.progress(), 0);
    redis.run("CONFIG SET maxmemory 0");
    scene.finish(weir);
    scene.assert_delivered(&records);
    assert_eq!(redis.run("DBSIZE"), "200");
}

#[test]
fn a_sample_reads_redis_and_writes_nothing_to_it() {
    let (scene, redis, config) = stage(1, 2);
    scene.source.write(numbered(0..2, 1));

    let config = config.transform(&format!("{ENRICH}\nput customers[key] = 1"));
    let sample = Weir::spawn("try", &config, &["--sample", "2"]).wait().exits(0);

    assert!(sample.output.contains(r#""tier":"t0""#) && sample.output.contains(r#""tier":"t1""#), "{}", sample.output);
    assert_eq!(redis.run("DBSIZE"), "2");
}

#[test]
fn tls_logins_and_databases() {
    let (scene, folder, port) = (Scene::new(1), tempfile::tempdir().unwrap(), Port::free().unwrap());
    let request = "req -x509 -noenc -newkey rsa:2048 -subj /CN=redis -keyout key -out certificate \
                   -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    assert!(Command::new("openssl").args(request.split(' ')).current_dir(&folder).output().unwrap().status.success());
    let [key, certificate] = ["key", "certificate"].map(|name| folder.path().join(name).display().to_string());
    let tls = format!(
        "--tls-port {} --tls-cert-file {certificate} --tls-key-file {key} --tls-auth-clients no",
        port.number()
    );
    let redis = Redis::start(&tls.split(' ').collect::<Vec<_>>());
    redis.run(
        "ACL SETUSER weir on >s3cret/4111 ~customers:* +mget +select\nSELECT 2\nSET customers:0 '{\"tier\":\"t0\"}'",
    );
    let records = numbered(0..1, 1);
    scene.source.write(&records);
    let untrusting = |password: &str| {
        let cache =
            format!("caches.customers = {{ kind = 'redis', url = 'rediss://weir:{password}@{}/2' }}", port.address());
        impatient(&scene.config()).with(&cache).transform(ENRICH)
    };
    let config = |password| untrusting(password).with(&format!("caches.customers.tls.ca_file = {certificate:?}"));

    untrusting("s3cret%2F4111").run_to_end().exits(1).logs("`tls.ca_file`");
    config("wr0ng").run_to_end().exits(1).logs("WRONGPASS").never_shows("wr0ng");
    config("s3cret%2F4111").with("caches.customers.key_prefix = 'other'").run_to_end().exits(1).logs("NOPERM");
    let checked = Weir::spawn("check", &config("s3cret%2F4111"), &["--connect"]).wait().exits(0).never_shows("s3cret");
    assert!(checked.output.contains("may read from Redis"), "{}", checked.output);
    config("s3cret%2F4111").run_to_end().exits(0).never_shows("s3cret");

    scene.assert_delivered(&all_enriched(&records));
}
