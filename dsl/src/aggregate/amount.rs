//! Numbers as windows add them up: in decimal, so that a sum of prices is right to the cent.

use std::cmp::Ordering;
use std::io::Write;

use crate::fault::Fault;
use crate::value::decimal::{Decimal, Rounding};
use crate::value::{Value, number};

const PLACES: usize = 18;
const ONE: i128 = 10_i128.pow(PLACES as u32);
/// It holds any 64-bit integer, and fits 128 bits with its places.
const WHOLE_MAX: i128 = 10_i128.pow(20);
/// No count of them overflows a double.
const SIZE_MAX: f64 = 1e280;

#[derive(Clone, Copy, Debug)]
pub enum Amount {
    /// The fraction counts 10^-18. The two never differ in sign.
    Exact { whole: i128, fraction: i64 },
    /// It has too many digits before or after its point.
    Double(f64),
}

impl Amount {
    #[inline]
    pub(crate) fn of(number: Value) -> Result<Self, Fault> {
        match number {
            Value::Integer(integer) => Ok(Self::Exact { whole: integer.into(), fraction: 0 }),
            Value::Number(spelling) if let Some(amount) = Self::plain(spelling) => Ok(amount),
            _ => Self::of_any(number),
        }
    }

    /// The usual case: up to 18 digits on each side of the point, and no exponent.
    #[inline]
    fn plain(spelling: &[u8]) -> Option<Self> {
        let read = |digits: &[u8]| {
            let add = |sum: i64, digit: &u8| digit.is_ascii_digit().then(|| sum * 10 + i64::from(digit - b'0'));
            Some(digits).filter(|digits| digits.len() <= PLACES)?.iter().try_fold(0, add)
        };
        let (sign, digits) = if let [b'-', digits @ ..] = spelling { (-1, digits) } else { (1, spelling) };
        let (whole, fraction) = match digits.iter().position(|&byte| byte == b'.') {
            Some(point) => (&digits[..point], &digits[point + 1..]),
            None => (digits, &[][..]),
        };
        let fraction = read(fraction)? * 10_i64.pow((PLACES - fraction.len()) as u32);
        Some(Self::Exact { whole: (sign * read(whole)?).into(), fraction: sign * fraction })
    }

    fn of_any(number: Value) -> Result<Self, Fault> {
        let exact = |decimal: Decimal| {
            let units = Some(decimal.shifted(PLACES as i64)).filter(|units| units.is_whole())?;
            let units = units.to_integer(Rounding::TowardZero).filter(|units| (units / ONE).abs() < WHOLE_MAX)?;
            Some(Self::Exact { whole: units / ONE, fraction: (units % ONE) as i64 })
        };
        match number::with_decimal(number, exact)? {
            Some(exact) => Ok(exact),
            None => Some(number::to_double(number)?)
                .filter(|double| double.abs() <= SIZE_MAX)
                .map(Self::Double)
                .ok_or(Fault::Because("the number is above the limit of 1e280")),
        }
    }

    #[inline]
    pub fn to_double(self) -> f64 {
        const EXACT_MAX: u64 = 1 << f64::MANTISSA_DIGITS;
        const BILLION: i64 = 1_000_000_000;
        match self {
            Self::Double(double) => double,
            // One division of two exact doubles gives the nearest, as reading the digits would.
            Self::Exact { whole, fraction }
                if fraction % BILLION == 0 && whole.unsigned_abs() < u128::from(EXACT_MAX / BILLION as u64) =>
            {
                (whole as i64 * BILLION + fraction / BILLION) as f64 / BILLION as f64
            }
            Self::Exact { whole, fraction } => whole as f64 + fraction as f64 / ONE as f64,
        }
    }

    #[inline]
    pub fn compare(self, other: Self) -> Ordering {
        match (self, other) {
            (Self::Exact { whole, fraction }, Self::Exact { whole: other_whole, fraction: other_fraction }) => {
                (whole, fraction).cmp(&(other_whole, other_fraction))
            }
            _ => self.to_double().total_cmp(&other.to_double()),
        }
    }

    pub fn write_json(self, out: &mut Vec<u8>) {
        match self {
            Self::Double(double) => number::write_float(double, out),
            Self::Exact { whole, fraction: 0 } => out.extend_from_slice(itoa::Buffer::new().format(whole).as_bytes()),
            Self::Exact { whole, fraction } => {
                let sign = if fraction < 0 { "-" } else { "" };
                write!(out, "{sign}{}.{:0PLACES$}", whole.abs(), fraction.abs()).expect("a Vec takes every write");
                while out.pop_if(|digit| *digit == b'0').is_some() {}
            }
        }
    }
}

/// A sum. It is exact while all that goes into it is, and overflows only after 10^18 amounts.
#[derive(Clone, Copy, Debug, Default)]
pub struct Total {
    whole: i128,
    fraction: i128,
    doubles: f64,
}

impl Total {
    #[inline]
    pub fn add(&mut self, amount: Amount) {
        match amount {
            Amount::Exact { whole, fraction } => {
                self.whole += whole;
                self.fraction += i128::from(fraction);
            }
            Amount::Double(double) => self.doubles += double,
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.whole += other.whole;
        self.fraction += other.fraction;
        self.doubles += other.doubles;
    }

    pub fn sum(self) -> Amount {
        let (whole, fraction) = (self.whole + self.fraction / ONE, self.fraction % ONE);
        let borrowed = if whole.signum() * fraction.signum() < 0 { whole.signum() } else { 0 };
        let exact = Amount::Exact { whole: whole - borrowed, fraction: (fraction + borrowed * ONE) as i64 };
        if self.doubles == 0.0 { exact } else { Amount::Double(exact.to_double() + self.doubles) }
    }
}
