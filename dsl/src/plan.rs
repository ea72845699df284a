//! What a route needs from a record, so that the engine pays for no more.

use std::fmt;

/// How far a key or a value is opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    #[default]
    Bytes,
    String,
    Json,
}

/// The most work that a route does on a record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tier {
    /// There are no rules, and the topic follows from the source topic.
    #[default]
    Verbatim,
    /// Rules never open the value.
    Walk,
    /// Rules read the value.
    Scan,
    /// Rules edit the value.
    Splice,
}

/// What the name of the target topic depends on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum TopicSource {
    #[default]
    Fixed,
    SourceTopic,
    /// The partition, the offset, the time, or a choice among names that the rules spell out.
    Position,
    /// A key, a header or a value, so whoever writes records chooses the name.
    Content,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    pub key: Need,
    pub value: Need,
    pub tier: Tier,
    pub topic: TopicSource,
    /// What the rules read and edit, as a rule would spell it, in order of first use.
    pub reads: Vec<String>,
    pub edits: Vec<String>,
    pub has_when: bool,
    /// Headers are read or edited.
    pub uses_headers: bool,
    pub edits_key: bool,
    pub edits_timestamp: bool,
    pub sets_partition: bool,
    pub can_drop: bool,
    /// The transform only sets headers, or members to values that hide nothing, or is a UDF alone, so a record may be
    /// sent without it.
    pub only_adds: bool,
    /// The result depends on the time of processing.
    pub reads_clock: bool,
    /// The caches that the rules read, and those that they write, by number and in order.
    pub lookups: Vec<usize>,
    pub puts: Vec<usize>,
    /// Sentences on what a tombstone does here that one might not expect.
    pub tombstone_notes: Vec<String>,
}

impl Plan {
    /// Such as `Envelope<Bytes, Json>`.
    pub fn envelope(&self) -> String {
        format!("Envelope<{:?}, {:?}>", self.key, self.value)
    }

    /// What a route needs when `later` works on its output. `topic`, `has_when` and `only_adds` stay its own.
    pub fn followed_by(mut self, later: Self) -> Self {
        (self.key, self.value) = (self.key.max(later.key), self.value.max(later.value));
        self.tier = self.tier.max(later.tier).max(Tier::Walk);
        self.uses_headers |= later.uses_headers;
        self.edits_key |= later.edits_key;
        self.edits_timestamp |= later.edits_timestamp;
        self.sets_partition |= later.sets_partition;
        self.can_drop |= later.can_drop;
        self.reads_clock |= later.reads_clock;
        self.lookups.extend(later.lookups);
        self.lookups.sort_unstable();
        self.lookups.dedup();
        // The note on a `when` would be taken for one on the route's.
        let notes = if later.has_when { Vec::new() } else { later.tombstone_notes };
        for (list, mut more) in
            [(&mut self.reads, later.reads), (&mut self.edits, later.edits), (&mut self.tombstone_notes, notes)]
        {
            more.retain(|item| !list.contains(item));
            list.extend(more);
        }
        self
    }
}

impl fmt::Display for Tier {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Verbatim => "verbatim",
            Self::Walk => "walk",
            Self::Scan => "scan",
            Self::Splice => "splice",
        })
    }
}
