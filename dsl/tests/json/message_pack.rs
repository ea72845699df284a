//! The MessagePack writer, read back by another library.

use fastrand::Rng;
use serde_json::Value;
use weir_dsl::json::{MessagePackWriter, NumberTooLarge, validate};

use super::generate::document;

fn pack(text: &str) -> Result<Vec<u8>, NumberTooLarge> {
    let mut packed = Vec::new();
    MessagePackWriter::default().write(validate(text.as_bytes()).unwrap(), &mut packed).map(|()| packed)
}

/// `serde_json` reads a fraction to within a few units of its last place.
fn is_alike(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Array(left), Value::Array(right)) => {
            left.len() == right.len() && left.iter().zip(right).all(|(left, right)| is_alike(left, right))
        }
        (Value::Object(left), Value::Object(right)) => {
            left.keys().eq(right.keys()) && left.values().zip(right.values()).all(|(left, right)| is_alike(left, right))
        }
        (Value::Number(left), Value::Number(right)) if left.is_f64() && right.is_f64() => {
            let [left, right] = [left, right].map(|number| number.as_f64().unwrap());
            (left - right).abs() <= left.abs() * 1e-14
        }
        _ => left == right,
    }
}

#[test]
fn random_documents_keep_their_meaning() {
    let mut compared = 0;
    for seed in 0..2000 {
        let text = document(&mut Rng::with_seed(seed));
        if let (Ok(packed), Ok(expected)) = (pack(&text), serde_json::from_str::<Value>(&text)) {
            assert!(is_alike(&rmp_serde::from_slice(&packed).unwrap(), &expected), "seed {seed}: {text}");
            compared += 1;
        }
    }
    assert!(compared > 200, "{compared}");
}

#[test]
fn each_value_takes_its_shortest_form() {
    let packed = pack(r#" { "a" : [ 1, -1, 256, 1.5, null, true, "\u00e9]", {}, [] ] } "#).unwrap();
    assert_eq!(packed, b"\x81\xa1a\x99\x01\xff\xcd\x01\x00\xcb\x3f\xf8\0\0\0\0\0\0\xc0\xc3\xa3\xc3\xa9]\x80\x90");
    assert_eq!(pack(&format!("[{}0]", "0,".repeat(65_535))).unwrap()[..5], *b"\xdd\0\x01\0\0");
}

#[test]
fn integers_are_exact_or_refused() {
    assert_eq!(pack("18446744073709551615").unwrap(), b"\xcf\xff\xff\xff\xff\xff\xff\xff\xff");
    assert_eq!(pack("-9223372036854775808").unwrap(), b"\xd3\x80\0\0\0\0\0\0\0");
    for number in ["18446744073709551616", "-9223372036854775809", "[1e999]"] {
        assert_eq!(pack(number), Err(NumberTooLarge));
    }
}
