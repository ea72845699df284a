//! Membership of the consumer group, on the classic protocol. It waits on nothing but the coordinator.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::channel::mpsc::UnboundedReceiver;
use kafka_protocol::messages::join_group_request::JoinGroupRequestProtocol;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::sync_group_request::SyncGroupRequestAssignment;
use kafka_protocol::messages::{
    HeartbeatRequest, JoinGroupRequest, JoinGroupResponse, LeaveGroupRequest, SyncGroupRequest,
};
use kafka_protocol::protocol::StrBytes;
use weir_kafka::group::{Assignment, Subscription, assign};
use weir_kafka::{Code, TopicPartition, text};

use super::units::UnitKey;
use crate::client::{Client, ClientError, Coordinator, Member, Purpose, Trouble};
use crate::metrics::{Outage, Subject};
use crate::plan::Sharing;

/// A rebalance is noticed only at a heartbeat.
const HEARTBEAT_GAP_MAX: Duration = Duration::from_secs(1);
/// Members rejoin at once, and drain afterwards, so this only bounds the wait for one that has hung.
const REBALANCE_TIMEOUT_MIN: Duration = Duration::from_secs(30);

/// How often a rebalance is asked for while the assignor sees fewer partitions than we do, and so leaves some unread.
const SHORTFALL_GAP: Duration = Duration::from_secs(15);
/// How often a static member joins anew when it is told that it is fenced, and has reason to doubt that.
const FENCINGS_DOUBTED_MAX: u32 = 3;

/// This instance's place in the group. It outlasts a reload.
pub struct Seat {
    pub member: Member,
    /// What the last rebalance gave us.
    pub assigned: BTreeSet<TopicPartition>,
    /// What workers may still be writing. It is claimed too, so that the group gives it to nobody else.
    pub held: BTreeSet<TopicPartition>,
    /// What was claimed and not given back. Once it is released, a second rebalance hands it on.
    pub revoked: BTreeSet<TopicPartition>,
    pub topics: BTreeSet<Arc<str>>,
    pub partition_count: u32,
    /// When the latest request was sent that the coordinator answered as to a member.
    pub confirmed: Option<Instant>,
    pub outage: Option<Outage>,
}

impl Seat {
    pub fn new(instance_id: Option<String>) -> Self {
        Self {
            member: Member { instance_id, ..Member::NONE },
            assigned: BTreeSet::new(),
            held: BTreeSet::new(),
            revoked: BTreeSet::new(),
            topics: BTreeSet::new(),
            partition_count: 0,
            confirmed: None,
            outage: None,
        }
    }
}

pub enum GroupEvent {
    Assigned,
    Confirmed,
    /// Others may own our partitions already.
    Lost,
    Failed(ClientError),
}

/// Which group is joined, and how.
pub struct Terms {
    pub group: String,
    pub session_timeout: Duration,
    pub instance_id: Option<String>,
    pub sharing: Sharing,
}

#[derive(Clone)]
pub struct Membership {
    pub terms: Rc<Terms>,
    pub client: Rc<Client>,
    pub seat: Rc<RefCell<Seat>>,
    pub tell: Rc<dyn Fn(GroupEvent)>,
}

/// What the coordinator has said that may not be so.
#[derive(Default)]
struct Doubts {
    /// The count of partitions over which we have rejoined once already.
    count: Option<u32>,
    /// Since when the assignor has known of fewer partitions than we do.
    short_since: Option<Instant>,
    fencings: u32,
    has_stray_join: bool,
}

impl Doubts {
    /// Another count than ours means stale metadata, or that a static member got its old assignment back.
    fn call_for_rejoin(&mut self, assignors_count: Option<u32>, count: u32, now: Instant) -> bool {
        self.count.take_if(|_| assignors_count == Some(count));
        let is_new = assignors_count.is_some_and(|seen| seen != count) && self.count.replace(count) != Some(count);
        self.short_since = assignors_count.map_or(self.short_since, |seen| (seen < count).then_some(now));
        is_new || self.short_since.is_some_and(|since| now >= since + SHORTFALL_GAP)
    }
}

