//! `check`, the small commands, and what all commands share.

use insta::assert_snapshot;

use crate::{Folder, Run, WEIR};

#[test]
fn check_prints_each_routes_plan() {
    let folder = Folder::with_config(
        r#"
[[routes]]
name = "copy"
topic = "copy.{source.topic}"
[[routes]]
topic = "live"
tombstones = "drop"
rate_limit = "2MiB/s"
[[routes]]
topic = "keyed"
when = "starts_with(key, 'eu-') and header('kind') == 'order'"
[[routes]]
name = "regions"
topic = "region.{$region}"
when = "$total >= 100"
[[routes]]
topic = "private"
on_error = "halt"
transform = '''
set key = key.id
remove $card, $items[*].cost
drop when $test == true
'''
"#,
    );
    let run = folder.run(&["check", "weir.toml"]).exits(0);
    assert_eq!(run.stderr, "");
    assert_snapshot!(run.stdout);
}

#[test]
fn every_command_refuses_a_bad_config_with_its_file_and_line() {
    let folder = Folder::with_config("[[routes]]\ntopic = 't'\nwhne = 'true'");
    for command in ["check", "try", "test"] {
        folder.run(&[command, "weir.toml"]).is_refused("--> weir.toml:6:1");
        folder.run(&[command, "absent.toml"]).is_refused("cannot read \"absent.toml\"");
    }
}

#[test]
fn check_fails_on_a_loop_as_run_does() {
    let run = Folder::with_config("[[routes]]\ntopic = 'refunds'").run(&["check", "weir.toml"]).exits(1);
    assert!(run.stderr.contains("route `refunds` would feed its own source"));
}

#[test]
fn a_streamforge_file_is_imported_on_the_way() {
    let yaml = "appid: n\nbootstrap: localhost:9092\ninput: a\noutput: b\nfilter: /total,>,5\nthreads: 4\n";
    let folder = Folder::new().with("old.YML", yaml).with("bad.yaml", yaml.replace("filter", "filtre"));
    let run = folder.feed(&["try", "old.YML"], "{\"total\":6}\n{\"total\":5}\n").exits(0);
    assert_eq!(run.stdout, "{\"route\":\"b\",\"topic\":\"b\",\"value\":{\"total\":6}}\n");
    assert!(run.stderr.contains("notice: threads"));
    folder.run(&["check", "bad.yaml"]).is_refused("filtre");
}

#[test]
fn the_starter_config_passes_check_and_its_tests() {
    let starter = Folder::new().run(&["init"]).exits(0).stdout;
    let folder = Folder::new().with("weir.toml", &starter);
    assert_eq!(folder.run(&["check", "weir.toml"]).exits(0).stderr, "");
    assert_eq!(folder.run(&["test", "weir.toml"]).exits(0).stderr, "");

    let is_setting = |line: &&str| line.starts_with('[') || line.split(' ').nth(1) == Some("=");
    let uncommented: Vec<_> =
        starter.lines().map(|line| line.strip_prefix("# ").filter(is_setting).unwrap_or(line)).collect();
    let folder = folder.with("weir.toml", uncommented.join("\n"));
    let run = Run::of(folder.command(WEIR).args(["check", "weir.toml"]).env("KAFKA_PASSWORD", "p")).exits(0);
    assert!(run.stdout.contains("orders.eu on analytics"));
}

#[test]
fn schema_completions_and_manual_pages() {
    let folder = Folder::new();
    assert_eq!(folder.run(&["schema"]).exits(0).stdout, include_str!("../../../../config/schema.json"));
    for shell in ["bash", "zsh", "fish"] {
        assert!(folder.run(&["completions", shell]).exits(0).stdout.contains("envelope"));
    }
    folder.run(&["man", "share/man1"]).exits(0);
    let page = |name: &str| std::fs::read_to_string(folder.0.path().join("share/man1").join(name)).unwrap();
    assert!(page("weir.1").contains("Exit status"));
    assert!(page("weir-try.1").contains(r"\-\-envelope"));
}

#[test]
fn a_malformed_log_setting_is_bad_usage() {
    let with = |name, value| Run::of(Folder::new().command(WEIR).arg("init").env(name, value));
    with("WEIR_LOG", "verbose").is_refused("WEIR_LOG must be");
    with("WEIR_LOG_FORMAT", "xml").is_refused("WEIR_LOG_FORMAT must be");
    with("WEIR_LOG", "WARN,weir_engine=debug").exits(0);
}

#[test]
fn a_closed_pipe_is_no_failure_and_a_full_disk_is_one() {
    let folder = Folder::with_config("[[routes]]\ntopic = 't'").with("input", "1\n");
    for arguments in [&["init"][..], &["completions", "bash"], &["check", "weir.toml"], &["try", "weir.toml"]] {
        let writing_to = |output: std::process::Stdio| {
            let input = std::fs::File::open(folder.0.path().join("input")).unwrap();
            Run::of(folder.command(WEIR).args(arguments).stdin(input).stdout(output))
        };
        let (_, closed) = std::io::pipe().unwrap();
        assert_eq!(writing_to(closed.into()).exits(0).stderr, "");
        let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
        assert!(writing_to(full.into()).exits(1).stderr.contains("cannot write to standard output"));
    }
}
