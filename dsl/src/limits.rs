//! Every bound on a rule. Each is far above real use, and passing one is a clear refusal.

/// One `when`, `transform` or `topic`. Room for an allow-list of some tens of thousands of identifiers.
pub const RULE_BYTES_MAX: usize = 1 << 20;

/// Brackets, calls and prefix operators within each other. It bounds the recursion of every later stage.
pub const NESTING_MAX: usize = 64;

/// Steps in one path.
pub const PATH_STEPS_MAX: usize = 64;

/// Different paths in all the rules of a pipeline.
pub const PATHS_MAX: usize = 4096;

/// Statements in one `transform`, with each target of a `remove` or `keep` counted as one.
pub const STATEMENTS_MAX: usize = 1024;

/// Mistakes reported for one text. Later ones are mostly echoes of these.
pub const MISTAKES_MAX: usize = 50;

/// The text of one regex.
pub const REGEX_TEXT_BYTES_MAX: usize = 16 << 10;

/// One regex, compiled.
pub const REGEX_BYTES_MAX: usize = 4 << 20;

/// All regexes of a pipeline, compiled.
pub const ALL_REGEX_BYTES_MAX: usize = 64 << 20;

/// All that one `when` or `transform` builds for one record. Kafka's default limit on a record is 1 MiB.
pub const BUILT_BYTES_MAX: usize = 64 << 20;

/// The bytes that one `when` or `transform` reads for one record, counted each time that it reads them. Only a loop
/// that reads a large value again for each element comes near.
pub const WORK_BYTES_MAX: usize = 1 << 30;

/// The `group_by` values of one record together, as JSON. Windows keep a copy for each group.
pub const GROUP_BYTES_MAX: usize = 4 << 10;

/// The ranks of one `quantiles`.
pub const RANKS_MAX: usize = 128;
