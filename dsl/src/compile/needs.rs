//! Works out a route's plan from what its rules name.

use std::collections::HashSet;

use crate::diagnostic::excerpt;
use crate::functions::{self, Body};
use crate::json::Step;
use crate::syntax::ast::{Action, Expression, Kind, Statement, TopicPiece};
use crate::syntax::place::Place;
use crate::{Need, Plan, RouteText, Tier, TopicSource};

fn body_of(expression: &Expression) -> Option<Body> {
    if let Kind::Call(name, _) = &expression.kind {
        functions::find(&name.text).map(|function| function.body)
    } else {
        None
    }
}

fn is_udf(expression: &Expression) -> bool {
    matches!(body_of(expression), Some(Body::Udf))
}

/// Whether it reads a `.` that is not the element of one of its own loops.
pub fn uses_current(expression: &Expression) -> bool {
    let outside_loop = if let Some(Body::Loop(_)) = body_of(expression) { 1 } else { usize::MAX };
    matches!(expression.kind, Kind::Current) || expression.children().into_iter().take(outside_loop).any(uses_current)
}

/// The part of a record that the action decides, if a tombstone cannot do without it.
pub fn decided_part(action: &Action) -> Option<&'static str> {
    targets(action)
        .iter()
        .find_map(|target| match Place::of(target)? {
            Place::Key => Some("key"),
            Place::Partition => Some("partition"),
            _ => None,
        })
        .or(matches!(action, Action::Route(_)).then_some("topic"))
}

fn targets(action: &Action) -> &[Expression] {
    match action {
        Action::Set(target, _) => std::slice::from_ref(target),
        Action::Remove(targets) | Action::Keep(targets) => targets,
        Action::Route(_) | Action::Udf(_) | Action::Put { .. } | Action::Tombstone | Action::Drop => &[],
    }
}

/// Whether it may be unknown on a tombstone.
fn may_be_unknown(expression: &Expression, has_fallbacks: bool) -> bool {
    let operands = expression.children();
    let asks_tombstone = |operand: &Expression| matches!(body_of(operand), Some(Body::IsTombstone));
    match &expression.kind {
        Kind::Value => true,
        _ if is_udf(expression) => true,
        Kind::And(_) if operands.iter().any(|operand| rules_out_tombstones(operand)) => false,
        Kind::Or(_) if operands.iter().any(|operand| asks_tombstone(operand)) => false,
        kind if has_fallbacks
            && (matches!(kind, Kind::Coalesce(_)) || matches!(body_of(expression), Some(Body::Try))) =>
        {
            operands.last().is_some_and(|last| may_be_unknown(last, true))
        }
        _ => operands.into_iter().any(|operand| may_be_unknown(operand, has_fallbacks)),
    }
}

fn rules_out_tombstones(condition: &Expression) -> bool {
    match &condition.kind {
        Kind::Not(operand) => matches!(body_of(operand), Some(Body::IsTombstone)),
        Kind::And(operands) => operands.iter().any(rules_out_tombstones),
        _ => false,
    }
}

/// What some expressions read.
#[derive(Default)]
pub struct Reach<'e> {
    places: Vec<(Place<'e>, &'e Expression)>,
    reads_clock: bool,
    /// What a topic that is made from them depends on.
    pub topic: TopicSource,
}

impl<'e> Reach<'e> {
    pub fn of(expressions: impl IntoIterator<Item = &'e Expression>) -> Self {
        let mut reach = Self::default();
        expressions.into_iter().for_each(|expression| reach.add(expression));
        reach
    }

    pub fn of_topic(pieces: &'e [TopicPiece]) -> Self {
        Self::of(topic_expressions(pieces))
    }

    fn add(&mut self, expression: &'e Expression) {
        let (place, body) = (Place::of(expression), body_of(expression));
        self.reads_clock |= matches!(body, Some(Body::Clock(_)));
        self.topic = self.topic.max(match (place, body) {
            (Some(Place::SourceTopic), _) => TopicSource::SourceTopic,
            (Some(Place::Value(_) | Place::Key | Place::InKey(_) | Place::Header(_)), _)
            | (_, Some(Body::Lookup | Body::Udf)) => TopicSource::Content,
            (Some(_), _) | (_, Some(Body::Clock(_) | Body::IsTombstone)) => TopicSource::Position,
            _ => TopicSource::Fixed,
        });
        match place {
            Some(place) => self.places.push((place, expression)),
            None if is_udf(expression) => {
                self.places.extend([Place::Value(&[]), Place::Key, Place::Header("")].map(|place| (place, expression)));
            }
            None => expression.children().into_iter().for_each(|child| self.add(child)),
        }
    }
}

fn topic_expressions(pieces: &[TopicPiece]) -> impl Iterator<Item = &Expression> {
    pieces
        .iter()
        .filter_map(|piece| if let TopicPiece::Expression(expression) = piece { Some(expression) } else { None })
}

