//! Looks at and changes durable subscriptions from outside, through the same store as the listeners.

use std::rc::Rc;
use std::sync::Arc;

use weir_config::{AmqpListener, Pipeline, StoreKind};

use super::address::{Topic, resolve};
use super::attach::parse_selector;
use super::store::{self, Claim, Entry, Identity, Store, Subscription, Table};
use crate::client::Client;
use crate::control::connect;
use crate::host::Host;
use crate::inspect::block_on;
use crate::{EngineError, ErrorKind, Extent};

/// Names a subscription.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subscriber {
    pub container_id: String,
    pub principal: String,
    pub link: String,
}

/// What a subscription takes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interest {
    pub address: String,
    pub selector: Option<String>,
    pub no_local: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listed {
    pub subscriber: Subscriber,
    pub interest: Interest,
    /// The consumer group that has its offsets.
    pub group: String,
    /// The instance that has its link, if one has.
    pub owner: Option<String>,
}

impl Subscriber {
    fn key(self) -> String {
        Identity { container_id: self.container_id, principal: self.principal, is_receiver: true, name: self.link }
            .key()
    }
}

fn mistake(message: impl std::fmt::Display) -> EngineError {
    EngineError::new(ErrorKind::Setup, message)
}

fn settings(pipeline: &Pipeline) -> Result<&AmqpListener, EngineError> {
    let settings = pipeline.listeners.amqp.as_ref().ok_or_else(|| mistake("the file has no [listeners.amqp]"))?;
    if settings.store == StoreKind::Memory {
        return Err(mistake("with `store = \"memory\"`, only the running instance knows its subscriptions"));
    }
    Ok(settings)
}

async fn open(host: &Rc<dyn Host>, pipeline: &Arc<Pipeline>) -> Result<(Rc<dyn Store>, Rc<Client>), EngineError> {
    let settings = settings(pipeline)?;
    let (plan, clients) = connect(host, pipeline.clone(), Extent::Forever, [settings.cluster].into()).await?;
    Ok((store::open(host, &plan, settings).await?, clients[settings.cluster].clone()))
}

/// Starts a subscription now, or keeps one that is the same. If its client is connected, the link is attached.
pub fn attach(pipeline: Pipeline, subscriber: Subscriber, interest: Interest) -> Result<(), EngineError> {
    let (Interest { address, selector, no_local }, listener) = (interest, settings(&pipeline)?);
    let explain = |error: weir_amqp::Error| mistake(error.description.unwrap_or_default());
    let login = super::guard::Login::of(&subscriber.principal);
    let resolved = resolve(&pipeline, listener, &address, Some((&login, true))).map_err(explain)?;
    if resolved.names_group {
        return Err(mistake("that address is a queue's, and a queue has no subscriptions"));
    }
    let selector = selector.filter(|text| !text.trim().is_empty());
    selector.as_ref().map(|text| parse_selector(text, listener)).transpose().map_err(explain)?;
    let pipeline = Arc::new(pipeline);
    block_on(async move |host| {
        let ((store, client), key, wanted) =
            (open(&host, &pipeline).await?, subscriber.key(), (address, selector, no_local));
        let topic = Topic::find(&client, &resolved.topic).await?;
        let stored =
            store.get(Table::Subscriptions, &key).await?.map(|value| Subscription::decode(&value)).transpose()?;
        let subscription = match stored.filter(|stored| stored.is_like(&wanted, &topic)) {
            Some(stored) => stored,
            None => Subscription::begin(&client, wanted, &topic, resolved.start).await?,
        };
        Ok(store.put(Table::Subscriptions, &key, Subscription { invite: true, ..subscription }.encode()).await?)
    })
}

/// Deletes a subscription, and so ends its link.
pub fn detach(pipeline: Pipeline, subscriber: Subscriber) -> Result<(), EngineError> {
    let pipeline = Arc::new(pipeline);
    block_on(async move |host| {
        let ((store, _), key) = (open(&host, &pipeline).await?, subscriber.key());
        let unknown = || mistake("there is no such subscription; `weir amqp list` shows those that exist");
        store.get(Table::Subscriptions, &key).await?.ok_or_else(unknown)?;
        Ok(store.delete(Table::Subscriptions, &key).await?)
    })
}

/// The subscriptions of one client, or of all.
pub fn list(pipeline: Pipeline, container_id: Option<String>) -> Result<Vec<Listed>, EngineError> {
    let pipeline = Arc::new(pipeline);
    block_on(async move |host| {
        let ((store, _), client) = (open(&host, &pipeline).await?, container_id.as_deref().map(Identity::escape));
        let claims: std::collections::BTreeMap<_, _> =
            store.list(Table::Sessions, client.as_deref()).await?.into_iter().collect();
        let mut listed = Vec::new();
        for (key, value) in store.list(Table::Subscriptions, client.as_deref()).await? {
            let Some(Identity { container_id, principal, name, .. }) = Identity::of_key(&key) else { continue };
            let Subscription { address, selector, no_local, consumer_id, .. } = Subscription::decode(&value)?;
            listed.push(Listed {
                subscriber: Subscriber { container_id, principal, link: name },
                interest: Interest { address, selector, no_local },
                group: consumer_id,
                owner: claims.get(&key).and_then(|claim| Claim::decode(claim).ok()).map(|claim| claim.owner),
            });
        }
        Ok(listed)
    })
}
