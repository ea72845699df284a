use std::fmt;
use std::sync::Arc;

use weir_kafka::{Class, Code};

use crate::net::NetError;

/// A request that did not succeed, in words that name the cluster, the cause and the fix.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ClientError {
    message: Arc<str>,
    code: Option<Code>,
    fatal: bool,
}

impl ClientError {
    /// Something that may pass, or that an operator can mend while Weir waits.
    pub fn passing(message: impl fmt::Display) -> Self {
        Self { message: message.to_string().into(), code: None, fatal: false }
    }

    /// Something that no retry can mend.
    pub fn fatal(message: impl fmt::Display) -> Self {
        Self { fatal: true, ..Self::passing(message) }
    }

    pub fn coded(code: Code, message: impl fmt::Display) -> Self {
        Self { code: Some(code), fatal: code.class() == Class::Invalid, ..Self::passing(message) }
    }

    /// The same error, without the name of `topic`.
    pub fn hiding(self, topic: &str) -> Self {
        let message = self.message.replace(&format!("topic {topic:?}"), "a computed topic");
        Self { message: message.replace(&format!("'{topic}'"), "'…'").into(), ..self }
    }

    /// The broker's answer, if there was one.
    pub fn code(&self) -> Option<Code> {
        self.code
    }

    pub fn is(&self, class: Class) -> bool {
        self.code.is_some_and(|code| code.class() == class)
    }

    pub fn is_fatal(&self) -> bool {
        self.fatal
    }
}

impl From<NetError> for ClientError {
    fn from(error: NetError) -> Self {
        Self::passing(error)
    }
}

/// What a request was for, so that a refusal can name the permission that it needs.
#[derive(Clone, Copy)]
pub enum Action<'a> {
    DescribeTopic(&'a str),
    ReadTopic(&'a str),
    WriteTopic(&'a str),
    CreateTopic(&'a str),
    ReadSettings(&'a str),
    UseGroup(&'a str),
    Transact(&'a str),
    /// Brokers before 2.8 ask for a permission of its own.
    Produce,
    ListBrokers,
}

impl Action<'_> {
    /// The verb, the operation as Kafka's ACLs spell it, and the resource.
    fn words(self) -> (&'static str, &'static str, String) {
        let topic = |name: &str| format!("topic {name:?}");
        match self {
            Self::DescribeTopic(name) => ("find", "Describe", topic(name)),
            Self::ReadTopic(name) => ("read", "Read", topic(name)),
            Self::WriteTopic(name) => ("write to", "Write", topic(name)),
            Self::CreateTopic(name) => ("create", "Create", topic(name)),
            Self::ReadSettings(name) => ("read the settings of", "DescribeConfigs", topic(name)),
            Self::UseGroup(name) => ("use", "Read", format!("group {name:?}")),
            Self::Transact(id) => ("use", "Write and Describe", format!("transactional id {id:?}")),
            Self::Produce => ("get a producer id from", "IdempotentWrite", "the cluster".into()),
            Self::ListBrokers => ("list the brokers of", "Describe", "the cluster".into()),
        }
    }

    pub(super) fn refused(self, cluster: &str, code: Code) -> ClientError {
        let (verb, operation, resource) = self.words();
        let fix = match (code, self) {
            (Code::TOPIC_AUTHORIZATION_FAILED, Self::UseGroup(_)) => "; grant Read on the source topics".into(),
            (Code::TOPIC_AUTHORIZATION_FAILED, Self::Transact(_)) => "; grant Write on the target topics".into(),
            (Code::GROUP_AUTHORIZATION_FAILED, Self::Transact(_)) => "; grant Read on the pipeline's group".into(),
            (Code::TRANSACTIONAL_ID_AUTHORIZATION_FAILED, Self::WriteTopic(_)) => {
                "; grant Write on the pipeline's transactional ids".into()
            }
            (Code::CLUSTER_AUTHORIZATION_FAILED, Self::Produce) => {
                "; grant Write on the target topics, or IdempotentWrite on the cluster".into()
            }
            _ if code.class() == Class::Access => format!("; grant {operation} on {resource}"),
            (Code::INCONSISTENT_GROUP_PROTOCOL, _) => {
                "; another consumer, or Weir with another `delivery`, is in it: stop that, or change `name`".into()
            }
            (Code::INVALID_SESSION_TIMEOUT, _) => "; set `source.session_timeout` within the broker's limits".into(),
            (Code::FENCED_INSTANCE_ID, _) => "; another process has this `source.instance_id`".into(),
            _ => String::new(),
        };
        ClientError::coded(code, format_args!("cluster {cluster:?}: cannot {verb} {resource}: {code}{fix}"))
    }
}
