//! Each form of value transform.

use serde_json::{Value, json};

use crate::{assert_notice, assert_refused, config, run, weir};

const BAD_RECORD: &str = "";
/// SHA-256 and MD5 of `abc`, from FIPS 180-2 and RFC 1321.
const SHA256: &str = r#""ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad""#;
const MD5: &str = r#""900150983cd24fb0d6963f7d28e17f72""#;

/// Each row is a transform, a value, and what becomes of it.
fn check(table: &[(&str, &str, &str)]) {
    for (transform, value, expected) in table {
        let written = run(&json!({ "transform": transform }), &format!(r#"{{"value":{value}}}"#)).unwrap();
        let expected = serde_json::from_str::<Value>(expected).ok();
        assert_eq!(written.get("value"), expected.as_ref(), "{transform} on {value}: {written}");
    }
}

#[test]
fn paths_and_built_objects() {
    let value = r#"{"a":{"b":1},"s":"abc","nil":null,"l":[{"n":"abc"},{}]}"#;
    check(&[
        ("/a", value, r#"{"b":1}"#),
        ("EXTRACT:/a/b", value, "1"),
        ("$a.b", value, "1"),
        ("field('/l/0/n')", value, r#""abc""#),
        ("/gone", value, BAD_RECORD),
        ("/nil", value, BAD_RECORD),
        ("EXTRACT:/a/b,x y", value, r#"{"x y":1}"#),
        ("EXTRACT:/gone,x", value, "{}"),
        ("EXTRACT:/gone,x,07", value, r#"{"x":7}"#),
        ("EXTRACT:/nil,x,n:a", value, r#"{"x":"n:a"}"#),
        ("extract(default: 'd', target: 'x', path: '/gone')", value, r#"{"x":"d"}"#),
        ("extract('/a/b')", value, "1"),
        ("CONSTRUCT:x-1=/a/b:null=/nil:g=/gone:w=/a", value, r#"{"x-1":1,"null":null,"w":{"b":1}}"#),
        ("CONSTRUCT:x=/s:x=/a/b", value, r#"{"x":1}"#),
        (
            "CONSTRUCT:h=HASH:md5,/s:m=ARRAY_MAP:/l,HASH:MD5,/n:d=ARITHMETIC:MUL,/a/b,2",
            value,
            &format!(r#"{{"h":{MD5},"m":[{MD5},null],"d":2}}"#),
        ),
        ("construct(x=$a.b, 'y z': /s, g = try(/gone, 0),)", value, r#"{"x":1,"y z":"abc","g":0}"#),
        ("{\n \"x\": {\"y\": [$a.b, '/s']},\n \"t\": $a.b == 1\n}", value, r#"{"x":{"y":[1,"/s"]},"t":true}"#),
        ("ARRAY_MAP:/l,/n", value, r#"["abc",null]"#),
        ("ARRAY_MAP:/l,/,m", r#"{"l":[1]}"#, r#"{"l":[1],"m":[1]}"#),
        ("ARRAY_MAP:/s,/n", value, BAD_RECORD),
    ]);
}

#[test]
fn the_whole_value_keeps_its_bytes() {
    for transform in ["/", "/.", ".", "$", "EXTRACT:/"] {
        let imported = weir(&["import"], "a.json", &config(json!({ "transform": transform })), "");
        assert!(imported.status == 0 && !imported.output.contains("transform ="), "{transform}: {}", imported.output);
    }
}

#[test]
fn arithmetic_and_hashes() {
    let value = r#"{"a":7,"b":2}"#;
    check(&[
        ("ARITHMETIC:ADD,/a,/b", value, "9"),
        ("ARITHMETIC:SUB,/a,-1", value, "8"),
        ("ARITHMETIC:mul,/a,.5,c", value, r#"{"a":7,"b":2,"c":3.5}"#),
        ("DIV:/a,/b", value, "3.5"),
        ("SUB:/a,/b,a", value, r#"{"a":5,"b":2}"#),
        ("DIV:/a,/b", r#"{"a":1,"b":0}"#, BAD_RECORD),
        ("ADD:/a,1", r#"{"a":"1"}"#, BAD_RECORD),
        ("multiply(add('/a', '/b'), sub($a, subtract($b, 1)))", value, "54"),
        ("div(divide($a, mul($b, $b)), 7)", value, "0.25"),
        ("-($a - $b) * 2 - -$b", value, "-8"),
        ("HASH:Sha-256,/s", r#"{"s":"abc"}"#, SHA256),
        ("HASH:MD5,/s,h", r#"{"s":"abc"}"#, &format!(r#"{{"s":"abc","h":{MD5}}}"#)),
        ("hash(algo: 'MD5', path: '/s', target: 's')", r#"{"s":"abc"}"#, &format!(r#"{{"s":{MD5}}}"#)),
        ("{h: hash('sha256', $s)}", r#"{"s":"abc"}"#, &format!(r#"{{"h":{SHA256}}}"#)),
        ("HASH:murmur-64,/s", r#"{"s":""}"#, r#""0000000000000000""#),
        ("length(hash('MURMUR128', $s)) + length(hash('SHA512', $s))", r#"{"s":"abc"}"#, "160"),
        ("HASH:SHA256,/s", r#"{"s":null}"#, BAD_RECORD),
    ]);
    assert_notice(json!({"transform": "HASH:MD5,/s,h"}), "the source field stays in the record");
}

#[test]
fn text_operations() {
    let value = r#"{"s":" a.b.é "}"#;
    check(&[
        ("STRING:UPPER,/s", value, r#"{"s":" A.B.É "}"#),
        ("STRING:LOWER,/s", r#"{"s":["A"]}"#, r#"{"s":"[\"a\"]"}"#),
        ("STRING:UPPER,/s,t", r#"{"s":null}"#, r#"{"s":null}"#),
        ("STRING:UPPER,/s", "{}", "{}"),
        ("STRING:TRIM,/s,t", value, r#"{"s":" a.b.é ","t":"a.b.é"}"#),
        ("STRING:TRIM_START,/s", value, r#"{"s":"a.b.é "}"#),
        ("STRING:TRIM_END,/s", value, r#"{"s":" a.b.é"}"#),
        ("STRING:LENGTH,/s", value, r#"{"s":7}"#),
        ("STRING:SUBSTRING,/s,3,99", value, r#"{"s":"b.é "}"#),
        ("STRING:SUBSTRING,/s,1,2,t", r#"{"s":1234}"#, r#"{"s":1234,"t":"23"}"#),
        ("STRING:SUBSTRING,/s,1,t", r#"{"s":1234}"#, r#"{"s":1234,"t":"234"}"#),
        ("STRING:SPLIT,/s,.", value, r#"{"s":[" a","b","é "]}"#),
        ("STRING:SPLIT,/s,,", r#"{"s":"a,b"}"#, r#"{"s":["a","b"]}"#),
        ("STRING:SPLIT,/s,comma", r#"{"s":"a,b"}"#, r#"{"s":["a","b"]}"#),
        ("STRING:SPLIT,/s,,,t", r#"{"s":"a,b"}"#, r#"{"s":"a,b","t":["a","b"]}"#),
        ("STRING:REPLACE_ALL,/s,.,", value, r#"{"s":" abé "}"#),
        ("STRING:REPLACE,/s,.,$1", r#"{"s":"a\nb.c.d"}"#, r#"{"s":"a\nb$1c.d"}"#),
        ("STRING:REPLACE,/s,',,t", r#"{"s":"a'b'"}"#, r#"{"s":"a'b'","t":"ab'"}"#),
        (r"STRING:REGEX_REPLACE,/s,(\w)\.,$1-", value, r#"{"s":" a-b-é "}"#),
        (r"STRING:REGEX_REPLACE,/s,\d{2,3},#,t", r#"{"s":"1 22"}"#, r##"{"s":"1 22","t":"1 #"}"##),
        ("STRING:CONCAT,t,/s,: ,/gone,/nil,x", r#"{"s":1,"nil":null}"#, r#"{"s":1,"nil":null,"t":"1: x"}"#),
        ("STRING:CONCAT,t,/gone", "{}", r#"{"t":""}"#),
    ]);
}

#[test]
fn fallbacks() {
    check(&[
        ("TRY:/a,'007'", "{}", r#""007""#),
        ("TRY:/a,\"x\"", r#"{"a":1}"#, "1"),
        ("TRY:/a,false", "{}", "false"),
        ("TRY:/a,none", "{}", r#""none""#),
        ("TRY:/a,null", "{}", BAD_RECORD),
        ("TRY:STRING:UPPER,/a,'X'", "{}", r#"{"a":"X"}"#),
        ("TRY:STRING:UPPER,/a,b,null", "{}", r#"{"b":null}"#),
        ("TRY:ARITHMETIC:MUL,/a,2,/a", r#"{"a":"many"}"#, r#""many""#),
        ("TRY:HASH:MD5,/a,h,/b", r#"{"b":1}"#, r#"{"b":1,"h":1}"#),
        ("TRY:to_int($a),0", r#"{"a":"x"}"#, "0"),
    ]);
}

#[test]
fn function_expressions() {
    let value = r#"{"a":"x-y","n":"12","at":"2024-02-28T23:30:00Z"}"#;
    check(&[
        ("coalesce($gone, '/nothing', '/')", value, r#""/""#),
        ("coalesce('/gone', '/a')", value, r#""x-y""#),
        ("$gone ?? 1 + 1", value, "2"),
        ("$a + ' ' + $n", value, r#""x-y 12""#),
        ("concat('/', trim('/a'))", value, r#""/x-y""#),
        ("split('/a', delimiter: '-')[1]", value, r#""y""#),
        ("join(split($a, '-'), separator: '/')", value, r#""x/y""#),
        ("substring($a, end: 2, start: 1)", value, r#""-""#),
        ("replace($a, replacement: '+', pattern: '-')", value, r#""x+y""#),
        ("pad_left(pad_right($n, 3, '.'), width: 4, char: '0')", value, r#""012.""#),
        ("[to_int('/n'), to_float($n) / 8, to_string(1), lowercase('A')]", value, r#"[12,1.5,"1","a"]"#),
        ("format_date(add_days('/at', days: 1), format: '%F')", value, r#""2024-02-29""#),
        ("subtract_days(parse_date('02.03.2024', format: '%d.%m.%Y'), 2)", value, r#""2024-02-29T00:00:00+00:00""#),
        ("to_epoch_seconds(from_epoch(to_epoch(add_minutes($at, -30))))", value, "1709161200"),
    ]);
}

#[test]
fn refusals() {
    assert_refused(
        "transform",
        &[
            ("name", "`$name`"),
            ("'text'", "literal alone"),
            ("/a,b", "does not fit"),
            ("CONSTRUKT:a=/a", "did you mean `CONSTRUCT`"),
            ("CONSTRUCT:/a", "name=/path"),
            ("CONSTRUCT:a=/a,b=/b", "does not fit"),
            ("CONSTRUCT:a=b", "not a path"),
            ("CONSTRUCT:a=HASH:MD5,/a,out", "output field"),
            ("construct($a)", "no name"),
            ("EXTRACT:/a,", "empty"),
            ("HASH:SHA265,/a", "did you mean `sha256`"),
            ("HASH:MD5", "HASH:algorithm,/path[,out]"),
            ("ARITHMETIC:POW,/a,2", "ADD, SUB, MUL, DIV"),
            ("ADD:/a,two", "not a number"),
            ("STRING:UPER,/a", "did you mean `UPPER`"),
            ("STRING:UPPER,/a,b,c", "does not fit"),
            ("STRING:SUBSTRING,/a,1,-1", "start[,length]"),
            ("STRING:SPLIT,/a", "delimiter"),
            ("STRING:REGEX_REPLACE,/a,(,x", "not a valid regex"),
            ("TRY:/a", "fallback"),
            ("TRY:STRING:UPPER,/a,'x,y'", "inside quotes"),
            ("upercase($a)", "uppercase"),
            ("uppercase($a, $b)", "uppercase"),
            ("substring($a, from: 1)", "start"),
            ("$a.trim()", "method chain"),
            ("CACHE_PUT:/id", "CACHE_PUT:/key,store"),
            ("CACHE_LOOKUP:/id,,user", "store is empty"),
        ],
    );
}
