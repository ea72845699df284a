//! Tries a pipeline's brokers, logins, topics and permissions. It writes, creates, joins and fences nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use futures::{StreamExt, stream};
use weir_config::{Allowed, Cache, Collector, Pipeline, Start, StoreKind};
use weir_dsl::TopicSource;
use weir_kafka::{Class, Code};

use crate::caches::Link;
use crate::client::{Action, Client, ClientError, Operation, Purpose, Rights};
use crate::commit::{shard_of, transactional_id};
use crate::control::Sources;
use crate::forward::{Schemas, Uplink};
use crate::memory::Pool;
use crate::plan::{Clients, Plan, Prepared, TopicRole, missing_target, new_topic};
use crate::{EngineError, Extent, forward};

/// Someone is waiting for the answer, so `[retry]` is cut short.
const ATTEMPTS_MAX: u32 = 3;
const BACKOFF_MAX: Duration = Duration::from_millis(500);

const TOPICS_AT_ONCE: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Passed,
    /// Worth knowing, or not knowable from here.
    Noted,
    Failed,
}

/// One thing that was tried.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub verdict: Verdict,
    /// One line, with no control characters. A failure's names the fix.
    pub text: String,
}

impl Finding {
    fn new(verdict: Verdict, text: impl fmt::Display) -> Self {
        Self { verdict, text: text.to_string().replace(char::is_control, " ") }
    }

    fn on(client: &Client, verdict: Verdict, text: impl fmt::Display) -> Self {
        Self::new(verdict, format_args!("cluster {:?}: {text}", client.settings.name))
    }

    fn of(client: &Client, outcome: Result<(), ClientError>, success: impl fmt::Display) -> Self {
        outcome.map_or_else(Self::from, |()| Self::on(client, Verdict::Passed, success))
    }
}

impl From<ClientError> for Finding {
    fn from(error: ClientError) -> Self {
        Self::new(Verdict::Failed, error)
    }
}

/// Everything that can be found out. Topics are tried only once every cluster answers.
pub fn probe(pipeline: &Pipeline) -> Result<Vec<Finding>, EngineError> {
    let mut pipeline = pipeline.clone();
    let retry = &mut pipeline.retry;
    retry.attempts = retry.attempts.min(ATTEMPTS_MAX);
    (retry.backoff, retry.max_backoff) = (retry.backoff.min(BACKOFF_MAX), BACKOFF_MAX);
    super::block_on(async move |host| {
        let mut plan = Plan::new(Arc::new(pipeline), Extent::Forever)?;
        let clients = plan.clients(&host, &Pool::new(0));
        let reached =
            join_all(Plan::used_clusters(&plan.pipeline).into_iter().map(|cluster| reach(&clients[cluster]))).await;
        let all_answer = reached.iter().all(Result::is_ok);
        let mut findings: Vec<_> = reached.into_iter().flat_map(|found| found.unwrap_or_else(|no| vec![no])).collect();
        let uplink = |collector: &Collector| {
            Uplink::<()>::new(host.clone(), collector.clone(), plan.pipeline.retry, Schemas::default())
        };
        for opened in join_all(plan.pipeline.collectors.iter().map(|collector| uplink(collector).probe())).await {
            findings.push(
                opened.map_or_else(
                    |text| Finding::new(Verdict::Failed, text),
                    |text| Finding::new(Verdict::Passed, text),
                ),
            );
        }
        for (name, redis) in plan.pipeline.caches.iter().filter_map(|cache| Some((&cache.name, cache.redis()?))) {
            let passed = |()| {
                Finding::new(Verdict::Passed, format_args!("cache {name:?}: may read from Redis at {}", redis.server))
            };
            findings.push(Link::new(&host, name, redis).probe().await.map_or_else(Finding::from, passed));
        }
        if all_answer {
            plan.cluster_ids = clients.iter().map(|client| client.view().id.clone()).collect();
            Probe { plan, clients }.run(&mut findings).await;
        }
        Ok(findings)
    })
}

