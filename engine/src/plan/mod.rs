//! What every thread needs to know to run one version of a pipeline.

mod limiter;
mod topics;

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, MutexGuard};

use weir_config::{Choice, Delivery, OnError, OnOutage, Pipeline};
use weir_dsl::{Tier, TopicSource};
use weir_kafka::batch::Codec;

pub use limiter::Limiter;
pub use topics::{PrepareError, Prepared, TopicRole, missing_target, new_topic, prepare_topic};

use crate::caches::Caches;
use crate::checkpoint::Authority;
use crate::client::Client;
use crate::host::Host;
use crate::memory::{Audience, Pool};
use crate::net::Dialer;
use crate::route::Router;
use crate::state::windows::{Ledger, SharedLedger};
use crate::{EngineError, ErrorKind, Extent};

/// One client for each of the pipeline's clusters, in their order. A client connects only when it is used.
pub type Clients = Rc<[Rc<Client>]>;

pub struct Plan {
    pub pipeline: Arc<Pipeline>,
    pub extent: Extent,
    /// By cluster, once it has been reached.
    pub cluster_ids: Vec<Option<String>>,
    /// By route.
    pub limiters: Vec<Option<Limiter>>,
    /// By route: its latest run of bad records, on all cores together. Good records touch it only to end a run.
    pub bad_streaks: Vec<AtomicU64>,
    ledger: Option<SharedLedger>,
    /// Detached ones, until they have been opened.
    pub caches: Caches,
    dialers: Vec<Dialer>,
}

/// The pieces in which a group shares out partitions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sharing {
    Partitions,
    /// Each shard has a transactional id.
    Shards,
    /// A window's result and the positions of all its partitions need one transaction.
    Whole,
}

impl Sharing {
    /// The name under which a member joins. The broker keeps members with different names out of one group.
    pub fn protocol(self) -> &'static str {
        match self {
            Self::Partitions => "cooperative-sticky",
            Self::Shards => "weir-shards-v1",
            Self::Whole => "weir-windows-v1",
        }
    }
}

impl Plan {
    pub fn new(pipeline: Arc<Pipeline>, extent: Extent) -> Result<Self, EngineError> {
        let client_id = format!("weir-{}", pipeline.name);
        let dialers: Result<_, _> = pipeline.clusters.iter().map(|cluster| Dialer::new(cluster, &client_id)).collect();
        Ok(Self {
            extent,
            cluster_ids: vec![None; pipeline.clusters.len()],
            limiters: pipeline.routes.iter().map(|route| route.rate_limit.map(Limiter::new)).collect(),
            bad_streaks: pipeline.routes.iter().map(|_| AtomicU64::new(0)).collect(),
            ledger: SharedLedger::new(&pipeline),
            caches: Caches::detached(&pipeline),
            dialers: dialers.map_err(|error| EngineError::new(ErrorKind::Setup, error))?,
            pipeline,
        })
    }

    /// Clients for the calling thread, which read fetch responses into `fetched`.
    pub fn clients(&self, host: &Rc<dyn Host>, fetched: &Pool) -> Clients {
        (0..self.dialers.len()).map(|cluster| self.client_maker(cluster)(host.clone(), fetched.clone())).collect()
    }

    /// Makes one client, on any thread.
    pub fn client_maker(&self, cluster: usize) -> impl FnOnce(Rc<dyn Host>, Pool) -> Rc<Client> + Send + use<> {
        let (settings, retry) = (self.pipeline.clusters[cluster].clone(), self.pipeline.retry);
        let (dialer, id) = (self.dialers[cluster].clone(), self.cluster_ids[cluster].clone());
        move |host, fetched| Client::new(host, settings, retry, dialer, id, fetched)
    }

    /// Those of `clusters` that batches can be lent to. TLS makes a copy in any case.
    pub fn audience(&self, clusters: impl IntoIterator<Item = usize>) -> Audience {
        Audience::of(clusters.into_iter().filter(|&cluster| self.pipeline.clusters[cluster].tls.is_none()))
    }

    /// Who may see whole fetch responses: the clusters to which some route copies every record as it is.
    pub fn source_audience(&self, router: &Router) -> Audience {
        let copies = self.pipeline.routes.iter().enumerate().filter(|&(index, route)| {
            router.is_verbatim(index) && !route.is_direct && route.collector.is_none() && self.keeps_offsets()
        });
        self.audience(copies.map(|(_, route)| route.cluster))
    }

    pub fn has_windows(&self) -> bool {
        self.ledger.is_some()
    }

