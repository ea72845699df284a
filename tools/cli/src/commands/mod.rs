//! One file for each command.

pub mod amqp;
pub mod check;
pub mod completions;
pub mod dlq;
pub mod import;
pub mod init;
pub mod man;
pub mod run;
pub mod schema;
pub mod send;
pub mod test;
pub mod top;
pub mod try_rules;
pub mod verify;

use weir_config::{ConfigError, Pipeline};

use crate::exit::UsageError;

use crate::terminal;

/// Passes on a loaded pipeline, once the user has heard its warnings and the importer's notices.
pub fn announce(loaded: Result<Pipeline, ConfigError>) -> Result<Pipeline, ConfigError> {
    loaded.inspect(|pipeline| pipeline.warnings.iter().for_each(terminal::complain))
}

fn check_times(from: Option<i64>, until: Option<i64>) -> Result<(), UsageError> {
    if until.is_some_and(|until| until <= from.unwrap_or(0)) {
        return Err(UsageError("--until must be later than --from".into()));
    }
    Ok(())
}
