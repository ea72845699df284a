//! Masks card numbers in any string of a value. A rule cannot tell them from other numbers, as that takes a checksum.

wit_bindgen::generate!({ path: "../../wit", world: "value-transform-v1" });

use exports::streamforge::udf::value_transform_api::{Guest, UdfError};

struct MaskCards;

impl Guest for MaskCards {
    fn transform(mut json: Vec<u8>) -> Result<Vec<u8>, UdfError> {
        let (mut at, mut is_in_string) = (0, false);
        while at < json.len() {
            at += match json[at..] {
                [b'\\', b'u', ..] => 6,
                [b'\\', ..] => 2,
                [b'0'..=b'9', ..] if is_in_string => mask_if_card(&mut json[at..]),
                [byte, ..] => {
                    is_in_string ^= byte == b'"';
                    1
                }
                [] => break,
            };
        }
        Ok(json)
    }
}

/// Gives the length of the digits that `text` starts with.
fn mask_if_card(text: &mut [u8]) -> usize {
    let length = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    if (13..=19).contains(&length) && passes_luhn(&text[..length]) {
        text[..length - 4].fill(b'*');
    }
    length
}

fn passes_luhn(digits: &[u8]) -> bool {
    let weighted = digits.iter().rev().zip([1, 2].into_iter().cycle()).map(|(digit, weight)| (digit - b'0') * weight);
    weighted.map(|product| product / 10 + product % 10).sum::<u8>().is_multiple_of(10)
}

export!(MaskCards);
