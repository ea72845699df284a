//! Stored positions. Every later release must read what this writes, so fields are only ever added.

use serde::{Deserialize, Serialize};
use uuid::Uuid;
use weir_kafka::TopicPartition;
use weir_kafka::metadata::is_recreated;

use crate::client::{ClientError, Committed};

pub const VERSION: u32 = 1;

/// The first record that is not yet safe on the targets: the only kind of offset that is committed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub offset: i64,
    /// The epoch of the batch before `offset`, by which a truncated log is noticed; -1 if unknown.
    pub leader_epoch: i32,
}

impl Position {
    pub fn at(offset: i64) -> Self {
        Self { offset, leader_epoch: -1 }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    pub position: Position,
    /// Nil where the broker has no topic ids.
    pub topic_id: Uuid,
    /// One for each route that aggregates.
    pub windows: Vec<WindowMark>,
}

/// Where a route's windows stand on one partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WindowMark {
    /// The murmur2 hash of its name, since a group offset has little room.
    pub route: u32,
    /// Reading from here rebuilds every window that is not written yet. It is never past the position.
    pub offset: i64,
    /// Windows that end by this time are written.
    pub written_ms: i64,
}

/// Where the position that a group offset shows is really kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Authority {
    /// The offset was set by another program, such as Kafka's own tool.
    #[default]
    #[serde(skip_serializing)]
    Foreign,
    Group,
    /// The offset is only for display.
    Topic,
}

/// The metadata of a group offset.
#[derive(Default, Serialize, Deserialize)]
struct Note {
    weir: u32,
    topic_id: Uuid,
    kept_in: Authority,
    /// The position, where the offset stays behind it for the sake of open windows.
    #[serde(skip_serializing_if = "Option::is_none")]
    safe: Option<i64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    windows: Vec<WindowMark>,
}

/// The key of a record in the checkpoints topic.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Key {
    /// The pipeline's `start` has been applied.
    FirstRun,
    Position {
        topic: String,
        partition: i32,
    },
    /// How far a partition of the dead-letter topic has been replayed.
    Replay {
        topic: String,
        partition: i32,
    },
    /// A later release's.
    #[serde(other)]
    Unknown,
}

/// The value of a position in the checkpoints topic.
#[derive(Serialize, Deserialize)]
struct Value {
    weir: u32,
    topic_id: Uuid,
    offset: i64,
    leader_epoch: i32,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    windows: Vec<WindowMark>,
}

impl Checkpoint {
    pub fn new(position: Position, topic_id: Uuid) -> Self {
        Self { position, topic_id, windows: Vec::new() }
    }

    /// Whether this is a place in the topic that now has `topic_id`.
    pub fn belongs_to(&self, topic_id: Uuid) -> bool {
        !is_recreated(self.topic_id, topic_id)
    }

    /// Of two checkpoints in one topic, the later has the greater.
    pub fn progress(&self) -> impl Ord + use<> {
        (self.position.offset, self.windows.iter().map(|mark| mark.written_ms).collect::<Vec<_>>())
    }

    pub fn to_committed(&self, kept_in: Authority) -> Committed {
        let offset = self.windows.iter().map(|mark| mark.offset).fold(self.position.offset, i64::min);
        let (safe, windows) = (Some(self.position.offset).filter(|&safe| safe > offset), self.windows.clone());
        let metadata = to_json(&Note { weir: VERSION, topic_id: self.topic_id, kept_in, safe, windows });
        Committed { offset, leader_epoch: self.position.leader_epoch, metadata }
    }

    pub fn from_committed(committed: &Committed) -> Result<(Self, Authority), ClientError> {
        let note: Note = if committed.metadata.starts_with(r#"{"weir":"#) {
            from_json(committed.metadata.as_bytes())?
        } else {
            Note::default()
        };
        let position = Position { offset: note.safe.unwrap_or(committed.offset), leader_epoch: committed.leader_epoch };
        Ok((Self { position, topic_id: note.topic_id, windows: note.windows }, note.kept_in))
    }

    pub fn to_value(&self) -> String {
        let Position { offset, leader_epoch } = self.position;
        to_json(&Value { weir: VERSION, topic_id: self.topic_id, offset, leader_epoch, windows: self.windows.clone() })
    }

    pub fn from_value(bytes: &[u8]) -> Result<Self, ClientError> {
        let Value { topic_id, offset, leader_epoch, windows, .. } = from_json(bytes)?;
        Ok(Self { position: Position { offset, leader_epoch }, topic_id, windows })
    }
}

/// How far a group has got on the routes that have no windows.
pub fn safe_offset(committed: &Committed) -> i64 {
    Checkpoint::from_committed(committed).map_or(committed.offset, |(checkpoint, _)| checkpoint.position.offset)
}

impl Key {
    pub fn position(partition: &TopicPartition) -> Self {
        Self::Position { topic: partition.topic.to_string(), partition: partition.partition }
    }

    pub fn replay(partition: &TopicPartition) -> Self {
        Self::Replay { topic: partition.topic.to_string(), partition: partition.partition }
    }

    pub fn encode(&self) -> String {
        to_json(self)
    }

    pub fn decode(bytes: &[u8]) -> Self {
        serde_json::from_slice(bytes).unwrap_or(Self::Unknown)
    }
}

/// Dead letters by their route and kind of failure. `None` takes any.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Selection {
    pub route: Option<String>,
    pub kind: Option<String>,
}

impl Selection {
    pub fn takes(&self, route: &str, kind: &str) -> bool {
        self.route.as_ref().is_none_or(|wanted| wanted == route)
            && self.kind.as_ref().is_none_or(|wanted| wanted == kind)
    }
}

