//! Resolves the names of caches, and notes which ones a route uses.

use super::Compiler;
use super::expression::{BROKEN, Scope};
use super::tree::{Action, Node};
use crate::diagnostic::excerpt;
use crate::syntax::ast::{Expression, Name};
use crate::{Diagnostic, Span, closest, code};

impl Compiler<'_> {
    pub(super) fn lookup(&mut self, cache: &Expression, key: &Expression, scope: Scope) -> Node {
        let key = self.node(key, scope);
        let Some(cache) = cache.as_literal_text().and_then(|name| self.cache(name, &cache.span)) else { return BROKEN };
        self.lookups.insert(cache);
        Node::Lookup(cache, Box::new(key))
    }

    pub(super) fn put(&mut self, name: &Name, key: &Expression, value: &Expression) -> Option<Action> {
        let (key, value) = (self.node(key, Scope::default()), self.node(value, Scope::default()));
        let cache = self.cache(&name.text, &name.span)?;
        if self.settings.caches[cache].is_read_only {
            let diagnostic = Diagnostic::error(code::BAD_TARGET, "rules cannot write to a cache that follows a topic");
            let fix = "add a route that writes the topic, or use a cache of kind `memory` or `redis`";
            self.diagnostics.push(diagnostic.at(name.span.clone(), "").fix(fix));
        }
        self.puts.insert(cache);
        Some(Action::Put { cache, key, value })
    }

    fn cache(&mut self, name: &str, span: &Span) -> Option<usize> {
        let names = || self.settings.caches.iter().map(|cache| cache.name);
        let index = names().position(|known| known == name);
        if index.is_none() {
            let shown = excerpt(name);
            let fix = match closest(name, names()) {
                Some(known) => format!("did you mean `{known}`?"),
                None => format!("a route's rules can use the caches of its file, such as `[caches.{shown}]`"),
            };
            let diagnostic = Diagnostic::error(code::UNKNOWN_CACHE, format!("there is no cache `{shown}`"));
            self.diagnostics.push(diagnostic.at(span.clone(), "").fix(fix));
        }
        index
    }
}
