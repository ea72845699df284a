//! The classic group coordinator: joins, syncs, heartbeats, static members and timeouts.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use futures::channel::oneshot;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::join_group_response::JoinGroupResponseMember;
use kafka_protocol::messages::leave_group_response::MemberResponse;
use kafka_protocol::messages::{
    ConsumerProtocolSubscription, GroupId, HeartbeatRequest, HeartbeatResponse, JoinGroupRequest, JoinGroupResponse,
    LeaveGroupRequest, LeaveGroupResponse, SyncGroupRequest, SyncGroupResponse,
};
use kafka_protocol::protocol::{Decodable, StrBytes};

use super::cluster::Cluster;
use super::commits::Offsets;
use super::server::Exchange;
use super::state::{State, error_code, text};
use crate::runtime::{journal, millis, now};

/// How long an empty group waits for more members before its first rebalance.
const INITIAL_DELAY: Duration = millis(300);
const SESSION_TIMEOUTS_MS: std::ops::RangeInclusive<i32> = 6_000..=1_800_000;

type Reply<T> = oneshot::Sender<Result<T, ResponseError>>;

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Empty,
    Joining {
        earliest_end: Duration,
        deadline: Duration,
    },
    Syncing,
    Stable,
}

#[derive(Clone)]
struct Member {
    instance_id: Option<StrBytes>,
    protocol: JoinGroupRequestProtocol,
    session_timeout: Duration,
    rebalance_timeout: Duration,
    last_seen: Duration,
    assignment: Bytes,
}

#[derive(Clone, Default)]
struct Roster {
    phase: Phase,
    generation: i32,
    leader: StrBytes,
    members: BTreeMap<StrBytes, Member>,
}

#[derive(Default)]
pub(super) struct Group {
    pub offsets: Offsets,
    roster: Roster,
    /// A roster is written down only when a rebalance ends, and a new coordinator starts from that.
    stored: Roster,
    /// Ids that were handed out and not yet used, each with the time when it lapses.
    promised: BTreeMap<StrBytes, Duration>,
    joining: BTreeMap<StrBytes, Reply<JoinGroupResponse>>,
    syncing: BTreeMap<StrBytes, Reply<Bytes>>,
}

impl Group {
    pub fn is_empty(&self) -> bool {
        self.roster.members.is_empty()
    }

    pub fn is_syncing(&self) -> bool {
        self.roster.phase == Phase::Syncing
    }

    /// Whether any member says that it reads `topic`, in words that the broker understands.
    pub fn subscribes_to(&self, topic: &str) -> bool {
        self.roster.members.values().any(|member| {
            // Every version starts as version 0 does, and brokers read no further.
            let subscription = ConsumerProtocolSubscription::decode(&mut member.protocol.metadata.slice(2..), 0);
            subscription.expect("a consumer's metadata is a subscription").topics.contains(&text(topic))
        })
    }

    /// Checks who a request is from, and counts it as a sign of life.
    pub fn recognise(
        &mut self,
        id: &StrBytes,
        instance_id: &Option<StrBytes>,
        generation: i32,
    ) -> Result<(), ResponseError> {
        self.check_identity(id, instance_id)?;
        if generation != self.roster.generation {
            return Err(ResponseError::IllegalGeneration);
        }
        self.roster.members.get_mut(id).unwrap().last_seen = now();
        Ok(())
    }

    /// Starts again from the stored roster, and says whether a newer generation was lost.
    pub fn reload(&mut self) -> bool {
        let lost = std::mem::replace(&mut self.roster, self.stored.clone());
        self.roster.members.values_mut().for_each(|member| member.last_seen = now());
        self.promised.clear();
        self.joining.clear();
        self.syncing.clear();
        lost.generation != self.roster.generation
    }

    pub fn tick(&mut self) {
        self.promised.retain(|_, lapses| *lapses > now());
        let is_silent = |(id, member): &(&StrBytes, &Member)| {
            now() > member.last_seen + member.session_timeout
                && !self.joining.contains_key(*id)
                && !self.syncing.contains_key(*id)
        };
        let silent: Vec<_> = self.roster.members.iter().filter(is_silent).map(|(id, _)| id.clone()).collect();
        for id in silent {
            journal::note(format!("the session of {id} expires"));
            self.remove(&id);
        }
        self.try_to_end_join();
    }

