//! Durations, sizes, rates and points in time.

use std::num::NonZeroU64;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value as Schema, json};
use toml::de::DeValue;

use super::{Node, Reader, Setting, text_schema};
use crate::{RateLimit, Start};

pub const SECOND: u64 = 1000;
pub const HOUR: u64 = 3600 * SECOND;
pub const DAY: u64 = 24 * HOUR;
pub const MIB: u64 = 1 << 20;

/// Largest first, so that [`spell`] finds the shortest spelling.
type Units = [(&'static str, u64)];
const MILLISECONDS: &Units = &[("d", DAY), ("h", HOUR), ("m", 60 * SECOND), ("s", SECOND), ("ms", 1)];
const BYTES: &Units = &[
    ("TiB", 1 << 40),
    ("GiB", 1 << 30),
    ("GB", 1_000_000_000),
    ("MiB", MIB),
    ("MB", 1_000_000),
    ("KiB", 1 << 10),
    ("KB", 1_000),
    ("B", 1),
];

/// Adds up numbers with units, as in `1m30s` or `1.5 GiB`.
fn quantity(text: &str, units: &Units) -> Option<u64> {
    let mut rest = text.trim();
    let mut total = 0.0;
    loop {
        let (number, tail) = rest.split_at(rest.find(|next: char| !next.is_ascii_digit() && next != '.')?);
        let tail = tail.trim_start();
        let (unit, tail) = tail.split_at(tail.find(|next: char| !next.is_ascii_alphabetic()).unwrap_or(tail.len()));
        let (_, factor) = units.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit))?;
        total += number.parse::<f64>().ok()? * *factor as f64;
        rest = tail.trim_start();
        if rest.is_empty() {
            return Some(total.round() as u64);
        }
    }
}

fn spell(amount: u64, units: &Units) -> String {
    let fitting = units.iter().find(|(_, factor)| amount >= *factor && amount.is_multiple_of(*factor));
    let (unit, factor) = fitting.unwrap_or(&units[units.len() - 1]);
    format!("{}{unit}", amount / factor)
}

pub fn spell_duration(duration: Duration) -> String {
    spell(duration.as_millis() as u64, MILLISECONDS)
}

fn read_quantity(node: Node, reader: &mut Reader, units: &Units, example: &str, [min, max]: [u64; 2]) -> Option<u64> {
    let names = crate::error::one_of(units.iter().rev().map(|(name, _)| *name));
    let fix = format!("write a number and a unit, such as \"{example}\"; a unit is {names}");
    reader.reveal(node);
    if !node.get().is_str() {
        return reader.wrong_type(node, "a number with its unit, in quotes", fix);
    }
    match quantity(&reader.expanded(node)?, units) {
        Some(amount) if (min..=max).contains(&amount) => Some(amount),
        Some(_) => {
            let fix = format!("use from \"{}\" to \"{}\"", spell(min, units), spell(max, units));
            reader.bad_value(node, "is out of range", fix)
        }
        None => reader.bad_value(node, "is not a number with a unit", fix),
    }
}

/// A duration within bounds, which are in milliseconds.
pub struct Interval<const MIN: u64, const MAX: u64>(pub Duration);

impl<const MIN: u64, const MAX: u64> Setting for Interval<MIN, MAX> {
    fn read(node: Node, reader: &mut Reader) -> Option<Self> {
        read_quantity(node, reader, MILLISECONDS, "30s", [MIN, MAX]).map(Duration::from_millis).map(Self)
    }

    fn schema() -> Schema {
        text_schema()
    }
}

/// A number of bytes within bounds.
pub struct Size<const MIN: u64, const MAX: u64>(pub u64);

impl<const MIN: u64, const MAX: u64> Setting for Size<MIN, MAX> {
    fn read(node: Node, reader: &mut Reader) -> Option<Self> {
        read_quantity(node, reader, BYTES, "256MiB", [MIN, MAX]).map(Self)
    }

    fn schema() -> Schema {
        text_schema()
    }
}

