//! The engine under faults, in one binary so that it is linked once.

mod random;
mod scenarios;
