use super::Selector;
use crate::message::Types;

const HEADERS: [(&str, &str); 8] = [
    ("color", "blue"),
    ("color", "red"),
    ("n", "2"),
    ("typed", "7"),
    ("flag", "true"),
    ("odd-name", "it's 100%"),
    ("amqp.correlation-id", "c1"),
    ("amqp.types", r#"{"typed":"int"}"#),
];

/// Tells false from unknown by asking for the opposite too.
fn truth(text: &str) -> Option<bool> {
    let headers = HEADERS.iter().map(|(name, value)| (name.as_bytes(), Some(value.as_bytes())));
    let holds = |text: &str| Selector::parse(text, 32).unwrap().matches(headers.clone(), &mut Types::default());
    [(text.to_owned(), true), (format!("NOT ({text})"), false)]
        .into_iter()
        .find(|(text, _)| holds(text))
        .map(|found| found.1)
}

#[test]
fn logic_has_three_values() {
    let true_ones = [
        "color = 'red' AND n > 1",
        "color = 'red' or absent = 1",
        "n + typed * 2 = 16 and -n = -2 and typed / n = 3 and 7.0 / n = 3.5",
        "n BETWEEN 1 AND 2 AND n not between 3 and 4",
        "color IN ('green', 'red') AND color NOT IN ('blue')",
        "color LIKE 'r_%' AND \"odd-name\" LIKE 'it''s 100!%' ESCAPE '!'",
        "absent IS NULL AND Color IS NULL AND color IS NOT NULL",
        "flag AND flag = TRUE",
        "JMSCorrelationID = 'c1' AND amqp.correlation_id = 'c1' AND JMSPriority = 4",
        "n = 2L AND n = 0x2 AND n = 2e0 AND n = '2'",
        "false AND false OR true",
    ];
    true_ones.into_iter().for_each(|text| assert_eq!(truth(text), Some(true), "{text}"));
    let false_ones = ["color = 1", "color <> 1", "typed = '7'", "absent = 1 AND n = 3", "color LIKE 'r.d'"];
    false_ones.into_iter().for_each(|text| assert_eq!(truth(text), Some(false), "{text}"));
    let unknown = ["absent = 1", "absent = 1 OR n = 3", "absent IN ('a')", "absent LIKE '%'", "n / 0 = 1", "color"];
    unknown.into_iter().for_each(|text| assert_eq!(truth(text), None, "{text}"));
}

#[test]
fn bad_syntax_is_refused_with_its_place() {
    let cases =
        [("a =", 3), ("a = 'b", 4), ("a == 1", 3), ("(a = 1", 6), ("a NOT 1", 6), ("1 + 1", 0), ("a = NULL", 4)];
    for (text, at) in cases {
        assert_eq!(Selector::parse(text, 32).unwrap_err().at, at, "{text}");
    }
    for deep in ["(".repeat(4000), "NOT ".repeat(1000), "-".repeat(4000)] {
        assert_eq!(Selector::parse(&deep, 32).unwrap_err().cause, "it is nested too deeply");
    }
    assert_eq!(truth(&format!("{}0 = 2000", "1+".repeat(2000))), Some(true));
}
