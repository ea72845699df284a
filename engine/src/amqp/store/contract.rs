//! What every store must do.

use futures::{FutureExt, StreamExt};

use super::{Change, Identity, MemoryStore, Store, Table};

/// `other` is another instance's view of the same store, which must be empty.
async fn check(store: &dyn Store, other: &dyn Store) {
    let key = |container_id: &str, name: &str| {
        Identity { container_id: container_id.into(), principal: "ada".into(), is_receiver: true, name: name.into() }
            .key()
    };
    let (first, second, nested) = (key("a", "one"), key("a", "two"), key("a/ada", "one"));
    store.put(Table::Sessions, &first, "old".into()).await.unwrap();
    let mut changes = store.watch();
    drop(store.put(Table::Sessions, &second, "dropped".into()));
    store.put(Table::Sessions, &second, "2".into()).await.unwrap();
    let values: Vec<_> = std::iter::from_fn(|| changes.next().now_or_never()??.value).collect();
    assert_eq!(values, ["old", "dropped", "2"]);

    other.put(Table::Sessions, &first, "1".into()).await.unwrap();
    assert_eq!(store.get(Table::Sessions, &first).await.unwrap().as_deref(), Some("1"));
    assert_eq!(store.get(Table::Subscriptions, &first).await.unwrap(), None);
    other.put(Table::Sessions, &nested, "3".into()).await.unwrap();
    let listed = store.list(Table::Sessions, Some("a")).await.unwrap();
    assert_eq!(listed, [(first.clone(), "1".into()), (second, "2".into())]);
    assert_eq!(Identity::of_key(&nested).unwrap().container_id, "a/ada");

    other.delete(Table::Sessions, &first).await.unwrap();
    assert_eq!(store.list(Table::Sessions, None).await.unwrap().len(), 2);
    let last = std::iter::from_fn(|| changes.next().now_or_never()?).last();
    assert_eq!(last, Some(Change { table: Table::Sessions, key: first, value: None }));
}

#[test]
fn memory_keeps_the_contract() {
    let store = MemoryStore::default();
    futures::executor::block_on(check(&store, &store));
}

#[test]
fn kafka_keeps_the_contract() {
    let kafka = local_kafka::Options::default().start().unwrap();
    let listener = "listeners.amqp = { anonymous = true, addresses = [{ address = 'a' }] }";
    let text = format!("name = 'store'\nclusters.main.brokers = {:?}\n{listener}", kafka.bootstrap());
    let pipeline = std::sync::Arc::new(weir_config::parse(&text, ".".as_ref(), &|_| None).unwrap());
    let checked = crate::inspect::block_on(async move |host| {
        let (plan, _) = crate::control::connect(&host, pipeline.clone(), Default::default(), [0].into()).await?;
        let open = || super::open(&host, &plan, pipeline.listeners.amqp.as_ref().unwrap());
        check(&*open().await?, &*open().await?).await;
        Ok(())
    });
    checked.unwrap();
}
