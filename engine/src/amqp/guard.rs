//! Turns credentials into a principal, its permissions and their expiry.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hmac::{Hmac, KeyInit, Mac};
use pkcs8::der::asn1::{AnyRef, ObjectIdentifier};
use pkcs8::der::{Decode, Reader, SliceReader, Tag, Tagged};
use serde::Deserialize;
use sha2::Sha256;
use weir_amqp::types::Symbol;
use weir_config::{Address, AmqpListener, match_address};

const COMMON_NAME: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.5.4.3");

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Login {
    pub principal: String,
    pub expires_ms: Option<i64>,
    /// A token may keep its bearer to these address patterns.
    send: Option<Vec<String>>,
    receive: Option<Vec<String>>,
}

impl Login {
    pub fn of(principal: &str) -> Self {
        Self { principal: principal.into(), ..Self::default() }
    }

    pub fn may(&self, is_receiver: bool, entry: &Address, address: &str) -> bool {
        let (allowed, patterns) = if is_receiver { (&entry.receive, &self.receive) } else { (&entry.send, &self.send) };
        let covers = |patterns: &Vec<String>| patterns.iter().any(|pattern| match_address(pattern, address).is_some());
        allowed.includes(&self.principal) && patterns.as_ref().is_none_or(covers)
    }
}

/// The mechanisms that can work for a client, best first.
pub fn mechanisms(settings: &AmqpListener, has_certificate: bool) -> Vec<Symbol> {
    let has_plain = !settings.users.is_empty() || settings.token_key.is_some();
    let all = [("EXTERNAL", has_certificate), ("PLAIN", has_plain), ("ANONYMOUS", settings.anonymous)];
    all.into_iter().filter(|(_, is_offered)| *is_offered).map(|(name, _)| name.into()).collect()
}

/// `mechanism` is one that was offered, and `certified` the name in the client's certificate.
pub fn log_in(
    settings: &AmqpListener,
    (mechanism, response): (&str, &[u8]),
    certified: Option<&str>,
    now_ms: i64,
) -> Option<Login> {
    if mechanism == "ANONYMOUS" {
        return Some(Login::of(AmqpListener::ANONYMOUS));
    }
    let response = std::str::from_utf8(response).ok()?;
    let (acts_as, login) = if mechanism == "EXTERNAL" {
        (response, Login::of(certified?))
    } else {
        let [acts_as, name, password] = response.split('\0').collect::<Vec<_>>().try_into().ok()?;
        let user = settings.users.iter().find(|(other, _)| other == name);
        let is_right = user.is_some_and(|(_, secret)| is_same(secret.expose(), password));
        (acts_as, if is_right { Login::of(name) } else { read_token(settings, password, now_ms)? })
    };
    (acts_as.is_empty() || acts_as == login.principal).then_some(login)
}

fn signer(key: &str, text: &str) -> Hmac<Sha256> {
    Hmac::new_from_slice(key.as_bytes()).expect("HMAC takes any key").chain_update(text)
}

/// In a time that does not say where they differ.
fn is_same(secret: &str, guess: &str) -> bool {
    signer("", secret).verify(&signer("", guess).finalize().into_bytes()).is_ok()
}

/// A JSON Web Token (RFC 7519) that is signed with HS256 and valid now.
pub fn read_token(settings: &AmqpListener, token: &str, now_ms: i64) -> Option<Login> {
    #[derive(Deserialize)]
    struct Header {
        alg: String,
    }
    #[derive(Deserialize)]
    struct Claims {
        sub: String,
        exp: f64,
        nbf: Option<f64>,
        send: Option<Vec<String>>,
        receive: Option<Vec<String>>,
    }
    let decode = |part| URL_SAFE_NO_PAD.decode(part).ok();
    let (signed, signature) = token.trim().rsplit_once('.')?;
    signer(settings.token_key.as_ref()?.expose(), signed).verify_slice(&decode(signature)?).ok()?;
    let (header, claims) = signed.split_once('.')?;
    let Header { alg } = serde_json::from_slice(&decode(header)?).ok()?;
    let Claims { sub, exp, nbf, send, receive } = serde_json::from_slice(&decode(claims)?).ok()?;
    let [from_ms, expires_ms] = [nbf.unwrap_or(0.0), exp].map(|seconds| (seconds * 1000.0) as i64);
    let is_valid = alg == "HS256" && !sub.is_empty() && (from_ms..expires_ms).contains(&now_ms);
    is_valid.then_some(Login { principal: sub, expires_ms: Some(expires_ms), send, receive })
}

/// The last common name in the subject of a certificate that has been verified.
pub fn common_name(certificate: &[u8]) -> Option<String> {
    fn members(value: AnyRef<'_>) -> impl Iterator<Item = AnyRef<'_>> {
        let mut reader = SliceReader::new(value.value()).ok();
        std::iter::from_fn(move || AnyRef::decode(reader.as_mut().filter(|reader| !reader.is_finished())?).ok())
    }
    let signed = members(AnyRef::from_der(certificate).ok()?).next()?;
    // The subject follows the signature's algorithm, the issuer and the validity (RFC 5280).
    let subject = members(signed).filter(|field| field.tag() == Tag::Sequence).nth(3)?;
    let names = members(subject).flat_map(members).filter_map(|attribute| {
        let mut parts = members(attribute);
        parts.next().filter(|kind| kind.value() == COMMON_NAME.as_bytes()).and(parts.next())
    });
    let name = names.last().filter(|name| matches!(name.tag(), Tag::Utf8String | Tag::PrintableString))?;
    String::from_utf8(name.value().to_vec()).ok().filter(|name| !name.is_empty())
}