pub fn plan(text: &RouteText, when: Option<&Expression>, statements: &[Statement], topic: &[TopicPiece]) -> Plan {
    let mut plan = Plan { has_when: when.is_some(), only_adds: true, ..Plan::default() };
    plan.note_reads(&Reach::of(when), text.when.unwrap_or_default());
    if when.is_some_and(|when| may_be_unknown(when, false)) {
        plan.tombstone_notes
            .push("`when` reads the value, so a tombstone passes unless the rest of it is false".into());
    }
    let takes_tombstones = !when.is_some_and(rules_out_tombstones);
    for statement in statements {
        plan.note_statement(statement, text.transform.unwrap_or_default(), takes_tombstones);
    }
    plan.only_adds |= is_udf_alone(statements);
    let reach = Reach::of_topic(topic);
    plan.note_reads(&reach, text.topic);
    plan.topic = plan.topic.max(reach.topic);
    if takes_tombstones && topic_expressions(topic).any(|piece| may_be_unknown(piece, true)) {
        plan.tombstone_notes
            .push("the topic comes from the value, so a tombstone is a bad record; add a `??` fallback".into());
    }
    if plan.has_when || !statements.is_empty() || plan.topic > TopicSource::SourceTopic {
        plan.tier = plan.tier.max(Tier::Walk);
    }
    plan.drop_repeats();
    plan
}

/// Whether a transform is `udf(…)` or `set $ = udf(…)`, and no more.
fn is_udf_alone(statements: &[Statement]) -> bool {
    match statements {
        [Statement { action: Action::Udf(_), .. }] => true,
        [Statement { action: Action::Set(target, value), .. }] => matches!(target.kind, Kind::Value) && is_udf(value),
        _ => false,
    }
}

impl Plan {
    pub(super) fn drop_repeats(&mut self) {
        for list in [&mut self.reads, &mut self.edits, &mut self.tombstone_notes] {
            let mut seen = HashSet::new();
            list.retain(|item| seen.insert(item.clone()));
        }
    }

    pub(super) fn note_reads(&mut self, reach: &Reach, text: &str) {
        self.reads_clock |= reach.reads_clock;
        for (place, expression) in &reach.places {
            self.reads.push(excerpt(&text[expression.span.clone()]));
            match place {
                Place::Value(_) => (self.value, self.tier) = (Need::Json, self.tier.max(Tier::Scan)),
                Place::Key => self.key = self.key.max(Need::String),
                Place::InKey(_) => self.key = Need::Json,
                Place::Header(_) => self.uses_headers = true,
                _ => {}
            }
        }
    }

    fn note_statement(&mut self, statement: &Statement, text: &str, takes_tombstones: bool) {
        let Statement { action, guard, span } = statement;
        let operands = match action {
            Action::Set(_, value) | Action::Route(value) | Action::Udf(value) => vec![value],
            Action::Put { key, value, .. } => vec![key, value],
            _ => Vec::new(),
        };
        let expressions = || operands.iter().copied().chain(guard);
        let mut reach = Reach::of(expressions());
        let places = || targets(action).iter().filter_map(|target| Some((Place::of(target)?, target)));
        if expressions().any(uses_current) {
            reach.places.extend(places());
        }
        self.note_reads(&reach, text);
        for (place, target) in places() {
            self.edits.push(if let Action::Keep(_) = action {
                "$".into()
            } else {
                excerpt(&text[target.span.clone()])
            });
            self.only_adds &= matches!(action, Action::Set(..)) && adds(place, &reach);
            match place {
                Place::Value(_) => (self.value, self.tier) = (Need::Json, Tier::Splice),
                Place::Key => self.edits_key = true,
                Place::Header(_) => self.uses_headers = true,
                Place::Timestamp => self.edits_timestamp = true,
                _ => self.sets_partition = true,
            }
        }
        self.only_adds &= !targets(action).is_empty() || matches!(action, Action::Put { .. });
        match action {
            Action::Route(topic) => self.topic = self.topic.max(TopicSource::Position).max(Reach::of([topic]).topic),
            Action::Tombstone => self.edits.push("$".into()),
            Action::Udf(_) => {
                self.edits.extend(["$", "key", "headers", "timestamp"].map(String::from));
                (self.tier, self.edits_key, self.edits_timestamp) = (Tier::Splice, true, true);
            }
            Action::Drop => self.can_drop = true,
            _ => {}
        }
        if !takes_tombstones || guard.as_ref().is_some_and(rules_out_tombstones) || matches!(action, Action::Tombstone)
        {
            return;
        }
        let (part, site) = (decided_part(action), excerpt(&text[span.clone()]));
        let edits_only_value = places().next().is_some() && places().all(|(place, _)| matches!(place, Place::Value(_)));
        self.tombstone_notes.push(match part {
            _ if edits_only_value => "edits of the value are skipped on a tombstone".into(),
            _ if !expressions().any(|expression| may_be_unknown(expression, part.is_some())) => return,
            Some(part) => format!(
                "`{site}` takes the {part} from the value, so a tombstone is a bad record; add a `??` fallback or `when not is_tombstone()`"
            ),
            None if let Action::Put { key, .. } = action
                && ![key].into_iter().chain(guard).any(|expression| may_be_unknown(expression, false)) =>
            {
                format!("`{site}` depends on the value, so a tombstone evicts the entry")
            }
            None => format!("`{site}` depends on the value, so it is skipped on a tombstone"),
        });
    }
}

/// Whether setting `target` can be a mere addition. One that reads what it replaces is there to change or hide it.
fn adds(target: Place, reach: &Reach) -> bool {
    let is_new = match target {
        Place::Value(steps) => matches!(steps.last(), Some(Step::Name(_) | Step::Pointer(_))),
        Place::Header(_) => true,
        _ => false,
    };
    is_new && reach.places.iter().all(|(place, _)| *place != target)
}
