//! Dates and times, all in UTC.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::strtime::{BrokenDownTime, Config, PosixCustom};
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::{Offset, TimeZone};

use super::{Body, Call, Form, Function, Parameter, Prepared, required};
use crate::fault::Fault;
use crate::types::Types;
use crate::value::decimal::Rounding;
use crate::value::{Outcome, Value, number};

const DATE: Parameter = required("date", Types::STRING.or(Types::NUMBER));
const OUT_OF_RANGE: Fault = Fault::Because("the date is outside the years -9999 to 9999");

pub(super) const FUNCTIONS: &[Function] = &[
    Function {
        name: "now",
        parameters: &[],
        returns: Types::NUMBER,
        doc: "The time of processing, in epoch milliseconds.",
        examples: &[("now()", "1800000000000")],
        body: Body::Clock(|call| Ok(Value::Integer(call.now_ms))),
    },
    Function {
        name: "now_iso",
        parameters: &[],
        returns: Types::STRING,
        doc: "The same, as text.",
        examples: &[("now_iso()", r#""2027-01-15T08:00:00+00:00""#)],
        body: Body::Clock(|call| iso(call, from_epoch(Value::Integer(call.now_ms), 6)?)),
    },
    Function {
        name: "parse_date",
        parameters: &[DATE, Parameter { name: "format", types: Types::STRING, form: Form::ReadingFormat }],
        returns: Types::STRING,
        doc: "Reads text by a strftime `format`. With no time in it, it is midnight; with no offset, UTC.",
        examples: &[("parse_date('01.03.2026', '%d.%m.%Y')", r#""2026-03-01T00:00:00+00:00""#)],
        body: Body::Plain(parse_date),
    },
    Function {
        name: "format_date",
        parameters: &[DATE, Parameter { name: "format", types: Types::STRING, form: Form::WritingFormat }],
        returns: Types::STRING,
        doc: "Writes a date by a strftime `format`.",
        examples: &[("format_date(0, '%Y/%m/%d %H:%M %Z')", r#""1970/01/01 00:00 UTC""#)],
        body: Body::Plain(format_date),
    },
    Function {
        name: "from_epoch",
        parameters: &[required("milliseconds", Types::NUMBER)],
        returns: Types::STRING,
        doc: "Epoch milliseconds as text.",
        examples: &[("from_epoch(1500)", r#""1970-01-01T00:00:01.500+00:00""#)],
        body: Body::Plain(|call| iso(call, date(call)?)),
    },
    Function {
        name: "from_epoch_seconds",
        parameters: &[required("seconds", Types::NUMBER)],
        returns: Types::STRING,
        doc: "Epoch seconds as text.",
        examples: &[("from_epoch_seconds(60)", r#""1970-01-01T00:01:00+00:00""#)],
        body: Body::Plain(|call| iso(call, from_epoch(call.arguments[0], 9)?)),
    },
    Function {
        name: "to_epoch",
        parameters: &[DATE],
        returns: Types::NUMBER,
        doc: "A date in epoch milliseconds, rounded down.",
        examples: &[("to_epoch('1970-01-01 00:00:02')", "2000")],
        body: Body::Plain(|call| to_epoch(call, 1_000)),
    },
    Function {
        name: "to_epoch_seconds",
        parameters: &[DATE],
        returns: Types::NUMBER,
        doc: "A date in epoch seconds, rounded down.",
        examples: &[("to_epoch_seconds(2999)", "2")],
        body: Body::Plain(|call| to_epoch(call, 1)),
    },
    Function {
        name: "to_iso",
        parameters: &[DATE],
        returns: Types::STRING,
        doc: "A date as RFC 3339 text in UTC.",
        examples: &[("to_iso('2026-03-01T16:05:09+02:00')", r#""2026-03-01T14:05:09+00:00""#)],
        body: Body::Plain(|call| iso(call, date(call)?)),
    },
    Function {
        name: "add_days",
        parameters: &[DATE, required("days", Types::NUMBER)],
        returns: Types::STRING,
        doc: "So many whole days later, or earlier if negative.",
        examples: &[("add_days(0, 2)", r#""1970-01-03T00:00:00+00:00""#)],
        body: Body::Plain(|call| add(call, 86_400)),
    },
    Function {
        name: "add_hours",
        parameters: &[DATE, required("hours", Types::NUMBER)],
        returns: Types::STRING,
        doc: "So many whole hours later, or earlier if negative.",
        examples: &[("add_hours(0, 2)", r#""1970-01-01T02:00:00+00:00""#)],
        body: Body::Plain(|call| add(call, 3_600)),
    },
    Function {
        name: "add_minutes",
        parameters: &[DATE, required("minutes", Types::NUMBER)],
        returns: Types::STRING,
        doc: "So many whole minutes later, or earlier if negative.",
        examples: &[("add_minutes(0, 2)", r#""1970-01-01T00:02:00+00:00""#)],
        body: Body::Plain(|call| add(call, 60)),
    },
    Function {
        name: "year",
        parameters: &[DATE],
        returns: Types::NUMBER,
        doc: "The year.",
        examples: &[("year('2026-03-01T14:05:09Z')", "2026")],
        body: Body::Plain(|call| Ok(Value::Integer(civil(date(call)?).year().into()))),
    },
    Function {
        name: "month",
        parameters: &[DATE],
        returns: Types::NUMBER,
        doc: "The month, from 1.",
        examples: &[("month('2026-03-01T14:05:09Z')", "3")],
        body: Body::Plain(|call| Ok(Value::Integer(civil(date(call)?).month().into()))),
    },
    Function {
        name: "day",
        parameters: &[DATE],
        returns: Types::NUMBER,
        doc: "The day of the month, from 1.",
        examples: &[("day('2026-03-01T14:05:09Z')", "1")],
        body: Body::Plain(|call| Ok(Value::Integer(civil(date(call)?).day().into()))),
    },
    Function {
        name: "hour",
        parameters: &[DATE],
        returns: Types::NUMBER,
        doc: "The hour, from 0 to 23.",
        examples: &[("hour('2026-03-01T14:05:09Z')", "14")],
        body: Body::Plain(|call| Ok(Value::Integer(civil(date(call)?).hour().into()))),
    },
    Function {
        name: "minute",
        parameters: &[DATE],
        returns: Types::NUMBER,
        doc: "The minute.",
        examples: &[("minute('2026-03-01T14:05:09Z')", "5")],
        body: Body::Plain(|call| Ok(Value::Integer(civil(date(call)?).minute().into()))),
    },
    Function {
        name: "second",
        parameters: &[DATE],
        returns: Types::NUMBER,
        doc: "The second.",
        examples: &[("second('2026-03-01T14:05:09Z')", "9")],
        body: Body::Plain(|call| Ok(Value::Integer(civil(date(call)?).second().into()))),
    },
    Function {
        name: "day_of_week",
        parameters: &[DATE],
        returns: Types::NUMBER,
        doc: "The day of the week, with Sunday as 0.",
        examples: &[("day_of_week('2026-03-01T14:05:09Z')", "0")],
        body: Body::Plain(|call| Ok(Value::Integer(civil(date(call)?).weekday().to_sunday_zero_offset().into()))),
    },
    Function {
        name: "day_of_year",
        parameters: &[DATE],
        returns: Types::NUMBER,
        doc: "The day of the year, from 1.",
        examples: &[("day_of_year('2026-03-01T14:05:09Z')", "60")],
        body: Body::Plain(|call| Ok(Value::Integer(civil(date(call)?).day_of_year().into()))),
    },
    Function {
        name: "subtract_days",
        parameters: &[DATE, required("days", Types::NUMBER)],
        returns: Types::STRING,
        doc: "Accepted for StreamForge. Write `add_days` with a negative number.",
        examples: &[("subtract_days(0, 2)", r#""1969-12-30T00:00:00+00:00""#)],
        body: Body::Plain(|call| add(call, -86_400)),
    },
];

/// `places` is how many decimal places of the number's unit make a nanosecond.
fn from_epoch(number: Value, places: u32) -> Result<Timestamp, Fault> {
    let nanoseconds = match number::small_integer(number) {
        Some(count) => i128::from(count) * 10_i128.pow(places),
        None => number::scaled(number, places.into(), Rounding::Down).map_err(|_| OUT_OF_RANGE)?,
    };
    from_nanoseconds(nanoseconds)
}

fn from_nanoseconds(nanoseconds: i128) -> Result<Timestamp, Fault> {
    let range = Timestamp::MIN.as_nanosecond()..=Timestamp::MAX.as_nanosecond();
    range.contains(&nanoseconds).then(|| Timestamp::from_nanosecond(nanoseconds).ok()).flatten().ok_or(OUT_OF_RANGE)
}

/// The first argument, as a date.
fn date(call: &Call) -> Result<Timestamp, Fault> {
    const PARSER: DateTimeParser = DateTimeParser::new();
    if call.arguments[0].types() == Types::NUMBER {
        return from_epoch(call.arguments[0], 6);
    }
    let text = call.bytes(0)?;
    let parsed = match text {
        [_, _, _, _, b'-', _, _, b'-', _, _, time @ ..] if time.iter().any(|byte| b"Zz+-[".contains(byte)) => {
            PARSER.parse_timestamp(text).ok()
        }
        [_, _, _, _, b'-', ..] => PARSER.parse_datetime(text).and_then(|civil| Offset::UTC.to_timestamp(civil)).ok(),
        _ => None,
    };
    parsed
        .ok_or(Fault::Because("the string is not a date such as 2026-01-31T12:00:00Z; `parse_date` reads other forms"))
}

fn civil(date: Timestamp) -> DateTime {
    Offset::UTC.to_datetime(date)
}

fn iso<'a>(call: &Call<'_, 'a>, date: Timestamp) -> Outcome<'a> {
    let format = match date.subsec_nanosecond() {
        0 => "%FT%T+00:00",
        fraction if fraction % 1_000_000 == 0 => "%FT%T%.3f+00:00",
        fraction if fraction % 1_000 == 0 => "%FT%T%.6f+00:00",
        _ => "%FT%T%.9f+00:00",
    };
    call.build_text(|out| BrokenDownTime::from(civil(date)).format(format, out).map_err(|_| OUT_OF_RANGE))
}

fn to_epoch<'a>(call: &Call<'_, 'a>, per_second: i64) -> Outcome<'a> {
    let date = date(call)?;
    let fraction = i64::from(date.subsec_nanosecond()).div_euclid(1_000_000_000 / per_second);
    Ok(Value::Integer(date.as_second() * per_second + fraction))
}

fn add<'a>(call: &Call<'_, 'a>, unit_seconds: i128) -> Outcome<'a> {
    let nanoseconds = call.integer(1)?.saturating_mul(unit_seconds * 1_000_000_000);
    iso(call, from_nanoseconds(date(call)?.as_nanosecond().saturating_add(nanoseconds))?)
}

fn write_formatted(date: Timestamp, format: &str, mut out: &mut Vec<u8>) -> Result<(), jiff::Error> {
    let config = Config::new().custom(PosixCustom::new());
    BrokenDownTime::from(&date.to_zoned_datetime(TimeZone::UTC)).format_with_config(&config, format, &mut out)
}

fn read_formatted(text: &[u8], format: &str) -> Result<Timestamp, jiff::Error> {
    let parts = BrokenDownTime::parse(format, text)?;
    match parts.timestamp() {
        Some(date) => Ok(date),
        None => parts.offset().unwrap_or(Offset::UTC).to_timestamp(parts.to_datetime()?),
    }
}

/// Spells a format as the date library wants it, and tries it on a date. The error is for whoever wrote it.
pub(crate) fn prepare_format(written: &str, is_for_reading: bool) -> Result<Box<str>, String> {
    let respell = |part: &str| {
        let part = part.replace("%+", "%FT%T%.f%:z");
        if is_for_reading { part } else { part.replace("%f", "%9f") }
    };
    let format = written.split("%%").map(respell).collect::<Vec<_>>().join("%%");
    let mut sample = Vec::new();
    write_formatted(Timestamp::constant(1_000_000_000, 123_000_000), &format, &mut sample)
        .map_err(|error| error.to_string())?;
    if is_for_reading {
        read_formatted(&sample, &format).map_err(|error| error.to_string())?;
    }
    Ok(format.into())
}

fn parse_date<'a>(call: &mut Call<'_, 'a>) -> Outcome<'a> {
    let Prepared::Format(format) = call.prepared else { return iso(call, date(call)?) };
    iso(
        call,
        read_formatted(call.bytes(0)?, format).map_err(|_| Fault::Because("the text is not a date in that format"))?,
    )
}

fn format_date<'a>(call: &mut Call<'_, 'a>) -> Outcome<'a> {
    let Prepared::Format(format) = call.prepared else { unreachable!("the compiler prepares every format") };
    let date = date(call)?;
    call.build_text(|out| {
        write_formatted(date, format, out).map_err(|_| Fault::Because("the date cannot be written in that format"))
    })
}