    fn holder_of(&self, instance_id: &Option<StrBytes>) -> Option<StrBytes> {
        let mut members = self.roster.members.iter();
        members
            .find(|(_, member)| instance_id.is_some() && member.instance_id == *instance_id)
            .map(|(id, _)| id.clone())
    }

    fn check_identity(&self, id: &StrBytes, instance_id: &Option<StrBytes>) -> Result<(), ResponseError> {
        match self.holder_of(instance_id) {
            Some(holder) if holder != *id => Err(ResponseError::FencedInstanceId),
            _ if self.roster.members.contains_key(id) => Ok(()),
            _ => Err(ResponseError::UnknownMemberId),
        }
    }

    /// `id` is the request's member id, or a new one if it had none.
    fn join(&mut self, id: StrBytes, request: JoinGroupRequest, version: i16, reply: Reply<JoinGroupResponse>) {
        let mut member = Member {
            instance_id: request.group_instance_id,
            protocol: request.protocols.into_iter().next().expect("a member offers a protocol"),
            session_timeout: millis(request.session_timeout_ms as u64),
            rebalance_timeout: millis(request.rebalance_timeout_ms as u64),
            last_seen: now(),
            assignment: Bytes::new(),
        };
        if request.member_id.is_empty() {
            if let Some(old_id) = self.holder_of(&member.instance_id) {
                return self.replace_static_member(&old_id, id, member, version, reply);
            }
            if member.instance_id.is_none() && version >= 4 {
                self.promised.insert(id.clone(), now() + member.session_timeout);
                return answer(reply, Ok(failed_join(ResponseError::MemberIdRequired).with_member_id(id)));
            }
        } else if self.promised.remove(&id).is_none() {
            if let Err(error) = self.check_identity(&id, &member.instance_id) {
                return answer(reply, Err(error));
            }
            let known = &self.roster.members[&id];
            let is_stable_follower = self.roster.phase == Phase::Stable && id != self.roster.leader;
            if known.protocol == member.protocol && (self.is_syncing() || is_stable_follower) {
                return answer(reply, Ok(self.join_response(&id)));
            }
            member.assignment = known.assignment.clone();
        }
        self.await_rebalance(id, member, reply);
    }

    /// A restarted static member takes its old place, with no rebalance if the group is at rest.
    fn replace_static_member(
        &mut self,
        old_id: &StrBytes,
        id: StrBytes,
        mut member: Member,
        version: i16,
        reply: Reply<JoinGroupResponse>,
    ) {
        self.dismiss(old_id, ResponseError::FencedInstanceId);
        member.assignment = self.roster.members.remove(old_id).unwrap().assignment;
        let was_leader = self.roster.leader == *old_id;
        if was_leader {
            self.roster.leader = id.clone();
        }
        if self.roster.phase != Phase::Stable {
            return self.await_rebalance(id, member, reply);
        }
        self.roster.members.insert(id.clone(), member);
        self.stored = self.roster.clone();
        let response = match self.join_response(&id) {
            response if was_leader && version >= 9 => response.with_skip_assignment(true),
            // Before KIP-814 a leader was kept from assigning by not being told that it leads.
            response if was_leader => response.with_leader(old_id.clone()).with_members(Vec::new()),
            response => response,
        };
        answer(reply, Ok(response));
    }

    fn await_rebalance(&mut self, id: StrBytes, member: Member, reply: Reply<JoinGroupResponse>) {
        self.roster.members.insert(id.clone(), member);
        if let Some(superseded) = self.joining.insert(id, reply) {
            answer(superseded, Err(ResponseError::RebalanceInProgress));
        }
        self.begin_rebalance();
    }