impl Membership {
    /// Stays in the group until it is dropped or refused for good. Each item of `rejoins` asks for a rebalance.
    pub async fn run(self, mut rejoins: UnboundedReceiver<()>) {
        let gap = HEARTBEAT_GAP_MAX.min(self.terms.session_timeout / 4);
        let (mut trouble, mut doubts, mut must_join) = (Trouble::default(), Doubts::default(), true);
        loop {
            while rejoins.try_recv().is_ok() {
                must_join = true;
            }
            let result =
                if must_join { self.rebalance().await.map(Some) } else { self.heartbeat().await.map(|()| None) };
            let error = match result {
                Ok(assignors_count) => {
                    trouble.clear();
                    self.seat.borrow_mut().outage = None;
                    let count = self.seat.borrow().partition_count;
                    must_join = doubts.call_for_rejoin(assignors_count, count, self.client.host.now());
                    must_join |= self.client.host.timeout(gap, rejoins.next()).await.is_some();
                    continue;
                }
                Err(error) => error,
            };
            let is_unconfirmed = self.seat.borrow().confirmed.is_none();
            doubts.has_stray_join |= error.code().is_none() && self.seat.borrow().member.id.is_empty();
            match error.code() {
                Some(Code::REBALANCE_IN_PROGRESS | Code::MEMBER_ID_REQUIRED) => must_join = true,
                // While syncing, this only means that another rebalance has begun, which saw our claims too.
                Some(Code::ILLEGAL_GENERATION) if must_join => {}
                Some(Code::UNKNOWN_MEMBER_ID | Code::ILLEGAL_GENERATION) => {
                    self.lose_seat(error.code() == Some(Code::UNKNOWN_MEMBER_ID));
                    must_join = true;
                }
                // A coordinator that moves before the first sync forgets us, and knows only the process that we replace.
                // And a first join of our own that was given up fences us if it arrives after all.
                Some(Code::FENCED_INSTANCE_ID)
                    if (is_unconfirmed || doubts.has_stray_join) && doubts.fencings < FENCINGS_DOUBTED_MAX =>
                {
                    self.lose_seat(true);
                    (must_join, doubts.fencings) = (true, doubts.fencings + 1);
                }
                code if error.is_fatal() || code == Some(Code::FENCED_INSTANCE_ID) => {
                    return (self.tell)(GroupEvent::Failed(error));
                }
                _ => {
                    trouble.note(&self.client, error);
                    self.seat.borrow_mut().outage = Outage::of(Subject::Offsets, &trouble);
                    // A long backoff would let the session run out.
                    let now = self.client.host.now();
                    self.client.host.sleep_until(trouble.waits_until(now).unwrap_or(now).min(now + gap)).await;
                }
            }
        }
    }

