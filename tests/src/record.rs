//! Records as tests write and compare them.

use std::collections::HashSet;
use std::fmt;
use std::ops::Range;
use std::sync::LazyLock;
use std::time::{SystemTime, UNIX_EPOCH};

/// Everything about a record that a copy must keep.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Record {
    pub partition: i32,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(String, Option<Vec<u8>>)>,
    pub timestamp: i64,
}

impl Record {
    /// A record for partition 0, stamped now.
    pub fn new(key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Self {
        Self::tombstone(key).with_value(value)
    }

    pub fn tombstone(key: impl AsRef<[u8]>) -> Self {
        Self { key: Some(key.as_ref().into()), timestamp: now_ms(), ..Self::default() }
    }

    pub fn with_value(self, value: impl AsRef<[u8]>) -> Self {
        Self { value: Some(value.as_ref().into()), ..self }
    }

    pub fn with_header(mut self, name: &str, value: Option<&[u8]>) -> Self {
        self.headers.push((name.into(), value.map(Vec::from)));
        self
    }

    pub fn without_key(self) -> Self {
        Self { key: None, ..self }
    }

    pub fn in_partition(self, partition: i32) -> Self {
        Self { partition, ..self }
    }

    pub fn at(self, timestamp: i64) -> Self {
        Self { timestamp, ..self }
    }

    /// The value as text.
    pub fn text(&self) -> &str {
        str::from_utf8(self.value.as_deref().expect("a value")).expect("text")
    }

    /// The last header of that name, as text.
    #[track_caller]
    pub fn header(&self, name: &str) -> &str {
        let value = self.headers.iter().rfind(|(known, _)| known == name).and_then(|(_, value)| value.as_deref());
        str::from_utf8(value.unwrap_or_else(|| panic!("no header {name} in {self:?}"))).expect("text")
    }

    /// The `n` of a [`numbered`] record.
    pub fn number(&self) -> u64 {
        let digits = self.text().strip_prefix(r#"{"n":"#).and_then(|rest| rest.split([',', '}']).next());
        digits.and_then(|digits| digits.parse().ok()).unwrap_or_else(|| panic!("{self:?} has no number"))
    }
}

impl fmt::Debug for Record {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let show = |bytes: &Option<Vec<u8>>| match bytes {
            Some(bytes) if bytes.len() > 200 => format!("`{}`… ({} bytes)", bytes[..200].escape_ascii(), bytes.len()),
            Some(bytes) => format!("`{}`", bytes.escape_ascii()),
            None => "null".into(),
        };
        let Self { partition, key, value, headers, timestamp } = self;
        let headers: Vec<_> = headers.iter().map(|(name, value)| format!("{name}: {}", show(value))).collect();
        let (key, value, headers) = (show(key), show(value), headers.join(", "));
        write!(formatter, "(partition {partition}, key {key}, value {value}, headers [{headers}], time {timestamp})")
    }
}

pub fn now_ms() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64
}

/// Distinct records, dealt over the partitions: key `key-N`, value `{"n":N,"pad":"…"}`.
pub fn numbered(numbers: Range<u64>, partitions: i32) -> Vec<Record> {
    padded(numbers, partitions, 16).collect()
}

/// [`numbered`] records with this much padding, in letters that do not compress well.
pub fn padded(numbers: Range<u64>, partitions: i32, pad_bytes: usize) -> impl Iterator<Item = Record> {
    const STARTS: usize = 1 << 18;
    static LETTERS: LazyLock<String> = LazyLock::new(|| {
        let mut random = fastrand::Rng::with_seed(1);
        (0..STARTS).map(|_| random.alphabetic()).collect()
    });
    let letters = LETTERS.repeat(pad_bytes / STARTS + 2);
    numbers.map(move |n| {
        let pad = &letters[fastrand::Rng::with_seed(n).usize(..STARTS)..][..pad_bytes];
        let record = Record::new(format!("key-{n}"), format!(r#"{{"n":{n},"pad":"{pad}"}}"#));
        record.in_partition((n % partitions as u64) as i32)
    })
}

/// Checks that each partition has exactly the expected records, in order.
#[track_caller]
pub fn assert_same(actual: &[Record], expected: &[Record]) {
    let [actual, expected] = [actual, expected].map(|records| {
        let mut records: Vec<_> = records.iter().collect();
        records.sort_by_key(|record| record.partition);
        records
    });
    if let Some(index) = (0..actual.len().max(expected.len())).find(|&index| actual.get(index) != expected.get(index)) {
        panic!(
            "{} records where {} were expected; the first difference is at {index}:\n   found {:?}\nexpected {:?}",
            actual.len(),
            expected.len(),
            actual.get(index),
            expected.get(index)
        );
    }
}

/// Leaves out repeats, which at-least-once delivery allows after a crash.
pub fn first_arrivals(records: &[Record]) -> Vec<Record> {
    let mut seen = HashSet::new();
    records.iter().filter(|record| seen.insert(*record)).cloned().collect()
}
