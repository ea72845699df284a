//! Runs the example configs, and the commands that the manual shows.

use std::fs;
use std::path::Path;

use crate::{Folder, Run, WEIR};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const REFERENCE: &str = include_str!("../../../../docs/CONFIG_REFERENCE.md");
const EXAMPLES: &str = include_str!("../../../../docs/EXAMPLES.md");
const MIDDLEWARE: &str = include_str!("../../../../docs/MIDDLEWARE.md");
const WINDOWS: &str = include_str!("../../../../docs/WINDOWS.md");

/// The name and text of each example.
fn examples() -> Vec<(String, String)> {
    let entries = fs::read_dir(Path::new(ROOT).join("config/examples")).unwrap().map(Result::unwrap);
    let named = entries.map(|entry| (entry.file_name().into_string().unwrap(), entry.path()));
    named
        .filter(|(name, _)| name.ends_with(".toml"))
        .map(|(name, path)| (name, fs::read_to_string(path).unwrap()))
        .collect()
}

fn example_folder() -> Folder {
    examples().into_iter().fold(Folder::new(), |folder, (name, text)| folder.with(&name, text))
}

pub fn blocks<'a>(page: &'a str, opening: &'a str) -> impl Iterator<Item = &'a str> {
    page.split(opening).skip(1).map(|rest| rest.split_once("```").unwrap().0)
}

#[test]
fn every_example_passes_check_and_its_tests_without_a_warning() {
    let folder = example_folder();
    for (name, _) in examples() {
        for command in ["check", "test"] {
            let run = Run::of(folder.command(WEIR).args([command, &name]).env("PII_KEY", "example")).exits(0);
            assert_eq!(run.stderr, "", "{command} {name}");
        }
    }
}

#[test]
fn excerpts_come_from_the_examples() {
    let examples = examples();
    for excerpt in [EXAMPLES, MIDDLEWARE, WINDOWS].into_iter().flat_map(|page| blocks(page, "```toml\n")) {
        assert!(examples.iter().any(|(_, text)| text.contains(excerpt)), "{excerpt}");
    }
}

#[test]
fn the_librarys_excerpts_come_from_its_examples() {
    let read = |path: &str| fs::read_to_string(Path::new(ROOT).join(path)).unwrap();
    let examples = read("engine/examples/middleware.rs") + &read("engine/examples/send.rs");
    for excerpt in blocks(&read("docs/LIBRARY.md"), "```rust\n") {
        assert!(examples.contains(excerpt), "{excerpt}");
    }
}

/// Runs the `$` lines of each transcript on `page`, which must print the lines that follow them.
pub fn replay(page: &str, folder: &Folder) {
    let path = format!("{}:{}", Path::new(WEIR).parent().unwrap().display(), std::env::var("PATH").unwrap());
    assert!(page.contains("```console\n"));
    for transcript in blocks(page, "```console\n") {
        let replay = transcript.lines().filter_map(|line| line.strip_prefix("$ ")).map(|command| {
            let run = Run::of(folder.command("sh").args(["-c", &format!("exec 2>&1; {command}")]).env("PATH", &path));
            format!("$ {command}\n{}", run.stdout)
        });
        assert_eq!(replay.collect::<String>(), transcript);
    }
}

#[test]
fn commands_print_what_the_manual_shows() {
    replay(REFERENCE, &Folder::new());
    replay(EXAMPLES, &example_folder());
    replay(MIDDLEWARE, &example_folder());
    replay(WINDOWS, &example_folder());
}

#[test]
fn the_readme_gives_what_it_shows() {
    let readme = fs::read_to_string(Path::new(ROOT).join("README.md")).unwrap();
    let folder = Folder::new().with("pipeline.toml", blocks(&readme, "```toml\n").next().unwrap());
    folder.run(&["check", "pipeline.toml"]).exits(0);
    replay(&readme, &folder);
}

#[test]
fn relative_links_lead_to_files() {
    let folders = ["", "docs", "tests", "perf", "benches"].map(|folder| Path::new(ROOT).join(folder));
    let files = folders.iter().flat_map(fs::read_dir).flatten().map(|entry| entry.unwrap().path());
    let mut broken = Vec::new();
    for page in files.filter(|file| file.extension().is_some_and(|extension| extension == "md")) {
        let text = fs::read_to_string(&page).unwrap();
        // Every second piece lies between backticks, and is code.
        let prose: String = text.split('`').step_by(2).collect();
        for link in prose.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next()) {
            if !link.contains("://") && !page.parent().unwrap().join(link).exists() {
                broken.push(format!("{}: {link}", page.strip_prefix(ROOT).unwrap().display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn the_page_on_caches_gives_what_it_shows() {
    const PAGE: &str = include_str!("../../../../docs/CACHES.md");
    replay(PAGE, &Folder::new());
    for tables in blocks(PAGE, "```toml\n") {
        let folder = Folder::with_config(tables);
        let run = Run::of(folder.command(WEIR).args(["check", "weir.toml"]).env("REDIS_URL", "redis://localhost"));
        assert_eq!(run.exits(0).stderr, "");
    }
}