    /// Locks the windows that all cores share, if there are any.
    pub fn ledger(&self) -> Option<MutexGuard<'_, Ledger>> {
        self.ledger.as_ref().map(SharedLedger::lock)
    }

    pub fn sharing(&self) -> Sharing {
        match self.transaction_cluster() {
            None => Sharing::Partitions,
            Some(_) if self.has_windows() => Sharing::Whole,
            Some(_) => Sharing::Shards,
        }
    }

    /// The clusters that are read or written.
    pub fn used_clusters(pipeline: &Pipeline) -> BTreeSet<usize> {
        pipeline
            .routes
            .iter()
            .map(|route| route.cluster)
            .chain([pipeline.source.cluster, pipeline.dlq.cluster])
            .chain(pipeline.caches.iter().filter_map(|cache| Some(cache.topic()?.cluster)))
            .collect()
    }

    /// Whether any route can write a dead letter.
    pub fn has_letters(&self) -> bool {
        let mut routes = self.pipeline.routes.iter();
        routes.any(|route| matches!(route.on_error, OnError::Dlq | OnError::Pass) || route.on_outage == OnOutage::Dlq)
    }

    /// Two names in the config may be one cluster.
    pub fn is_same_cluster(&self, left: usize, right: usize) -> bool {
        left == right || (self.cluster_ids[left].is_some() && self.cluster_ids[left] == self.cluster_ids[right])
    }

    /// Whether writing `topic` on `cluster` would feed the pipeline its own output.
    pub fn feeds_source(&self, cluster: usize, topic: &str) -> bool {
        self.is_same_cluster(cluster, self.pipeline.source.cluster) && self.pipeline.reads_topic(topic)
    }

    /// A copy of a time range joins no group and moves no offset.
    pub fn keeps_offsets(&self) -> bool {
        !matches!(self.extent, Extent::Range { .. })
    }

    pub fn has_group(&self) -> bool {
        self.keeps_offsets() && self.pipeline.has_source()
    }

    /// The cluster on which the source's transactions run, if they do.
    pub fn transaction_cluster(&self) -> Option<usize> {
        (self.pipeline.delivery == Delivery::ExactlyOnce && self.has_group()).then(|| self.pipeline.routes[0].cluster)
    }

    /// The cluster whose checkpoints topic holds the positions, where the group's offsets cannot join a transaction.
    pub fn checkpoint_cluster(&self) -> Option<usize> {
        self.transaction_cluster().filter(|&target| !self.is_same_cluster(target, self.pipeline.source.cluster))
    }

    pub fn authority(&self) -> Authority {
        if self.checkpoint_cluster().is_some() { Authority::Topic } else { Authority::Group }
    }

    /// Where `route` writes the records of `source_topic`, unless that depends on each record.
    pub fn target_of(&self, route: usize, source_topic: &str) -> Option<String> {
        self.pipeline.program.source_topic_target(route, source_topic)
    }

    /// Whether whole batches may be sent on unopened for `route`, if its rules allow it.
    ///
    /// A forwarded batch runs ahead of the other routes, so it is ruled out where they may have to stop in the middle
    /// of one, or write the same topic.
    pub fn may_forward(&self, route: usize, source_topic: &str) -> bool {
        let Pipeline { routes, program, .. } = &*self.pipeline;
        let target = self.target_of(route, source_topic);
        let in_the_way = |other: usize| {
            let halts = routes[other].on_error == OnError::Halt && program.plan(other).tier != Tier::Verbatim;
            let same_cluster = self.is_same_cluster(routes[other].cluster, routes[route].cluster);
            !routes[other].is_direct && (halts || (same_cluster && self.target_of(other, source_topic) == target))
        };
        self.keeps_offsets()
            && !self.pipeline.waits_for_redis()
            && self.limiters.iter().all(Option::is_none)
            && !(0..routes.len()).any(|other| other != route && in_the_way(other))
    }

    pub fn topic_role(&self, route: usize, source_topic: &Arc<str>) -> TopicRole {
        let pipeline = &self.pipeline;
        self.target_role(route, source_topic, pipeline.routes[route].create_topic, pipeline.program.plan(route).topic)
    }

    /// The role of a topic that a record of `route` names, whether by the route's rules or by middleware.
    pub fn named_topic_role(&self, route: usize, source_topic: &Arc<str>) -> TopicRole {
        let pipeline = &self.pipeline;
        self.target_role(route, source_topic, pipeline.creates_named_topics(route), pipeline.topic_source(route))
    }

    fn target_role(&self, route: usize, source_topic: &Arc<str>, create: bool, named_by: TopicSource) -> TopicRole {
        TopicRole::Target {
            like: (!self.pipeline.is_from_outside(route, source_topic)).then(|| source_topic.clone()),
            create,
            computed: self.pipeline.routes[route].is_direct || named_by > TopicSource::SourceTopic,
            has_results: self.pipeline.routes[route].aggregate.is_some(),
        }
    }

    /// `wanted` if `cluster` takes it, or else the best codec that it does take.
    pub fn codec_for(&self, cluster: usize, wanted: Codec) -> Codec {
        let accepted =
            |codec: &Codec| self.pipeline.clusters[cluster].codecs.iter().any(|&listed| wire_codec(listed) == *codec);
        let choices = [wanted, Codec::Lz4, Codec::Zstd, Codec::Snappy, Codec::Gzip];
        choices.into_iter().find(|codec| *codec == Codec::None || accepted(codec)).unwrap_or(Codec::None)
    }

    /// The codec in which `route` writes records that came in `source`.
    pub fn route_codec(&self, route: usize, source: Codec) -> Codec {
        let route = &self.pipeline.routes[route];
        self.codec_for(route.cluster, route.compression.codec().map_or(source, wire_codec))
    }
}

fn wire_codec(codec: weir_config::Codec) -> Codec {
    Codec::ALL.into_iter().find(|wire| wire.name() == codec.as_str()).expect("the config names only Kafka's codecs")
}
