//! The keys and values in the store. Every later release must read them, so fields are only ever added.

use std::collections::{BTreeMap, BTreeSet};

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::checkpoint::{VERSION, from_json, to_json};
use crate::client::ClientError;

/// `$` starts the keys that are no client's.
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%').add(b'/').add(b'$');

/// What makes two links the same one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub container_id: String,
    pub principal: String,
    /// The client's role.
    pub is_receiver: bool,
    pub name: String,
}

impl Identity {
    pub fn escape(part: &str) -> String {
        utf8_percent_encode(part, ESCAPED).to_string()
    }

    pub fn key(&self) -> String {
        let role = if self.is_receiver { "receiver" } else { "sender" };
        [&self.container_id, &self.principal, role, &self.name].map(Self::escape).join("/")
    }

    pub fn of_key(key: &str) -> Option<Self> {
        let parts = key.split('/').map(|part| percent_decode_str(part).decode_utf8_lossy().into_owned());
        let [container_id, principal, role, name] = parts.collect::<Vec<_>>().try_into().ok()?;
        Some(Self { container_id, principal, is_receiver: role == "receiver", name })
    }
}

#[derive(Serialize)]
struct Versioned<'a, T> {
    weir: u32,
    #[serde(flatten)]
    entry: &'a T,
}

pub trait Entry: Serialize + DeserializeOwned {
    fn encode(&self) -> String {
        to_json(&Versioned { weir: VERSION, entry: self })
    }

    fn decode(value: &str) -> Result<Self, ClientError> {
        from_json(value.as_bytes())
    }
}

/// Says who has a link. The last one in the store wins.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    pub owner: String,
    /// One start or reload of the owner.
    pub run: Uuid,
    /// One attach in that run.
    pub link: u64,
    pub at_ms: i64,
}

/// An instance's heartbeat.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Presence {
    pub owner: String,
    pub run: Uuid,
    pub at_ms: i64,
    /// Its host and port, past any load balancer.
    pub direct: Option<(String, u16)>,
    /// The queues of which it has partitions.
    pub queues: BTreeSet<String>,
}

impl Presence {
    pub const KEY_PREFIX: &str = "$instances/";

    pub fn key(run: Uuid) -> String {
        format!("{}{run}", Self::KEY_PREFIX)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subscription {
    pub address: String,
    pub selector: Option<String>,
    pub no_local: bool,
    /// The consumer group that has its offsets.
    pub consumer_id: String,
    pub topic: String,
    pub topic_id: Uuid,
    /// By partition, as of its creation or last detach. They stand in once the group's have expired.
    pub offsets: BTreeMap<i32, i64>,
    /// An operator made it, so the instance that has the client attaches it.
    pub invite: bool,
}

impl Entry for Claim {}
impl Entry for Presence {}
impl Entry for Subscription {}