    fn begin_rebalance(&mut self) {
        if !matches!(self.roster.phase, Phase::Joining { .. }) {
            let delay = if self.roster.phase == Phase::Empty { INITIAL_DELAY } else { Duration::ZERO };
            let longest = self.roster.members.values().map(|member| member.rebalance_timeout).max().unwrap_or_default();
            self.roster.phase = Phase::Joining { earliest_end: now() + delay, deadline: now() + longest };
            self.answer_syncs(Some(ResponseError::RebalanceInProgress));
        }
        self.try_to_end_join();
    }

    fn try_to_end_join(&mut self) {
        let Phase::Joining { earliest_end, deadline } = self.roster.phase else { return };
        let is_complete = self.promised.is_empty() && self.joining.len() == self.roster.members.len();
        if now() < if is_complete { earliest_end } else { deadline } {
            return;
        }
        self.roster.members.retain(|id, member| self.joining.contains_key(id) || member.instance_id.is_some());
        if self.is_empty() {
            self.roster = Roster { generation: self.roster.generation + 1, ..Roster::default() };
            self.stored = self.roster.clone();
            return;
        }
        let Some(first_joiner) = self.joining.keys().next() else { return };
        if !self.joining.contains_key(&self.roster.leader) {
            self.roster.leader = first_joiner.clone();
        }
        self.roster.generation += 1;
        self.roster.phase = Phase::Syncing;
        for (id, reply) in std::mem::take(&mut self.joining) {
            self.roster.members.get_mut(&id).unwrap().last_seen = now();
            answer(reply, Ok(self.join_response(&id)));
        }
    }

    fn join_response(&self, id: &StrBytes) -> JoinGroupResponse {
        let members = self.roster.members.iter().filter(|_| *id == self.roster.leader).map(|(id, member)| {
            JoinGroupResponseMember::default()
                .with_member_id(id.clone())
                .with_group_instance_id(member.instance_id.clone())
                .with_metadata(member.protocol.metadata.clone())
        });
        JoinGroupResponse::default()
            .with_generation_id(self.roster.generation)
            .with_protocol_type(Some(text("consumer")))
            .with_protocol_name(Some(self.roster.members[id].protocol.name.clone()))
            .with_leader(self.roster.leader.clone())
            .with_member_id(id.clone())
            .with_members(members.collect())
    }

    fn sync(&mut self, request: SyncGroupRequest, reply: Reply<Bytes>) {
        if let Err(error) = self.recognise(&request.member_id, &request.group_instance_id, request.generation_id) {
            return answer(reply, Err(error));
        }
        match self.roster.phase {
            Phase::Stable => return answer(reply, Ok(self.roster.members[&request.member_id].assignment.clone())),
            Phase::Syncing => self.syncing.insert(request.member_id.clone(), reply),
            _ => return answer(reply, Err(ResponseError::RebalanceInProgress)),
        };
        if request.member_id == self.roster.leader {
            for (id, member) in &mut self.roster.members {
                let given = request.assignments.iter().find(|given| given.member_id == *id);
                member.assignment = given.map(|given| given.assignment.clone()).unwrap_or_default();
            }
            self.roster.phase = Phase::Stable;
            self.stored = self.roster.clone();
            self.answer_syncs(None);
        }
    }

    fn answer_syncs(&mut self, error: Option<ResponseError>) {
        for (id, reply) in std::mem::take(&mut self.syncing) {
            let member = self.roster.members.get_mut(&id).unwrap();
            member.last_seen = now();
            answer(reply, error.map_or_else(|| Ok(member.assignment.clone()), Err));
        }
    }

    fn leave(&mut self, id: &StrBytes, instance_id: &Option<StrBytes>) -> Result<(), ResponseError> {
        let id = self.holder_of(instance_id).filter(|_| id.is_empty()).unwrap_or(id.clone());
        if self.promised.remove(&id).is_none() {
            self.check_identity(&id, instance_id)?;
            self.remove(&id);
        }
        Ok(())
    }

    fn remove(&mut self, id: &StrBytes) {
        self.dismiss(id, ResponseError::UnknownMemberId);
        self.roster.members.remove(id);
        self.begin_rebalance();
    }

