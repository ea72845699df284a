//! StreamForge configs, as the `weir` binary imports and runs them.

mod caches;
mod command;
mod envelope;
mod filters;
mod transforms;

use std::fs::File;
use std::process::Command;

use serde_json::{Value, json};

struct Ran {
    status: i32,
    output: String,
    errors: String,
}

/// Runs `weir COMMAND FILE [OPTION…]` on a file of this name and text.
fn weir(arguments: &[&str], file_name: &str, text: &str, input: &str) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    let (file, input_file) = (folder.path().join(file_name), folder.path().join("input"));
    std::fs::write(&file, text).unwrap();
    std::fs::write(&input_file, input).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_weir"));
    command.arg(arguments[0]).arg(file).args(&arguments[1..]).stdin(File::open(input_file).unwrap());
    let done = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { status: done.status.code().unwrap(), output: text(done.stdout), errors: text(done.stderr) }
}

fn config(mut destination: Value) -> String {
    destination["output"] = json!("out");
    json!({"appid": "a", "bootstrap": "localhost:9092", "input": "in", "destinations": [destination]}).to_string()
}

/// What one destination makes of one record, given in `try`'s envelope shape: `None` if it is filtered out.
fn run(destination: &Value, record: &str) -> Option<Value> {
    let ran = weir(&["try", "--envelope"], "a.json", &config(destination.clone()), record);
    std::assert_matches!(ran.status, 0 | 3, "{destination}: {}", ran.errors);
    ran.output.lines().next().map(|line| serde_json::from_str(line).unwrap())
}

/// Asserts that each rule is refused under `key`, with a message that holds the text beside it.
fn assert_refused(key: &str, table: &[(&str, &str)]) {
    for (rule, reason) in table {
        let ran = weir(&["import"], "a.json", &config(json!({ key: rule })), "");
        assert_eq!((ran.status, ran.output.as_str()), (2, ""), "{rule}");
        let is_explained = ran.errors.contains(&format!("destinations[0].{key}: ")) && ran.errors.contains(reason);
        assert!(is_explained, "{rule}: {}", ran.errors);
    }
}

fn assert_notice(destination: Value, notice: &str) {
    let ran = weir(&["import"], "a.json", &config(destination), "");
    assert!(ran.errors.contains(notice) && ran.output.contains(notice), "{notice}: {}", ran.errors);
}
