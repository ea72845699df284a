//! How a command ends.

use weir_config::ConfigError;

use crate::terminal;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    /// The work was finished, but some records were dead-lettered or skipped.
    BadRecords = 3,
}

/// An error is [`Exit::Failed`], unless it is a [`ConfigError`] or a [`UsageError`].
pub type Outcome = anyhow::Result<Exit>;

/// A mistake in the arguments or the environment that the argument parser cannot see.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub String);

/// Tells the user of an error, and gives its status.
pub fn report(error: &anyhow::Error) -> Exit {
    if let Some(mistakes) = error.downcast_ref::<ConfigError>() {
        terminal::complain(mistakes.render(terminal::wants_colour(&std::io::stderr())));
        return Exit::Usage;
    }
    terminal::complain(format_args!("error: {error:#}"));
    if error.is::<UsageError>() { Exit::Usage } else { Exit::Failed }
}
