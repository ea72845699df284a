//! Everything that is found out and made ready before a version of the pipeline takes a partition.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use weir_config::Pipeline;
use weir_kafka::TopicPartition;

use super::sources::Sources;
use crate::caches::Caches;
use crate::client::{Bound, ClientError};
use crate::commit::apply_start;
use crate::host::{Host, Platform};
use crate::memory::Pool;
use crate::plan::{Clients, Plan, TopicRole, prepare_topic};
use crate::{EngineError, ErrorKind, Extent};

const TOPICS_AT_ONCE: usize = 8;
const IDLE_FETCH_BYTES: usize = 2 << 20;

pub type Offsets = BTreeMap<TopicPartition, i64>;

pub struct Prepared {
    pub plan: Arc<Plan>,
    pub clients: Clients,
    pub sources: Sources,
    /// Where a copy of a time range starts.
    pub starts: Option<Offsets>,
    /// Where a bounded run stops.
    pub ends: Option<Offsets>,
}

/// Reaches the clusters that `indexes` name, within `[retry]`, and notes their ids in the plan.
pub async fn connect(
    host: &Rc<dyn Host>,
    pipeline: Arc<Pipeline>,
    extent: Extent,
    indexes: BTreeSet<usize>,
) -> Result<(Arc<Plan>, Clients), EngineError> {
    reach(host, pipeline, extent, indexes).await.map(|(plan, clients)| (Arc::new(plan), clients))
}

/// Like [`connect`], and opens the caches. `previous` is the version that is being replaced.
pub async fn connect_with_caches(
    host: &Rc<dyn Host>,
    (pipeline, extent): (Arc<Pipeline>, Extent),
    indexes: BTreeSet<usize>,
    platform: &dyn Platform,
    previous: Option<&Plan>,
) -> Result<(Arc<Plan>, Clients), EngineError> {
    let (mut plan, clients) = reach(host, pipeline, extent, indexes).await?;
    plan.caches = Caches::open(&plan, &clients, platform, previous).await?;
    Ok((Arc::new(plan), clients))
}

async fn reach(
    host: &Rc<dyn Host>,
    pipeline: Arc<Pipeline>,
    extent: Extent,
    indexes: BTreeSet<usize>,
) -> Result<(Plan, Clients), EngineError> {
    let mut plan = Plan::new(pipeline, extent)?;
    let clients = plan.clients(host, &Pool::new(IDLE_FETCH_BYTES));
    let used = indexes.iter().map(|&index| &clients[index]);
    try_join_all(used.map(|client| client.persist(async || client.reach().await))).await?;
    plan.cluster_ids = clients.iter().map(|client| client.view().id.clone()).collect();
    Ok((plan, clients))
}

/// Refuses `work` in a pipeline that is fed only from outside Kafka.
pub fn require_source(pipeline: &Pipeline, work: &str) -> Result<(), EngineError> {
    let refusal =
        || EngineError::new(ErrorKind::Setup, format_args!("{work} needs a [source], and this pipeline has none"));
    pipeline.has_source().then_some(()).ok_or_else(refusal)
}

pub async fn prepare(
    host: Rc<dyn Host>,
    platform: Arc<dyn Platform>,
    pipeline: Arc<Pipeline>,
    extent: Extent,
    previous: Option<Arc<Plan>>,
) -> Result<Prepared, EngineError> {
    if extent != Extent::Forever {
        require_source(&pipeline, "a run that stops by itself")?;
    }
    let (version, clusters) = ((pipeline.clone(), extent), Plan::used_clusters(&pipeline));
    let (plan, clients) = connect_with_caches(&host, version, clusters, &*platform, previous.as_deref()).await?;
    let source = &clients[pipeline.source.cluster];
    let sources = Sources::discover(&pipeline, source).await?;
    sources.refuse_loops(&plan)?;
    prepare_topics(&plan, &clients, &sources).await?;

    let (topic_ids, mut starts, mut ends) = (sources.topic_ids(), None, None);
    let partitions: Vec<_> = topic_ids.keys().cloned().collect();
    let list = async |bound| source.persist(async || source.list_offsets(&partitions, bound).await).await;
    if let Extent::Range { from_ms, .. } = extent {
        starts = Some(list(Bound::Time(from_ms)).await?);
        warn_of_retention(starts.iter().flatten(), &list(Bound::Earliest).await?);
    } else if plan.has_group() {
        source.persist(async || source.try_group(&pipeline.name).await).await?;
        source.persist(async || apply_start(&plan, &clients, &topic_ids).await).await?;
    }
    if extent != Extent::Forever {
        ends = Some(list(Bound::Stable).await?);
    }
    Ok(Prepared { plan, clients, sources, starts, ends })
}

async fn prepare_topics(plan: &Plan, clients: &Clients, sources: &Sources) -> Result<(), ClientError> {
    let pipeline = &plan.pipeline;
    let mut topics = sources.targets(plan);
    topics.extend(
        plan.checkpoint_cluster()
            .map(|cluster| ((cluster, pipeline.checkpoints_topic().into()), TopicRole::Checkpoints)),
    );
    let prepare = async |((cluster, name), role): ((usize, Arc<str>), TopicRole)| {
        let client = &clients[cluster];
        let prepared = client.persist(async || Ok(prepare_topic(plan, clients, cluster, &name, &role).await?)).await?;
        if prepared.overwrites_timestamps() && matches!(role, TopicRole::Target { .. }) {
            tracing::warn!(
                topic = &*name,
                "the target has message.timestamp.type=LogAppendTime, so it overwrites the records' timestamps; set CreateTime to keep them"
            );
        }
        let compacts = prepared.settings.is_some_and(|settings| settings.compacts());
        if compacts && matches!(role, TopicRole::Target { has_results: true, .. }) {
            tracing::warn!(topic = &*name, "the target is compacted, so it keeps only the last window of each group");
        }
        Ok::<_, ClientError>(())
    };
    stream::iter(topics).map(prepare).buffered(TOPICS_AT_ONCE).try_collect::<()>().await?;

    // A pipeline that never has a bad record does not need this topic, so it may start without.
    if plan.has_letters() {
        let role = TopicRole::Letters { sources: sources.names().into_iter().collect() };
        if let Err(error) =
            prepare_topic(plan, clients, pipeline.dlq.cluster, &pipeline.dlq.topic.as_str().into(), &role).await
        {
            tracing::warn!(
                "there is no dead-letter topic, so a bad record will hold up its partition: {}",
                ClientError::from(error)
            );
        }
    }
    Ok(())
}

/// Where the first record in the range is the first in a log that has lost its head, earlier ones may be gone.
fn warn_of_retention<'a>(starts: impl Iterator<Item = (&'a TopicPartition, &'a i64)>, earliest: &Offsets) {
    let cut: Vec<_> =
        starts.filter(|(partition, start)| earliest[partition] > 0 && **start <= earliest[partition]).collect();
    if let Some((partition, start)) = cut.first() {
        tracing::warn!(
            partitions = cut.len(),
            "retention may have cut the range: {partition} starts at offset {start}, and has nothing from before `--from`"
        );
    }
}
