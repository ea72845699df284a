//! Reads a record whose value is two LZ4 blocks made of any sequences, and compares it with what the library reads.
#![no_main]

use libfuzzer_sys::arbitrary::{self, Arbitrary};
use weir_kafka::batch::{BatchBuilder, Codec, Corrupt, Decoder};

const BLOCK_BYTES: usize = 64 << 10;
const FRAME_START: [u8; 7] = [0x04, 0x22, 0x4d, 0x18, 0x60, 0x40, 0x82];
const STORED: u32 = 1 << 31;

/// A run of one byte, which brings the end of the text within reach, and then anything.
#[derive(Arbitrary, Debug)]
struct Block {
    run: Option<u8>,
    sequences: Vec<u8>,
    last_literals: Option<u8>,
}

impl Block {
    fn bytes(&self) -> Vec<u8> {
        let run = self.run.map(|more| [&[0x1f, b'x', 1, 0][..], &vec![255; usize::from(more)], &[0]].concat());
        let last = self.last_literals.map(|more| [&[0xf0, more][..], &vec![b'y'; 15 + usize::from(more)]].concat());
        [run.unwrap_or_default(), self.sequences.clone(), last.unwrap_or_default()].concat()
    }
}

fn framed(block: &[u8], flags: u32) -> Vec<u8> {
    [&(block.len() as u32 | flags).to_le_bytes()[..], block].concat()
}

thread_local! {
    /// Kept, so that an earlier text lies where a faulty match would find it.
    static DECODER: std::cell::RefCell<Decoder> = Default::default();
}

libfuzzer_sys::fuzz_target!(|blocks: [Block; 2]| {
    let blocks = blocks.map(|block| block.bytes());
    if blocks.iter().any(Vec::is_empty) {
        return;
    }
    let texts: Result<Vec<_>, _> = blocks.iter().map(|block| lz4_flex::block::decompress(block, BLOCK_BYTES)).collect();
    let expected = texts.map(|texts| texts.concat()).map_err(|_| Corrupt::Compression(Codec::Lz4));

    // Longer than any two blocks if they are unsound, so that the record is still open when they are reached.
    let value = expected.clone().unwrap_or_else(|_| vec![0; 2 * BLOCK_BYTES]);
    let mut builder = BatchBuilder::new(Vec::new());
    builder.push_parts(0, None, Some(&value), std::iter::empty(), |length| vec![0; length]);
    let batch = builder.finish(Codec::Lz4, |records, length| {
        let before = framed(&records[..length - value.len() - 1], STORED);
        let [first, second] = blocks.map(|block| framed(&block, 0));
        [FRAME_START.to_vec(), before, first, second, framed(&[0], STORED), vec![0; 4]].concat().into()
    });
    let mut read = Vec::new();
    let outcome =
        DECODER.with_borrow_mut(|decoder| decoder.for_each(&batch, |record| read.extend(record.value.unwrap())));
    assert!(outcome.map(|()| read) == expected);
});
