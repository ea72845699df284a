//! A number as the digits that spell it, which is exact at any size and costs no more than its length.

use std::cmp::Ordering;

/// Its value is `0.DIGITS` times ten to the power of `point`. The digits neither start nor end with a zero.
#[derive(Clone, Copy, Debug)]
pub struct Decimal<'a> {
    is_negative: bool,
    /// Those from before the decimal point, and those from after it.
    digits: [&'a [u8]; 2],
    point: i128,
}

/// How to make a number whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    TowardZero,
    Down,
    Up,
    /// Halves go away from zero.
    Nearest,
}

impl<'a> Decimal<'a> {
    /// Reads JSON's numbers, and also a plus sign and leading zeros.
    #[inline]
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let (is_negative, rest) = split_sign(text);
        let (mut whole, rest) = split_digits(rest)?;
        let (mut fraction, rest) = if let [b'.', rest @ ..] = rest { split_digits(rest)? } else { (&[][..], rest) };
        let exponent = match rest {
            [] => 0,
            [b'e' | b'E', rest @ ..] => parse_exponent(rest)?,
            _ => return None,
        };
        whole = trim_leading_zeros(whole);
        let mut point = whole.len() as i128;
        if whole.is_empty() {
            let trimmed = trim_leading_zeros(fraction);
            point -= (fraction.len() - trimmed.len()) as i128;
            fraction = trimmed;
        }
        fraction = trim_trailing_zeros(fraction);
        if fraction.is_empty() {
            whole = trim_trailing_zeros(whole);
        }
        let point = if whole.is_empty() && fraction.is_empty() { 0 } else { point.saturating_add(exponent) };
        Some(Self { is_negative, digits: [whole, fraction], point })
    }

    fn digits(self) -> impl Iterator<Item = u8> {
        self.digits[0].iter().chain(self.digits[1]).map(|digit| digit - b'0')
    }

    fn length(self) -> usize {
        self.digits[0].len() + self.digits[1].len()
    }

    fn sign(self) -> i8 {
        i8::from(self.length() > 0) * if self.is_negative { -1 } else { 1 }
    }

    #[inline]
    pub fn compare(self, other: Self) -> Ordering {
        self.sign().cmp(&other.sign()).then_with(|| {
            let size = self.point.cmp(&other.point).then_with(|| self.digits().cmp(other.digits()));
            if self.is_negative { size.reverse() } else { size }
        })
    }

    pub fn is_whole(self) -> bool {
        self.length() as i128 <= self.point
    }

    /// Appends the one spelling that all equal numbers share. It has an exponent only to spare a long run of zeros.
    pub fn write_shortest(self, out: &mut Vec<u8>) {
        const ZEROS_MAX: i128 = 40;
        let (length, digits) = (self.length() as i128, self.digits().map(|digit| digit + b'0'));
        let zeros = |count: i128| std::iter::repeat_n(b'0', count.max(0) as usize);
        out.extend((self.sign() < 0).then_some(b'-'));
        if !(-ZEROS_MAX..=length + ZEROS_MAX).contains(&self.point) {
            out.extend(digits.chain(*b"e"));
            return out.extend_from_slice(itoa::Buffer::new().format(self.point.saturating_sub(length)).as_bytes());
        }
        let point = out.len() + self.point.max(1) as usize;
        out.extend(zeros(1 - self.point).chain(digits).chain(zeros(self.point - length)));
        if point < out.len() {
            out.insert(point, b'.');
        }
    }

    /// This, times ten to the power of `places`.
    pub fn shifted(self, places: i64) -> Self {
        if self.length() == 0 { self } else { Self { point: self.point.saturating_add(places.into()), ..self } }
    }

    /// `None` if the result needs more than 128 bits.
    pub fn to_integer(self, rounding: Rounding) -> Option<i128> {
        let step = i128::from(self.sign());
        let mut digits = self.digits();
        let mut whole = 0_i128;
        // The first digit is not zero, so a huge exponent overflows within forty turns.
        for _ in 0..self.point {
            whole = whole.checked_mul(10)?.checked_add(step * i128::from(digits.next().unwrap_or(0)))?;
        }
        let goes_outward = match rounding {
            _ if self.is_whole() => false,
            Rounding::TowardZero => false,
            Rounding::Down => self.is_negative,
            Rounding::Up => !self.is_negative,
            Rounding::Nearest => self.point >= 0 && digits.next() >= Some(5),
        };
        whole.checked_add(if goes_outward { step } else { 0 })
    }
}

#[inline]
fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    if let [sign @ (b'-' | b'+'), rest @ ..] = text { (*sign == b'-', rest) } else { (false, text) }
}

#[inline]
fn split_digits(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let length = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    (length > 0).then(|| text.split_at(length))
}

fn parse_exponent(text: &[u8]) -> Option<i128> {
    let (is_negative, rest) = split_sign(text);
    let (digits, []) = split_digits(rest)? else { return None };
    let size = digits.iter().fold(0_i128, |size, digit| size.saturating_mul(10).saturating_add((digit - b'0').into()));
    Some(if is_negative { -size } else { size })
}

#[inline]
fn trim_leading_zeros(digits: &[u8]) -> &[u8] {
    &digits[digits.iter().take_while(|&&digit| digit == b'0').count()..]
}

#[inline]
fn trim_trailing_zeros(digits: &[u8]) -> &[u8] {
    &digits[..digits.len() - digits.iter().rev().take_while(|&&digit| digit == b'0').count()]
}
