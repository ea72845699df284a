//! Broker error codes, and the one table that says what each means for a client.

use std::fmt;

use kafka_protocol::ResponseError;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Code(pub i16);

/// What to do about an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Wait, and send the same again.
    Retry,
    /// The request went to the wrong broker, or named a topic that it does not know.
    Refresh,
    /// The coordinator has moved.
    Rediscover,
    /// These records will never be taken in this shape.
    Reshape,
    /// The broker's idea of the producer's sequence is not ours.
    Sequence,
    /// The group has moved on.
    Membership,
    /// The producer's epoch or transaction is over.
    Fenced,
    /// A login or a permission is missing, until an operator grants it.
    Access,
    /// A setting is wrong, or we are. Sending it again cannot help.
    Invalid,
}

impl Code {
    pub const NONE: Self = Self(0);
    pub const OFFSET_OUT_OF_RANGE: Self = Self(1);
    pub const UNKNOWN_TOPIC_OR_PARTITION: Self = Self(3);
    pub const LEADER_NOT_AVAILABLE: Self = Self(5);
    pub const MESSAGE_TOO_LARGE: Self = Self(10);
    pub const INVALID_TOPIC: Self = Self(17);
    pub const RECORD_LIST_TOO_LARGE: Self = Self(18);
    pub const ILLEGAL_GENERATION: Self = Self(22);
    pub const INCONSISTENT_GROUP_PROTOCOL: Self = Self(23);
    pub const UNKNOWN_MEMBER_ID: Self = Self(25);
    pub const INVALID_SESSION_TIMEOUT: Self = Self(26);
    pub const REBALANCE_IN_PROGRESS: Self = Self(27);
    pub const TOPIC_AUTHORIZATION_FAILED: Self = Self(29);
    pub const GROUP_AUTHORIZATION_FAILED: Self = Self(30);
    pub const CLUSTER_AUTHORIZATION_FAILED: Self = Self(31);
    pub const INVALID_TIMESTAMP: Self = Self(32);
    pub const TOPIC_ALREADY_EXISTS: Self = Self(36);
    pub const OUT_OF_ORDER_SEQUENCE_NUMBER: Self = Self(45);
    pub const DUPLICATE_SEQUENCE_NUMBER: Self = Self(46);
    pub const CONCURRENT_TRANSACTIONS: Self = Self(51);
    pub const TRANSACTIONAL_ID_AUTHORIZATION_FAILED: Self = Self(53);
    pub const OPERATION_NOT_ATTEMPTED: Self = Self(55);
    pub const GROUP_ID_NOT_FOUND: Self = Self(69);
    pub const UNSUPPORTED_COMPRESSION_TYPE: Self = Self(76);
    pub const MEMBER_ID_REQUIRED: Self = Self(79);
    pub const FENCED_INSTANCE_ID: Self = Self(82);
    pub const INVALID_RECORD: Self = Self(87);
    pub const UNSTABLE_OFFSET_COMMIT: Self = Self(88);

    pub fn check(code: i16) -> Result<(), Self> {
        if code == 0 { Ok(()) } else { Err(Self(code)) }
    }

    pub fn class(self) -> Class {
        match self.0 {
            // Too few brokers for a new topic's replicas (38) mostly means that one is down.
            3 | 5 | 6 | 8 | 9 | 13 | 38 | 41 | 56 | 72 | 74 | 100 | 103 | 129 => Class::Refresh,
            15 | 16 => Class::Rediscover,
            10 | 18 | 32 | 76 | 87 => Class::Reshape,
            45 | 59 => Class::Sequence,
            // A commit that was sent under our own last member id gets 82 too, so only the membership can judge that.
            22 | 25 | 27 | 69 | 79 | 82 | 110 | 113 => Class::Membership,
            47 | 48 | 49 | 90 | 120 => Class::Fenced,
            29 | 30 | 31 | 33 | 34 | 53 | 58 => Class::Access,
            12 | 17 | 21 | 23 | 24 | 26 | 28 | 35 | 37 | 39 | 40 | 42..=44 | 50 | 81 | 111 | 112 => Class::Invalid,
            _ => Class::Retry,
        }
    }

    /// Whether a batch that was answered with this error may be in the log all the same. Unknown codes may.
    pub fn may_have_written(self) -> bool {
        match self.class() {
            Class::Retry => !matches!(self.0, 2 | 14 | 19 | 51 | 55 | 75 | 89),
            // A leader that is deposed while it waits for its followers has the batch already.
            Class::Refresh => matches!(self.0, 6 | 13 | 56),
            _ => false,
        }
    }

    /// Whether the broker is only asking for a moment, which is no sign of an outage.
    pub fn is_busy(self) -> bool {
        matches!(self.0, 14 | 51 | 88)
    }
}

impl fmt::Display for Code {
    /// The name that Kafka's own tools and documents use, and the number.
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match ResponseError::try_from_code(self.0) {
            None => "None".to_owned(),
            Some(ResponseError::Unknown(_)) => "UnknownError".to_owned(),
            Some(known) => format!("{known:?}"),
        };
        for (index, letter) in name.char_indices() {
            let gap = if index > 0 && letter.is_ascii_uppercase() { "_" } else { "" };
            write!(formatter, "{gap}{}", letter.to_ascii_uppercase())?;
        }
        write!(formatter, " ({})", self.0)
    }
}

impl std::error::Error for Code {}
