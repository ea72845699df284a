//! Orders that differ in every value, so that a branch predictor learns no more than it would from a real topic.

use fastrand::Rng;

/// What fills an order between its first members and its last.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    /// An array of small objects, with a few escapes and accents.
    Items,
    /// The same, indented.
    Spaced,
    /// One long string of ASCII.
    Text,
    /// One long string in other scripts.
    Unicode,
    /// JSON within a string.
    Escapes,
    /// An array of integers, fractions and exponents.
    Numbers,
}

impl Shape {
    pub const ALL: [Self; 6] = [Self::Items, Self::Spaced, Self::Text, Self::Unicode, Self::Escapes, Self::Numbers];
}

/// 4 MB of orders of about `bytes` each, the same on every run. Each has `id`, `region`, `customer` (with `name` and
/// `email`), `card`, then `items`, `note` or `samples`, and last `total`.
pub fn orders(shape: Shape, bytes: usize) -> Vec<Vec<u8>> {
    let random = &mut Rng::with_seed(7);
    (0..4_000_000 / bytes).map(|_| order(shape, bytes, random).into_bytes()).collect()
}

fn order(shape: Shape, bytes: usize, random: &mut Rng) -> String {
    let lay_out = |text: String| match shape {
        Shape::Spaced => text.replace("\":", "\": ").replace(",\"", ",\n    \"").replace('{', "{\n    "),
        _ => text,
    };
    let (open, separator, close) = match shape {
        Shape::Items | Shape::Spaced => ("\"items\":[", ",", "]"),
        Shape::Numbers => ("\"samples\":[", ",", "]"),
        Shape::Text | Shape::Unicode | Shape::Escapes => ("\"note\":\"", " ", "\""),
    };
    let head = lay_out(format!(
        r#"{{"id":{},"region":"{}","customer":{{"name":"{}","email":"{}@example.org"}},"card":"{}",{open}"#,
        random.u32(..),
        ["eu", "us"][random.usize(..2)],
        words(2, random),
        words(1, random),
        random.u64(4_000_000_000_000_000..5_000_000_000_000_000),
    ));
    let tail = lay_out(format!(r#"{close},"total":{:.2}}}"#, random.f64() * 200.0));
    let (mut pieces, mut length) = (Vec::new(), head.len() + tail.len());
    while pieces.last().map_or(0, String::len) / 2 + length < bytes {
        pieces.push(lay_out(piece(shape, random)));
        length += pieces[pieces.len() - 1].len() + 1;
    }
    head + &pieces.join(separator) + &tail
}

fn piece(shape: Shape, random: &mut Rng) -> String {
    match shape {
        Shape::Items | Shape::Spaced => format!(
            r#"{{"sku":"{}-{}","title":"{}{}","qty":{},"cost":{:.2},"taxed":{}}}"#,
            random.uppercase(),
            random.u16(..),
            words(random.usize(1..6), random),
            ["", "", "", "", "", "", " crème", r"\t(new)"][random.usize(..8)],
            random.u8(1..13),
            random.f64() * 150.0,
            random.bool(),
        ),
        Shape::Text => words(1, random),
        Shape::Unicode => {
            (0..random.usize(2..7)).map(|_| ['д', 'ö', '語', 'の', '🙂', 'e'][random.usize(..6)]).collect()
        }
        Shape::Escapes => {
            format!(r#"\"{}\":\"\\{}\u00{:x}\",\n"#, words(1, random), words(1, random), random.u8(160..))
        }
        Shape::Numbers => match random.u8(..3) {
            0 => random.i16(..).to_string(),
            1 => format!("{:.5}", random.f64() * 90.0),
            _ => format!("{:.2e}", random.f64() * 1e-4),
        },
    }
}

fn words(count: usize, random: &mut Rng) -> String {
    let word = |_| (0..random.usize(3..9)).map(|_| random.lowercase()).collect::<String>();
    (0..count).map(word).collect::<Vec<_>>().join(" ")
}
