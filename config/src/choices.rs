//! Settings that take one word from a fixed set.

/// A set of words. The loader, the schema and messages all read the one list.
pub trait Choice: Copy + 'static {
    const ALL: &'static [Self];

    /// The word as a config spells it.
    fn as_str(self) -> &'static str;
}

/// Declares a [`Choice`]. The first word is the default.
macro_rules! choice {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name { $($(#[$variant_doc])* $variant,)+ }

        impl Choice for $name {
            const ALL: &'static [Self] = &[$(Self::$variant,)+];

            fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $word,)+ }
            }
        }

        impl Default for $name {
            fn default() -> Self {
                Self::ALL[0]
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.pad(self.as_str())
            }
        }
    };
}

choice! {
    Delivery { AtLeastOnce = "at_least_once", ExactlyOnce = "exactly_once", }
}

choice! {
    /// What happens to a bad record.
    OnError { Dlq = "dlq", Halt = "halt", Skip = "skip", Pass = "pass", }
}

choice! {
    /// What happens when a route's retries are used up.
    OnOutage { Pause = "pause", Halt = "halt", Dlq = "dlq", }
}

choice! {
    CacheKind { Memory = "memory", Redis = "redis", Topic = "topic", }
}

choice! {
    /// What `lookup` makes of a key that has no entry.
    OnMiss { Missing = "missing", Error = "error", }
}

choice! {
    Tombstones { Keep = "keep", Drop = "drop", }
}

choice! {
    Partitioner {
        Auto = "auto",
        /// The source partition, modulo the target's count.
        Source = "source",
        /// Java's murmur2.
        Key = "key",
        /// librdkafka's CRC-32.
        KeyCrc32 = "key_crc32",
        RoundRobin = "round_robin",
    }
}

choice! {
    Compression {
        /// The source batch's codec.
        Source = "source",
        None = "none",
        Lz4 = "lz4",
        Zstd = "zstd",
        Snappy = "snappy",
        Gzip = "gzip",
    }
}

choice! {
    Codec { None = "none", Lz4 = "lz4", Zstd = "zstd", Snappy = "snappy", Gzip = "gzip", }
}

impl Compression {
    /// The codec, unless it follows the source.
    pub fn codec(self) -> Option<Codec> {
        Codec::ALL.iter().copied().find(|codec| codec.as_str() == self.as_str())
    }
}

choice! {
    /// What happens when the position is outside the log.
    OnGap { Halt = "halt", Resume = "resume", }
}

choice! {
    Format { Json = "json", ConfluentJson = "confluent_json", }
}

impl From<Format> for weir_dsl::Format {
    fn from(format: Format) -> Self {
        match format {
            Format::Json => Self::Json,
            Format::ConfluentJson => Self::ConfluentJson,
        }
    }
}

choice! {
    Serialization { Json = "json", MessagePack = "messagepack", }
}

choice! {
    MiddlewarePartitioner { RoundRobin = "round_robin", }
}

choice! {
    UdfWorld { Filter = "filter", Value = "value", Envelope = "envelope", }
}

choice! {
    JsonMode { Checked = "checked", Trusted = "trusted", }
}

choice! {
    Runtime { Auto = "auto", IoUring = "io_uring", Epoll = "epoll", }
}

choice! {
    Mechanism {
        Plain = "plain",
        ScramSha256 = "scram-sha-256",
        ScramSha512 = "scram-sha-512",
        OAuthBearer = "oauthbearer",
        AwsMskIam = "aws-msk-iam",
    }
}

choice! {
    /// Which time puts a record in its window.
    WindowTime { Record = "record", Processing = "processing", }
}

choice! {
    /// What the value of a record for a collector is, and so how it travels.
    CollectorFormat {
        /// A JSON object, which becomes the fields of a typed record.
        Typed = "typed",
        /// Any bytes, in an envelope of their own.
        Raw = "raw",
        /// A line in a batch of lines.
        Ndjson = "ndjson",
        /// A typed record's own bytes, as a listener with `msgpack` keeps them.
        Msgpack = "msgpack",
    }
}

choice! {
    CollectorCompression { None = "none", Zstd = "zstd", }
}

choice! {
    /// Where an AMQP listener keeps its links and subscriptions.
    StoreKind { Kafka = "kafka", Memory = "memory", }
}