    fn coordinator(&self) -> Coordinator<'_> {
        self.client.group(&self.terms.group)
    }

    fn lose_seat(&self, id_too: bool) {
        let mut seat = self.seat.borrow_mut();
        (seat.assigned, seat.held, seat.revoked) = Default::default();
        (seat.member.generation, seat.confirmed) = (-1, None);
        if id_too {
            seat.member.id.clear();
        }
        (self.tell)(GroupEvent::Lost);
    }

    fn confirm(&self, sent: Instant) {
        self.seat.borrow_mut().confirmed = Some(sent);
        (self.tell)(GroupEvent::Confirmed);
    }

    /// Brokers before 2.3 have no static members.
    fn instance_id(&self, is_supported: bool) -> Option<StrBytes> {
        self.terms.instance_id.as_deref().filter(|_| is_supported).map(text)
    }

    async fn heartbeat(&self) -> Result<(), ClientError> {
        let (member, sent) = (self.seat.borrow().member.clone(), self.client.host.now());
        let request = |version| {
            HeartbeatRequest::default()
                .with_group_id(text(&self.terms.group))
                .with_member_id(text(&member.id))
                .with_generation_id(member.generation)
                .with_group_instance_id(self.instance_id(version >= 3))
        };
        let coordinator = self.coordinator();
        // A coordinator that has died in silence must be given up while there is still time to find the next.
        let patience = self.terms.session_timeout / 2;
        let Some(response) =
            self.client.host.timeout(patience, coordinator.call(Purpose::Membership, 0..=4, request)).await
        else {
            coordinator.forget();
            self.client.hang_up(Purpose::Membership);
            return Err(self.client.unanswered("a heartbeat"));
        };
        let code = Code(response?.error_code);
        if matches!(code, Code::NONE | Code::REBALANCE_IN_PROGRESS) {
            self.confirm(sent);
        }
        coordinator.check(code.0)
    }

    /// Gives the number of partitions that the assignor saw in our topics.
    async fn rebalance(&self) -> Result<u32, ClientError> {
        let (joined, claimed) = self.join().await?;
        let assignments = if joined.leader == joined.member_id { self.assign(&joined).await? } else { Vec::new() };
        let request = |version| {
            let request = SyncGroupRequest::default()
                .with_group_id(text(&self.terms.group))
                .with_member_id(joined.member_id.clone())
                .with_generation_id(joined.generation_id)
                .with_group_instance_id(self.instance_id(version >= 3));
            request.with_assignments(assignments)
        };
        let (coordinator, sent) = (self.coordinator(), self.client.host.now());
        let response = coordinator.call(Purpose::Membership, 0..=4, request).await?;
        coordinator.check(response.error_code)?;
        let assignment = Assignment::decode(response.assignment)
            .ok_or_else(|| self.client.unanswered("an assignment that can be read"))?;
        {
            let mut seat = self.seat.borrow_mut();
            seat.member.generation = joined.generation_id;
            seat.revoked = &claimed - &assignment.partitions;
            seat.assigned = assignment.partitions;
        }
        self.confirm(sent);
        (self.tell)(GroupEvent::Assigned);
        let seat = self.seat.borrow();
        // A member with something to release rejoins when it has, and need not doubt the count before then.
        Ok(if seat.revoked.is_empty() { assignment.partition_count } else { seat.partition_count })
    }

    async fn join(&self) -> Result<(JoinGroupResponse, BTreeSet<TopicPartition>), ClientError> {
        let (coordinator, terms) = (self.coordinator(), &self.terms);
        let connection = coordinator.connect(Purpose::Membership).await?;
        let version = self.client.version::<JoinGroupRequest>(&connection, 2..=7)?;
        let (member_id, subscription) = {
            let seat = self.seat.borrow();
            let Seat { partition_count, member: Member { generation, .. }, .. } = *seat;
            let owned = &seat.assigned | &seat.held;
            (text(&seat.member.id), Subscription { topics: seat.topics.clone(), owned, generation, partition_count })
        };
        let name = terms.sharing.protocol();
        let rebalance_timeout = terms.session_timeout.max(REBALANCE_TIMEOUT_MIN);
        let milliseconds = |time: Duration| time.as_millis().try_into().unwrap_or(i32::MAX);
        let request = JoinGroupRequest::default()
            .with_group_id(text(&self.terms.group))
            .with_member_id(member_id)
            .with_group_instance_id(self.instance_id(version >= 5))
            .with_session_timeout_ms(milliseconds(terms.session_timeout))
            .with_rebalance_timeout_ms(milliseconds(rebalance_timeout))
            .with_protocol_type(text("consumer"))
            .with_protocols(vec![
                JoinGroupRequestProtocol::default().with_name(text(name)).with_metadata(subscription.encode()),
            ]);
        let timeout = rebalance_timeout + self.client.settings.request_timeout;
        let joined = connection.call(&request, version, timeout).await.inspect_err(|_| coordinator.forget())?;
        if matches!(Code(joined.error_code), Code::NONE | Code::MEMBER_ID_REQUIRED) {
            self.seat.borrow_mut().member.id = joined.member_id.to_string();
        }
        coordinator.check(joined.error_code).map(|()| (joined, subscription.owned))
    }

    /// The elected member's job.
    async fn assign(&self, joined: &JoinGroupResponse) -> Result<Vec<SyncGroupRequestAssignment>, ClientError> {
        let members: Vec<_> = joined
            .members
            .iter()
            .map(|member| Subscription::decode(member.metadata.clone()).unwrap_or_default())
            .collect();
        let topics: BTreeSet<_> = members.iter().flat_map(|member| member.topics.iter().cloned()).collect();
        let topics: Vec<_> = topics.into_iter().collect();
        self.client.refresh(Some(&topics)).await?;
        let view = self.client.view();
        let count = |topic: &Arc<str>| view.topic(topic).map_or(0, |topic| topic.leaders.len() as u32);

        let mut units = BTreeMap::<UnitKey, Vec<TopicPartition>>::new();
        for partition in topics
            .iter()
            .flat_map(|topic| (0..count(topic)).map(|index| TopicPartition::new(topic.clone(), index.cast_signed())))
        {
            units.entry(UnitKey::of(self.terms.sharing, &partition)).or_default().push(partition);
        }
        let assigned = assign(&members, &units.into_values().collect::<Vec<_>>());
        let assignments =
            joined.members.iter().zip(&members).zip(assigned).map(|((member, subscription), partitions)| {
                // What a member must release belongs to nobody until it rejoins. A static member that restarts first is
                // given this assignment again, with no rebalance, and a count that cannot be right makes it ask for one.
                let is_final = subscription.owned.is_subset(&partitions);
                let partition_count = if is_final { subscription.topics.iter().map(count).sum() } else { 0 };
                let assignment = Assignment { partitions, partition_count };
                SyncGroupRequestAssignment::default()
                    .with_member_id(member.member_id.clone())
                    .with_assignment(assignment.encode())
            });
        Ok(assignments.collect())
    }

    /// Hands our partitions on at once. A static member stays, so that a quick restart moves nothing.
    pub async fn leave(&self) -> Result<(), ClientError> {
        let member = self.seat.borrow().member.clone();
        if member.id.is_empty() || member.instance_id.is_some() {
            return Ok(());
        }
        let request = |version| {
            let request = LeaveGroupRequest::default().with_group_id(text(&self.terms.group));
            if version >= 3 {
                request.with_members(vec![MemberIdentity::default().with_member_id(text(&member.id))])
            } else {
                request.with_member_id(text(&member.id))
            }
        };
        // A join may be blocking the other connection.
        let coordinator = self.coordinator();
        coordinator.check(coordinator.call(Purpose::Control, 0..=4, request).await?.error_code)
    }
}
