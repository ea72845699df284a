//! OAUTHBEARER (RFC 7628). An empty reply is success; any other says why not, and must be acknowledged.

use super::SaslError;

pub const MECHANISM: &str = "OAUTHBEARER";

pub const REFUSAL_ACKNOWLEDGEMENT: &str = "\x01";

/// White space and a byte order mark around the token are what an editor left, and are not sent.
pub fn message(token: &str, extensions: &[(String, String)]) -> Result<String, SaslError> {
    let token = token.trim_start_matches('\u{feff}').trim();
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(SaslError::UnfitToken);
    }
    let extensions: String = extensions.iter().map(|(key, value)| format!("{key}={value}\x01")).collect();
    Ok(format!("n,,\x01auth=Bearer {token}\x01{extensions}\x01"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extensions_follow_the_token() {
        assert_eq!(message("a.b.", &[]).unwrap(), "n,,\x01auth=Bearer a.b.\x01\x01");
        let extensions = [("cluster".into(), "one".into()), ("pool".into(), "two".into())];
        assert_eq!(message("t", &extensions).unwrap(), "n,,\x01auth=Bearer t\x01cluster=one\x01pool=two\x01\x01");
    }

    #[test]
    fn a_token_is_trimmed_and_cannot_add_fields() {
        assert_eq!(message("\u{feff}t\r\n\r\n", &[]), message("t", &[]));
        for token in ["", " \n", "Bearer t", "t\x01pool=other", "é"] {
            assert_eq!(message(token, &[]), Err(SaslError::UnfitToken));
        }
    }
}
