//! Caches for tools, which read the real ones and write to none.

use std::rc::Rc;
use std::sync::Arc;

use weir_config::Pipeline;
use weir_dsl::{Header, Record};

use super::OwnedRecord;
use crate::caches::{Caches, Link};
use crate::client::ClientError;
use crate::control::connect_with_caches;
use crate::host::Host;
use crate::plan::{Clients, Plan};
use crate::route::Router;
use crate::{EngineError, Extent};

/// Asks Redis for one record at a time.
pub struct Asker {
    plan: Arc<Plan>,
    clients: Clients,
    /// By cache.
    links: Vec<Option<futures::lock::Mutex<Link>>>,
}

impl Asker {
    pub fn new(host: &Rc<dyn Host>, plan: &Arc<Plan>, clients: &Clients) -> Self {
        let caches = plan.pipeline.caches.iter();
        let links = caches.map(|cache| Some(Link::new(host, &cache.name, cache.redis()?).into()));
        Self { plan: plan.clone(), clients: clients.clone(), links: links.collect() }
    }

    /// Gets `router` all the answers that it needs to route `record` at `now_ms`.
    pub async fn prepare(
        &self,
        router: &mut Router,
        record: &OwnedRecord,
        now_ms: i64,
        selected: &[bool],
    ) -> Result<(), ClientError> {
        let OwnedRecord { partition, offset, timestamp, .. } = *record;
        let headers: Vec<_> =
            record.headers.iter().map(|(name, value)| Header { name, value: value.as_deref() }).collect();
        let (key, value, topic) = (record.key.as_deref(), record.value.as_deref(), &record.topic);
        let record = Record { key, value, headers: &headers, timestamp, topic, partition, offset };
        router.caches().dealings.clear();
        while self.plan.pipeline.waits_for_redis() && router.scout(&record, now_ms, selected) {
            let dealings = &mut router.caches().dealings;
            for (cache, link) in self.links.iter().enumerate() {
                let (Some(link), Some(errand)) = (link, dealings.errand(cache, usize::MAX, |_, _| None)) else {
                    continue;
                };
                let ask = async || link.lock().await.run(vec![errand.clone()]).await;
                for answer in self.clients[0].persist(ask).await? {
                    dealings.conclude(cache, answer, &self.plan.caches, now_ms);
                }
            }
        }
        Ok(())
    }
}

/// Caches that reach no server, and hold what the pipeline's topics and Redis servers now have for these records.
pub fn sample_caches(pipeline: &Pipeline, records: Vec<OwnedRecord>) -> Result<Caches, EngineError> {
    if pipeline.caches.is_empty() {
        return Ok(Caches::default());
    }
    let pipeline = Arc::new(pipeline.clone());
    super::block_on(async move |host| {
        let clusters = pipeline.caches.iter().filter_map(|cache| Some(cache.topic()?.cluster)).collect();
        let platform = super::platform()?;
        let (plan, clients) =
            connect_with_caches(&host, (pipeline.clone(), Extent::UntilEnd), clusters, &*platform, None).await?;
        let (asker, detached) = (Asker::new(&host, &plan, &clients), plan.caches.branch(&pipeline, false));
        let (mut router, selected) =
            (Router::with_caches(&pipeline, plan.caches.branch(&pipeline, true)), vec![true; pipeline.routes.len()]);
        for record in &records {
            asker.prepare(&mut router, record, host.epoch_ms(), &selected).await?;
            for cache in 0..pipeline.caches.len() {
                router
                    .caches()
                    .dealings
                    .answers(cache)
                    .for_each(|(key, content)| detached.write(cache, key, content, 0));
            }
        }
        Ok(detached)
    })
}
