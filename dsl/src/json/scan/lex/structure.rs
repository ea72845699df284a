//! Checks the order of values and punctuation, but for the pairing of brackets.
//!
//! Between two brackets, either every item is `"name": value` or none is. So each bracket can say which kind of
//! container the text before it claims to be in, and only that claim is left to check against a stack.

use super::stream::{Planes, Shift, Slide};
use super::strings::Quoted;
use crate::json::scan::level::Bits;

pub(super) struct Structure<B> {
    opener_or_comma: Shift<B>,
    separator: Shift<B>,
    scalar: Shift<B>,
    space_after_opener: Slide,
    space_after_separator: Slide,
    name: Slide,
    member: Slide,
    element: Slide,
}

#[derive(Clone, Copy)]
pub(super) struct Tokens<B> {
    pub brackets: B,
    pub openers: B,
    /// Every bracket but `[`.
    pub others: B,
    /// The brackets that must be met directly within an object. The others must be met within an array.
    pub in_object: B,
    pub colons: B,
    /// Commas and closing brackets.
    pub value_ends: B,
    pub scalars: B,
    pub scalar_starts: B,
    pub faults: B,
}

impl<B: Bits> Structure<B> {
    #[inline(always)]
    pub fn new() -> Self {
        Self {
            // The document is taken for the first element of an array.
            opener_or_comma: Shift::primed(),
            separator: Shift::new(),
            scalar: Shift::new(),
            space_after_opener: Slide::default(),
            space_after_separator: Slide::default(),
            name: Slide::default(),
            member: Slide::default(),
            element: Slide::default(),
        }
    }

    #[inline(always)]
    pub fn find(&mut self, bytes: &Planes<B>, quoted: &Quoted<B>) -> Tokens<B> {
        let strings = quoted.inside | quoted.quotes;
        let (openers, closers) = (bytes.is_either_case(b'[') & !strings, bytes.is_either_case(b']') & !strings);
        let (commas, colons) = (bytes.is(b',') & !strings, bytes.is(b':') & !strings);
        let brackets = openers | closers;

        let item_starts = self.opener_or_comma.next(openers | commas);
        let mut after_separator = self.separator.next(commas | colons);
        let mut after_opener = item_starts & !after_separator;
        let mut strings_and_spaces = strings;
        if ((bytes.is(b' ') | bytes.control()) & !strings).any()
            || self.space_after_opener.is_moving()
            || self.space_after_separator.is_moving()
        {
            let spaces = (bytes.is(b' ') | bytes.is(b'\t') | bytes.is(b'\n') | bytes.is(b'\r')) & !strings;
            after_opener = self.space_after_opener.past(after_opener, spaces);
            after_separator = self.space_after_separator.past(after_separator, spaces);
            strings_and_spaces = strings | spaces;
        }

        // A name or value stands after each opener and separator and nowhere else, except in an empty container.
        let scalars = !(strings_and_spaces | brackets | commas | colons);
        let scalar_starts = scalars & !self.scalar.next(scalars);
        let starts = (quoted.inside & quoted.quotes) | openers | scalar_starts;
        let empty = after_opener & closers;
        let misplaced = ((after_opener & !closers) | after_separator) ^ starts;

        // An item is a member if a colon follows its first string, and no other colon is allowed.
        let after_name = self.name.past(item_starts, strings_and_spaces);
        let elements = after_name & !(colons | empty);
        let after_member = self.member.past(colons, !brackets);
        let after_element = self.element.past(elements & !brackets, !brackets) | (elements & brackets);
        let in_object = (openers & after_member) | (closers & bytes.like(b'}', 0x20));
        let mixed = (colons & !after_name) | (in_object & after_element) | (after_member & !in_object);

        let (others, value_ends) = (closers | (openers & bytes.like(b'{', 0x20)), commas | closers);
        Tokens {
            brackets,
            openers,
            others,
            in_object,
            colons,
            value_ends,
            scalars,
            scalar_starts,
            faults: misplaced | mixed,
        }
    }
}
