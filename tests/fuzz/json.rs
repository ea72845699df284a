//! The JSON tests' model and checks, shared with the fuzz targets.

#[path = "../../dsl/tests/json/agreement.rs"]
pub mod agreement;
#[path = "../../dsl/tests/json/generate.rs"]
pub mod generate;
#[path = "../../dsl/tests/json/model.rs"]
mod model;

use fastrand::Rng;

/// Runs `check` on the fuzzer's text alone, and as a member of a generated document, where it meets the edges of chunks.
pub fn check_alone_and_embedded(input: &[u8], check: fn(&[u8], &mut Rng)) {
    let Some((seed, text)) = input.split_first_chunk() else { return };
    let random = &mut Rng::with_seed(u32::from_le_bytes(*seed).into());
    check(text, random);
    let around = generate::document(random);
    check(&[b"{\"a\":", model::without_mark(&around).as_bytes(), b",\"b\":", text, b"}"].concat(), random);
}
