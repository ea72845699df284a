//! Which statements have ever found something to do. One with a misspelt path has not, and then hides nothing.

/// The most that a statement, or one target of it, has done. Of two accounts of it, the greater holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Matching {
    #[default]
    NeverRan,
    /// It or an earlier statement has failed on every record, and those failures are reported as such.
    OnlyFailed,
    FoundNothing,
    Matched,
}

impl Matching {
    /// Whether to tell the user that it never matched.
    pub fn is_suspect(self) -> bool {
        matches!(self, Self::NeverRan | Self::FoundNothing)
    }
}
