//! SCRAM (RFC 5802, RFC 7677). Each step consumes the one before: [`Opening`], [`Challenge`], [`Proof`].

use std::ops::RangeInclusive;

use base64::prelude::{BASE64_STANDARD, Engine};
use pbkdf2::pbkdf2_hmac_array;
use sha2::{Digest, Sha256, Sha512};

use super::{SaslError, hmac};

/// Fewer would make the proof cheap to crack. Kafka itself stops at 16,384, and the top takes about a second.
pub const ITERATIONS: RangeInclusive<u32> = 4096..=1_000_000;

/// No channel binding, and no other identity to act as.
const HEADER: &str = "n,,";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hash {
    Sha256,
    Sha512,
}

impl Hash {
    pub fn mechanism(self) -> &'static str {
        match self {
            Self::Sha256 => "SCRAM-SHA-256",
            Self::Sha512 => "SCRAM-SHA-512",
        }
    }

    fn digest(self, message: &[u8]) -> Vec<u8> {
        match self {
            Self::Sha256 => Sha256::digest(message).to_vec(),
            Self::Sha512 => Sha512::digest(message).to_vec(),
        }
    }

    fn hmac(self, key: &[u8], message: &[u8]) -> Vec<u8> {
        match self {
            Self::Sha256 => hmac::<Sha256>(key, message),
            Self::Sha512 => hmac::<Sha512>(key, message),
        }
    }
}

/// How the broker stretched a user's password. It changes only when the password is set.
#[derive(Clone, PartialEq, Eq)]
pub struct Recipe {
    hash: Hash,
    salt: Vec<u8>,
    iterations: u32,
}

#[derive(Clone)]
pub struct SaltedPassword(Vec<u8>);

impl Recipe {
    /// Slow by design. Kafka hashes the password's bytes as they are, without the RFC's SASLprep.
    pub fn derive(&self, password: &str) -> SaltedPassword {
        let password = password.as_bytes();
        SaltedPassword(match self.hash {
            Hash::Sha256 => pbkdf2_hmac_array::<Sha256, 32>(password, &self.salt, self.iterations).to_vec(),
            Hash::Sha512 => pbkdf2_hmac_array::<Sha512, 64>(password, &self.salt, self.iterations).to_vec(),
        })
    }
}

pub struct Opening {
    hash: Hash,
    nonce: String,
    bare_message: String,
}

impl Opening {
    /// `nonce` is unpredictable, printable and free of commas.
    pub fn new(hash: Hash, username: &str, nonce: String) -> Self {
        let username = username.replace('=', "=3D").replace(',', "=2C");
        Self { hash, bare_message: format!("n={username},r={nonce}"), nonce }
    }

    pub fn message(&self) -> String {
        format!("{HEADER}{}", self.bare_message)
    }

    pub fn handle_reply(self, reply: &[u8]) -> Result<Challenge, SaslError> {
        let reply = str::from_utf8(reply).map_err(|_| SaslError::Malformed)?;
        let mut attributes = reply.split(',');
        let mut next = |name| attributes.next().and_then(|text| text.strip_prefix(name)).ok_or(SaslError::Malformed);
        let nonce = next("r=")?;
        let salt = BASE64_STANDARD.decode(next("s=")?).map_err(|_| SaslError::Malformed)?;
        let iterations = next("i=")?.parse().map_err(|_| SaslError::Malformed)?;
        if nonce.strip_prefix(&self.nonce).is_none_or(str::is_empty) {
            return Err(SaslError::ForeignNonce);
        }
        if !ITERATIONS.contains(&iterations) {
            return Err(SaslError::Iterations(iterations));
        }
        let unproved = format!("c={},r={nonce}", BASE64_STANDARD.encode(HEADER));
        let transcript = format!("{},{reply},{unproved}", self.bare_message);
        Ok(Challenge { recipe: Recipe { hash: self.hash, salt, iterations }, unproved, transcript })
    }
}

pub struct Challenge {
    recipe: Recipe,
    unproved: String,
    transcript: String,
}

