//! The library's examples, run on real brokers.

use std::process::Command;

use weir_tests::{Config, Kafka, Record, Scene, assert_same, example_binary, numbered};

/// The example's standard output if it succeeds, or else its standard error.
fn run_example(name: &str, config: &Config, arguments: &[&str]) -> Result<String, String> {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("pipeline.toml");
    std::fs::write(&file, config.text()).unwrap();
    let output =
        Command::new("timeout").arg("120").arg(example_binary(name)).arg(file).args(arguments).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

fn for_sending(scene: &Scene) -> Config {
    let config = Config::default().with(include_str!("../../config/examples/library.toml"));
    config.with(&format!("name = {:?}", scene.name)).cluster("local", &Kafka::target().brokers())
}

#[test]
fn middleware_in_rust_runs_around_that_of_the_file() {
    let scene = Scene::new(1);
    let records = numbered(0..3, 1);
    scene.source.write([&records[..1], &[Record::new("", "{}").without_key()], &records[1..]].concat());
    let config = scene.config().with("middleware = [{ transform = 'drop when $n == 1' }]");

    assert_eq!(run_example("middleware", &config, &[]).unwrap(), "2 delivered, 1 bad\n");

    let serials = [(0, b"0"), (2, b"1")].map(|(n, serial)| records[n].clone().with_header("serial", Some(serial)));
    assert_same(&scene.target.read(), &serials);
    assert_eq!(scene.letters.read()[0].header("weir.error"), "the record has no key (middleware `needs-key`)");
}

#[test]
fn sent_records_pass_the_chain_and_are_acknowledged_in_order() {
    let scene = Scene::bare();

    let output = run_example("send", &for_sending(&scene), &[&scene.target.name]).unwrap();

    let refusal = "order 0 was refused: the record does not meet `$total >= 0` (middleware `contract`)";
    assert_eq!(output, format!("{refusal}\n1000 orders were acknowledged\n"));
    let order = |id: u32| Record::new(id.to_string(), format!(r#"{{"id":{id},"total":25}}"#));
    let expected: Vec<_> = (1..=1000).map(|id| order(id).with_header("shop", Some(b"north")).at(0)).collect();
    assert_same(&scene.target.read().into_iter().map(|record| record.at(0)).collect::<Vec<_>>(), &expected);
}

#[test]
fn sent_records_are_serialised_and_spread_by_middleware() {
    let scene = Scene::bare();
    scene.target.create(7, &[]);
    let config = for_sending(&scene).with("middleware = [{ serialize = 'messagepack', partitioner = 'round_robin' }]");

    run_example("send", &config, &[&scene.target.name]).unwrap();

    assert_eq!(scene.target.ends(), [143; 7]);
    assert!(scene.target.read().iter().any(|record| record.value.as_deref() == Some(b"\x82\xa2id\x00\xa5total\xfb")));
}

#[test]
fn a_send_that_cannot_succeed_says_why() {
    let scene = Scene::bare();
    let config = for_sending(&scene);
    let failure = |config: &Config, topic: &str| run_example("send", config, &[topic]).unwrap_err();

    assert!(failure(&config.with("library.create_topic = false"), &scene.target.name).contains("Rejected"));
    assert!(!scene.target.exists());
    assert!(failure(&config, "no such/name").contains("kind: Topic"));
    assert!(failure(&scene.config(), "any").contains("add a `[library]` table"));
    let closed = local_kafka::Port::free().unwrap();
    let unreachable = config.cluster("local", &[closed.address()]).with("retry.attempts = 1");
    assert!(failure(&unreachable, "any").contains("kind: Cluster"));
}
