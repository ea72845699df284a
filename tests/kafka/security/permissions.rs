//! What Weir needs of Kafka's ACLs, and what it does without them.

use std::time::Duration;

use local_kafka::Tool;
use weir_tests::{Config, Scene, Weir, eventually, until_still};

use super::broker::{LOGIN, Secured};
use super::rotation::under_load;
use super::{assert_check_names, assert_copies};

/// A user who starts with no permission.
struct User {
    name: &'static str,
    scene: Scene<'static>,
    config: Config,
}

impl User {
    fn new(name: &'static str) -> Self {
        let broker = Secured::shared();
        let scene = broker.scene();
        scene.letters.create(1, &[]);
        let config = broker.config(&scene, LOGIN, &broker.login("plain", name)).with("retry.attempts = 10");
        Self { name, scene, config }
    }

    fn change(&self, change: &str, rule: &str) {
        let arguments = format!("{change} --force --allow-principal User:{} --operation {rule}", self.name);
        Secured::shared().kafka.tool(Tool::Acls, arguments.split(' ')).unwrap();
    }

    fn reading(&self) -> String {
        format!("Read --topic {} --group {}", self.scene.source.name, self.scene.name)
    }

    fn writing(&self) -> String {
        format!("Write --topic {} --topic {}", self.scene.target.name, self.scene.letters.name)
    }

    fn pass_check(&self) {
        eventually("the check to pass", || Weir::spawn("check", &self.config, &["--connect"]).wait().status.success());
    }
}

#[test]
fn check_names_each_missing_permission_and_those_it_names_are_enough() {
    let user = User::new("newcomer");
    let Scene { name, source, target, letters, .. } = &user.scene;
    let (source, target, letters) = (&source.name, &target.name, &letters.name);
    assert_check_names(&user.config, &format!("on topic {source:?}"));

    user.change("--add", &format!("Describe --topic {source} --topic {target} --topic {letters}"));
    for (operation, kind, resource) in
        [("Read", "topic", source), ("Read", "group", name), ("Write", "topic", target), ("Write", "topic", letters)]
    {
        assert_check_names(&user.config, &format!("grant {operation} on {kind} {resource:?}"));
        user.change("--add", &format!("{operation} --{kind} {resource}"));
    }
    user.pass_check();
    assert_copies(&user.scene, &user.config);
}

#[test]
fn exactly_once_also_needs_the_transactional_ids() {
    let mut user = User::new("transactor");
    user.config = user.config.exactly_once();
    user.change("--add", &user.reading());
    user.change("--add", &user.writing());
    assert_check_names(&user.config, "on transactional id");

    user.change(
        "--add",
        &format!("Write --transactional-id {}-shard- --resource-pattern-type prefixed", user.scene.name),
    );
    user.pass_check();
    assert_copies(&user.scene, &user.config);
}

#[test]
fn a_permission_that_is_revoked_and_restored_costs_nothing() {
    let user = User::new("revoked");
    let (scene, reading, writing) = (&user.scene, user.reading(), user.writing());
    user.change("--add", &reading);
    user.change("--add", &writing);
    under_load(scene, &user.config, |weir| {
        for (rule, topic) in [(&writing, &scene.target.name), (&reading, &scene.source.name)] {
            user.change("--remove", rule);
            weir.until_logged(&format!("on topic {topic:?}"));
            until_still("the copy to stop", Duration::from_secs(2), || scene.target.written());
            let written = scene.target.written();
            user.change("--add", rule);
            weir.until("the copy to resume", || scene.target.written() > written);
        }
    });
}
