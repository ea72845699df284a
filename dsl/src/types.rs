//! Sets of types: what an expression may give, or what a function takes.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Types(u8);

impl Types {
    pub const NONE: Self = Self(0);
    pub const MISSING: Self = Self(1);
    pub const NULL: Self = Self(1 << 1);
    pub const BOOLEAN: Self = Self(1 << 2);
    pub const NUMBER: Self = Self(1 << 3);
    pub const STRING: Self = Self(1 << 4);
    pub const ARRAY: Self = Self(1 << 5);
    pub const OBJECT: Self = Self(1 << 6);
    /// What `partition_for` gives. Only the engine can turn it into a number.
    pub const PARTITION: Self = Self(1 << 7);

    pub const ABSENT: Self = Self::MISSING.or(Self::NULL);
    pub const SCALAR: Self = Self::BOOLEAN.or(Self::NUMBER).or(Self::STRING);
    pub const PRESENT: Self = Self::SCALAR.or(Self::ARRAY).or(Self::OBJECT);
    pub const ANY: Self = Self::PRESENT.or(Self::ABSENT);

    pub const fn or(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub const fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub const fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub const fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }
}

impl fmt::Display for Types {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        const NAMES: [&str; 8] =
            ["missing", "null", "a boolean", "a number", "a string", "an array", "an object", "a partition"];
        if self.and(Self::PRESENT) == Self::PRESENT {
            return formatter.write_str("any value");
        }
        let names: Vec<_> = (0..NAMES.len()).filter(|bit| self.0 >> bit & 1 == 1).map(|bit| NAMES[bit]).collect();
        match names.split_last() {
            Some((last, [])) => formatter.write_str(last),
            Some((last, others)) => write!(formatter, "{} or {last}", others.join(", ")),
            None => formatter.write_str("nothing"),
        }
    }
}
