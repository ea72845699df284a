//! The manual's reference is the functions' own declarations, and every example in it is true.

use std::fs;

use weir_dsl::functions::{FAMILIES, reference};

use crate::harness::{check_expressions, record, route, run};

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/DSL_SPEC.md");
const START: &str = "<!-- The tables are written by `UPDATE_DOCS=1 cargo test -p weir-dsl --test rules manual`. -->\n";

fn page() -> String {
    fs::read_to_string(PATH).unwrap()
}

#[test]
fn every_function_gives_what_its_examples_say() {
    let examples = FAMILIES.iter().flat_map(|family| family.functions).flat_map(|function| function.examples);
    check_expressions("{}", &examples.copied().collect::<Vec<_>>());
}

#[test]
fn the_reference_is_current() {
    let page = page();
    let (before, rest) = page.split_once(START).unwrap();
    let current = format!("{before}{START}{}{}", reference(), &rest[rest.find("\n## ").unwrap()..]);
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(PATH, &current).unwrap();
    }
    assert!(self::page() == current, "the reference is stale: run this test with UPDATE_DOCS=1");
}

#[test]
fn the_transforms_do_what_their_comments_say() {
    let page = page();
    let blocks: Vec<_> = page.split("```weir\n").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect();
    assert!(!blocks.is_empty());
    for block in blocks {
        let comment = |label| block.lines().find_map(|line| line.strip_prefix(label)).unwrap().trim();
        assert_eq!(run(route("", block), &record(comment("# in:"))), comment("# out:"));
    }
}
