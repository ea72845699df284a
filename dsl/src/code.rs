//! The stable code of each kind of mistake in a rule.

pub const BAD_CHARACTER: &str = "R101";
pub const BAD_STRING: &str = "R102";
pub const UNEXPECTED: &str = "R103";
pub const FOREIGN_OPERATOR: &str = "R104";
pub const CHAINED_COMPARISON: &str = "R105";
pub const BAD_PATH: &str = "R106";
pub const UNKNOWN_STATEMENT: &str = "R107";
pub const BAD_NUMBER: &str = "R108";
pub const BAD_TOPIC: &str = "R109";
/// The whole text is one of StreamForge's colon forms, such as `/region,==,eu`.
pub const COLON_STYLE: &str = "R110";
pub const OVER_LIMIT: &str = "R111";

pub const UNKNOWN_NAME: &str = "R201";
pub const UNKNOWN_FUNCTION: &str = "R202";
pub const ARGUMENT_COUNT: &str = "R203";
pub const WRONG_TYPE: &str = "R204";
pub const NEVER_HOLDS: &str = "R205";
pub const BAD_TARGET: &str = "R206";
pub const MISPLACED: &str = "R207";
pub const BAD_ARGUMENT: &str = "R208";
pub const UNKNOWN_SECRET: &str = "R209";
pub const REPEATED_MEMBER: &str = "R210";
pub const UNKNOWN_CACHE: &str = "R211";
pub const UNKNOWN_UDF: &str = "R212";

pub const UNREACHABLE: &str = "R301";
pub const SUSPICIOUS: &str = "R302";
pub const ALWAYS_FAILS: &str = "R303";