    /// Fails whatever the member is waiting for.
    fn dismiss(&mut self, id: &StrBytes, error: ResponseError) {
        self.joining.remove(id).into_iter().for_each(|reply| answer(reply, Err(error)));
        self.syncing.remove(id).into_iter().for_each(|reply| answer(reply, Err(error)));
    }
}

fn answer<T>(reply: Reply<T>, outcome: Result<T, ResponseError>) {
    // The broker that was asked may have stopped.
    reply.send(outcome).ok();
}

fn failed_join(error: ResponseError) -> JoinGroupResponse {
    JoinGroupResponse::default().with_error_code(error.code()).with_protocol_name(Some(StrBytes::new()))
}

impl Cluster {
    pub(super) async fn join_group(&self, exchange: &Exchange, request: JoinGroupRequest) -> JoinGroupResponse {
        if !SESSION_TIMEOUTS_MS.contains(&request.session_timeout_ms) {
            return failed_join(ResponseError::InvalidSessionTimeout);
        }
        let id = match &request.member_id {
            id if id.is_empty() => text(&format!("member-{:08x}", self.state().random.u32(..))),
            id => id.clone(),
        };
        let group_id = request.group_id.clone();
        let join = |group: &mut Group, reply| group.join(id, request, exchange.version, reply);
        self.ask_group(exchange, &group_id, join).await.unwrap_or_else(failed_join)
    }

    pub(super) async fn sync_group(&self, exchange: &Exchange, request: SyncGroupRequest) -> SyncGroupResponse {
        let response = SyncGroupResponse::default()
            .with_protocol_type(request.protocol_type.clone())
            .with_protocol_name(request.protocol_name.clone());
        let outcome =
            self.ask_group(exchange, &request.group_id.clone(), |group, reply| group.sync(request, reply)).await;
        response.with_error_code(error_code(&outcome)).with_assignment(outcome.unwrap_or_default())
    }

    async fn ask_group<T>(
        &self,
        exchange: &Exchange,
        id: &GroupId,
        ask: impl FnOnce(&mut Group, Reply<T>),
    ) -> Result<T, ResponseError> {
        let (reply, outcome) = oneshot::channel();
        ask(self.state().group(exchange, id)?, reply);
        outcome.await.unwrap_or(Err(ResponseError::NotCoordinator))
    }
}

impl State {
    pub(super) fn group(&mut self, exchange: &Exchange, id: &GroupId) -> Result<&mut Group, ResponseError> {
        self.check_coordinator(exchange)?;
        Ok(self.groups.entry(id.to_string()).or_default())
    }

    /// The generation of a group that is at rest, and how many members it has.
    pub fn stable_generation(&self, group: &str) -> Option<(i32, usize)> {
        let roster = &self.groups.get(group)?.roster;
        (roster.phase == Phase::Stable).then_some((roster.generation, roster.members.len()))
    }

    pub(super) fn heartbeat(&mut self, exchange: &Exchange, request: HeartbeatRequest) -> HeartbeatResponse {
        let outcome = self.group(exchange, &request.group_id).and_then(|group| {
            group.recognise(&request.member_id, &request.group_instance_id, request.generation_id)?;
            if matches!(group.roster.phase, Phase::Joining { .. }) {
                Err(ResponseError::RebalanceInProgress)
            } else {
                Ok(())
            }
        });
        HeartbeatResponse::default().with_error_code(error_code(&outcome))
    }

    pub(super) fn leave_group(&mut self, exchange: &Exchange, request: LeaveGroupRequest) -> LeaveGroupResponse {
        let mut response = LeaveGroupResponse::default();
        let outcome = self.group(exchange, &request.group_id).and_then(|group| {
            for member in request.members {
                let outcome = group.leave(&member.member_id, &member.group_instance_id);
                let left =
                    MemberResponse::default().with_member_id(member.member_id).with_error_code(error_code(&outcome));
                response.members.push(left.with_group_instance_id(member.group_instance_id));
            }
            if exchange.version < 3 { group.leave(&request.member_id, &None) } else { Ok(()) }
        });
        response.with_error_code(error_code(&outcome))
    }
}
