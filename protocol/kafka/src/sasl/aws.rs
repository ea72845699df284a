//! AWS_MSK_IAM: one message, which is a request to connect, presigned with Signature Version 4.

use jiff::Timestamp;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use super::{hmac, percent_encode};

pub const MECHANISM: &str = "AWS_MSK_IAM";

const SERVICE: &str = "kafka-cluster";
const ALGORITHM: &str = "AWS4-HMAC-SHA256";

pub struct Keys<'a> {
    pub access_key_id: &'a str,
    pub secret_access_key: &'a str,
    pub session_token: Option<&'a str>,
}

/// The message for the broker named `host`. It is good for 15 minutes from `now`.
pub fn message(keys: &Keys, region: &str, host: &str, now: Timestamp) -> String {
    let time = now.strftime("%Y%m%dT%H%M%SZ").to_string();
    let date = now.strftime("%Y%m%d").to_string();
    let scope_parts = [&date, region, SERVICE, "aws4_request"];
    let scope = scope_parts.join("/");
    let credential = format!("{}/{scope}", keys.access_key_id);

    // In the order of their names, which is how they are signed.
    let query = [
        ("Action", Some("kafka-cluster:Connect")),
        ("X-Amz-Algorithm", Some(ALGORITHM)),
        ("X-Amz-Credential", Some(&credential)),
        ("X-Amz-Date", Some(&time)),
        ("X-Amz-Expires", Some("900")),
        ("X-Amz-Security-Token", keys.session_token),
        ("X-Amz-SignedHeaders", Some("host")),
    ];
    let query = query.into_iter().filter_map(|(name, value)| Some((name, value?)));
    let pairs: Vec<_> = query.clone().map(|(name, value)| format!("{name}={}", percent_encode(value))).collect();
    let request = format!("GET\n/\n{}\nhost:{host}\n\nhost\n{}", pairs.join("&"), hex(&Sha256::digest("")));
    let signed_text = format!("{ALGORITHM}\n{time}\n{scope}\n{}", hex(&Sha256::digest(request)));

    let secret = format!("AWS4{}", keys.secret_access_key).into_bytes();
    let key = scope_parts.iter().fold(secret, |key, part| hmac::<Sha256>(&key, part.as_bytes()));
    let signature = hex(&hmac::<Sha256>(&key, signed_text.as_bytes()));

    let fields = [("version", "2020_10_22"), ("host", host), ("user-agent", "weir"), ("x-amz-signature", &signature)];
    let fields = fields.into_iter().chain(query).map(|(name, value)| (name.to_ascii_lowercase(), value.into()));
    Value::Object(Map::from_iter(fields)).to_string()
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn signed(session_token: Option<&str>) -> Value {
        let keys = Keys { access_key_id: "AKIDEXAMPLE", secret_access_key: "an/example+key", session_token };
        let now = "2025-03-04T05:06:07Z".parse().unwrap();
        message(&keys, "eu-west-1", "b-1.example.test", now).parse().unwrap()
    }

    /// The signatures are those that botocore's `SigV4QueryAuth` gives.
    #[test]
    fn the_message_is_signed_as_the_aws_sdk_signs() {
        let mut expected = json!({
            "version": "2020_10_22",
            "host": "b-1.example.test",
            "user-agent": "weir",
            "action": "kafka-cluster:Connect",
            "x-amz-algorithm": "AWS4-HMAC-SHA256",
            "x-amz-credential": "AKIDEXAMPLE/20250304/eu-west-1/kafka-cluster/aws4_request",
            "x-amz-date": "20250304T050607Z",
            "x-amz-expires": "900",
            "x-amz-signedheaders": "host",
            "x-amz-signature": "7c3c9cdd80617cdb8e71ef205fb6950d5a117f7fd47dc19b6b6700cac603fdd5",
        });
        assert_eq!(signed(None), expected);
        expected["x-amz-security-token"] = "a+b/c= ~".into();
        expected["x-amz-signature"] = "ef19c9815267720dfc6f5ffd184dc4fd0cbf28a25ce1911eb75abda193328454".into();
        assert_eq!(signed(Some("a+b/c= ~")), expected);
    }
}
