//! IEEE 754 decimals, in the binary encoding that AMQP prescribes, as text such as `1250E-2`.

struct Layout {
    bits: u32,
    exponent_bits: u32,
    bias: i32,
}

fn layout(width: u8) -> Layout {
    let (exponent_bits, bias) = match width {
        4 => (8, 101),
        8 => (10, 398),
        _ => (14, 6176),
    };
    Layout { bits: u32::from(width) * 8, exponent_bits, bias }
}

fn low(value: u128, bits: u32) -> u128 {
    value & ((1 << bits) - 1)
}

/// What is not a finite number is written as its bits, in hexadecimal after `0x`.
pub fn to_text(width: u8, value: u128) -> String {
    let Layout { bits, exponent_bits, bias } = layout(width);
    let short_bits = bits - 1 - exponent_bits;
    let (exponent, coefficient) = match low(value >> (bits - 5), 4) {
        0b1111 => return format!("{value:#x}"),
        // The coefficient starts with an implied 100, and the exponent is two bits further down.
        0b1100.. => (value >> (short_bits - 2), 1 << short_bits | low(value, short_bits - 2)),
        _ => (value >> short_bits, low(value, short_bits)),
    };
    let sign = if value >> (bits - 1) == 1 { "-" } else { "" };
    format!("{sign}{coefficient}E{}", low(exponent, exponent_bits) as i32 - bias)
}

pub fn from_text(width: u8, text: &str) -> Option<u128> {
    let Layout { bits, exponent_bits, bias } = layout(width);
    if let Some(digits) = text.strip_prefix("0x") {
        return u128::from_str_radix(digits, 16).ok().filter(|value| value >> (bits - 1) <= 1);
    }
    let (coefficient, exponent) = text.strip_prefix('-').unwrap_or(text).split_once('E')?;
    let exponent = u128::try_from(exponent.parse::<i32>().ok()?.checked_add(bias)?).ok()?;
    let (coefficient, short_bits) = (coefficient.parse::<u128>().ok()?, bits - 1 - exponent_bits);
    let magnitude = match coefficient >> (short_bits - 2) {
        _ if exponent >= 3 << (exponent_bits - 2) => return None,
        0..4 => exponent << short_bits | coefficient,
        4 => 0b11 << (bits - 3) | exponent << (short_bits - 2) | low(coefficient, short_bits - 2),
        _ => return None,
    };
    Some(u128::from(text.starts_with('-')) << (bits - 1) | magnitude)
}
