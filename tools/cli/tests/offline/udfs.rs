//! `[udfs.NAME]` on real guests, through `weir try` and `weir check`.

use std::fs;
use std::process::Command;
use std::sync::LazyLock;

use crate::{Folder, HEAD, Run};

static GUESTS: LazyLock<String> = LazyLock::new(|| {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../guests");
    Run::of(&mut Command::new(script)).exits(0).stdout.trim().to_owned()
});

fn digest(folder: &Folder, file: &str) -> String {
    Run::of(folder.command("sha256sum").arg(file)).exits(0).stdout[..64].to_owned()
}

fn with_guest(guest: &str) -> Folder {
    Folder::new().with("f.wasm", fs::read(format!("{}/{guest}.wasm", *GUESTS)).unwrap())
}

/// Declares the folder's `f.wasm` as `f` with `keys`, for one route with `rules`.
fn configure(folder: Folder, keys: &str, rules: &str) -> Folder {
    let udf = format!("[udfs.f]\npath = 'f.wasm'\nsha256 = '{}'\n{keys}", digest(&folder, "f.wasm"));
    folder.with("weir.toml", format!("{HEAD}[[routes]]\ntopic = 'out'\n{rules}\n{udf}"))
}

/// What `weir try --envelope` prints for each of `inputs`, which must each give one line.
fn lines(folder: &Folder, inputs: &[&str]) -> Vec<String> {
    let run = folder.feed(&["try", "--envelope", "weir.toml"], inputs.join("\n"));
    assert_eq!(run.stdout.lines().count(), inputs.len(), "{}{}", run.stdout, run.stderr);
    assert!(!run.stdout.contains("private") && !run.stderr.contains("private"));
    run.stdout.lines().map(|line| line.replace(r#""route":"out","topic":"out","#, "")).collect()
}

fn assert_lines(folder: &Folder, cases: &[(&str, &str)]) {
    let inputs: Vec<_> = cases.iter().map(|(input, _)| *input).collect();
    for (line, (_, expected)) in lines(folder, &inputs).iter().zip(cases) {
        assert!(line.contains(expected), "{expected} is not in {line}");
    }
}

const SET_VALUE: &str = r#"transform = "set $ = udf('f')""#;

#[test]
fn whatever_a_guest_does_costs_one_record_and_leaves_nothing_behind() {
    let large = format!(r#"{{"value": "{}"}}"#, "x".repeat(1 << 20));
    let folder = configure(with_guest("obedient"), "world = 'value'", SET_VALUE);
    assert_lines(
        &folder,
        &[
            (r#"{"value": "spin"}"#, "ran past its `timeout`"),
            (r#"{"value": "trap"}"#, "the function trapped, in `set $ = udf('f')`"),
            (r#"{"value": "recurse"}"#, "more than its `stack`"),
            (r#"{"value": "hoard"}"#, "more than its `memory`"),
            (r#"{"value": "flood"}"#, "larger than its `max_output`"),
            (&large, "larger than the function's `max_input`"),
            (r#"{"value": "reject"}"#, "returned the error `rejected`"),
            (r#"{"value": "garble"}"#, "the function's value is not JSON"),
            (r#"{"value": "count"}"#, r#""value":1"#),
            (r#"{"value": "count"}"#, r#""value":1"#),
            (r#"{"value": "snoop"}"#, r#""value":0"#),
            (r#"{"value": "snoop"}"#, r#""value":0"#),
            (r#"{"value": {"wrap": 1.50}}"#, r#""value":[{"wrap": 1.50}]"#),
        ],
    );
}

#[test]
fn limits_may_be_raised_and_lowered() {
    let keys = "world = 'value'\nstack = '16MiB'\nmemory = '256MiB'\nmax_output = '9B'\ntimeout = '60s'";
    assert_lines(
        &configure(with_guest("obedient"), keys, SET_VALUE),
        &[
            (r#"{"value": "recurse"}"#, "more than its `stack`"),
            // It got its memory, and returned nothing.
            (r#"{"value": "hoard"}"#, "the function's value is not JSON"),
            (r#"{"value": "1234567"}"#, r#""value":"1234567""#),
            (r#"{"value": "12345678"}"#, "larger than its `max_output`"),
        ],
    );
}

#[test]
fn a_filter_sees_the_envelope_and_lets_tombstones_by() {
    let folder = configure(with_guest("obedient"), "world = 'Filter'", r#"when = "udf('f')""#);
    let input = r#"{"key": "a", "value": "keep"}
        {"key": "b", "value": 1}
        {"key": "c", "value": 1, "headers": [["keep", null]]}
        {"key": "d"}"#;
    let run = folder.feed(&["try", "--envelope", "weir.toml"], input).exits(0);
    let keys: Vec<_> = run.stdout.lines().map(|line| &line.split_once(r#""key":""#).unwrap().1[..1]).collect();
    assert_eq!(keys, ["a", "c", "d"]);
}

#[test]
fn an_envelope_keeps_the_bytes_of_what_comes_back_unchanged() {
    let odd = r#""headers":[["a",null],["a",""],[{"base64":"/w=="},"x"]]"#;
    let folder = configure(with_guest("obedient"), "world = 'envelope'", r#"transform = "remove $x; udf('f')""#);
    assert_lines(
        &folder,
        &[
            (
                &format!(r#"{{"key":"text","value":{{"n":1.0 }},{odd}}}"#),
                &format!(r#""key":"text","value":{{"n":1.0 }},{odd}"#),
            ),
            (r#"{"key": "\"json\"", "value": {"x":1,"wrap":2}}"#, r#""key":"\"json\"","value":[{"wrap":2}]"#),
            (r#"{"key_base64": "/w==", "value": {}}"#, r#""key_base64":"/w==""#),
            (
                r#"{"key":"k","value":{"stamp":1},"headers":[["a",null]],"timestamp":5,"source":{"partition":2,"offset":7}}"#,
                r#""key":"café","value":{"stamp":1},"headers":[["a",null],["from","orders/2/7"],["key","\"k\""]],"timestamp":6"#,
            ),
            (
                r#"{"key":"k","value":{"strip":1},"headers":[["a","b"]],"timestamp":5}"#,
                r#"{"value":{"strip":1},"timestamp":5"#,
            ),
            (r#"{"key": "gone"}"#, r#"{"key":"gone""#),
        ],
    );
}

#[test]
fn pass_sends_the_record_when_a_udf_alone_fails() {
    let folder = configure(with_guest("obedient"), "world = 'value'", &format!("on_error = 'pass'\n{SET_VALUE}"));
    assert_lines(&folder, &[(r#"{"value": "trap"}"#, r#""value":"trap""#)]);
}

#[test]
fn a_file_that_is_not_what_the_config_says_is_refused_before_any_connection() {
    let refused = |folder: Folder, keys: &str, cause: &str| {
        configure(folder, keys, "").run(&["run", "weir.toml"]).is_refused(cause);
    };
    let bytes = |content: &[u8]| Folder::new().with("f.wasm", content);
    refused(with_guest("importing"), "world = 'filter'", "imports `now`");
    refused(with_guest("nothing"), "world = 'value'", "does not export `transform`");
    refused(with_guest("nothing"), "world = 'filter'\nmemory = '64KiB'", "cannot be loaded");
    refused(with_guest("nothing"), "world = 'filter'\nmax_file = '1KiB'", "`max_file`");
    refused(bytes(b""), "world = 'filter'", "is not WebAssembly");
    refused(bytes(b"\0asm\x01\0\0\0"), "world = 'filter'", "a core module");
    refused(bytes(b"\0asm\x0d\0\x01\0\x01\xff"), "world = 'filter'", "cannot be loaded");

    let swapped = configure(bytes(b"pinned"), "world = 'filter'", "").with("f.wasm", "swapped");
    swapped.run(&["check", "weir.toml"]).is_refused("does not have this SHA-256");

    let linked = configure(bytes(b"outside"), "world = 'filter'\nroot = 'modules'", "");
    Run::of(linked.command("sh").args(["-c", "mkdir modules && ln -s ../f.wasm modules"])).exits(0);
    linked.run(&["check", "weir.toml"]).is_refused("outside `root`");
}

#[test]
fn a_streamforge_file_runs_its_modules() {
    let folder = with_guest("obedient");
    let module =
        |world| format!("{{name: {world}, path: f.wasm, sha256: '{}', world: {world}}}", digest(&folder, "f.wasm"));
    let modules = ["filter", "value_transform", "envelope_transform"].map(module).join(", ");
    let config = format!(
        "appid: a\nbootstrap: localhost:9092\ninput: in\noutput: out\nkey_transform: /0/id
wasm: {{module_root: ., runtime: {{max_execution_ms: 1000}}, modules: [{modules}]}}
udfs: {{filter: filter, value_transform: value_transform, envelope_transform: envelope_transform}}"
    );
    let run = folder.with("old.yaml", config).feed(&["try", "old.yaml"], "{\"id\":7,\"keep\":\"wrap\"}\n{}").exits(0);
    assert_eq!(
        run.stdout,
        "{\"route\":\"out\",\"topic\":\"out\",\"key\":\"7\",\"value\":[[{\"id\":7,\"keep\":\"wrap\"}]]}\n"
    );
}

#[test]
fn the_manuals_example_gives_what_it_shows() {
    const PAGE: &str = include_str!("../../../../docs/WEBASSEMBLY.md");
    let folder = with_guest("mask_cards");
    let tables = crate::manual::blocks(PAGE, "```toml\n").next().unwrap().replace("mask_cards.wasm", "f.wasm");
    let config = format!("{HEAD}{}", tables.replace("${MASK_CARDS_SHA256}", &digest(&folder, "f.wasm")));
    crate::manual::replay(PAGE, &folder.with("pipeline.toml", config));
}
