//! Sources that lose records under Weir's position, and topics that are deleted and made again.

use weir_tests::{Kafka, Proxy, Scene, Topic, Trio, eventually, numbered};

const RESUME: &str = "source.on_gap = 'resume'";

fn recreate(topic: &Topic) {
    topic.delete();
    topic.create(1, &[]);
}

#[test]
fn records_lost_to_retention_halt_the_pipeline_until_it_is_told_to_resume() {
    let scene = Scene::new(1);
    let records = numbered(0..400, 1);
    scene.start_after(&records[..123], &scene.config()).stop().exits(0);
    scene.source.write(&records[123..321]);
    scene.source.configure(&[("retention.ms", "1")]);
    eventually("retention", || scene.source.starts() == [321]);
    scene.source.configure(&[("retention.ms", "-1")]);
    scene.source.write(&records[321..]);

    scene.config().run(&[]).exits(1).logs_number(&scene.source.name, 123).logs("on_gap");
    assert_eq!(scene.group.committed(), [Some(123)]);

    scene.config().with(RESUME).run_to_end().exits(0).logs("123").logs("321");
    scene.assert_delivered(&[&records[..123], &records[321..]].concat());
}

#[test]
fn a_position_past_the_end_is_a_gap() {
    let scene = Scene::new(1);
    let records = numbered(0..100, 1);
    scene.source.write(&records);
    scene.group.reset_to(4321);

    scene.config().run_to_end().exits(1).logs_number(&scene.source.name, 4321);

    scene.config().with(RESUME).run_to_end().exits(0);
    scene.assert_delivered(&records);
}

#[test]
fn a_source_that_is_recreated_under_a_running_pipeline_is_a_gap() {
    for on_gap in ["halt", "resume"] {
        let (scene, proxy) = (Scene::new(1), Proxy::to(Kafka::source()));
        let records = numbered(0..400, 1);
        let config = scene.config().via("source", &proxy).with(&format!("source.on_gap = '{on_gap}'"));
        let weir = scene.start_after(&records[..100], &config);

        // By the time that Weir looks again, its old position is inside the new log.
        proxy.go_down();
        recreate(&scene.source);
        scene.source.write(&records[100..]);
        proxy.heal();

        if on_gap == "halt" {
            weir.wait().exits(1).logs(&scene.source.name);
            scene.assert_delivered(&records[..100]);
            assert_eq!(scene.group.progress(), 0, "the old position was committed for the new topic");
        } else {
            scene.finish(weir);
            scene.assert_delivered(&records);
        }
    }
}

#[test]
fn topics_that_are_recreated_between_runs_count_as_new() {
    for delivery in ["at_least_once", "exactly_once"] {
        let scene = Scene::new(1);
        let records = numbered(0..400, 1);
        let config = scene.config().with(&format!("delivery = '{delivery}'"));
        scene.start_after(&records[..100], &config).stop().exits(0);

        recreate(&scene.source);
        recreate(&scene.target);
        scene.source.write(&records[100..]);

        config.run_to_end().exits(0);
        scene.assert_delivered(&records[100..]);
    }
}

#[test]
fn a_target_that_is_recreated_under_a_running_pipeline_gets_what_follows() {
    let (scene, proxy) = (Scene::new(1), Proxy::to(Kafka::target()));
    let records = numbered(0..400, 1);
    let weir = scene.start_after(&records[..100], &scene.config().via("target", &proxy));

    proxy.go_down();
    recreate(&scene.target);
    proxy.heal();
    scene.source.write(&records[100..]);

    scene.finish(weir);
    scene.assert_delivered(&records[100..]);
}

#[test]
fn offsets_rewritten_after_an_unclean_election_are_reported_and_not_skipped() {
    let trio = Trio::take();
    let (scene, proxy) = (Scene::bare_between(&trio, Kafka::target()), Proxy::to(&trio));
    let records = numbered(0..600, 1);
    let settings = [("min.insync.replicas", "1"), ("unclean.leader.election.enable", "true")];
    scene.source.create_on(&[&[1, 2]], &settings).write(&records[..100]);
    trio.stop(2).unwrap();
    let weir = scene.start_after(&records[100..234], &scene.config().via("source", &proxy));

    // Node 2 takes over with only the first 100 records, and its log grows past Weir's position.
    proxy.go_down();
    trio.kill(1).unwrap();
    trio.restart(2).unwrap();
    eventually("the unclean election", || scene.source.leader(0) == 2);
    scene.source.write(&records[234..]);
    proxy.heal();

    weir.wait().exits(1).logs_number(&scene.source.name, 100).logs("233");
    scene.config().run_to_end().exits(1).logs_number(&scene.source.name, 100).logs("233");
    scene.assert_delivered(&records[..234]);
    scene.config().with(RESUME).run_to_end().exits(0);
    scene.assert_delivered_at_least_once(&records);
}
