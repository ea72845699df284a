//! Finds out what this login may do, without doing any of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use kafka_protocol::messages::{EndTxnRequest, HeartbeatRequest};
use weir_kafka::{Class, Code, text};

use super::{Client, ClientError, METADATA_VERSIONS, Purpose, metadata_request};

/// The first version of Metadata that lists what a login may do with a topic (KIP-430).
const OPERATIONS_VERSION: i16 = 8;
const OPERATIONS_UNLISTED: i32 = i32::MIN;

/// Producer ids count up from zero, so no transaction has this one.
const NO_SUCH_PRODUCER: i64 = i64::MAX;

/// Numbered as in Kafka's ACLs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Read = 3,
    Write = 4,
}

/// What a login may do with a topic that it can see.
#[derive(Clone, Copy)]
pub struct Rights(i32);

impl Rights {
    /// `None` where the broker does not say.
    pub fn allow(self, operation: Operation) -> Option<bool> {
        (self.0 != OPERATIONS_UNLISTED).then_some(self.0 & (1 << operation as u8) != 0)
    }
}

impl Client {
    /// For each of `topics` that the broker answers for, the login's rights, or why the topic cannot be seen.
    pub async fn rights(&self, topics: &[Arc<str>]) -> Result<BTreeMap<String, Result<Rights, Code>>, ClientError> {
        let request = |version| {
            metadata_request(Some(topics)).with_include_topic_authorized_operations(version >= OPERATIONS_VERSION)
        };
        let answers = self.call_any(METADATA_VERSIONS, request).await?.topics.into_iter().filter_map(|topic| {
            let rights = Code::check(topic.error_code).map(|()| Rights(topic.topic_authorized_operations));
            Some((topic.name?.to_string(), rights))
        });
        Ok(answers.collect())
    }

    /// Sends a heartbeat from no member. A coordinator checks the permission before it looks for the member.
    pub async fn try_group(&self, group: &str) -> Result<(), ClientError> {
        let coordinator = self.group(group);
        let request = HeartbeatRequest::default().with_group_id(text(group)).with_member_id(text("weir-check"));
        let response = coordinator.call(Purpose::Control, 0..=4, |_| request).await?;
        past_the_permission(coordinator.check(response.error_code))
    }

    /// Aborts the transaction of no producer. Asking for a producer id would fence a pipeline that is running.
    pub async fn try_transactional_id(&self, id: &str) -> Result<(), ClientError> {
        let coordinator = self.transactions(id);
        let request =
            EndTxnRequest::default().with_transactional_id(text(id)).with_producer_id(NO_SUCH_PRODUCER.into());
        let response = coordinator.call(Purpose::Control, 0..=3, |_| request.with_committed(false)).await?;
        past_the_permission(coordinator.check(response.error_code))
    }
}

/// These requests are made to be refused, and any refusal but for the permission shows that it is there.
fn past_the_permission(answer: Result<(), ClientError>) -> Result<(), ClientError> {
    answer.or_else(|error| if error.is(Class::Access) { Err(error) } else { Ok(()) })
}
