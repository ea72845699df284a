//! Compiles rules, which are free text or grown from the grammar, and runs those that compile on awkward records.
#![no_main]

use std::sync::{Arc, LazyLock};

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use weir_dsl::functions::FAMILIES;
use weir_dsl::json::validate;
use weir_dsl::{Evaluator, Header, Part, Program, Record, RouteText, Settings, check_topic_name};

static SHOWS_RULES: LazyLock<bool> = LazyLock::new(|| std::env::var_os("SHOW_RULES").is_some());

/// In the records and in no rule, so an error that holds it has leaked content.
const CONTENT: &str = "zq7xk2vw";

const VALUE: &str = r#"{"s":" é zq7xk2vw\n\ud800","e":"","n":7,"m":-1,"f":-0.50,"big":170141183460469231731687303715884105727,
    "huge":1e999,"ms":1700000000000,"t":"2024-02-29T23:59:59.5+01:00","j":"{\"a\":[1]}","b":true,"z":null,"r":1,"r":2,
    "a":[1,"zq7xk2vw",null,{"n":2},[]],"l":[{"n":1,"s":"x"},{"n":2.5}],"o":{"s":"zq7xk2vw","o":{"n":0}}}"#;

const PATHS: &str = "$s $e $n $m $f $big $huge $ms $t $j $b $z $r $a $l $o $x $ $a[0] $a[9] $l[*].n $l[*] $..n $o.o.x \
    $x.y $('/a/3/n') key key.id header('h') timestamp partition";

const ATOMS: &str = r"'' 'a' 'é' '%Y-%m-%d' r'(\w)+' '$1' 0 1 3 -1 0.1 1e308 9223372036854775807 100000 true null [] {}
    . .n source.topic source.partition source.offset secret('k')";

fn word(words: &'static str, input: &mut Unstructured) -> Result<String> {
    Ok((*input.choose(&words.split_whitespace().collect::<Vec<_>>())?).into())
}

fn expression(input: &mut Unstructured, depth: u8) -> Result<String> {
    let choice = input.int_in_range(0..=if depth < 4 { 11 } else { 2 })?;
    let inner = |input: &mut Unstructured| expression(input, depth + 1);
    let functions = input.choose(&FAMILIES)?.functions;
    Ok(match choice {
        0 | 1 => word(PATHS, input)?,
        2 => word(ATOMS, input)?,
        3 => input.choose(functions)?.examples.first().map_or("1", |example| example.0).into(),
        4 | 5 => {
            let operator = word("+ - * / % ?? == != < >= in and or", input)?;
            format!("({} {operator} {})", inner(input)?, inner(input)?)
        }
        6 => format!("({} {})", word("not -", input)?, inner(input)?),
        7 => format!("[{}, {{k: {}}}]", inner(input)?, inner(input)?),
        8 => format!("({})[{}]", inner(input)?, inner(input)?),
        _ => {
            let arguments: Result<Vec<_>> = (0..input.int_in_range(1..=3)?).map(|_| inner(input)).collect();
            format!("{}({})", input.choose(functions)?.name, arguments?.join(", "))
        }
    })
}

fn statement(input: &mut Unstructured) -> Result<String> {
    let action = match input.int_in_range(0..=7)? {
        0..=3 => format!("set {} = {}", word(PATHS, input)?, expression(input, 0)?),
        4 | 5 => format!("{} {}, {}", word("remove keep", input)?, word(PATHS, input)?, word(PATHS, input)?),
        6 => format!("route {}", expression(input, 0)?),
        _ => word("drop tombstone", input)?,
    };
    Ok(if input.ratio(1, 5)? { format!("{action} when {}\n", expression(input, 0)?) } else { action + "\n" })
}

/// The `when`, `transform` and `topic`.
fn rules(input: &mut Unstructured) -> Result<[String; 3]> {
    let mut texts = [String::new(), String::new(), "out".into()];
    let part = input.choose_index(3)?;
    texts[part] = match part {
        0 => expression(input, 0)?,
        1 => (0..input.int_in_range(1..=4)?).map(|_| statement(input)).collect::<Result<_>>()?,
        _ => format!("t.{{{}}}", expression(input, 0)?),
    };
    if input.ratio(1, 4)? {
        let start = texts[part].floor_char_boundary(input.choose_index(texts[part].len())?);
        let end = texts[part].floor_char_boundary(start + usize::from(input.arbitrary::<u8>()?));
        texts[part].replace_range(start..end, input.arbitrary()?);
    }
    Ok(texts)
}

fn run(evaluator: &mut Evaluator, record: &Record, is_trusting: bool) -> String {
    let mut pass = evaluator.start(record, 1_700_000_000_000);
    let (when, transform) = (pass.when(0), pass.transform(0));
    for error in when.as_ref().err().into_iter().chain(transform.as_ref().err()) {
        assert!(!error.message.contains(CONTENT), "{error:?}");
    }
    if let Ok(Some(output)) = &transform {
        assert!(output.topic.is_none_or(|topic| check_topic_name(topic.as_bytes()).is_ok()));
        assert!(!output.untouched || (output.key, output.value) == (record.key, record.value));
        let edited = output.value.filter(|_| output.value != record.value && !is_trusting);
        assert!(edited.is_none_or(|value| validate(value).is_ok()), "{:?}", edited.map(String::from_utf8_lossy));
    }
    format!("{when:?} {transform:?}")
}

fn check(mut input: Unstructured) -> Result<()> {
    let [when, transform, topic] = &rules(&mut input)?;
    let [when_text, transform_text] = [when, transform].map(|text| Some(&**text).filter(|text| !text.is_empty()));
    let settings = Settings { trusted_json: input.ratio(1, 4)?, secrets: &[("k", b"key")], ..Settings::default() };
    if *SHOWS_RULES {
        eprintln!("when: {when:?}\ntransform: {transform:?}\ntopic: {topic:?}");
    }
    let compiled = Program::compile(
        &[RouteText { when: when_text, transform: transform_text, topic, ..RouteText::default() }],
        &settings,
    );
    for mistake in compiled.as_ref().map_or_else(Vec::as_slice, Program::warnings) {
        let text = match mistake.part {
            Part::When => when,
            Part::Transform => transform,
            Part::Topic => topic,
            Part::Aggregate(_) => unreachable!("the route does not aggregate"),
        };
        assert!(mistake.diagnostic.labels.iter().all(|label| text.get(label.span.clone()).is_some()), "{mistake:?}");
        assert!(mistake.diagnostic.render("rule", text, false).contains(mistake.diagnostic.code));
    }
    let Ok(program) = compiled else { return Ok(()) };
    let mut evaluator = Evaluator::new(Arc::new(program));
    let other = input.take_rest();
    let headers = [Header { name: b"h", value: None }, Header { name: b"h", value: Some(other) }];
    let record =
        |key, value| Record { key, value, headers: &headers, timestamp: 1, topic: "in", partition: 0, offset: 0 };
    let usual = record(Some(br#"{"id":"zq7xk2vw"}"#), Some(VALUE.as_bytes()));
    let first = run(&mut evaluator, &usual, settings.trusted_json);
    for awkward in [record(None, None), record(Some(other), Some(other))] {
        run(&mut evaluator, &awkward, settings.trusted_json);
    }
    assert_eq!(run(&mut evaluator, &usual, settings.trusted_json), first, "one record has affected another");
    Ok(())
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // An input that is too short to choose from is no case at all.
    check(Unstructured::new(input)).ok();
});
