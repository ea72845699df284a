//! The JSON scanner and editor, on every level that this processor has.

mod agreement;
mod editing;
mod generate;
mod message_pack;
mod model;
mod scanning;