impl Challenge {
    pub fn recipe(&self) -> &Recipe {
        &self.recipe
    }

    pub fn prove(self, password: &SaltedPassword) -> Proof {
        let hash = self.recipe.hash;
        let sign = |key: Vec<u8>| hash.hmac(&key, self.transcript.as_bytes());
        let client_key = hash.hmac(&password.0, b"Client Key");
        let signature = sign(hash.digest(&client_key));
        let proof: Vec<u8> = client_key.iter().zip(signature).map(|(key, signature)| key ^ signature).collect();
        Proof {
            message: format!("{},p={}", self.unproved, BASE64_STANDARD.encode(proof)),
            server_signature: sign(hash.hmac(&password.0, b"Server Key")),
        }
    }
}

pub struct Proof {
    message: String,
    server_signature: Vec<u8>,
}

impl Proof {
    pub fn message(&self) -> String {
        self.message.clone()
    }

    /// Succeeds only if the broker knows the password too. The signature is good for this one try, so the time that
    /// comparing takes gives nothing away.
    pub fn handle_reply(self, reply: &[u8]) -> Result<(), SaslError> {
        match reply.split(|byte| *byte == b',').next() {
            Some([b'v', b'=', given @ ..]) if BASE64_STANDARD.decode(given) == Ok(self.server_signature) => Ok(()),
            Some([b'e', b'=', ..]) => Err(SaslError::ProofRefused),
            _ => Err(SaslError::ServerSignature),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NONCE: &str = "rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";

    fn opening() -> Opening {
        Opening::new(Hash::Sha256, "user", "rOprNGfwEbeRWgbNEkqO".into())
    }

    fn proof(password: &str) -> Proof {
        let reply = format!("r={NONCE},s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096");
        let challenge = opening().handle_reply(reply.as_bytes()).unwrap();
        let salted = challenge.recipe().derive(password);
        challenge.prove(&salted)
    }

    const SERVER_FINAL: &[u8] = b"v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=";

    #[test]
    fn the_exchange_in_rfc_7677_succeeds() {
        assert_eq!(opening().message(), "n,,n=user,r=rOprNGfwEbeRWgbNEkqO");
        let proof = proof("pencil");
        assert_eq!(proof.message(), format!("c=biws,r={NONCE},p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ="));
        assert_eq!(proof.handle_reply(SERVER_FINAL), Ok(()));
    }

    #[test]
    fn a_broker_without_the_password_is_refused() {
        assert_eq!(proof("pen").handle_reply(SERVER_FINAL), Err(SaslError::ServerSignature));
        assert_eq!(proof("pencil").handle_reply(b""), Err(SaslError::ServerSignature));
        assert_eq!(proof("pencil").handle_reply(b"v="), Err(SaslError::ServerSignature));
        assert_eq!(proof("pencil").handle_reply(b"e=invalid-proof"), Err(SaslError::ProofRefused));
    }

    #[test]
    fn a_weak_or_malformed_challenge_gets_no_proof() {
        for (reply, expected) in [
            ("r=other,s=AA==,i=4096".to_owned(), SaslError::ForeignNonce),
            ("r=rOprNGfwEbeRWgbNEkqO,s=AA==,i=4096".to_owned(), SaslError::ForeignNonce),
            (format!("r={NONCE},s=AA==,i=4095"), SaslError::Iterations(4095)),
            (format!("r={NONCE},s=AA==,i=4000000000"), SaslError::Iterations(4_000_000_000)),
            (format!("r={NONCE},s=!,i=4096"), SaslError::Malformed),
            (format!("m=required,r={NONCE},s=AA==,i=4096"), SaslError::Malformed),
            (String::new(), SaslError::Malformed),
        ] {
            assert_eq!(opening().handle_reply(reply.as_bytes()).err(), Some(expected), "{reply}");
        }
    }

    #[test]
    fn separators_in_a_username_are_escaped() {
        assert_eq!(Opening::new(Hash::Sha512, "a=b,c", "n".into()).message(), "n,,n=a=3Db=2Cc,r=n");
    }
}
