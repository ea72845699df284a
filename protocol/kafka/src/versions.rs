//! What one broker can do. Code branches on this, and never on a guessed release.

use std::fmt;
use std::ops::RangeInclusive;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest, ApiVersionsResponse};

use crate::frame::{FrameError, decode_body};

/// The first version that carries finalized features. Later ones add nothing that Weir reads, and Event Hubs resets
/// the connection on v4.
pub const HANDSHAKE_VERSION: i16 = 3;

/// A broker's answer to ApiVersions.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Versions {
    apis: Vec<(i16, RangeInclusive<i16>)>,
    features: Vec<(String, i16)>,
}

/// A broker and Weir share no version of an API.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Unsupported {
    pub api: ApiKey,
    pub needed: RangeInclusive<i16>,
    pub offered: Option<RangeInclusive<i16>>,
}

impl fmt::Display for Unsupported {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { api, needed, offered } = self;
        write!(formatter, "Weir needs {api:?} v{} to v{}, and the broker ", needed.start(), needed.end())?;
        match offered {
            Some(offered) => write!(formatter, "offers v{} to v{}", offered.start(), offered.end()),
            None => write!(formatter, "does not offer that request"),
        }
    }
}

impl Versions {
    /// The highest version in `known` that the broker also has.
    pub fn pick(&self, api: ApiKey, known: RangeInclusive<i16>) -> Result<i16, Unsupported> {
        let offered = self.apis.iter().find(|(key, _)| *key == api as i16).map(|(_, range)| range.clone());
        let highest = offered.as_ref().and_then(|offered| {
            let highest = *offered.end().min(known.end());
            (offered.contains(&highest) && known.contains(&highest)).then_some(highest)
        });
        highest.ok_or(Unsupported { api, needed: known, offered })
    }

    /// The cluster-wide level of a feature such as `transaction.version`; 0 where the broker names none.
    pub fn finalized_feature(&self, name: &str) -> i16 {
        self.features.iter().find(|(feature, _)| feature == name).map_or(0, |(_, level)| *level)
    }
}

impl From<&ApiVersionsResponse> for Versions {
    fn from(response: &ApiVersionsResponse) -> Self {
        let features = response.finalized_features.iter();
        Self {
            apis: response.api_keys.iter().map(|api| (api.api_key, api.min_version..=api.max_version)).collect(),
            features: features.map(|feature| (feature.name.to_string(), feature.max_version_level)).collect(),
        }
    }
}

/// Where an ApiVersions response leads.
#[derive(Debug, PartialEq, Eq)]
pub enum Negotiation {
    Agreed(Versions),
    /// Ask again, on the same connection, with this lower version.
    RetryAt(i16),
    Refused(ResponseError),
}

/// The request that opens every connection. It can be encoded at any version.
pub fn request() -> ApiVersionsRequest {
    ApiVersionsRequest::default()
        .with_client_software_name("weir".into())
        .with_client_software_version(env!("CARGO_PKG_VERSION").into())
}

/// Reads the answer to a request of `version`.
pub fn negotiate(version: i16, body: Bytes) -> Result<Negotiation, FrameError> {
    let decode = |body, version| decode_body::<ApiVersionsResponse>(ApiKey::ApiVersions, version, body);
    match body.first_chunk().copied().map(i16::from_be_bytes).and_then(ResponseError::try_from_code) {
        None => Ok(Negotiation::Agreed(Versions::from(&decode(body, version)?))),
        Some(ResponseError::UnsupportedVersion) if version > 0 => {
            // The refusal should be in v0's shape and list a range (KIP-511), but not every broker's is.
            let listed = decode(body, 0).ok().map(|refusal| Versions::from(&refusal));
            let lower = listed.and_then(|listed| listed.pick(ApiKey::ApiVersions, 0..=version - 1).ok());
            Ok(Negotiation::RetryAt(lower.unwrap_or(0)))
        }
        Some(error) => Ok(Negotiation::Refused(error)),
    }
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::api_versions_response::{ApiVersion, FinalizedFeatureKey};

    use super::*;
    use crate::frame::encode_body;

    fn response(api: ApiKey, min: i16, max: i16) -> ApiVersionsResponse {
        let api = ApiVersion::default().with_api_key(api as i16).with_min_version(min).with_max_version(max);
        ApiVersionsResponse::default().with_api_keys(vec![api])
    }

    fn body(response: &ApiVersionsResponse, version: i16) -> Bytes {
        encode_body(ApiKey::ApiVersions, version, response).unwrap()
    }

    #[test]
    fn the_highest_shared_version_is_picked() {
        let versions = Versions::from(&response(ApiKey::Fetch, 4, 12));
        assert_eq!(versions.pick(ApiKey::Fetch, 4..=16), Ok(12));
        assert_eq!(versions.pick(ApiKey::Fetch, 0..=7), Ok(7));
        assert!(versions.pick(ApiKey::Fetch, 0..=3).is_err());
        assert_eq!(
            versions.pick(ApiKey::Fetch, 13..=16).unwrap_err().to_string(),
            "Weir needs Fetch v13 to v16, and the broker offers v4 to v12"
        );
        assert_eq!(versions.pick(ApiKey::CreateTopics, 2..=7).unwrap_err().offered, None);
    }

    #[test]
    fn finalized_features_default_to_zero() {
        let feature = FinalizedFeatureKey::default().with_name("transaction.version".into()).with_max_version_level(2);
        let answer = body(&response(ApiKey::Fetch, 4, 17).with_finalized_features(vec![feature]), 3);
        let Ok(Negotiation::Agreed(versions)) = negotiate(3, answer) else { panic!("the answer is valid") };
        assert_eq!(versions.finalized_feature("transaction.version"), 2);
        assert_eq!(versions.finalized_feature("group.version"), 0);
    }

    #[test]
    fn a_refused_version_is_retried_lower_until_there_is_none() {
        let refusal = |max| body(&response(ApiKey::ApiVersions, 0, max).with_error_code(35), 0);
        assert_eq!(negotiate(3, refusal(2)), Ok(Negotiation::RetryAt(2)));
        assert_eq!(negotiate(3, refusal(4)), Ok(Negotiation::RetryAt(2)));
        assert_eq!(negotiate(0, refusal(2)), Ok(Negotiation::Refused(ResponseError::UnsupportedVersion)));
        let one_byte_count = Bytes::from_static(&[0, 35, 1, 0, 18, 0, 0, 0, 2, 0, 0, 0, 0]);
        assert_eq!(negotiate(3, one_byte_count), Ok(Negotiation::RetryAt(0)));
    }

    #[test]
    fn the_request_encodes_at_every_version() {
        assert!((0..=HANDSHAKE_VERSION).all(|version| encode_body(ApiKey::ApiVersions, version, &request()).is_ok()));
    }
}