impl Setting for RateLimit {
    fn read(node: Node, reader: &mut Reader) -> Option<Self> {
        const FIX: &str = r#"write records or bytes a second, above zero, such as "5000/s" or "10MiB/s""#;
        reader.reveal(node);
        if !node.get().is_str() {
            return reader.wrong_type(node, "a rate in quotes", FIX);
        }
        let text = reader.expanded(node)?.to_lowercase();
        let limit = text.trim().strip_suffix("/s").and_then(|amount| match amount.trim().parse() {
            Ok(records) => Some(Self::RecordsPerSecond(records)),
            Err(_) => quantity(amount, BYTES).and_then(NonZeroU64::new).map(Self::BytesPerSecond),
        });
        limit.or_else(|| reader.bad_value(node, "is not a rate", FIX))
    }

    fn schema() -> Schema {
        text_schema()
    }
}

impl std::fmt::Display for RateLimit {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::BytesPerSecond(bytes) => write!(formatter, "{}/s", spell(bytes.get(), BYTES)),
            Self::RecordsPerSecond(records) => write!(formatter, "{records}/s"),
        }
    }
}

const TIME_FORMS: &str = "write a UTC date such as 2026-01-31, or a time with its offset such as 2026-01-31T08:00:00Z";

/// Reads RFC 3339 or a UTC date, from 1970 on, as milliseconds since the epoch. The error says what to write.
pub fn parse_time(text: &str) -> Result<i64, &'static str> {
    let time = text.parse::<Timestamp>().or_else(|_| format!("{text}T00:00:00Z").parse());
    time.ok().map(Timestamp::as_millisecond).filter(|milliseconds| *milliseconds >= 0).ok_or(TIME_FORMS)
}

/// A string, or one of TOML's own dates and times.
fn time_text(node: Node, reader: &mut Reader) -> Option<String> {
    reader.reveal(node);
    match node.get() {
        DeValue::Datetime(time) => Some(time.to_string()),
        DeValue::String(_) => reader.expanded(node),
        _ => reader.wrong_type(node, "a time", TIME_FORMS),
    }
}

/// Milliseconds since the epoch.
pub struct Moment(pub i64);

impl Setting for Moment {
    fn read(node: Node, reader: &mut Reader) -> Option<Self> {
        let time = parse_time(&time_text(node, reader)?);
        time.map_or_else(|fix| reader.bad_value(node, "is not a time", fix), |time| Some(Self(time)))
    }

    fn schema() -> Schema {
        text_schema()
    }
}

impl Setting for Start {
    fn read(node: Node, reader: &mut Reader) -> Option<Self> {
        const WORDS: [&str; 2] = ["earliest", "latest"];
        let text = time_text(node, reader)?;
        match (text.to_lowercase().as_str(), parse_time(&text)) {
            ("earliest", _) => Some(Self::Earliest),
            ("latest", _) => Some(Self::Latest),
            (_, Ok(time)) => Some(Self::Time(time)),
            (word, Err(forms)) => {
                let fix =
                    weir_dsl::closest(word, WORDS).map_or(forms.to_owned(), |word| format!("did you mean `{word}`?"));
                reader.bad_value(node, "is neither `earliest`, `latest` nor a time", fix)
            }
        }
    }

    fn schema() -> Schema {
        json!({ "type": "string", "examples": ["earliest", "latest", "2026-01-31T08:00:00Z"] })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities() {
        for (text, milliseconds) in [("100ms", 100), ("1m30s", 90_000), ("1.5 H", 5_400_000), ("14d", 14 * DAY)] {
            assert_eq!(quantity(text, MILLISECONDS), Some(milliseconds), "{text}");
        }
        for (text, bytes) in [("256MiB", 256 << 20), ("1gb", 1_000_000_000), ("0.5 KiB", 512)] {
            assert_eq!(quantity(text, BYTES), Some(bytes), "{text}");
        }
        for text in ["", "30", "s", "-1s", "1,5s", "1e3s", "1s2", "1..2s", "1 week", "5é"] {
            assert_eq!(quantity(text, MILLISECONDS), None, "{text}");
        }
    }

    #[test]
    fn times() {
        assert_eq!(parse_time("2026-01-01"), Ok(1_767_225_600_000));
        assert_eq!(parse_time("2026-01-01T02:00:00.250+02:00"), Ok(1_767_225_600_250));
        for text in ["2026-01-01T02:00:00", "20260101T1", "2026-02-30", "01/02/2026", "1969-12-31", "1767225600000"] {
            assert!(parse_time(text).is_err(), "{text}");
        }
    }
}
