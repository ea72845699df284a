//! From text to a tree: the lexer, the parser and the tree itself.

pub mod ast;
mod expression;
mod lexer;
mod literal;
mod parser;
mod path;
pub mod place;
mod statement;
mod template;

pub use statement::{parse_transform, parse_when};
pub use template::parse_topic;
