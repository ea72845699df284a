//! Writes records to collectors, over the Forward protocol.
//!
//! A batch holds what one route makes of one source batch, cut only by size, and its id is a hash of that. So a
//! process that reads the same records again after a crash sends the same batches under the same ids, and the
//! collector knows them for repeats.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Context;
use std::time::Duration;

use twox_hash::XxHash3_128;
use uuid::Uuid;
use weir_config::{OnOutage, Pipeline};
use weir_dsl::Output;
use weir_forward::Schemas;
use weir_forward::forwarder::Phase;
use weir_forward::pack::{Draft, Packing, Unfit};
use weir_forward::typed;

use super::{Settlement, Shared, subject_of};
use crate::forward::{Uplink, packing};
use crate::host::Host;
use crate::lane::{LaneId, Manifest, Origin, Ticket};
use crate::metrics::Outage;
use crate::route::{Failure, FailureKind};

const CLOSE_PATIENCE: Duration = Duration::from_secs(1);

/// One lane's way to a collector, on one route.
#[derive(Clone)]
pub struct RelayWire {
    pub route: usize,
    pub collector: usize,
    /// The source topic's id, or its name where it has none.
    pub log: Arc<str>,
    /// The topic of an output that names none.
    pub topic: Option<String>,
}

/// A worker's connections to collectors.
pub struct Relays {
    /// By collector. None connects before it has a batch.
    uplinks: Vec<(Packing, Uplink<Manifest>)>,
    /// By lane and route.
    open: BTreeMap<(LaneId, usize), OpenBatch>,
    /// Nothing may be sent, since the group may have given the partitions away.
    pub is_muted: bool,
    record: Vec<u8>,
    record_id: String,
}

struct OpenBatch {
    collector: usize,
    origin: Origin,
    /// Names the place of its first record.
    first_record_id: String,
    draft: Draft,
    manifest: Manifest,
    /// More of its chunk is to come.
    is_held: bool,
}

impl Relays {
    pub fn new(pipeline: &Pipeline, host: &Rc<dyn Host>) -> Self {
        let uplink = |collector: &weir_config::Collector| {
            (packing(collector), Uplink::new(host.clone(), collector.clone(), pipeline.retry, Schemas::default()))
        };
        let uplinks = pipeline.collectors.iter().map(uplink).collect();
        Self { uplinks, open: BTreeMap::new(), is_muted: false, record: Vec::new(), record_id: String::new() }
    }

    /// Queues what a route made of the record at `offset` of `partition`, and gives the bytes of its ticket.
    pub fn append(
        &mut self,
        wire: &RelayWire,
        origin: Origin,
        (partition, offset): (u32, i64),
        output: &Output<'_>,
        shared: &Shared,
    ) -> Result<usize, Failure> {
        let value = output.value.ok_or_else(|| Failure {
            kind: FailureKind::Refused,
            message: "a collector takes no tombstones; set `tombstones = \"drop\"` on the route".into(),
        })?;
        self.record_id.clear();
        write!(self.record_id, "{}:{partition}:{offset}", wire.log).expect("a string takes every write");
        let from = typed::Origin {
            agent: output.key.and_then(|key| str::from_utf8(key).ok()).unwrap_or(&shared.plan.pipeline.name),
            source_type: "kafka",
            source_name: output.topic.or(wire.topic.as_deref()).unwrap_or_default(),
            record_id: &self.record_id,
            created_ms: output.timestamp.max(0),
        };
        let (packing, uplink) = &mut self.uplinks[wire.collector];
        let record = packing.encode(&from, value, &mut self.record).map_err(failure_of)?;
        let begin = || OpenBatch {
            collector: wire.collector,
            origin,
            first_record_id: self.record_id.clone(),
            draft: Draft::default(),
            manifest: Manifest::default(),
            is_held: false,
        };
        let open = self.open.entry((origin.lane, wire.route)).or_insert_with(begin);
        if !open.manifest.tickets().is_empty() && (open.origin != origin || !packing.has_room(&open.draft, record)) {
            std::mem::replace(open, begin()).seal(wire.route, uplink, shared);
        }
        open.draft.push(record, from.created_ms);
        open.manifest.push(Ticket::single(origin, offset, record.len()));
        Ok(record.len())
    }

