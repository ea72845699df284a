//! Works out the name of a target topic.

use super::context::{Context, Tools, empty_record};
use super::transform::require;
use crate::compile::tree::Topic;
use crate::fault::Fault;
use crate::types::Types;
use crate::value::{Arena, Value, utf8};
use crate::{Program, check_topic_name};

impl<'a> Context<'a> {
    /// The name is built in `home`, which may outlive this context.
    pub fn topic<'h>(&mut self, topic: &'a Topic, home: &'h Arena) -> Result<&'h str, Fault> {
        self.replaces_unknown = true;
        let pieces = self.arena.filled(topic.pieces.len(), &[][..])?;
        for (piece, node) in pieces.iter_mut().zip(&topic.pieces) {
            *piece = match self.evaluate(node)? {
                Value::Unknown => return Err(Fault::Tombstone("topic")),
                value => require("topic", value, Types::SCALAR)?.bare(self.arena)?,
            };
        }
        legal_name(home.join(pieces)?)
    }
}

pub fn legal_name(name: &[u8]) -> Result<&str, Fault> {
    check_topic_name(name).map_err(Fault::IllegalTopic)?;
    utf8(name)
}

pub fn source_topic_target(program: &Program, topic: &Topic, source_topic: &str) -> Option<String> {
    if topic.is_per_record {
        return None;
    }
    let (record, arena) = (empty_record(source_topic), Arena::default());
    let mut tools = Tools::new(program.regexes, program.key_format);
    Context::without_json(&record, &arena, &mut tools).topic(topic, &arena).ok().map(str::to_owned)
}