/// Each broker is tried at its advertised address, which is often wrong where the configured one is right.
async fn reach(client: &Client) -> Result<Vec<Finding>, Finding> {
    let failed = |error| Finding::on(client, Verdict::Failed, error);
    client.persist(async || client.refresh(Some(&[])).await).await.map_err(failed)?;
    let brokers = client.view().brokers.clone();
    let tries = brokers.into_iter().map(async |(node, address)| match client.connect(node, Purpose::Control).await {
        Ok(_) => {
            let text = format_args!("connected to broker {node} at {}:{}", address.host, address.port);
            Finding::on(client, Verdict::Passed, text)
        }
        Err(error) => failed(error),
    });
    Ok(join_all(tries).await)
}

async fn ask_coordinator(client: &Client, ask: impl AsyncFn() -> Result<(), ClientError>) -> Result<(), ClientError> {
    let deadline = client.host.now() + client.settings.request_timeout;
    loop {
        // A new cluster sets up its coordinators when it is first asked for one, which outlasts so few attempts.
        match client.persist(&ask).await {
            Err(error) if error.is(Class::Rediscover) && client.host.now() < deadline => {
                client.host.sleep(BACKOFF_MAX).await
            }
            answer => return answer,
        }
    }
}

struct Probe {
    plan: Plan,
    clients: Clients,
}

