mod bodies;
mod conversations;
mod frames;

use uuid::{Uuid, uuid};

use crate::frame::{Frame, Txnr};

const ID: Uuid = uuid!("00112233-4455-6677-8899-aabbccddeeff");

/// One record at 2026-01-02T03:04:05Z with the field `n` = 42, as the reference library writes it.
const TYPED_BODY: &str =
    "83 a742617463684964 d92430303131323233332d343435352d363637372d383839392d616162626363646465656666
    a9437265617465644174 92d6ff695735a500 a75265636f726473 91 8b
    aa44656c69766572794964 a164 a74167656e744964 a161 aa536f7572636554797065 a174 aa536f757263654e616d65 a173
    a950726f66696c654964 c0 ae50726f66696c6556657273696f6e c0 a8506c6174666f726d c0 a8486f73746e616d65 c0
    a85265636f72644964 a172 a9437265617465644174 92d6ff695735a500 a64669656c6473 81 a16e 92012a";

fn hex(text: &str) -> Vec<u8> {
    let digits: String = text.split_whitespace().collect();
    (0..digits.len()).step_by(2).map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap()).collect()
}

fn encoded(txnr: u32, frame: &Frame<'_>) -> Vec<u8> {
    let mut bytes = Vec::new();
    frame.encode(Txnr(txnr), &mut bytes);
    bytes
}
