//! Implements all three worlds, and does what a word in the value says, however unwise.

wit_bindgen::generate!({
    path: "../../wit",
    inline: "package weir:probes;
        world obedient {
            export streamforge:udf/types@1.0.0;
            export streamforge:udf/filter-api@1.0.0;
            export streamforge:udf/value-transform-api@1.0.0;
            export streamforge:udf/envelope-transform-api@1.0.0;
        }",
    generate_all,
});

use std::hint::black_box;
use std::sync::atomic::{AtomicU8, Ordering};

use exports::streamforge::udf::types::{EnvelopeInput, EnvelopeOutput, ErrorCode, Header, UdfError};
use exports::streamforge::udf::{envelope_transform_api, filter_api, value_transform_api};

struct Obedient;

static CALLS: AtomicU8 = AtomicU8::new(0);

fn says(value: &[u8], word: &str) -> bool {
    value.windows(word.len()).any(|window| window == word.as_bytes())
}

fn recurse(depth: u32) -> u32 {
    // The rotation keeps this from becoming a loop.
    if depth == u32::MAX { 0 } else { recurse(depth + 1).rotate_left(1) ^ depth }
}

fn obey(value: Vec<u8>) -> Result<Vec<u8>, UdfError> {
    let words = ["spin", "trap", "recurse", "hoard", "flood", "reject", "garble", "count", "snoop", "wrap"];
    Ok(match words.into_iter().find(|word| says(&value, word)) {
        Some("spin") => loop {
            black_box(());
        },
        Some("trap") => core::arch::wasm32::unreachable(),
        Some("recurse") => vec![b'0' + (recurse(0) % 10) as u8],
        Some("hoard") => black_box(Vec::with_capacity(100 << 20)),
        Some("flood") => vec![b'1'; 3 << 20],
        Some("reject") => return Err(UdfError { code: ErrorCode::Rejected, message: "private".into() }),
        Some("garble") => b"{private".to_vec(),
        Some("count") => vec![b'1' + CALLS.fetch_add(1, Ordering::Relaxed)],
        Some("snoop") => vec![b'0' + mark_a_new_page()],
        Some(_) => [b"[", &value[..], b"]"].concat(),
        None => value,
    })
}

/// Gives what was there before, which an earlier call would have left if memory were not wiped.
fn mark_a_new_page() -> u8 {
    let last_byte = ((core::arch::wasm32::memory_grow(0, 1) + 1) * 65_536 - 1) as *mut u8;
    // SAFETY: the page was just added, and nothing else knows of it.
    unsafe { last_byte.replace(1) }
}

impl filter_api::Guest for Obedient {
    fn filter(input: EnvelopeInput) -> Result<bool, UdfError> {
        let is_marked = input.headers.iter().any(|header| header.name == "keep");
        Ok(says(&obey(input.value)?, "keep") || is_marked)
    }
}

impl value_transform_api::Guest for Obedient {
    fn transform(value: Vec<u8>) -> Result<Vec<u8>, UdfError> {
        obey(value)
    }
}

impl envelope_transform_api::Guest for Obedient {
    fn transform(input: EnvelopeInput) -> Result<EnvelopeOutput, UdfError> {
        let EnvelopeInput { mut key, value, mut headers, mut timestamp, .. } = input;
        if says(&value, "stamp") {
            let (partition, offset) = (input.source_partition.unwrap_or(-1), input.source_offset.unwrap_or(-1));
            let place = format!("{}/{partition}/{offset}", input.source_topic.unwrap_or_default());
            headers.push(Header { name: "from".into(), value: place.into() });
            headers.extend(key.replace(br#""caf\u00e9""#.to_vec()).map(|value| Header { name: "key".into(), value }));
            timestamp = timestamp.map(|time| time + 1);
        }
        if says(&value, "strip") {
            (key, headers, timestamp) = (None, Vec::new(), None);
        }
        Ok(EnvelopeOutput { key, value: obey(value)?, headers, timestamp })
    }
}

export!(Obedient);
