use std::sync::Arc;

use fastrand::Rng;
use weir_dsl::json::{Change, EditError, Editor, Kind, Paths, Scanner, Step};

use crate::agreement::check_edits;
use crate::generate::document;

/// Steps are split by `/`: `*` is every element, `#2` an index, `~name` any depth, and the rest are a pointer's.
fn steps(path: &str) -> Vec<Step> {
    let step = |step: &str| match step.split_at(1) {
        ("*", _) => Step::Each,
        ("#", index) => Step::Index(index.parse().unwrap()),
        ("~", name) => Step::Anywhere(name.into()),
        _ => Step::Pointer(step.into()),
    };
    path.split_terminator('/').map(step).collect()
}

/// Runs statements such as `set a/b 1; remove c d; keep e`, with a limit of 100 bytes.
fn edit(text: &str, statements: &str) -> Result<String, EditError> {
    let mut paths = Paths::default();
    let statements: Vec<_> = statements.split("; ").map(|line| line.split(' ').collect::<Vec<_>>()).collect();
    let targets: Vec<Vec<_>> =
        statements.iter().map(|words| words[1..].iter().map(|path| paths.add(&steps(path))).collect()).collect();
    let paths = Arc::new(paths);
    let mut scanner = Scanner::new(paths.clone());
    scanner.scan(text.as_bytes()).unwrap();
    let (source, mut editor) = (scanner.document(text.as_bytes()), Editor::new(paths, 100));
    for (words, targets) in statements.iter().zip(targets) {
        match words[0] {
            "remove" => editor.remove(source, &targets),
            "keep" => editor.keep(source, &targets),
            _ => editor.set(source, targets[0], &[], |_, _, out| {
                out.extend(words[2].bytes());
                Ok(Change::Write)
            }),
        }?;
    }
    Ok(String::from_utf8(editor.finish(source)?.unwrap_or(text.as_bytes()).into()).unwrap())
}

#[track_caller]
fn check(text: &str, statements: &str, expected: &str) {
    assert_eq!(edit(text, statements).as_deref(), Ok(expected));
}

#[test]
fn random_statements_give_what_the_model_does() {
    for seed in 0..2500 {
        let random = &mut Rng::with_seed(seed);
        check_edits(document(random).as_bytes(), random);
    }
}

#[test]
fn an_edit_reaches_every_repeat_and_spelling() {
    check(r#"{"c":{"e":1},"c":{"e":2}}"#, "set c/e 0", r#"{"c":{"e":0},"c":{"e":0}}"#);
    check(r#"{"c":{"e":1},"\u0063":{}}"#, "remove c/e", r#"{"c":{},"\u0063":{}}"#);
    check(r#"{"e":1,"x":2,"\u0065":3,"e":4}"#, "remove e", r#"{"x":2}"#);
    check(r#"{"c":[{"e":1,"e":2}],"c":null}"#, "remove c/*/e", r#"{"c":[{}],"c":null}"#);
    check(r#"{"c":{"e":1,"k":1},"c":{"e":2}}"#, "keep c/k", r#"{"c":{"k":1},"c":{}}"#);
    check(r#"[{"p":{"p":1},"q":[{"\u0070":2}]}]"#, "set ~p 0", r#"[{"p":0,"q":[{"\u0070":0}]}]"#);
}

#[test]
fn what_is_not_named_keeps_its_bytes() {
    let text = "\u{feff} {\n  \"a\" : 1.50,\n  \"b\" : \"\\u00e9\",\n  \"c\" : 1E3\n}\n";
    check(text, "remove a", "\u{feff} {\n  \"b\" : \"\\u00e9\",\n  \"c\" : 1E3\n}\n");
    check(text, "remove c b", "\u{feff} {\n  \"a\" : 1.50\n}\n");
    check(text, "set b 2; set d 3", "\u{feff} {\n  \"a\" : 1.50,\n  \"b\" : 2,\n  \"c\" : 1E3,\"d\":3\n}\n");
}

#[test]
fn set_creates_missing_and_null_parents() {
    check(r#"{"a":null}"#, "set a/b/#0 1; set m/x 2; set m/y 3", r#"{"a":{"b":[1]},"m":{"x":2,"y":3}}"#);
    check(r#"[{},null]"#, "set */a 1; set #2 2", r#"[{"a":1},{"a":1},2]"#);
    check("{}", "set a/*/b 1; set ~c 2", "{}");
}

#[test]
fn edits_that_stay_clear_of_each_other_are_written_with_no_rescan() {
    // A rescan would refuse `?`, which is not JSON.
    let statements =
        "set a ?; set m/x/p 1; set n/q 2; set m/y 3; remove b; set m/x/r/s 4; set n/t 5; set c/#1 6; set m/x/r/u 7";
    let expected = r#"{"a":?,"n":{"q":2,"t":5},"c":[0,6],"m":{"x":{"p":1,"r":{"s":4,"u":7}},"y":3}}"#;
    check(r#"{"a":0,"b":0,"n":null,"c":[0,0]}"#, statements, expected);
    std::assert_matches!(edit("{}", "set a ?; set a 1"), Err(EditError::Invalid(_)));
}

#[test]
fn digits_in_a_pointer_index_an_array_or_name_a_member() {
    check(r#"{"a":[1,2],"b":{"1":3}}"#, "remove a/1 b/1; set c/0 4", r#"{"a":[1],"b":{},"c":{"0":4}}"#);
}

#[test]
fn statements_see_earlier_ones_and_one_remove_counts_once() {
    check("[1,2,3]", "remove #0; remove #1", "[2]");
    check("[1,2,3]", "remove #0 #1", "[3]");
    check(r#"{"a":1,"b":2}"#, r#"remove a; set a {"x":1,"y":2}; remove a/x"#, r#"{"b":2,"a":{"y":2}}"#);
}

#[test]
fn keep_leaves_only_its_paths_and_the_way_to_them() {
    let text = r#"{"a":{"id":1,"x":2},"b":[{"id":3},{"x":4}],"c":"secret"}"#;
    check(text, "keep b/*/id a/y", r#"{"a":{},"b":[{"id":3},{}]}"#);
    check(text, "keep ~id", r#"{"a":{"id":1},"b":[{"id":3}]}"#);
    assert_eq!(edit(r#""secret""#, "keep ~id"), Err(EditError::KeepsScalar { found: Kind::String }));
}

#[test]
fn an_edit_that_cannot_be_made_fails() {
    let wrong = Err(EditError::WrongShape { steps_taken: 1, needed: Kind::Object, found: Kind::String });
    for statement in ["set c/e 1", "remove c/e", "keep c/e"] {
        assert_eq!(edit(r#"{"c":"e=secret"}"#, statement), wrong);
        assert_eq!(edit(r#"{"c":"e=secret","c":{}}"#, statement), wrong);
    }
    assert_eq!(edit("[1]", "set #2 0"), Err(EditError::PastEnd { index: 2 }));
    assert_eq!(edit("[1]", "remove "), Err(EditError::RemovesRoot));
}

#[test]
fn a_value_may_not_grow_past_the_limit_but_may_shrink_above_it() {
    let text = format!("[{}1]", "1,".repeat(60));
    assert_eq!(edit(&text, "set * 22"), Err(EditError::TooLarge { bytes_max: 100 }));
    assert_eq!(edit(&text, "set #0 22"), Err(EditError::TooLarge { bytes_max: 100 }));
    assert_eq!(edit(&text, "remove #0").unwrap().len(), text.len() - 2);
}
