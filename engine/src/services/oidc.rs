//! Access tokens by OAuth's client credentials grant (RFC 6749, section 4.4).

use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use weir_config::{Oidc, Secret};
use weir_kafka::sasl::percent_encode;

use super::CredentialError;
use super::expiring::Expiring;
use super::http_client::Endpoint;
use super::quote::quote;

/// For a server that leaves `expires_in` out. It is shorter than any token lives in practice.
const ASSUMED_LIFETIME: Duration = Duration::from_secs(60);

/// One cluster's current token.
#[derive(Default)]
pub struct Tokens(Expiring<Secret>);

impl Tokens {
    pub fn get(&self, oidc: &Oidc) -> Result<Secret, CredentialError> {
        self.0.get(Instant::now, || request_token(oidc))
    }

    pub fn forget(&self) {
        self.0.forget();
    }
}

fn request_token(oidc: &Oidc) -> Result<(Secret, Duration), CredentialError> {
    let endpoint = Endpoint::new("the token endpoint", &oidc.token_url, oidc.ca_file.as_deref())?;
    let secret = oidc.client_secret.reread()?;
    let escaped_secret = percent_encode(secret.expose());
    let login = BASE64_STANDARD.encode(format!("{}:{escaped_secret}", percent_encode(&oidc.client_id)));
    let mut form = vec![("grant_type", "client_credentials")];
    form.extend(oidc.scope.as_deref().map(|scope| ("scope", scope)));
    let answer = endpoint.post(Some(&format!("Basic {login}")), &form)?;

    let fields: Value = answer.text.parse().unwrap_or_default();
    if let (200, Some(token)) = (answer.status, fields["access_token"].as_str()) {
        // Some servers write the number as a string.
        let seconds = fields["expires_in"].as_u64().or_else(|| fields["expires_in"].as_str()?.parse().ok());
        return Ok((Secret::new(token), seconds.map_or(ASSUMED_LIFETIME, Duration::from_secs)));
    }
    let reasons: Vec<_> = ["error", "error_description"].iter().filter_map(|name| fields[name].as_str()).collect();
    Err(endpoint.error(&if reasons.is_empty() {
        format!("gave HTTP {} and no token; check `sasl.token_url`", answer.status)
    } else {
        let reason = quote(&reasons.join(": "), &[secret.expose(), &escaped_secret, &login]);
        format!("refused with {reason}; check `sasl.client_id`, `sasl.client_secret` and `sasl.scope`")
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::services::testing::{Authority, HttpServer};

    fn oidc(server: &HttpServer) -> Oidc {
        Oidc {
            token_url: format!("{}/token?tenant=planted", server.url),
            client_id: "weir:1".into(),
            client_secret: Secret::new("planted +~"),
            scope: Some("kafka read".into()),
            ca_file: None,
        }
    }

    #[test]
    fn one_token_serves_until_it_is_refused() {
        let answers = [(200, r#"{"access_token":"a","expires_in":600}"#), (200, r#"{"access_token":"b"}"#)];
        let server = HttpServer::start(&answers, None);
        let (tokens, oidc) = (Tokens::default(), oidc(&server));
        assert_eq!([(); 2].map(|()| tokens.get(&oidc)), [(); 2].map(|()| Ok(Secret::new("a"))));
        tokens.forget();
        assert_eq!(tokens.get(&oidc), Ok(Secret::new("b")));

        let request = server.next_request();
        assert!(request.starts_with("POST /token?tenant=planted "));
        assert!(request.contains(&format!("Basic {}\r\n", BASE64_STANDARD.encode("weir%3A1:planted%20%2B~"))));
        assert!(request.ends_with("\r\n\r\ngrant_type=client_credentials&scope=kafka+read"), "{request}");
    }

    #[test]
    fn a_lifetime_may_be_a_string() {
        let server = HttpServer::start(&[(200, r#"{"access_token":"a","expires_in":"3599"}"#)], None);
        assert_eq!(request_token(&oidc(&server)).unwrap().1, Duration::from_secs(3599));
    }

    #[test]
    fn https_is_checked_against_the_ca_file() {
        let authority = Authority::new();
        let server =
            HttpServer::start(&[(200, r#"{"access_token":"a"}"#); 2], Some(authority.server("127.0.0.1", false)));
        let trusting =
            |authority: &Authority| request_token(&Oidc { ca_file: authority.tls().ca_file, ..oidc(&server) });
        assert!(trusting(&authority).is_ok());
        assert!(trusting(&Authority::new()).unwrap_err().to_string().contains("invalid peer certificate"));
    }

    #[test]
    fn refusals_name_the_cause_and_no_secret() {
        let huge = "x".repeat(2 << 20);
        for (answer, expected) in [
            ((401, r#"{"error":"invalid_client","error_description":"not planted +~"}"#), "invalid_client: not ***"),
            ((404, "<html>planted</html>"), "gave HTTP 404 and no token; check `sasl.token_url`"),
            ((302, ""), "gave HTTP 302"),
            ((200, &huge), "larger than"),
        ] {
            let error = request_token(&oidc(&HttpServer::start(&[answer], None))).unwrap_err().to_string();
            assert!(error.contains(expected) && !error.contains("planted"), "{error}");
        }
    }
}
