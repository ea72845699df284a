//! Compresses a text of literals and copies, long enough for the vector matcher, and reads it back with the library.
#![no_main]

use std::io::Read;

use weir_kafka::batch::{Codec, Compressor};

const TEXT_BYTES_MAX: usize = 200 << 10;

libfuzzer_sys::fuzz_target!(|pieces: Vec<(Vec<u8>, u16, u16)>| {
    let mut text = vec![0];
    for (literals, distance, length) in pieces {
        text.extend(literals);
        let offset = usize::from(distance) % text.len() + 1;
        for _ in 0..usize::from(length).min(TEXT_BYTES_MAX.saturating_sub(text.len())) {
            text.push(text[text.len() - offset]);
        }
    }
    let (mut compressor, mut back) = (Compressor::default(), Vec::new());
    lz4_flex::frame::FrameDecoder::new(compressor.compress(Codec::Lz4, &text)).read_to_end(&mut back).unwrap();
    assert!(back == text);
});
