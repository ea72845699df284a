//! Binds `udf('name')` to its function.

use std::sync::Arc;

use super::Compiler;
use super::tree::UdfCall;
use crate::diagnostic::excerpt;
use crate::syntax::ast::Expression;
use crate::udf::World;
use crate::{Diagnostic, closest, code};

impl Compiler<'_> {
    /// `None` after a mistake, which either this or the checker has reported.
    pub(super) fn udf(&mut self, name: &Expression, is_statement: bool) -> Option<UdfCall> {
        let (text, udfs) = (name.as_literal_text()?, self.settings.udfs);
        let shown = excerpt(text);
        let misplaced = |message, fix| Diagnostic::error(code::MISPLACED, message).fix(fix);
        let mistake = match udfs.iter().find(|udf| udf.name == text).map(|udf| (udf, udf.world, is_statement)) {
            Some((udf, World::Envelope, true) | (udf, World::Filter | World::Value, false)) => {
                let root = self.value_path(&[], &name.span);
                if !self.reads.contains(&root) {
                    self.reads.push(root);
                }
                return Some(UdfCall { udf: Arc::clone(udf), root });
            }
            Some((_, World::Envelope, _)) => {
                misplaced("this function replaces the record, and gives no value", "put it on a line of its own".into())
            }
            Some((_, World::Filter, _)) => {
                misplaced("a filter is a condition, not a statement", format!("write `drop when not udf('{shown}')`"))
            }
            Some((_, World::Value, _)) => {
                misplaced("this function gives a value, and is no statement", format!("write `set $ = udf('{shown}')`"))
            }
            None => Diagnostic::error(code::UNKNOWN_UDF, format!("there is no UDF `{shown}`")).fix(
                match closest(text, udfs.iter().map(|udf| udf.name.as_str())) {
                    Some(known) => format!("did you mean `{known}`?"),
                    None => format!("declare it in `[udfs.{shown}]`"),
                },
            ),
        };
        self.diagnostics.push(mistake.at(name.span.clone(), ""));
        None
    }
}
