//! Weir's rule language, and the JSON scanner and splicer that it runs on. It knows nothing of Kafka or I/O.

pub mod aggregate;
mod check;
pub mod code;
mod compile;
mod diagnostic;
mod eval;
mod fault;
pub mod functions;
pub mod limits;
mod murmur;
mod outside;
mod plan;
mod program;
mod record;
mod short;
mod source;
mod switch;
mod syntax;
mod topic;
mod types;
pub mod udf;
mod value;

pub use diagnostic::{Diagnostic, Label, Severity, Span, closest};
pub use eval::{Evaluator, Matching, Pass, Truth};
pub use fault::{RuleError, RuleErrorKind};
pub use murmur::murmur2;
pub use outside::{Outside, Refusal};
pub use plan::{Need, Plan, Tier, TopicSource};
pub use program::Program;
pub use record::{Header, NO_TIMESTAMP, Output, Partition, Record};
pub use source::{CacheName, Format, Part, RouteText, RuleDiagnostic, Settings, Variables};
pub use topic::check_topic_name;
pub use value::json_equal;

pub mod json;
