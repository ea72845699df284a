//! What paths, operators and functions mean.

use crate::harness::{check, check_expressions, record, route, run};

#[test]
fn paths() {
    let value = r#"{"a":{"b":1},"a-b":{"c/d":2},"and":3,"0":4,"items":[{"sku":"x","pin":5},{},{"sku":null}],"pin":6}"#;
    check_expressions(
        value,
        &[
            ("$a.b", "1"),
            ("$.a.b", "1"),
            ("$['a-b']['c/d']", "2"),
            ("$('/a-b/c~1d')", "2"),
            ("field('/a/b')", "1"),
            ("$and", "3"),
            ("$('/0')", "4"),
            ("$[0]", "missing"),
            ("$('/items/0/sku')", r#""x""#),
            ("$items[0].sku", r#""x""#),
            ("$items[-3].pin", "5"),
            ("$items[$a.b]", "{}"),
            ("$a[lowercase('B')]", "1"),
            ("$items[9]", "missing"),
            ("$items[*].sku", r#"["x",null]"#),
            ("($items[*].sku)[0]", r#""x""#),
            ("$items[*].none", "[]"),
            ("$..pin", "[5,6]"),
            ("$items..pin", "[5]"),
            ("$a.b.c", "missing"),
            ("$a[0]", "missing"),
            ("$a[*]", "missing"),
            ("$items.sku", "missing"),
            ("map($items, .['sku'])", r#"["x",null]"#),
            ("map([[7]], .[0])", "[7]"),
        ],
    );
}

#[test]
fn a_read_sees_the_last_of_a_name_however_it_is_spelt() {
    check_expressions(
        r#"{"a":1,"\u0061":2,"s":"\u0065u"}"#,
        &[
            ("$a", "2"),
            ("$s == 'eu'", "true"),
            ("$s in ['us', 'eu']", "true"),
            (r"$s == '\\u0065u'", "false"),
            ("$s", r#""\u0065u""#),
        ],
    );
}

#[test]
fn literals() {
    check_expressions(
        "{}",
        &[
            (r#"'it\'s "\u00e9\ud83d\ude00\n'"#, r#""it's \"é😀\n""#),
            (r#""a\/b""#, r#""a/b""#),
            (r"r'\d#'", r#""\\d#""#),
            ("1.50", "1.50"),
            ("-1e400", "-1e400"),
            ("[1, true, null, $gone,]", "[1,true,null,null]"),
            ("{id: 1, \"a b\": null, # why\n gone: $gone, set: 2}", r#"{"id":1,"a b":null,"set":2}"#),
        ],
    );
}

#[test]
fn precedence_and_stopping_early() {
    check_expressions(
        r#"{"n":2,"zero":0}"#,
        &[
            ("true or true and false", "true"),
            ("not false and false", "false"),
            ("not $n == 3", "true"),
            ("$gone ?? 1 == 1", "true"),
            ("$n ?? 1 + 5", "2"),
            ("1 + $n * 3", "7"),
            ("10 - $n - 3", "5"),
            ("12 / $n / 3", "2"),
            ("-$n * -3", "6"),
            ("-[4][0]", "-4"),
            ("and(true, or(false, $n == 2))", "true"),
            ("not($n == 2)", "false"),
            ("false and 1 / $zero == 1", "false"),
            ("true or 1 / $zero == 1", "true"),
            ("$n ?? 1 / $zero", "2"),
        ],
    );
}

#[test]
fn missing_and_null() {
    check_expressions(
        r#"{"nil":null,"no":false}"#,
        &[
            ("[$gone == null, $nil == null, $no == null]", "[true,true,false]"),
            ("[$gone != 'a', $gone != null]", "[true,false]"),
            ("[$gone ?? 1, $nil ?? 2, $no ?? 3]", "[1,2,false]"),
            ("[exists($nil), is_null($nil), exists($gone), is_null($gone)]", "[true,true,false,false]"),
            (
                "[is_empty($nil), is_blank($gone), starts_with($nil, ''), matches($gone, '')]",
                "[false,false,false,false]",
            ),
            (
                "[any($nil, true), all($gone, true), is_not_null($gone), is_not_empty($nil)]",
                "[false,false,false,false]",
            ),
            ("[$gone < 1, $nil >= $nil, 1 in $gone]", "[false,false,false]"),
            ("sha256($nil)", "null"),
            ("uppercase($gone)", "missing"),
            ("concat('a', $gone)", "missing"),
            ("map($nil, 1)", "null"),
            ("$gone + 1", "missing"),
            ("2 * $nil", "null"),
            ("[not $gone, $nil or false]", "[true,false]"),
            ("[try($gone, 1), try($nil, 2), try(uppercase($no), 3), try($no, 4)]", "[1,2,3,false]"),
            ("required($gone)", "Rule: a required value is missing…"),
            ("required($nil)", "Rule: a required value is null…"),
        ],
    );
}

#[test]
fn a_condition_is_a_boolean_or_absent() {
    let rows = [
        ("$yes", "same"),
        ("$nil", "refused"),
        ("$gone", "refused"),
        ("$yes\n  and $n == 1 # both\r\n", "same"),
        ("$n", "Rule: a condition must be true or false, not a number, in `when $n`"),
    ];
    check(&rows, |when| run(route(when, ""), &record(r#"{"yes":true,"nil":null,"n":1}"#)));
}

#[test]
fn types_never_convert() {
    check_expressions(
        r#"{"n":7,"s":"7","t":true,"list":[1,{"a":1.0,"b":[]}],"o":{"a":0,"b":2,"a":1}}"#,
        &[
            ("[$n == $s, $n != $s, $n < $s, $n >= $s, $t == 1, $t > $t]", "[false,true,false,false,false,false]"),
            ("['B' < 'a', 'z' < 'é', $s > '10']", "[true,true,true]"),
            (
                "[$list == [1, {b: [], a: 1}], $list == [1], $o == {a: 1, b: 2}, $o == {a: 1}]",
                "[true,false,true,false]",
            ),
            (
                "[$n in [7.0], $s in [7], 1 in $list, $gone in [null], [] in ['', [], {}]]",
                "[true,false,true,true,true]",
            ),
            ("$s + 1", "Rule: `+` needs a number, not a string…"),
            ("uppercase($n)", "Rule: `uppercase` needs a string, not a number…"),
            ("1 in $n", "Rule: `in` needs an array, not a number…"),
            ("join($list, '')", "Rule: `join` needs a string, not a number…"),
            ("starts_with($n, '7')", "Rule: `starts_with` needs a string…"),
            ("any($o, true)", "Rule: `any` needs an array…"),
        ],
    );
}

#[test]
fn numbers_are_exact() {
    check_expressions(
        r#"{"big":9007199254740993,"max":170141183460469231731687303715884105727,"zero":-0.0,"huge":1e999999999}"#,
        &[
            (
                "[$big == 9007199254740992, $big > 9007199254740992.9, $zero == 0, 1e2 == 100.00]",
                "[false,true,true,true]",
            ),
            (
                "[$huge > 9e999999998, $huge == 10e999999998, -1e-999999999 < 0, 0.10000000000000000001 > 0.1]",
                "[true,true,true,true]",
            ),
            ("$big + 2", "9007199254740995"),
            ("$max - 1", "170141183460469231731687303715884105726"),
            ("-$max - 1", "-170141183460469231731687303715884105728"),
            ("[7 / 2, 6 / 2, 1.5 * 2, -7 % 3, 7.5 % 2]", "[3.5,3,3,-1,1.5]"),
            ("[0.1 + 0.2, 1 / 10 == 0.1]", "[0.30000000000000004,true]"),
            ("1.5e21 / 1", "1500000000000000000000"),
            ("-1e16 / 1", "-10000000000000000"),
            ("1 / 1e9", "1e-9"),
            ("$max + 1", "Rule: the number is too large…"),
            ("$huge + 1", "Rule: the number is too large…"),
            ("to_int($huge)", "Rule: the number is too large…"),
            ("1e308 * 10", "Rule: the number is too large…"),
            ("1 / $zero", "Rule: division by zero…"),
            ("1 % $zero", "Rule: division by zero…"),
            (
                "[floor(-0.001), ceil(0.001), round(0.5), round(0.05), round(-1.050, 2), round(2.999, 2)]",
                "[-1,1,1,0,-1.05,3]",
            ),
            ("[to_int('007'), to_int('1e3'), to_int($big), abs(-5), to_float(false)]", "[7,1000,9007199254740993,5,0]"),
            ("to_float('NaN')", "Rule: the string does not spell a number…"),
        ],
    );
}

#[test]
fn numbers_compare_as_their_scaled_integers_do() {
    let random = &mut fastrand::Rng::with_seed(1);
    let mut number = || {
        let (thousandths, shift) = (random.i64(-40..40) * 10_i64.pow(random.u32(..5)), random.usize(..4));
        let spelling = match random.u8(..3) {
            0 => format!("{}e-{}", thousandths * 10_i64.pow(shift as u32), 3 + shift),
            1 => format!("{:.*}", 3 + shift, thousandths as f64 / 1000.0),
            _ => (thousandths as f64 / 1000.0).to_string(),
        };
        (thousandths, spelling)
    };
    for _ in 0..1000 {
        let ((left, a), (right, b)) = (number(), number());
        let expected = format!("[{},{},{}]", left < right, left == right, left.div_euclid(1000));
        check_expressions(&format!(r#"{{"a":{a},"b":{b}}}"#), &[("[$a < $b, $a == $b, floor($a)]", &expected)]);
    }
}

#[test]
fn hashes_take_strings_bare_and_the_rest_compact() {
    check_expressions(
        r#"{"s":"\u0061b","o":{ "b" : [1.0, "x y"] }}"#,
        &[
            ("md5($s)", r#""187ef4436122d1cc2f40dc2b92f0eba0""#),
            (r#"md5($o) == md5('{"b":[1.0,"x y"]}')"#, "true"),
            ("sha256(12) == sha256('12')", "true"),
            ("mask('åäö', 1)", r#""**ö""#),
            ("mask('abcd', 4)", r#""****""#),
        ],
    );
}

/// These are the values in Kafka's own test of its hash.
#[test]
fn murmur2_is_javas() {
    let hashes =
        ["21", "foobar", "a-little-bit-long-string", "abc"].map(|key| weir_dsl::murmur2(key.as_bytes()) as i32);
    assert_eq!(hashes, [-973932308, -790332482, -985981536, 479470107]);
}

#[test]
fn text() {
    check_expressions(
        r#"{"s":"añb"}"#,
        &[
            ("[substring($s, 1), substring($s, -5, 1), substring($s, 2, 1), substring($s, 9)]", r#"["ñb","a","",""]"#),
            ("[pad_left($s, 2, '0'), pad_right($s, 5, 'é')]", r#"["añb","añbéé"]"#),
            ("pad_left($s, 9, 'ab')", "Rule: padding must be exactly one character…"),
            ("split(',a,', ',')", r#"["","a",""]"#),
            ("regex_replace($s, '', '-')", r#""-a-ñ-b-""#),
            ("regex_replace($s, '(?<first>.)ñ', '${first}$$')", r#""a$b""#),
            ("regex_replace('a-b-c', r'(?s)^(.*?)-', '${1}+')", r#""a+b-c""#),
        ],
    );
}

#[test]
fn time() {
    check_expressions(
        "{}",
        &[
            ("to_iso('2026-03-01 14:05:09.25')", r#""2026-03-01T14:05:09.250+00:00""#),
            ("to_iso('2026-03-01')", r#""2026-03-01T00:00:00+00:00""#),
            ("from_epoch(-1)", r#""1969-12-31T23:59:59.999+00:00""#),
            (
                "[to_epoch_seconds(-1), to_epoch('1969-12-31T23:59:59.9995Z'), day('2026-03-01T01:00:00+02:00')]",
                "[-1,-1,28]",
            ),
            ("from_epoch_seconds(1.000001)", r#""1970-01-01T00:00:01.000001+00:00""#),
            ("parse_date('1/3/2026 14:05 +0200', '%d/%m/%Y %H:%M %z')", r#""2026-03-01T12:05:00+00:00""#),
            ("parse_date('60', '%s')", r#""1970-01-01T00:01:00+00:00""#),
            ("format_date(1500, '%b %e %.3f %f %%f')", r#""Jan  1 .500 500000000 %f""#),
            ("year('soon')", "Rule: the string is not a date…"),
            ("year('2026-02-30')", "Rule: the string is not a date…"),
            ("year(1e30)", "Rule: the date is outside…"),
            ("add_days(0, 1e30)", "Rule: the date is outside…"),
        ],
    );
}

#[test]
fn loops_keep_their_own_element() {
    check_expressions(
        r#"{"rows":[[1,2],[3]],"limit":[0,0]}"#,
        &[
            ("map($rows, [map(., . * length($limit)), length(.)])", "[[[2,4],2],[[6],1]]"),
            ("filter($rows, any(., . > length($limit)))", "[[3]]"),
            ("all([], false)", "true"),
            ("map($rows, try(map(., required(.a)), .[0]))", "[1,3]"),
        ],
    );
}

/// A bare comparison in `when` takes a short cut, and one within another expression does not.
#[test]
fn simple_filters_agree_with_the_full_evaluator() {
    let members =
        ["1", "1.0", "1.5", "-0.5", "0.5e1", "10000000000000000000", r#""a""#, r#""\u0061""#, "null", "[1]", "oops"];
    let operators = ["==", "!=", "<", "<=", ">", ">="];
    for (member, operator) in members.iter().flat_map(|member| operators.map(|operator| (member, operator))) {
        let value = format!(r#"{{"x":{member}}}"#);
        for constant in ["1", "1.25", "-0.25", "3 / 2", "'a'", "$gone"] {
            for rest in ["", " and header('zone') == 'north'", " or header('empty') == ''"] {
                let when = format!("$x {operator} {constant}{rest}");
                let [short, full] = [&when, &format!("[{when}][0]")].map(|when| run(route(when, ""), &record(&value)));
                assert_eq!(short.split(':').next(), full.split(':').next(), "{when} on {value}");
            }
        }
    }
}