/// The value under [`Key::Replay`]. Each selection has its own offset, so that replaying one route's letters neither
/// skips nor repeats another's.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReplayMark {
    weir: u32,
    topic_id: Uuid,
    replayed: Vec<(Selection, i64)>,
}

impl ReplayMark {
    pub fn new(topic_id: Uuid) -> Self {
        Self { weir: VERSION, topic_id, replayed: Vec::new() }
    }

    pub fn belongs_to(&self, topic_id: Uuid) -> bool {
        !is_recreated(self.topic_id, topic_id)
    }

    pub fn covers(&self, route: &str, kind: &str, offset: i64) -> bool {
        self.replayed.iter().any(|(selection, end)| offset < *end && selection.takes(route, kind))
    }

    /// Notes that all that `selection` takes before `end` is replayed.
    pub fn advance(&mut self, selection: &Selection, end: i64) {
        self.replayed.retain(|(other, other_end)| {
            *other_end > end || (other != selection && *selection != Selection::default())
        });
        self.replayed.push((selection.clone(), end));
    }

    pub fn to_value(&self) -> String {
        to_json(self)
    }

    pub fn from_value(bytes: &[u8]) -> Result<Self, ClientError> {
        from_json(bytes)
    }
}

/// The value under [`Key::FirstRun`].
pub fn first_run_value(now_ms: i64) -> String {
    to_json(&serde_json::json!({ "weir": VERSION, "at": now_ms }))
}

pub fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("these types hold only what JSON can")
}

/// A position that cannot be read must stop the pipeline: guessing would repeat or skip records.
pub fn from_json<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, ClientError> {
    #[derive(Deserialize)]
    struct Versioned {
        weir: u32,
    }
    let unreadable = |_| ClientError::fatal("a stored position is damaged; only Weir may write its checkpoints");
    match serde_json::from_slice::<Versioned>(bytes).map_err(unreadable)?.weir {
        VERSION => serde_json::from_slice(bytes).map_err(unreadable),
        version => Err(ClientError::fatal(format_args!(
            "a stored position has format version {version}, and this release reads {VERSION}; upgrade Weir"
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHECKPOINT: Checkpoint = Checkpoint {
        position: Position { offset: 42, leader_epoch: 3 },
        topic_id: Uuid::from_u128(0xab),
        windows: Vec::new(),
    };

    #[test]
    fn version_one_is_written_and_read_exactly_so() {
        let value = r#"{"weir":1,"topic_id":"00000000-0000-0000-0000-0000000000ab","offset":42,"leader_epoch":3}"#;
        assert_eq!(CHECKPOINT.to_value(), value);
        assert_eq!(Checkpoint::from_value(value.as_bytes()).unwrap(), CHECKPOINT);

        let key = r#"{"kind":"position","topic":"orders","partition":7}"#;
        assert_eq!(Key::position(&TopicPartition::new("orders", 7)).encode(), key);
        assert_eq!(Key::decode(br#"{"kind":"first_run"}"#), Key::FirstRun);

        let committed = CHECKPOINT.to_committed(Authority::Group);
        assert_eq!(
            committed.metadata,
            r#"{"weir":1,"topic_id":"00000000-0000-0000-0000-0000000000ab","kept_in":"group"}"#
        );
        assert_eq!(Checkpoint::from_committed(&committed).unwrap(), (CHECKPOINT, Authority::Group));
    }

    #[test]
    fn open_windows_hold_the_offset_back_and_keep_the_position() {
        let checkpoint =
            Checkpoint { windows: vec![WindowMark { route: 7, offset: 30, written_ms: 60_000 }], ..CHECKPOINT };
        let windows = r#""windows":[{"route":7,"offset":30,"written_ms":60000}]}"#;
        let committed = checkpoint.to_committed(Authority::Group);
        assert_eq!(committed.offset, 30);
        assert!(committed.metadata.ends_with(&format!(r#""kept_in":"group","safe":42,{windows}"#)));
        assert_eq!(Checkpoint::from_committed(&committed).unwrap().0, checkpoint);
        assert!(checkpoint.to_value().ends_with(&format!(r#""offset":42,"leader_epoch":3,{windows}"#)));
        assert_eq!(Checkpoint::from_value(checkpoint.to_value().as_bytes()).unwrap(), checkpoint);
    }

    #[test]
    fn a_replay_of_one_route_leaves_the_others_due() {
        let mut mark = ReplayMark::new(Uuid::nil());
        mark.advance(&Selection { route: Some("eu".into()), kind: None }, 9);
        let value = r#"{"weir":1,"topic_id":"00000000-0000-0000-0000-000000000000","replayed":[[{"route":"eu","kind":null},9]]}"#;
        assert_eq!(mark.to_value(), value);
        let mark = ReplayMark::from_value(value.as_bytes()).unwrap();
        assert_eq!(
            [("eu", 8), ("eu", 9), ("us", 8)].map(|(route, offset)| mark.covers(route, "rule", offset)),
            [true, false, false]
        );
    }

    #[test]
    fn another_programs_offset_is_taken_as_it_is() {
        let committed = Committed { offset: 9, leader_epoch: -1, metadata: "anything".into() };
        let (checkpoint, authority) = Checkpoint::from_committed(&committed).unwrap();
        assert_eq!((checkpoint.position, authority), (Position::at(9), Authority::Foreign));
        assert!(checkpoint.belongs_to(Uuid::from_u128(1)));
    }

    #[test]
    fn a_later_format_stops_the_pipeline() {
        let error = Checkpoint::from_value(br#"{"weir":2}"#).unwrap_err();
        assert!(error.is_fatal() && error.to_string().contains("upgrade Weir"));
    }
}
