//! Hashes and masks.

use hmac::Mac;
use md5::Md5;
use murmur3::murmur3_x64_128_of_slice;
use sha2::{Digest, Sha256, Sha512};

use super::text::skip;
use super::{Body, Call, Form, Function, Parameter, Prepared, TEXT, X, required};
use crate::types::Types;
use crate::value::{Outcome, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    Function {
        name: "hmac_sha256",
        parameters: &[X, Parameter { name: "secret('name')", types: Types::NONE, form: Form::Secret }],
        returns: Types::STRING,
        doc: "HMAC-SHA-256 under a key from `[secrets]`. Use it for personal data: a plain hash of an email address is undone by guessing.",
        examples: &[("substring(hmac_sha256('abc', secret('pii')), 0, 16)", r#""95ac8d48c4886bae""#)],
        body: Body::Plain(hmac_sha256),
    },
    Function {
        name: "sha256",
        parameters: &[X],
        returns: Types::STRING,
        doc: "SHA-256. Like every hash here, it is given in lower-case hex.",
        examples: &[("substring(sha256('abc'), 0, 16)", r#""ba7816bf8f01cfea""#)],
        body: Body::Plain(|call| hex(call, &Sha256::digest(call.bytes(0)?))),
    },
    Function {
        name: "sha512",
        parameters: &[X],
        returns: Types::STRING,
        doc: "SHA-512.",
        examples: &[("substring(sha512('abc'), 0, 16)", r#""ddaf35a193617aba""#)],
        body: Body::Plain(|call| hex(call, &Sha512::digest(call.bytes(0)?))),
    },
    Function {
        name: "md5",
        parameters: &[X],
        returns: Types::STRING,
        doc: "MD5.",
        examples: &[("substring(md5('abc'), 0, 16)", r#""900150983cd24fb0""#)],
        body: Body::Plain(|call| hex(call, &Md5::digest(call.bytes(0)?))),
    },
    Function {
        name: "murmur128",
        parameters: &[X],
        returns: Types::STRING,
        doc: "MurmurHash3 x64 128 with seed 0: its second 64-bit word, then its first.",
        examples: &[("murmur128('hello')", r#""5b1e906a48ae1d19cbd8a7b341bd9b02""#)],
        body: Body::Plain(|call| hex(call, &murmur3_x64_128_of_slice(call.bytes(0)?, 0).to_be_bytes())),
    },
    Function {
        name: "murmur64",
        parameters: &[X],
        returns: Types::STRING,
        doc: "The first of those words.",
        examples: &[("murmur64('hello')", r#""cbd8a7b341bd9b02""#)],
        body: Body::Plain(|call| hex(call, &murmur3_x64_128_of_slice(call.bytes(0)?, 0).to_be_bytes()[8..])),
    },
    Function {
        name: "mask",
        parameters: &[TEXT, required("keep_last", Types::NUMBER)],
        returns: Types::STRING,
        doc: "A `*` for each character but the last `keep_last`. Text no longer than that is masked whole.",
        examples: &[("mask('41111234', 4)", r#""****1234""#), ("mask('123', 4)", r#""***""#)],
        body: Body::Plain(mask),
    },
];

#[inline]
fn hex<'a>(call: &Call<'_, 'a>, digest: &[u8]) -> Outcome<'a> {
    let digit = |half: u8| half + if half < 10 { b'0' } else { b'a' - 10 };
    let text = call.arena.filled(digest.len(), [0; 2])?;
    for (pair, byte) in text.iter_mut().zip(digest) {
        *pair = [digit(byte >> 4), digit(byte & 15)];
    }
    Ok(Value::Text(text.as_flattened()))
}

fn hmac_sha256<'a>(call: &mut Call<'_, 'a>) -> Outcome<'a> {
    let Prepared::Key(keyed) = call.prepared else { unreachable!("the compiler prepares every key") };
    hex(call, &(**keyed).clone().chain_update(call.bytes(0)?).finalize().into_bytes())
}

fn mask<'a>(call: &mut Call<'_, 'a>) -> Outcome<'a> {
    let (text, kept) = (call.text(0)?, call.count(1)?.unwrap_or(0));
    let length = text.chars().count();
    let hidden = if length > kept { length - kept } else { length };
    call.build_text(|out| {
        out.resize(hidden, b'*');
        out.extend_from_slice(skip(text, hidden).as_bytes());
        Ok(())
    })
}
