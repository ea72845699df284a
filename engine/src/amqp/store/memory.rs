//! A store that one instance has to itself.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::future::ready;

use futures::FutureExt;
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};

use super::{Answer, Change, Store, Table};

#[derive(Default)]
pub struct MemoryStore {
    entries: RefCell<BTreeMap<(Table, String), String>>,
    watchers: RefCell<Vec<UnboundedSender<Change>>>,
}

impl MemoryStore {
    pub fn apply(&self, change: Change) {
        self.watchers.borrow_mut().retain(|watcher| watcher.unbounded_send(change.clone()).is_ok());
        let (mut entries, key) = (self.entries.borrow_mut(), (change.table, change.key));
        match change.value {
            Some(value) => entries.insert(key, value),
            None => entries.remove(&key),
        };
    }

    fn write(&self, table: Table, key: &str, value: Option<String>) -> Answer<()> {
        self.apply(Change { table, key: key.into(), value });
        ready(Ok(())).boxed_local()
    }
}

impl Store for MemoryStore {
    fn get(&self, table: Table, key: &str) -> Answer<Option<String>> {
        ready(Ok(self.entries.borrow().get(&(table, key.into())).cloned())).boxed_local()
    }

    fn put(&self, table: Table, key: &str, value: String) -> Answer<()> {
        self.write(table, key, Some(value))
    }

    fn delete(&self, table: Table, key: &str) -> Answer<()> {
        self.write(table, key, None)
    }

    fn list(&self, table: Table, client: Option<&str>) -> Answer<Vec<(String, String)>> {
        let (entries, prefix) = (self.entries.borrow(), client.map(|client| format!("{client}/")).unwrap_or_default());
        let found = entries.range((table, prefix.clone())..);
        let found = found.take_while(|((other, key), _)| *other == table && key.starts_with(&prefix));
        ready(Ok(found.map(|((_, key), value)| (key.clone(), value.clone())).collect())).boxed_local()
    }

    fn watch(&self) -> UnboundedReceiver<Change> {
        let (watcher, changes) = unbounded();
        for ((table, key), value) in self.entries.borrow().iter() {
            let change = Change { table: *table, key: key.clone(), value: Some(value.clone()) };
            watcher.unbounded_send(change).expect("its other end is here");
        }
        self.watchers.borrow_mut().push(watcher);
        changes
    }
}
