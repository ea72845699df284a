//! One step of the chain, with its scratch space on this core.

use std::sync::Arc;

use weir_config::{Format, JsonSchema, Middleware, Serialization, Step};
use weir_dsl::{Evaluator, Matching, Output, Partition, Truth};

use super::value::Values;
use super::{Trip, custom};
use crate::caches::View;
use crate::route::{Failure, FailureKind, start};

pub enum Stage {
    Transform(Evaluator),
    Validate(Evaluator, String),
    Schema(Arc<JsonSchema>, Values),
    Serialize(Serialization, Values),
    RoundRobin,
    Custom(Box<dyn Middleware>),
}

impl Stage {
    pub fn new(step: &Step, value_format: Format) -> Self {
        match step {
            Step::Transform(program) => Self::Transform(Evaluator::new(program.clone())),
            Step::Validate(program, rule) => Self::Validate(Evaluator::new(program.clone()), rule.clone()),
            Step::Schema(schema) => Self::Schema(schema.clone(), Values::new(value_format)),
            Step::Serialize(format) => Self::Serialize(*format, Values::new(value_format)),
            Step::RoundRobin => Self::RoundRobin,
            Step::Custom(make) => Self::Custom(make()),
        }
    }

    /// Gives `next` what it makes of `output`, unless it drops it or fails.
    pub fn apply(
        &mut self,
        trip: Trip,
        output: &Output,
        caches: &mut View,
        next: &mut dyn FnMut(&Output),
    ) -> Result<(), Failure> {
        let record = trip.record_of(output);
        match (self, output.value) {
            (Self::Transform(rules), _) => {
                if let Some(edited) = start(rules, caches, &record, trip.now_ms).transform(0)? {
                    next(&combine(output, edited));
                }
            }
            (Self::Validate(rules, rule), _) => match start(rules, caches, &record, trip.now_ms).when(0)? {
                Truth::False => return Err(invalid(format!("the record does not meet `{rule}`"))),
                Truth::True | Truth::Unknown => next(output),
            },
            (Self::Schema(schema, values), Some(value)) => {
                let unfit = |cause| invalid(format!("the value does not fit the schema: {cause}"));
                schema.check(&values.tree(value)?).map_err(unfit)?;
                next(output);
            }
            (Self::Serialize(format, values), Some(value)) => {
                let written = values.serialize(value, *format)?;
                let untouched = output.untouched && written == value;
                next(&Output { value: Some(written), untouched, is_json: false, ..*output });
            }
            (Self::Schema(..) | Self::Serialize(..), None) => next(output),
            (Self::RoundRobin, _) => next(&Output { partition: output.partition.or(Partition::Next), ..*output }),
            (Self::Custom(middleware), _) => custom::apply(&mut **middleware, trip, output, next)?,
        }
        Ok(())
    }

    pub fn unmatched_statements(&self) -> impl Iterator<Item = (usize, &str, Matching)> {
        let rules = if let Self::Transform(rules) = self { Some(rules) } else { None };
        rules.into_iter().flat_map(Evaluator::unmatched_statements)
    }
}

pub fn invalid(message: String) -> Failure {
    Failure { kind: FailureKind::Validation, message }
}

/// `later` says only how it differs from `earlier`, but the outlet must learn how it differs from the source.
pub fn combine<'a>(earlier: &Output<'a>, later: Output<'a>) -> Output<'a> {
    Output {
        topic: later.topic.or(earlier.topic),
        partition: later.partition.or(earlier.partition),
        headers: later.headers.or(earlier.headers),
        untouched: earlier.untouched && later.untouched,
        ..later
    }
}
