//! Finds all the matches of a regex in time that is linear in the text.
//!
//! A search is linear, but may read far past the match that it gives, as `.*x|a` does, and the next search reads all
//! that again. This one remembers from match to match which branches led nowhere, and takes none of them twice.

use std::ops::Range;

use regex_automata::nfa::thompson::{self, NFA, State, WhichCaptures};
use regex_automata::util::primitives::StateID;

use crate::fault::Fault;
use crate::value::Arena;

pub struct Automaton {
    nfa: NFA,
    /// By state: its number among those that branch.
    branch_numbers: Box<[usize]>,
    branches: usize,
}

impl Automaton {
    pub fn new(regex: &str) -> Option<Self> {
        let config = thompson::Config::new().which_captures(WhichCaptures::None);
        let nfa = NFA::compiler().configure(config).build(regex).ok()?;
        let mut branches = 0;
        let number = |state: &State| {
            let number = branches;
            branches += usize::from(matches!(state, State::Union { .. } | State::BinaryUnion { .. }));
            number
        };
        Some(Self { branch_numbers: nfa.states().iter().map(number).collect(), branches, nfa })
    }

    pub fn bytes(&self) -> usize {
        self.nfa.memory_usage() + size_of_val(&*self.branch_numbers)
    }
}

/// The searches of one text, each of which starts at or after the end of the last match.
pub struct Backtracker<'a> {
    automaton: &'a Automaton,
    text: &'a str,
    arena: &'a Arena,
    /// A bit for each position and branch: it has been tried there.
    tried: Vec<u64>,
    /// The ways that are left to try, the most preferred last.
    ways: Vec<(StateID, u32)>,
}

impl<'a> Backtracker<'a> {
    pub fn new(automaton: &'a Automaton, text: &'a str, arena: &'a Arena) -> Result<Self, Fault> {
        let words = (text.len() + 1).saturating_mul(automaton.branches).div_ceil(64);
        arena.ensure(words * size_of::<u64>())?;
        Ok(Self { automaton, text, arena, tried: vec![0; words], ways: Vec::new() })
    }

    /// The leftmost match that starts at `from` or later.
    pub fn find(&mut self, from: usize) -> Result<Option<Range<usize>>, Fault> {
        for start in (from..=self.text.len()).filter(|&start| self.text.is_char_boundary(start)) {
            self.ways.clear();
            self.ways.push((self.automaton.nfa.start_anchored(), start as u32));
            while let Some((state, at)) = self.ways.pop() {
                if let Some(end) = self.follow(state, at as usize)? {
                    // What was tried at the end may have led to this match. All that was tried beyond it has failed.
                    let branches = self.automaton.branches;
                    (end * branches..(end + 1) * branches).for_each(|bit| self.tried[bit / 64] &= !(1 << (bit % 64)));
                    return Ok(Some(start..end));
                }
            }
        }
        Ok(None)
    }

    /// Takes the preferred way at each branch, and gives the end of the match if that leads to one.
    fn follow(&mut self, mut state: StateID, mut at: usize) -> Result<Option<usize>, Fault> {
        let (Automaton { nfa, .. }, text) = (self.automaton, self.text.as_bytes());
        loop {
            let (next, width) = match nfa.state(state) {
                State::ByteRange { trans } => (trans.matches(text, at).then_some(trans.next), 1),
                State::Sparse(transitions) => (transitions.matches(text, at), 1),
                State::Dense(transitions) => (transitions.matches(text, at), 1),
                State::Look { look, next } => (nfa.look_matcher().matches(*look, text, at).then_some(*next), 0),
                State::Union { alternates } => (self.branch(state, at, alternates)?, 0),
                State::BinaryUnion { alt1, alt2 } => (self.branch(state, at, &[*alt1, *alt2])?, 0),
                State::Capture { next, .. } => (Some(*next), 0),
                State::Fail => (None, 0),
                State::Match { .. } => return Ok(Some(at)),
            };
            let Some(next) = next else { return Ok(None) };
            (state, at) = (next, at + width);
        }
    }

    fn branch(&mut self, state: StateID, at: usize, ways: &[StateID]) -> Result<Option<StateID>, Fault> {
        let bit = at * self.automaton.branches + self.automaton.branch_numbers[state];
        let (word, mask) = (&mut self.tried[bit / 64], 1 << (bit % 64));
        let Some((first, others)) = ways.split_first().filter(|_| *word & mask == 0) else { return Ok(None) };
        *word |= mask;
        self.ways.extend(others.iter().rev().map(|&way| (way, at as u32)));
        self.arena.ensure(size_of_val(&*self.ways))?;
        Ok(Some(*first))
    }
}

#[cfg(test)]
mod tests {
    use regex_automata::meta::Regex;
    use regex_automata::util::iter::Searcher;
    use regex_automata::{Input, Match};

    use super::*;

    fn random_regex(random: &mut fastrand::Rng, depth: u32) -> String {
        const ATOMS: [&str; 11] = ["a", "b", "é", ".", "[ab]", r"\b", r"\B", "^", "$", "", " "];
        let (choice, atom) = (if depth == 0 { 0 } else { random.u8(..5) }, ATOMS[random.usize(..ATOMS.len())]);
        let repeat = ["*", "+", "?", "*?", "+?", "{2}"][random.usize(..6)];
        let mut part = || random_regex(random, depth - 1);
        match choice {
            0 => atom.into(),
            1 => format!("(?:{}|{})", part(), part()),
            2 => format!("({}){repeat}", part()),
            _ => part() + &part(),
        }
    }

    #[test]
    fn it_finds_what_the_fast_search_finds() {
        let (random, arena) = (&mut fastrand::Rng::with_seed(1), Arena::default());
        for _ in 0..600 {
            let written = random_regex(random, 4);
            let (regex, automaton) = (Regex::new(&written).unwrap(), Automaton::new(&written).unwrap());
            for length in 0..12 {
                let text: String = (0..length).map(|_| ['a', 'a', 'b', 'é', ' '][random.usize(..5)]).collect();
                let mut backtracker = Backtracker::new(&automaton, &text, &arena).unwrap();
                let find =
                    |input: &Input| Ok(backtracker.find(input.start()).unwrap().map(|span| Match::must(0, span)));
                let found: Vec<_> = Searcher::new(Input::new(&text)).into_matches_iter(find).infallible().collect();
                assert_eq!(found, regex.find_iter(&text).collect::<Vec<_>>(), "{written} on {text:?}");
            }
        }
    }
}
