//! Regexes. Each evaluator has its own search state, so that a match takes no lock.

use regex_automata::meta::{Cache, Regex};
use regex_automata::util::captures::Captures;
use regex_automata::util::iter;
use regex_automata::{Anchored, Input, Match, PatternID};

use super::backtrack::{Automaton, Backtracker};
use super::{Call, Prepared};
use crate::fault::Fault;
use crate::limits::{REGEX_BYTES_MAX, REGEX_TEXT_BYTES_MAX};
use crate::value::{Outcome, Value};

/// `regex_replace` uses the fast search until that may have read the text this many times over, and this many bytes.
const FAST_PASSES_MAX: usize = 32;
const FAST_BYTES_MAX: usize = 64 << 10;

pub struct Pattern {
    regex: Regex,
    /// For `regex_replace`, if a match can be of any length. Otherwise no search reads far past its match.
    automaton: Option<Box<Automaton>>,
    /// Its place among an evaluator's searchers.
    slot: usize,
}

pub struct Searcher {
    cache: Cache,
    captures: Captures,
}

impl Pattern {
    /// The error is a sentence for whoever wrote `text`.
    pub fn new(text: &str, slot: usize, replaces: bool) -> Result<Self, String> {
        if text.len() > REGEX_TEXT_BYTES_MAX {
            return Err(format!("it is longer than the limit of {} KiB", REGEX_TEXT_BYTES_MAX >> 10));
        }
        let built = Regex::builder().configure(Regex::config().nfa_size_limit(Some(REGEX_BYTES_MAX))).build(text);
        let is_unbounded = || regex_syntax::parse(text).is_ok_and(|syntax| syntax.properties().maximum_len().is_none());
        let automaton = || (replaces && is_unbounded()).then(|| Automaton::new(text)).flatten().map(Box::new);
        built.map(|regex| Self { regex, automaton: automaton(), slot }).map_err(|error| match error.syntax_error() {
            Some(regex_syntax::Error::Parse(error)) => error.kind().to_string(),
            Some(regex_syntax::Error::Translate(error)) => error.kind().to_string(),
            _ => format!("compiled, it is larger than the limit of {} MiB", REGEX_BYTES_MAX >> 20),
        })
    }

    pub fn bytes(&self) -> usize {
        self.regex.memory_usage() + self.automaton.as_deref().map_or(0, Automaton::bytes)
    }

    /// Whether `replacement` refers to a group that the regex lacks.
    pub fn lacks_group_of(&self, replacement: &str) -> bool {
        let groups = self.regex.group_info();
        let mut lacks = false;
        regex_automata::util::interpolate::string(
            replacement,
            |index, _| lacks |= index >= groups.group_len(PatternID::ZERO),
            |name| groups.to_index(PatternID::ZERO, name).or(Some(usize::MAX)),
            &mut String::new(),
        );
        lacks
    }
}

fn searcher<'c>(call: &'c mut Call) -> (&'c Pattern, &'c mut Searcher) {
    let Prepared::Pattern(pattern @ Pattern { regex, slot, .. }) = call.prepared else {
        unreachable!("the compiler prepares every regex")
    };
    let fresh = || Searcher { cache: regex.create_cache(), captures: regex.create_captures() };
    (pattern, call.searchers[*slot].get_or_insert_with(fresh))
}

pub(super) fn matches<'a>(call: &mut Call<'_, 'a>) -> Outcome<'a> {
    let input = Input::new(call.bytes(0)?).earliest(true);
    let (Pattern { regex, .. }, searcher) = searcher(call);
    Ok(Value::Boolean(regex.search_half_with(&mut searcher.cache, &input).is_some()))
}

pub(super) fn replace<'a>(call: &mut Call<'_, 'a>) -> Outcome<'a> {
    let (text, replacement, arena) = (call.text(0)?, call.bytes(2)?, call.arena);
    let references = memchr::memchr_iter(b'$', replacement).count();
    let (Pattern { regex, automaton, .. }, Searcher { cache, captures }) = searcher(call);
    let (mut fast_bytes, mut backtracker) = (FAST_BYTES_MAX + FAST_PASSES_MAX * text.len(), None);
    let mut search = |input: &Input, captures: &mut Captures| -> Result<Option<Match>, Fault> {
        let mut input = input.clone();
        fast_bytes = fast_bytes.saturating_sub(text.len().saturating_sub(input.start()));
        if let Some(automaton) = automaton.as_ref().filter(|_| fast_bytes == 0) {
            let backtracker = match &mut backtracker {
                Some(backtracker) => backtracker,
                none => none.insert(Backtracker::new(automaton, text, arena)?),
            };
            match backtracker.find(input.start())? {
                Some(found) if references > 0 => input = input.range(found).anchored(Anchored::Yes),
                found => return Ok(found.map(|found| Match::new(PatternID::ZERO, found))),
            }
        }
        // Groups cost a slower search, so they are found only if they are used.
        if references == 0 {
            return Ok(regex.search_with(cache, &input));
        }
        regex.search_captures_with(cache, &input, captures);
        Ok(captures.get_match())
    };
    let write = |out: &mut Vec<u8>| -> Result<(), Fault> {
        let (text, mut matches) = (text.as_bytes(), iter::Searcher::new(Input::new(text)));
        let (mut copied, mut failure) = (0, Ok(()));
        while let Some(found) = matches.advance(|input| {
            Ok(search(input, captures).unwrap_or_else(|fault| {
                failure = Err(fault);
                None
            }))
        }) {
            arena.ensure((out.len() + replacement.len()).saturating_add(references.saturating_mul(found.len())))?;
            out.extend_from_slice(&text[copied..found.start()]);
            if references == 0 {
                out.extend_from_slice(replacement);
            } else {
                captures.interpolate_bytes_into(text, replacement, out);
            }
            copied = found.end();
        }
        out.extend_from_slice(&text[copied..]);
        failure
    };
    arena.build(write).map(Value::Text)
}
