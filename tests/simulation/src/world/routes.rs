//! The routes that a world can have, and what each must make of a record. No code of the product's is asked.

use bytes::Bytes;
use fastrand::Rng;
use serde_json::Value;

use crate::kafka::{Record, State};
use crate::runtime::epoch_ms;

pub(super) const REGIONS: [&str; 2] = ["eu", "us"];
/// The writer keeps every record well to one side of this or the other, under any codec.
pub(super) const STRICT_BYTES_MAX: usize = 3000;
const HOUR_MS: i64 = 3_600_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rule {
    Mirror,
    Filter,
    Edit,
    Rekey,
    /// The topic depends on the value.
    Spread,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    /// The engine must create it.
    Missing,
    Lenient {
        partitions: i32,
    },
    /// Refuses large batches, records with no key, and times in the far future.
    Strict {
        partitions: i32,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Route {
    pub rule: Rule,
    pub target: Target,
    pub partitioner: &'static str,
    pub compression: &'static str,
    pub is_rate_limited: bool,
}

#[derive(Debug)]
pub(super) enum Fate {
    /// With no `partition`, any will do.
    Written {
        topic: String,
        partition: Option<i32>,
        record: Record,
    },
    DeadLettered,
}

/// The name of the route at `index`, which is also its topic or the start of its topics.
pub fn route_name(index: usize) -> String {
    format!("out{index}")
}

impl Route {
    pub fn new(rule: Rule) -> Self {
        Self { rule, target: Target::Missing, partitioner: "auto", compression: "source", is_rate_limited: false }
    }

    pub(super) fn random(random: &mut Rng) -> Self {
        use Rule::*;
        let partitions = random.i32(1..=4);
        let targets = [Target::Missing, Target::Lenient { partitions }, Target::Strict { partitions }];
        Self {
            rule: random.choice([Mirror, Mirror, Filter, Edit, Rekey, Spread]).unwrap(),
            target: random.choice(targets).unwrap(),
            partitioner: random.choice(["auto", "auto", "source", "key"]).unwrap(),
            compression: random.choice(["source", "source", "source", "none", "lz4", "snappy", "zstd"]).unwrap(),
            is_rate_limited: random.u8(..8) == 0,
        }
    }

    pub(super) fn toml(&self, name: &str, cluster: &str) -> String {
        let Self { partitioner, compression, .. } = self;
        let topic = if self.rule == Rule::Spread { format!("{name}.{{$region}}") } else { name.to_owned() };
        let rule = match self.rule {
            Rule::Mirror | Rule::Spread => "",
            Rule::Filter => r#"when = "$region == 'eu'""#,
            Rule::Edit => r#"transform = "remove $card; set $seen = true; set header('via') = 'weir'""#,
            Rule::Rekey => r#"transform = "set key = $user""#,
        };
        let limit = if self.is_rate_limited { "rate_limit = '100/s'\n" } else { "" };
        format!(
            "[[routes]]\nname = '{name}'\ncluster = '{cluster}'\ntopic = '{topic}'\ncreate_topic = true\n\
             partitioner = '{partitioner}'\ncompression = '{compression}'\n{limit}{rule}\n"
        )
    }

    pub(super) fn create_topics(&self, name: &str, cluster: &mut State) {
        let (size, hour, unlimited) = (STRICT_BYTES_MAX.to_string(), HOUR_MS.to_string(), i64::MAX.to_string());
        let (partitions, settings) = match self.target {
            Target::Missing => return,
            Target::Lenient { partitions } => (partitions, vec![("message.timestamp.after.max.ms", &*unlimited)]),
            Target::Strict { partitions } => (
                partitions,
                vec![
                    ("max.message.bytes", &*size),
                    ("cleanup.policy", "compact"),
                    ("message.timestamp.after.max.ms", &hour),
                ],
            ),
        };
        match self.rule {
            Rule::Spread => REGIONS
                .iter()
                .for_each(|region| cluster.create_topic(&format!("{name}.{region}"), partitions, &settings)),
            _ => cluster.create_topic(name, partitions, &settings),
        }
    }

    /// `None` if the route does not take the record, which lies in partition `index` of `count`.
    pub(super) fn fate(&self, name: &str, source: &Record, (index, count): (i32, i32)) -> Option<Fate> {
        let (mut topic, mut record) = (name.to_owned(), source.clone());
        let document = source
            .value
            .as_ref()
            .filter(|_| self.rule != Rule::Mirror)
            .map(|value| serde_json::from_slice::<Value>(value));
        match (self.rule, document) {
            (_, Some(Err(_))) | (Rule::Rekey | Rule::Spread, None) => return Some(Fate::DeadLettered),
            (Rule::Filter, Some(Ok(document))) if document["region"] != "eu" => return None,
            (Rule::Mirror | Rule::Filter, _) => {}
            (Rule::Edit, document) => {
                record.value = document.and_then(Result::ok).map(edit);
                record.headers.push(("via".into(), Some("weir".into())));
            }
            (Rule::Rekey, Some(Ok(document))) => {
                record.key = Some(document["user"].as_str().unwrap().to_owned().into())
            }
            (Rule::Spread, Some(Ok(document))) => topic = format!("{name}.{}", document["region"].as_str().unwrap()),
        }

        let partitions = match self.target {
            Target::Missing => count,
            Target::Strict { .. } if is_refused(&record) => return Some(Fate::DeadLettered),
            Target::Lenient { partitions } | Target::Strict { partitions } => partitions,
        };
        let keeps_partition = self.partitioner == "auto" && self.rule != Rule::Rekey && partitions == count;
        let partition = match keeps_partition || self.partitioner == "source" {
            true => Some(index % partitions),
            false => record.key.as_ref().map(|key| (murmur2(key) & i32::MAX as u32) as i32 % partitions),
        };
        Some(Fate::Written { topic, partition, record })
    }
}

fn edit(mut document: Value) -> Bytes {
    document.as_object_mut().unwrap().shift_remove("card");
    document["seen"] = true.into();
    document.to_string().into()
}

fn is_refused(record: &Record) -> bool {
    let is_large = record.value.as_ref().is_some_and(|value| value.len() > STRICT_BYTES_MAX);
    is_large || record.key.is_none() || record.timestamp > epoch_ms() + HOUR_MS
}

/// The hash behind Java's partitioner.
fn murmur2(key: &[u8]) -> u32 {
    const MULTIPLIER: u32 = 0x5bd1_e995;
    let (words, tail) = key.as_chunks::<4>();
    let mut hash = words.iter().fold(0x9747_b28c ^ key.len() as u32, |hash: u32, word| {
        let word = u32::from_le_bytes(*word).wrapping_mul(MULTIPLIER);
        hash.wrapping_mul(MULTIPLIER) ^ (word ^ (word >> 24)).wrapping_mul(MULTIPLIER)
    });
    if !tail.is_empty() {
        hash = (hash ^ tail.iter().rfold(0, |word, byte| word << 8 | u32::from(*byte))).wrapping_mul(MULTIPLIER);
    }
    hash = (hash ^ (hash >> 13)).wrapping_mul(MULTIPLIER);
    hash ^ (hash >> 15)
}

#[test]
fn murmur2_agrees_with_java() {
    assert_eq!([murmur2(b"kafka"), murmur2(b"")], [0xd067_cf64, 0x106e_08d9]);
}
