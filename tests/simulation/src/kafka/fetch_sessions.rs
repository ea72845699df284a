//! Incremental fetch sessions (KIP-227).

use std::collections::BTreeMap;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_request::FetchPartition;
use kafka_protocol::messages::{FetchRequest, TopicName};
use uuid::Uuid;

use super::state::State;

const SESSIONLESS_EPOCH: i32 = -1;
const OPENING_EPOCH: i32 = 0;

/// One partition that a client fetches.
#[derive(Clone)]
pub(super) struct Interest {
    pub topic: (TopicName, Uuid),
    pub position: FetchPartition,
    /// The log's start, last stable offset and high watermark, as the client was last told them.
    pub reported: Option<[i64; 3]>,
}

/// The partitions of one fetch, in the order in which they are served.
pub(super) struct Session {
    /// Zero when the fetch has no session.
    pub id: i32,
    pub interests: Vec<Interest>,
    next_epoch: i32,
}

#[derive(Default)]
pub(super) struct Sessions {
    open: BTreeMap<i32, Session>,
}

impl Sessions {
    /// Applies the request to its session. A new session gets the id `granted`, which is zero to decline one.
    pub fn begin(&mut self, request: &FetchRequest, granted: i32) -> Result<Session, ResponseError> {
        let mut session = match (request.session_epoch, self.open.get(&request.session_id)) {
            (SESSIONLESS_EPOCH, _) => Session { id: 0, interests: Vec::new(), next_epoch: 0 },
            (OPENING_EPOCH, _) => Session { id: granted, interests: Vec::new(), next_epoch: 1 },
            (_, None) => return Err(ResponseError::FetchSessionIdNotFound),
            (epoch, Some(open)) if epoch != open.next_epoch => return Err(ResponseError::InvalidFetchSessionEpoch),
            (epoch, Some(open)) => Session { id: open.id, interests: open.interests.clone(), next_epoch: epoch + 1 },
        };
        self.open.remove(&request.session_id);
        for wanted in &request.topics {
            let topic = (wanted.topic.clone(), wanted.topic_id);
            for position in wanted.partitions.iter().cloned() {
                let is_same =
                    |known: &&mut Interest| known.position.partition == position.partition && known.topic == topic;
                match session.interests.iter_mut().find(is_same) {
                    Some(known) => known.position = position,
                    None => session.interests.push(Interest { topic: topic.clone(), position, reported: None }),
                }
            }
        }
        for forgotten in &request.forgotten_topics_data {
            let topic = (forgotten.topic.clone(), forgotten.topic_id);
            session
                .interests
                .retain(|known| known.topic != topic || !forgotten.partitions.contains(&known.position.partition));
        }
        if session.interests.is_empty() {
            // A broker closes a session that has been emptied.
            session.id = 0;
        }
        Ok(session)
    }

    pub fn keep(&mut self, session: Session) {
        if session.id != 0 {
            self.open.insert(session.id, session);
        }
    }
}

impl State {
    pub fn evict_fetch_sessions(&mut self) {
        self.brokers.values_mut().for_each(|broker| broker.sessions.open.clear());
    }
}
