//! Weir's rule language, and the JSON scanner and splicer that it runs on. It knows nothing of Kafka or I/O.

mod diagnostic;
mod murmur;
mod plan;
mod program;
mod record;
mod source;
mod topic;

pub use diagnostic::{Diagnostic, Label, Severity, Span, closest};
pub use murmur::murmur2;
pub use plan::{Need, Plan, Tier, TopicSource};
pub use program::Program;
pub use record::{Header, NO_TIMESTAMP, Output, Partition, Record};
pub use source::{Format, Part, RouteText, RuleDiagnostic, Settings, Variables};
pub use topic::check_topic_name;

pub mod json;
