//! The view of a record that rules read.

/// One header. Names may repeat, and a value may be null.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header<'a> {
    pub name: &'a [u8],
    pub value: Option<&'a [u8]>,
}

/// A source record, borrowed from the buffer that it arrived in.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    pub key: Option<&'a [u8]>,
    /// `None` is a tombstone.
    pub value: Option<&'a [u8]>,
    pub headers: &'a [Header<'a>],
    /// Milliseconds since the epoch, or [`NO_TIMESTAMP`].
    pub timestamp: i64,
    pub topic: &'a str,
    pub partition: i32,
    pub offset: i64,
}

impl<'a> Record<'a> {
    /// The last header of that name.
    #[inline]
    pub(crate) fn header(&self, name: &[u8]) -> Option<&'a Header<'a>> {
        self.headers.iter().rfind(|header| crate::short::is_same(header.name, name))
    }
}

/// How Kafka spells a record that has no timestamp.
pub const NO_TIMESTAMP: i64 = -1;

/// Where in the target topic a record goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Partition {
    /// The route's partitioner decides.
    Auto,
    /// Never negative, but the target may have fewer partitions.
    Exact(i32),
    /// From `partition_for`: this number, modulo the target's partition count.
    Modulo(u128),
    /// The partition after the last one that was chosen so.
    Next,
}

impl Partition {
    /// `other`, if this leaves the choice open.
    #[inline]
    pub fn or(self, other: Self) -> Self {
        if self == Self::Auto { other } else { self }
    }
}

/// A record as a route writes it.
#[derive(Clone, Copy, Debug)]
pub struct Output<'a> {
    /// `None` when the topic depends on the source topic alone; otherwise a legal topic name.
    pub topic: Option<&'a str>,
    pub partition: Partition,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    /// `None` stands for the source's headers.
    pub headers: Option<&'a [Header<'a>]>,
    pub timestamp: i64,
    /// Key, value, headers and timestamp are all the source's.
    pub untouched: bool,
    /// The value, if there is one, is known to be valid JSON. False says nothing.
    pub is_json: bool,
}
