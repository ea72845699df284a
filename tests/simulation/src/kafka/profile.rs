//! What each kind of broker speaks, and where it departs from the others.

use std::ops::RangeInclusive;

use kafka_protocol::messages::ApiKey;

use super::codec::Codec;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Profile {
    Kafka2_8,
    Kafka3_9,
    /// 4.0, upgraded from 3.x and still on the original transaction protocol.
    Kafka4_0,
    /// 4.3, with `transaction.version` 2 (KIP-890).
    Kafka4_3,
    Redpanda,
    /// Offers Produce by topic id but no Metadata that gives ids, hangs up on ApiVersions 4, has no leader epochs,
    /// and takes only gzip. The model also withholds the admin requests.
    EventHubs,
}

const ABSENT: i16 = -1;

/// Each API's oldest version since KIP-896, and its newest for each profile, in the order of [`Profile`].
const VERSIONS: [(ApiKey, i16, [i16; 6]); 20] = [
    (ApiKey::Produce, 3, [9, 11, 12, 13, 7, 13]),
    (ApiKey::Fetch, 4, [12, 17, 17, 18, 11, 11]),
    (ApiKey::ListOffsets, 1, [6, 9, 10, 11, 4, 4]),
    (ApiKey::Metadata, 0, [11, 12, 13, 13, 8, 9]),
    (ApiKey::OffsetCommit, 2, [8, 9, 9, 10, 8, 8]),
    (ApiKey::OffsetFetch, 1, [7, 9, 9, 10, 7, 7]),
    (ApiKey::FindCoordinator, 0, [3, 6, 6, 6, 3, 3]),
    (ApiKey::JoinGroup, 2, [7, 9, 9, 9, 6, 6]),
    (ApiKey::Heartbeat, 0, [4, 4, 4, 4, 4, 4]),
    (ApiKey::LeaveGroup, 0, [4, 5, 5, 5, 4, 2]),
    (ApiKey::SyncGroup, 0, [5, 5, 5, 5, 4, 4]),
    (ApiKey::ApiVersions, 0, [3, 4, 4, 4, 3, 3]),
    (ApiKey::CreateTopics, 2, [7, 7, 7, 7, 7, ABSENT]),
    (ApiKey::InitProducerId, 0, [4, 5, 5, 5, 3, 1]),
    (ApiKey::OffsetForLeaderEpoch, 2, [4, 4, 4, 4, 4, ABSENT]),
    (ApiKey::AddPartitionsToTxn, 0, [3, 5, 5, 5, 3, ABSENT]),
    (ApiKey::AddOffsetsToTxn, 0, [3, 4, 4, 4, 1, ABSENT]),
    (ApiKey::EndTxn, 0, [3, 4, 5, 5, 3, ABSENT]),
    (ApiKey::TxnOffsetCommit, 0, [3, 4, 5, 5, 3, ABSENT]),
    (ApiKey::DescribeConfigs, 1, [4, 4, 4, 4, 4, ABSENT]),
];

impl Profile {
    pub const WITH_TRANSACTIONS: [Self; 5] =
        [Self::Kafka2_8, Self::Kafka3_9, Self::Kafka4_0, Self::Kafka4_3, Self::Redpanda];

    pub(super) fn apis(self) -> impl Iterator<Item = (ApiKey, RangeInclusive<i16>)> {
        let all = VERSIONS.into_iter().map(move |(api, oldest, newest)| (api, oldest..=newest[self as usize]));
        all.filter(|(_, versions)| !versions.is_empty())
    }

    pub(super) fn speaks(self, api: ApiKey, version: i16) -> bool {
        self.apis().any(|(known, versions)| known == api && versions.contains(&version))
    }

    pub(super) fn has_transaction_version_2(self) -> bool {
        self == Self::Kafka4_3
    }

    /// Whether a leader asks the coordinator before it lets a transaction write to a partition.
    pub(super) fn verifies_transactions(self) -> bool {
        self != Self::Kafka2_8
    }

    pub(super) fn limits_future_timestamps(self) -> bool {
        matches!(self, Self::Kafka4_0 | Self::Kafka4_3)
    }

    pub(super) fn accepts(self, codec: Codec) -> bool {
        self != Self::EventHubs || matches!(codec, Codec::None | Codec::Gzip)
    }

    /// A leader epoch as clients are told it.
    pub(super) fn shown_epoch(self, epoch: i32) -> i32 {
        if self == Self::EventHubs { -1 } else { epoch }
    }
}