/// A topic, what Weir does with it, and its role unless it is a source.
type Need = (Arc<str>, &'static [Operation], Option<TopicRole>);

impl Probe {
    async fn run(&self, findings: &mut Vec<Finding>) {
        let pipeline = &self.plan.pipeline;
        let (source, group) = (&self.clients[pipeline.source.cluster], &pipeline.name);
        if pipeline.has_source() {
            let joinable = ask_coordinator(source, async || source.try_group(group).await).await;
            findings.push(Finding::of(source, joinable, format_args!("may join group {group:?}")));
        }

        let sources = match Sources::discover(pipeline, source).await {
            Ok(sources) => sources,
            Err(error) => return findings.push(error.into()),
        };
        if sources.names().is_empty() && pipeline.has_source() {
            findings.push(Finding::on(source, Verdict::Noted, "no topic that this login can see matches the pattern"));
        }
        findings.extend(sources.refuse_loops(&self.plan).err().map(Finding::from));
        for (cluster, needs) in self.needs(&sources) {
            let tried = self.try_topics(&self.clients[cluster], needs).await;
            findings.extend(tried.unwrap_or_else(|error| vec![error.into()]));
        }
        for (index, route) in pipeline.routes.iter().enumerate().filter(|(_, route)| route.collector.is_none()) {
            if pipeline.program.plan(index).topic > TopicSource::SourceTopic {
                let text = format_args!("route {:?} names its topics from each record, so none was tried", route.name);
                findings.push(Finding::on(&self.clients[route.cluster], Verdict::Noted, text));
            }
        }
        if let Some(cluster) = self.plan.transaction_cluster().or(forward::transaction_cluster(pipeline)) {
            let (target, ids) = (&self.clients[cluster], "may use the pipeline's transactional ids");
            findings.push(Finding::of(target, self.try_transactions(target, &sources).await, ids));
        }
    }

    /// By cluster.
    fn needs(&self, sources: &Sources) -> BTreeMap<usize, Vec<Need>> {
        use Operation::{Read, Write};
        let pipeline = &self.plan.pipeline;
        let mut needs = BTreeMap::<_, Vec<Need>>::new();
        let mut need = |cluster, need| needs.entry(cluster).or_default().push(need);
        for name in sources.names() {
            need(pipeline.source.cluster, (name, &[Read], None));
        }
        for cache in pipeline.caches.iter().filter_map(Cache::topic) {
            need(cache.cluster, (cache.topic.as_str().into(), &[Read], None));
        }
        for ((cluster, name), role) in sources.targets(&self.plan) {
            need(cluster, (name, &[Write], Some(role)));
        }
        if self.plan.has_letters() {
            let role = TopicRole::Letters { sources: sources.names().into_iter().collect() };
            need(pipeline.dlq.cluster, (pipeline.dlq.topic.as_str().into(), &[Write], Some(role)));
        }
        let first_run_note = (pipeline.source.start != Start::Earliest).then_some(pipeline.dlq.cluster);
        for cluster in BTreeSet::from_iter(self.plan.checkpoint_cluster().into_iter().chain(first_run_note)) {
            need(cluster, (pipeline.checkpoints_topic().into(), &[Read, Write], Some(TopicRole::Checkpoints)));
        }
        if let Some(cluster) = forward::transaction_cluster(pipeline) {
            need(cluster, (pipeline.batches_topic().into(), &[Read, Write], Some(TopicRole::BatchIds)));
        }
        for amqp in pipeline.listeners.amqp.iter() {
            for address in amqp.addresses.iter().filter(|address| !address.topic.contains('*')) {
                let operations: &[_] = match [&address.receive, &address.send].map(Allowed::includes_anyone) {
                    [true, true] => &[Read, Write],
                    [true, false] => &[Read],
                    [false, _] => &[Write],
                };
                need(amqp.cluster, (address.topic.as_str().into(), operations, None));
            }
            for topic in
                [&amqp.sessions_topic, &amqp.subscriptions_topic].into_iter().filter(|_| amqp.store == StoreKind::Kafka)
            {
                need(amqp.cluster, (topic.as_str().into(), &[Read, Write], Some(TopicRole::Checkpoints)));
            }
        }
        needs
    }

    async fn try_topics(&self, client: &Client, needs: Vec<Need>) -> Result<Vec<Finding>, ClientError> {
        let names: Vec<_> = needs.iter().map(|(name, ..)| name.clone()).collect();
        let rights = client.persist(async || client.rights(&names).await).await?;
        let tries = stream::iter(&needs).map(async |need| {
            let rights = rights.get(&*need.0).ok_or_else(|| client.unanswered(format_args!("topic {:?}", need.0)))?;
            self.try_topic(client, need, *rights).await
        });
        Ok(tries.buffered(TOPICS_AT_ONCE).map(|found| found.unwrap_or_else(Finding::from)).collect().await)
    }

    async fn try_topic(
        &self,
        client: &Client,
        (name, operations, role): &Need,
        rights: Result<Rights, Code>,
    ) -> Result<Finding, ClientError> {
        let found = |verdict, text: &str| Ok(Finding::on(client, verdict, format_args!("topic {name:?} {text}")));
        let refused = |code, operation| match operation {
            Operation::Read => client.refused(code, Action::ReadTopic(name)),
            Operation::Write => client.refused(code, Action::WriteTopic(name)),
        };
        let rights = match (rights, role) {
            (Ok(rights), _) => rights,
            (Err(Code::UNKNOWN_TOPIC_OR_PARTITION), Some(TopicRole::Target { create: false, .. })) => {
                return Err(missing_target(client, name));
            }
            (Err(Code::UNKNOWN_TOPIC_OR_PARTITION), Some(role)) => {
                client.try_topic(&new_topic(&self.plan, &self.clients, name, role).await?).await?;
                return found(Verdict::Passed, "is missing, and Weir may create it");
            }
            (Err(code), _) => return Err(refused(code, operations[0])),
        };
        for &operation in *operations {
            match rights.allow(operation) {
                Some(true) => {}
                Some(false) => return Err(refused(Code::TOPIC_AUTHORIZATION_FAILED, operation)),
                None => return found(Verdict::Noted, "exists, but this broker does not list a login's permissions"),
            }
        }
        match role {
            None => found(Verdict::Passed, "may be read"),
            Some(TopicRole::Target { .. })
                if (Prepared { settings: client.topic_settings(name).await.ok() }).overwrites_timestamps() =>
            {
                found(Verdict::Noted, "may be written, but has LogAppendTime and so overwrites the records' timestamps")
            }
            Some(_) => found(Verdict::Passed, "may be written"),
        }
    }

    async fn try_transactions(&self, target: &Client, sources: &Sources) -> Result<(), ClientError> {
        let (pipeline, shards) =
            (&self.plan.pipeline, sources.topic_ids().keys().map(shard_of).collect::<BTreeSet<_>>());
        for id in shards
            .into_iter()
            .map(|shard| transactional_id(&pipeline.name, shard))
            .chain(forward::transactional_id(pipeline))
        {
            ask_coordinator(target, async || target.try_transactional_id(&id).await).await?;
        }
        Ok(())
    }
}
