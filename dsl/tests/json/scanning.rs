use std::sync::Arc;

use fastrand::Rng;
use serde_json::Value;
use weir_dsl::json::{DEPTH_MAX, Fault, Level, Paths, ScanError, Scanner, Step, validate, write_string};

use crate::agreement::check_scan;
use crate::generate::{document, mutant};
use crate::model::{is_json, without_mark};

/// Checks texts against serde_json, with scanners that are reused as they are on a stream.
fn verdict_checker() -> impl FnMut(&[u8]) {
    let paths = Arc::new(Paths::default());
    let mut scanners: Vec<_> = Level::available().map(|level| Scanner::with_level(paths.clone(), level)).collect();
    move |text| {
        for scanner in &mut scanners {
            assert_eq!(scanner.scan(text).is_ok(), is_json(text), "{}", text.escape_ascii());
        }
    }
}

#[test]
fn documents_and_mutants_read_as_the_model_does() {
    let mut check_verdict = verdict_checker();
    for seed in 0..600 {
        let random = &mut Rng::with_seed(seed);
        let text = document(random);
        assert!(is_json(text.as_bytes()), "{text}");
        check_scan(text.as_bytes(), random);
        check_scan(&mutant(&text, random), random);
        (0..10).for_each(|_| check_verdict(&mutant(&text, random)));
    }
}

#[test]
fn simd_json_agrees_wherever_it_can_hold_the_values() {
    let mut scanner = Scanner::new(Arc::default());
    let (mut accepted, mut refused) = (0, 0);
    for seed in 0..4000 {
        let random = &mut Rng::with_seed(seed);
        let text = mutant(without_mark(&document(random)), random);
        let is_valid = scanner.scan(&text).is_ok();
        // It has no room for large numbers or lone surrogates.
        let is_out_of_range = text.windows(18).any(|digits| digits.iter().all(u8::is_ascii_digit))
            || (is_valid && serde_json::from_slice::<Value>(&text).is_err());
        // It takes a NUL for the end of a scalar.
        if !is_out_of_range && !text.contains(&0) {
            assert_eq!(simd_json::to_tape(&mut text.clone()).is_ok(), is_valid, "{}", text.escape_ascii());
            *(if is_valid { &mut accepted } else { &mut refused }) += 1;
        }
    }
    assert!(accepted > 100 && refused > 100, "{accepted} and {refused}");
}

#[test]
fn every_short_run_of_tokens_is_judged_rightly() {
    const TOKENS: [&str; 8] = ["{", "}", "[", "]", ",", ":", "\"\"", "1"];
    let mut check_verdict = verdict_checker();
    for (before, after) in [("[", "]"), ("{", "}"), ("{\"\":[],", "}"), ("[{\"\":{}", "}]")] {
        for length in 0..=4 {
            for number in 0..8usize.pow(length) {
                let tokens: String = (0..length).map(|place| TOKENS[number >> (3 * place) & 7]).collect();
                check_verdict(format!("{before}{tokens}{after}").as_bytes());
            }
        }
    }
}

