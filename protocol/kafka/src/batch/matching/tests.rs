use std::io::Read;

use fastrand::Rng;

use crate::batch::tests::text;
use crate::batch::{Codec, Compressor};

fn compress(codec: Codec, text: &[u8]) -> Vec<u8> {
    Compressor::default().compress(codec, text).to_vec()
}

/// Where the last match of a block starts and ends in its text.
fn last_match(mut block: &[u8]) -> (usize, usize) {
    let (mut at, mut last) = (0, (0, 0));
    let length = |block: &mut &[u8], nibble: u8| {
        let further = if nibble == 15 { block.iter().position(|&byte| byte != 255).unwrap() + 1 } else { 0 };
        block.split_off(..further).unwrap().iter().fold(usize::from(nibble), |sum, &byte| sum + usize::from(byte))
    };
    loop {
        let token = *block.split_off_first().unwrap();
        let literals = length(&mut block, token >> 4);
        let Some(rest) = block.get(literals + 2..) else { return last };
        block = rest;
        last = (at + literals, at + literals + 4 + length(&mut block, token & 15));
        at = last.1;
    }
}

#[test]
fn any_text_comes_back_and_an_lz4_block_ends_as_the_format_demands() {
    for seed in 0..300 {
        let mut random = Rng::with_seed(seed);
        let length = if seed % 20 == 0 { random.usize(..300_000) } else { (8 << 10) - 8 + seed as usize };
        let text = text(&mut random, length);
        let snappy = snap::raw::Decoder::new().decompress_vec(&compress(Codec::Snappy, &text));
        assert!(snappy.unwrap() == text, "seed {seed}");
        let out = compress(Codec::Lz4, &text);
        let mut back = Vec::new();
        lz4_flex::frame::FrameDecoder::new(&out[..]).read_to_end(&mut back).unwrap();
        assert!(back == text, "seed {seed}");
        if out[10] & 0x80 == 0 {
            let (start, end) = last_match(&out[11..out.len() - 4]);
            assert!(start + 12 <= length && end + 5 <= length, "seed {seed}");
        }
    }
}

#[test]
fn records_shrink_about_as_far_as_with_the_library() {
    let mut random = Rng::with_seed(1);
    let mut word = || ["north", "harbour", "violet", "quick", "lantern", "of", "seventeen"][random.usize(..7)];
    let line =
        |id: u32| format!(r#"{{"id":{},"note":"{} {} {}"}}"#, id.wrapping_mul(0x9e37_79b1), word(), word(), word());
    let phrases: String = (0..2000).map(line).collect();
    // These have only the shortest matches.
    let numbers: String = (0..8000).map(|_| format!("{:.4},", random.f64() * 360.0 - 180.0)).collect();
    for text in [phrases.as_bytes(), numbers.as_bytes()] {
        let snappy = snap::raw::Encoder::new().compress_vec(text).unwrap();
        for (codec, theirs) in [(Codec::Lz4, lz4_flex::block::compress(text)), (Codec::Snappy, snappy)] {
            let ours = compress(codec, text).len();
            assert!(ours < theirs.len() * 21 / 20, "{codec}: {ours} against {}", theirs.len());
        }
    }
}
