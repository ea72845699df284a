//! What instances share: who has each link, which subscriptions exist, and which instances are alive.

#[cfg(test)]
mod contract;
mod entries;
mod kafka;
mod memory;

use std::rc::Rc;

use futures::channel::mpsc::UnboundedReceiver;
use futures::future::LocalBoxFuture;
use weir_config::{AmqpListener, StoreKind};

pub use entries::{Claim, Entry, Identity, Presence, Subscription};
use kafka::KafkaStore;
use memory::MemoryStore;

use crate::client::ClientError;
use crate::host::Host;
use crate::plan::Plan;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Table {
    Sessions,
    Subscriptions,
}

/// A key's new value, or with `None` its deletion.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub table: Table,
    pub key: String,
    pub value: Option<String>,
}

pub type Answer<T> = LocalBoxFuture<'static, Result<T, ClientError>>;

/// A key is a client's escaped id, a `/`, and more.
///
/// Writes take effect in the order of the calls, whether or not they are awaited. Reads see every write that any
/// instance has finished. Every watcher sees the changes of one key in the same order.
pub trait Store {
    fn get(&self, table: Table, key: &str) -> Answer<Option<String>>;

    /// It ends only when this store's watchers have been told.
    fn put(&self, table: Table, key: &str, value: String) -> Answer<()>;

    fn delete(&self, table: Table, key: &str) -> Answer<()>;

    /// The keys and values of one client, by its escaped id, or of all.
    fn list(&self, table: Table, client: Option<&str>) -> Answer<Vec<(String, String)>>;

    /// Every entry that exists, and then every change.
    fn watch(&self) -> UnboundedReceiver<Change>;
}

pub async fn open(host: &Rc<dyn Host>, plan: &Plan, settings: &AmqpListener) -> Result<Rc<dyn Store>, ClientError> {
    Ok(match settings.store {
        StoreKind::Memory => Rc::new(MemoryStore::default()),
        StoreKind::Kafka => Rc::new(KafkaStore::open(host, plan, settings).await?),
    })
}