    /// Keeps open, over the next send, the batches of whose chunks `more_is_coming`.
    pub fn hold(&mut self, mut more_is_coming: impl FnMut(Origin) -> bool) {
        self.open.values_mut().for_each(|open| open.is_held = more_is_coming(open.origin));
    }

    /// Queues the batches that are whole, and applies `on_outage`.
    pub(super) fn send(&mut self, shared: &mut Shared) {
        for ((_, route), open) in self.open.extract_if(.., |_, open| !open.is_held) {
            let uplink = &mut self.uplinks[open.collector].1;
            open.seal(route, uplink, shared);
        }
        for (_, Uplink { forwarder, trouble, .. }) in &mut self.uplinks {
            let is_stuck = shared.acts_on_outages && trouble.is_exhausted() && forwarder.phase() != Phase::Open;
            let Some((cause, _)) = trouble.cause().filter(|_| is_stuck) else { continue };
            if shared.halt_on_outage(forwarder.tags().flat_map(Manifest::tickets), cause) {
                let tickets = forwarder.withdraw_all().flat_map(Manifest::into_tickets);
                shared.settlements.extend(tickets.map(Settlement::Abandoned));
            }
            let diverted =
                forwarder.withdraw_unsent(|manifest| shared.on_outage(&manifest.tickets()[0]) == OnOutage::Dlq);
            let tickets = diverted.into_iter().flat_map(Manifest::into_singles);
            shared.settlements.extend(tickets.map(|ticket| Settlement::outage(ticket, cause)));
        }
    }

    /// Says whether anything has been committed or has failed.
    pub(super) fn poll(&mut self, shared: &mut Shared, context: &mut Context<'_>) -> bool {
        let mut written = |manifest: Manifest| {
            shared.settlements.extend(manifest.into_tickets().into_iter().map(Settlement::Written))
        };
        !self.is_muted
            && self.uplinks.iter_mut().fold(false, |any, (_, uplink)| any | uplink.poll(context, &mut written))
    }

    pub(super) fn outages(&self) -> impl Iterator<Item = Outage> {
        self.uplinks.iter().filter(|(_, uplink)| uplink.trouble.failures() > 0).flat_map(|(_, uplink)| {
            let subjects: BTreeSet<_> = uplink.forwarder.tags().flat_map(Manifest::tickets).map(subject_of).collect();
            subjects.into_iter().filter_map(|subject| Outage::of(subject, &uplink.trouble))
        })
    }

    pub async fn close(&mut self) {
        futures::future::join_all(self.uplinks.iter_mut().map(|(_, uplink)| uplink.close(CLOSE_PATIENCE))).await;
    }
}

impl OpenBatch {
    fn seal(self, route: usize, uplink: &mut Uplink<Manifest>, shared: &Shared) {
        let pipeline = &shared.plan.pipeline;
        let content = XxHash3_128::oneshot(self.draft.records());
        let name = format!("{}\0{}\0{}\0{content:x}", pipeline.name, pipeline.routes[route].name, self.first_record_id);
        let id: Uuid =
            uuid::Builder::from_custom_bytes(XxHash3_128::oneshot(name.as_bytes()).to_be_bytes()).into_uuid();
        let batch = uplink.sealer.seal(&self.draft, id, |body| shared.output.copy(body));
        uplink.forwarder.push(batch, self.manifest);
    }
}

fn failure_of(unfit: Unfit) -> Failure {
    let kind = match unfit {
        Unfit::NotAnObject | Unfit::Nesting => FailureKind::InvalidJson,
        Unfit::NotALine | Unfit::NotARecord(_) => FailureKind::Refused,
        Unfit::TooLarge(_) => FailureKind::TooLarge,
    };
    Failure { kind, message: format!("{unfit}, so it cannot go to the collector") }
}
