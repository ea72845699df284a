//! Regexes. Each evaluator has its own search state, so that a match takes no lock.

use regex_automata::meta::{Cache, Regex};
use regex_automata::util::captures::Captures;
use regex_automata::util::iter;
use regex_automata::{Input, PatternID};

use super::{Call, Prepared};
use crate::fault::Fault;
use crate::limits::{REGEX_BYTES_MAX, REGEX_TEXT_BYTES_MAX};
use crate::value::{Outcome, Value};

pub struct Pattern {
    regex: Regex,
    /// Its place among an evaluator's searchers.
    slot: usize,
}

pub struct Searcher {
    cache: Cache,
    captures: Captures,
}

impl Pattern {
    /// The error is a sentence for whoever wrote `text`.
    pub fn new(text: &str, slot: usize) -> Result<Self, String> {
        if text.len() > REGEX_TEXT_BYTES_MAX {
            return Err(format!("it is longer than the limit of {} KiB", REGEX_TEXT_BYTES_MAX >> 10));
        }
        let built = Regex::builder().configure(Regex::config().nfa_size_limit(Some(REGEX_BYTES_MAX))).build(text);
        built.map(|regex| Self { regex, slot }).map_err(|error| match error.syntax_error() {
            Some(regex_syntax::Error::Parse(error)) => error.kind().to_string(),
            Some(regex_syntax::Error::Translate(error)) => error.kind().to_string(),
            _ => format!("compiled, it is larger than the limit of {} MiB", REGEX_BYTES_MAX >> 20),
        })
    }

    pub fn bytes(&self) -> usize {
        self.regex.memory_usage()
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

fn searcher<'c>(call: &'c mut Call) -> (&'c Regex, &'c mut Searcher) {
    let Prepared::Pattern(Pattern { regex, slot }) = call.prepared else {
        unreachable!("the compiler prepares every regex")
    };
    let fresh = || Searcher { cache: regex.create_cache(), captures: regex.create_captures() };
    (regex, call.searchers[*slot].get_or_insert_with(fresh))
}

pub(super) fn matches<'a>(call: &mut Call<'_, 'a>) -> Outcome<'a> {
    let input = Input::new(call.bytes(0)?).earliest(true);
    let (regex, searcher) = searcher(call);
    Ok(Value::Boolean(regex.search_half_with(&mut searcher.cache, &input).is_some()))
}

pub(super) fn replace<'a>(call: &mut Call<'_, 'a>) -> Outcome<'a> {
    let (text, replacement, arena) = (call.text(0)?.as_bytes(), call.bytes(2)?, call.arena);
    let references = memchr::memchr_iter(b'$', replacement).count();
    let (regex, Searcher { cache, captures }) = searcher(call);
    let mut matches = iter::Searcher::new(Input::new(text));
    let write = |out: &mut Vec<u8>| -> Result<(), Fault> {
        let mut copied = 0;
        // Groups cost a slower search, so they are found only if they are used.
        while let Some(found) = matches.advance(|input| {
            if references == 0 {
                return Ok(regex.search_with(cache, input));
            }
            regex.search_captures_with(cache, input, captures);
            Ok(captures.get_match())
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
        Ok(())
    };
    arena.build(write).map(Value::Text)
}
