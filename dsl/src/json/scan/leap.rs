//! Takes the stack of open containers past several brackets at once, where no path leads.

/// The open containers, a bit each with 1 for an object, below a leading 1. So deeper is greater, until it overflows
/// into the sign.
pub(super) type Stack = i64;

const BRACKETS_MAX: u32 = 4;

/// What a few brackets in a row do to a stack.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
struct Leap {
    /// The containers that must be open before, in the bits of `mask`. No stack fits brackets that contradict each other.
    mask: u8,
    expected: u8,
    closed: u8,
    /// How many new containers are left open, and their bits.
    opened: u8,
    kinds: u8,
}

/// By the brackets' bits in each of the three words that [`leap`] takes.
static LEAPS: [Leap; 1 << (3 * BRACKETS_MAX)] = {
    let mut leaps = [Leap { mask: 0, expected: 0, closed: 0, opened: 0, kinds: 0 }; _];
    let mut index = 0;
    while index < leaps.len() {
        let (leap, mut bracket) = (&mut leaps[index], 0);
        while bracket < BRACKETS_MAX {
            let bits = index >> bracket;
            let (opens, other, claim) = (bits & 1 == 1, bits >> BRACKETS_MAX & 1, bits >> (2 * BRACKETS_MAX) & 1);
            if opens || other == 1 {
                leap.add(opens, other as u8, claim as u8);
            }
            bracket += 1;
        }
        index += 1;
    }
    leaps
};

impl Leap {
    const fn add(&mut self, opens: bool, kind: u8, claim: u8) {
        let place = 1 << self.closed;
        let is_sound = match self.opened {
            0 => self.mask & place == 0 || self.expected & place == claim * place,
            _ => self.kinds & 1 == claim,
        };
        if self.opened == 0 {
            (self.mask, self.expected) = (self.mask | place, self.expected | (claim * place));
        }
        self.expected |= (!is_sound as u8) << 7;
        match (opens, self.opened) {
            (true, _) => (self.opened, self.kinds) = (self.opened + 1, self.kinds << 1 | kind),
            (false, 0) => self.closed += 1,
            (false, _) => (self.opened, self.kinds) = (self.opened - 1, self.kinds >> 1),
        }
    }
}

/// The bits of a word that a mask selects, moved together. Only some processors do that in one step.
pub(super) trait Pick: Fn(u64, u64) -> u64 + Copy {}
impl<F: Fn(u64, u64) -> u64 + Copy> Pick for F {}

/// The stack after one word's brackets, if they are few, fit together, and stay deeper than `floor`. The words are
/// those of the [`Marks`](super::marks::Marks) with these names.
#[inline(always)]
pub(super) fn leap(
    open: Stack,
    floor: Stack,
    [openers, others, in_object]: [u64; 3],
    pick: impl Pick,
) -> Option<Stack> {
    let brackets = openers | others;
    if brackets.count_ones() > BRACKETS_MAX {
        return None;
    }
    let index = pick(openers, brackets)
        | pick(others, brackets) << BRACKETS_MAX
        | pick(in_object, brackets) << (2 * BRACKETS_MAX);
    let Leap { mask, expected, closed, opened, kinds } = LEAPS[index as usize % LEAPS.len()];
    let lowest = open >> closed;
    let has_room = open >> (63 - BRACKETS_MAX) == 0;
    (open as u8 & mask == expected && lowest > floor && has_room).then_some(lowest << opened | Stack::from(kinds))
}
