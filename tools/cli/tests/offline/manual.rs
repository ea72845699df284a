//! Runs the example configs, and the commands that the manual shows.

use std::fs;
use std::path::Path;

use crate::{Folder, Run, WEIR};

const REFERENCE: &str = include_str!("../../../../docs/CONFIG_REFERENCE.md");
const EXAMPLES: &str = include_str!("../../../../docs/EXAMPLES.md");

/// The name and text of each example.
fn examples() -> Vec<(String, String)> {
    let entries =
        fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../config/examples")).unwrap().map(Result::unwrap);
    let named = entries.map(|entry| (entry.file_name().into_string().unwrap(), entry.path()));
    named
        .filter(|(name, _)| name.ends_with(".toml"))
        .map(|(name, path)| (name, fs::read_to_string(path).unwrap()))
        .collect()
}

fn example_folder() -> Folder {
    examples().into_iter().fold(Folder::new(), |folder, (name, text)| folder.with(&name, text))
}

fn blocks<'a>(page: &'a str, opening: &'a str) -> impl Iterator<Item = &'a str> {
    page.split(opening).skip(1).map(|rest| rest.split_once("```").unwrap().0)
}

#[test]
fn every_example_passes_check_and_its_tests_without_a_warning() {
    let folder = example_folder();
    for (name, _) in examples() {
        assert!(EXAMPLES.contains(&format!("(../config/examples/{name})")), "{name} is not in the manual");
        for command in ["check", "test"] {
            let run = Run::of(folder.command(WEIR).args([command, &name]).env("PII_KEY", "example")).exits(0);
            assert_eq!(run.stderr, "", "{command} {name}");
        }
    }
}

#[test]
fn excerpts_come_from_the_examples() {
    let examples = examples();
    for excerpt in blocks(EXAMPLES, "```toml\n") {
        assert!(examples.iter().any(|(_, text)| text.contains(excerpt)), "{excerpt}");
    }
}

#[test]
fn commands_print_what_the_manual_shows() {
    let folder = example_folder();
    let path = format!("{}:{}", Path::new(WEIR).parent().unwrap().display(), std::env::var("PATH").unwrap());
    for transcript in [REFERENCE, EXAMPLES].into_iter().flat_map(|page| blocks(page, "```console\n")) {
        let replay = transcript.lines().filter_map(|line| line.strip_prefix("$ ")).map(|command| {
            let run = Run::of(folder.command("sh").args(["-c", &format!("exec 2>&1; {command}")]).env("PATH", &path));
            format!("$ {command}\n{}", run.stdout)
        });
        assert_eq!(replay.collect::<String>(), transcript);
    }
}
