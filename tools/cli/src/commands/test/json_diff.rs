//! The places where two JSON values differ, as parsed: member order, white space and spelling do not count.

use std::collections::BTreeMap;

use weir_dsl::json::{Kind, Raw};
use weir_dsl::json_equal;

/// A `-` line for what was expected and a `+` line for what is there, each with its path.
pub fn lines(expected: Raw, actual: Raw) -> Vec<String> {
    let mut lines = Vec::new();
    walk(&mut Vec::new(), Some(expected), Some(actual), &mut lines);
    lines
}

enum Step {
    Name(String),
    Index(usize),
}

fn walk(path: &mut Vec<Step>, expected: Option<Raw>, actual: Option<Raw>, lines: &mut Vec<String>) {
    let children: Vec<_> = match expected.zip(actual).map(|pair| (pair, pair.0.kind(), pair.1.kind())) {
        Some(((expected, actual), Kind::Object, Kind::Object)) => {
            let mut members: BTreeMap<String, [Option<Raw>; 2]> = BTreeMap::new();
            for (side, object) in [expected, actual].into_iter().enumerate() {
                for (name, value) in object.members() {
                    let mut text = Vec::new();
                    name.unescape_into(&mut text);
                    members.entry(String::from_utf8_lossy(&text).into_owned()).or_default()[side] = Some(value);
                }
            }
            members.into_iter().map(|(name, sides)| (Step::Name(name), sides)).collect()
        }
        Some(((expected, actual), Kind::Array, Kind::Array)) => {
            let (mut expected, mut actual) = (expected.elements().fuse(), actual.elements().fuse());
            let pairs = (0..).map(|index| (Step::Index(index), [expected.next(), actual.next()]));
            pairs.take_while(|(_, sides)| sides != &[None, None]).collect()
        }
        Some(((expected, actual), ..)) if json_equal(expected, actual) => return,
        _ => {
            let sides = [('-', expected), ('+', actual)].into_iter();
            return lines
                .extend(sides.filter_map(|(sign, side)| Some(format!("{sign} {}: {}", spell(path), compact(side?)))));
        }
    };
    for (step, [expected, actual]) in children {
        path.push(step);
        walk(path, expected, actual, lines);
        path.pop();
    }
}

/// As a rule would write it.
fn spell(path: &[Step]) -> String {
    let is_plain = |name: &str| {
        name.starts_with(|first: char| !first.is_ascii_digit())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    let steps = path.iter().enumerate().map(|(position, step)| match step {
        Step::Name(name) if !is_plain(name) => format!("[{name:?}]"),
        Step::Name(name) if position == 0 => name.clone(),
        Step::Name(name) => format!(".{name}"),
        Step::Index(index) => format!("[{index}]"),
    });
    format!("${}", steps.collect::<String>())
}

fn compact(value: Raw) -> String {
    let mut text = Vec::new();
    value.compact_into(&mut text);
    String::from_utf8_lossy_owned(text)
}