/// They stand alone in a word and away from any path, where the scanner takes them in one step.
#[test]
fn every_short_run_of_brackets_is_judged_rightly_deep_within_a_document() {
    const PIECES: [&str; 6] = ["[", "{", r#""k":["#, r#""k":{"#, "]", "}"];
    let (mut check, space) = (verdict_checker(), " ".repeat(64));
    for (outer, count) in (0..8).flat_map(|outer| (1..=4).map(move |count| (outer, count))) {
        for choice in 0..PIECES.len().pow(count) {
            let (mut text, mut closers) = (String::from("[["), vec![']'; 2]);
            let mut add = |text: &mut String, piece: &str| {
                let is_after_value = text.trim_end().ends_with([']', '}']);
                match piece.chars().last() {
                    Some(']' | '}') => drop(closers.pop()),
                    opener => {
                        text.extend(is_after_value.then_some(','));
                        closers.push(if opener == Some('[') { ']' } else { '}' });
                    }
                }
                text.push_str(piece);
            };
            add(&mut text, "[");
            for level in 0..3 {
                let is_in_object = text.ends_with('{');
                add(&mut text, PIECES[(outer >> level & 1) + 2 * usize::from(is_in_object)]);
            }
            text += &space[text.len()..];
            (0..count).for_each(|at| add(&mut text, PIECES[choice / PIECES.len().pow(at) % PIECES.len()]));
            text += &space;
            text.extend(closers.iter().rev());
            check(text.as_bytes());
        }
    }
}

#[test]
fn every_byte_is_judged_rightly_in_every_role() {
    let mut check_verdict = verdict_checker();
    let roles: [&[u8]; 22] = [
        b"[?]",
        b"[1?]",
        b"[?1]",
        b"[0?]",
        b"[1?1]",
        b"[1.1?1]",
        b"[1e?1]",
        b"[1e1?1]",
        b"[-?]",
        b"[tru?]",
        b"[null?]",
        b"[\"?\"]",
        b"[\"\\?\"]",
        b"[\"\\u00?0\"]",
        b"[\"?\x80\"]",
        b"[\"?\xa0\x80\"]",
        b"[\"?\x90\x80\x80\"]",
        b"[\"\xe0?\x80\"]",
        b"[\"\xed?\x80\"]",
        b"[\"\xf0?\x80\x80\"]",
        b"[\"\xf4?\x80\x80\"]",
        b"{\"a\"?1}",
    ];
    for role in roles {
        for byte in 0..=255 {
            check_verdict(&role.iter().map(|&old| if old == b'?' { byte } else { old }).collect::<Vec<_>>());
        }
    }
}

#[test]
fn tokens_are_judged_rightly_across_the_edges_of_words_and_chunks() {
    let mut check_verdict = verdict_checker();
    let tokens = r#"true tru truee false fals null nul -0.5e+10 -01 1.2.3 1e2e3 1e2.5 1.e1 1e+ - "\\" "\\\" "\u00e9"
        "\u00g9" "\x" "😀" {"a":1} {"a",1} ["a":1] [1,] {} {]"#;
    let broken_utf8: [&[u8]; 4] = [b"\"\xf0\x9f\x98\"", b"\"\xed\xa0\x80\"", b"\"\xe0\x9f\x80\"", b"\"\xc3\xa9\xa9\""];
    for token in tokens.split_whitespace().map(str::as_bytes).chain(broken_utf8) {
        for start in [64, 256, 512].into_iter().flat_map(|edge| edge - token.len() - 1..=edge + 1) {
            check_verdict(&[b"[\"", &*b"x".repeat(start - 4), b"\",", token, b"]"].concat());
            check_verdict(&[b"[", &*b" ".repeat(start - 1), token, b"]"].concat());
        }
    }
}

#[test]
fn a_fault_says_where_and_why() {
    let cases: [(&[u8], usize, Fault); 13] = [
        (b" ", 1, Fault::Empty),
        (b"{\"a\":[1", 7, Fault::Truncated),
        (b"{\"a\":\"b", 7, Fault::Truncated),
        (b"[1,]", 3, Fault::ExpectedValue),
        (b"\xef\xbb\xbfsecret", 3, Fault::ExpectedValue),
        (b"{a:1}", 1, Fault::ExpectedName),
        (b"{\"a\" 1}", 5, Fault::ExpectedColon),
        (b"[1}", 2, Fault::ExpectedComma),
        (b"{} {}", 3, Fault::TrailingText),
        (b"[01]", 2, Fault::Number),
        (b"[\"\\q\"]", 2, Fault::Escape),
        (b"[\"a\n\"]", 3, Fault::ControlCharacter),
        (b"[\"a\xff\"]", 3, Fault::Encoding),
    ];
    for (text, offset, fault) in cases {
        assert_eq!(Scanner::new(Arc::default()).scan(text), Err(ScanError { offset, fault }));
    }
    assert_eq!(validate(b"[1 2]").unwrap_err().to_string(), "expected `,` or the closing bracket at byte 3");
}

#[test]
fn nesting_is_read_up_to_its_limit_and_refused_past_it() {
    for level in Level::available() {
        for depth in (58..68).chain([DEPTH_MAX, DEPTH_MAX + 1, 20_000]) {
            let text = format!("{}7{}", "{\"a\":".repeat(depth), "}".repeat(depth));
            for steps in [1, depth.min(DEPTH_MAX)] {
                let mut paths = Paths::default();
                let id = paths.add(&vec![Step::Name("a".into()); steps]);
                let mut scanner = Scanner::with_level(Arc::new(paths), level);
                let found = scanner.scan(text.as_bytes()).map(|()| scanner.document(text.as_bytes()).get(id).unwrap());
                let inner = &text.as_bytes()[5 * steps..text.len() - steps];
                let too_deep = ScanError { offset: 5 * DEPTH_MAX, fault: Fault::TooDeep };
                assert_eq!(found.map(|value| value.bytes()), if depth > DEPTH_MAX { Err(too_deep) } else { Ok(inner) });
            }
        }
    }
}

#[test]
fn what_the_grammar_allows_is_valid_even_where_no_type_could_hold_it() {
    assert!(validate(b"[1e999999, -123456789012345678901234567890123456789012345678901234567890]").is_ok());
    assert_eq!(validate(br#""\udc00\ud800x""#).unwrap().string(&mut Vec::new()), "\u{fffd}\u{fffd}x".as_bytes());
}

#[test]
fn a_trusted_scan_stops_at_its_last_field_and_sees_the_first_repeat() {
    let mut paths = Paths::default();
    let id = paths.add(&[Step::Name("a".into()), Step::Name("b".into())]);
    let mut scanner = Scanner::new(Arc::new(paths));
    let text = br#"{"z":[1],"a":{"b":1,"b":2, this is never read"#;
    scanner.scan_trusted(text).unwrap();
    assert_eq!(scanner.document(text).get(id).unwrap().bytes(), b"1");
    assert_eq!(scanner.scan_trusted(b"plain text").unwrap_err().fault, Fault::ExpectedValue);
    assert_eq!(scanner.scan_trusted(br#"{"z":1"#).unwrap_err().fault, Fault::Truncated);
}

#[test]
fn strings_are_written_as_serde_json_writes_them() {
    let every_escape: String = ('\0'..='\u{100}').collect();
    for text in ["", "plain", &every_escape, &format!("{}\"{}", "x".repeat(100), "é".repeat(100))] {
        let mut out = Vec::new();
        write_string(text.as_bytes(), &mut out);
        assert_eq!(out, serde_json::to_vec(text).unwrap());
    }
}
