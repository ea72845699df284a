//! The messages of each login mechanism. Callers supply secrets, nonces and the time.
//!
//! Nothing that holds a secret implements `Debug`.

pub mod aws;
pub mod oauth;
pub mod plain;
pub mod scram;

use hmac::{EagerHash, Hmac, KeyInit, Mac};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SaslError {
    #[error("PLAIN cannot carry a username or password that is empty or holds a NUL")]
    UnfitLogin,
    #[error("the token is empty, or holds a space or a character outside ASCII; give the bare token, without `Bearer`")]
    UnfitToken,
    #[error("the broker's SCRAM message is malformed")]
    Malformed,
    #[error("the broker's SCRAM nonce does not extend ours, so it may be an impostor")]
    ForeignNonce,
    #[error(
        "the broker asks for {0} SCRAM iterations, and Weir takes {min} to {max}; create the user again within those",
        min = scram::ITERATIONS.start(),
        max = scram::ITERATIONS.end()
    )]
    Iterations(u32),
    #[error("the broker refused the SCRAM proof; check `sasl.username` and `sasl.password`")]
    ProofRefused,
    #[error("the broker could not prove that it knows the password, so it may be an impostor")]
    ServerSignature,
}

/// Escapes all but RFC 3986's unreserved characters, as both AWS signatures and OAuth client logins need.
pub fn percent_encode(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(text, RESERVED).to_string()
}

fn hmac<D: EagerHash>(key: &[u8], message: &[u8]) -> Vec<u8> {
    let mac = Hmac::<D>::new_from_slice(key).expect("HMAC takes a key of any length");
    mac.chain_update(message).finalize().into_bytes().to_vec()
}
