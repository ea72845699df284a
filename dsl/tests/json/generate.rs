//! Awkward documents, and near misses.

use fastrand::Rng;

use super::agreement::NAMES;

const SCALARS: [&str; 18] = [
    "null",
    "null",
    "true",
    "false",
    "0",
    "-0",
    "7",
    "-12",
    "1.50",
    "0.001",
    "1e5",
    "1E+05",
    "-0.0e-0",
    "2.5e-3",
    "123456789012345678901234567890",
    "1e999",
    "100",
    "10.01",
];

const PIECES: [&str; 24] = [
    "a",
    "text ",
    "{",
    "}",
    "[",
    "]",
    ":",
    ",",
    "true",
    "01",
    r#"\""#,
    r"\\",
    r"\\\\\\",
    r"\n",
    r"\/",
    r"\b\f\r\t",
    r"\u00e9",
    r"\uD83D\ude00",
    r"\ud800",
    "é",
    "\u{800}\u{d7ff}東",
    "\u{10000}\u{10ffff}",
    "\u{7f}",
    "\u{80}",
];

pub fn document(random: &mut Rng) -> String {
    let mut writer = Writer { text: String::new(), is_spaced: random.u8(..3) == 0, random };
    if writer.is_spaced && writer.random.u8(..4) == 0 {
        writer.text.push('\u{feff}');
    }
    let kind = writer.random.u8(..=40) / 10 + writer.random.u8(..2);
    writer.value([0, 0, 0, 0, 1, 5][usize::from(kind)], 0);
    writer.text
}

struct Writer<'a> {
    text: String,
    is_spaced: bool,
    random: &'a mut Rng,
}

impl Writer<'_> {
    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.random.usize(..choices.len())]
    }

    /// Now and then longer than a word or a chunk, so that carries have to cross them.
    fn repeats(&mut self, one_in: u8) -> usize {
        if self.random.u8(..one_in) == 0 { self.random.usize(1..=35).pow(2) } else { 1 }
    }

    fn space(&mut self) {
        if self.is_spaced {
            let space = self.pick(&["", "", "", " ", "\n  ", "\r\n", "\t"]).repeat(self.repeats(100));
            self.text += &space;
        }
    }

    fn value(&mut self, kind: u8, depth: usize) {
        self.space();
        match kind {
            0 | 1 => self.container(kind == 0, depth),
            2 | 3 => {
                self.text.push('"');
                for _ in 0..self.random.usize(..5) {
                    let piece = self.pick(&PIECES).repeat(self.repeats(60));
                    self.text += &piece;
                }
                self.text.push('"');
            }
            4 => {
                let [whole, fraction, power] = [(); 3].map(|()| "90".repeat(self.repeats(30)));
                self.text += &format!("{whole}.{fraction}e{power}");
            }
            _ => self.text += SCALARS[self.random.usize(..SCALARS.len())],
        }
        self.space();
    }

    fn container(&mut self, is_object: bool, depth: usize) {
        self.text.push(if is_object { '{' } else { '[' });
        self.space();
        for index in 0..self.random.usize(..[9, 6, 4, 3, 1][depth]) {
            self.text += if index > 0 { "," } else { "" };
            if is_object {
                self.space();
                self.name();
                self.space();
                self.text.push(':');
            }
            let kind = self.random.u8(..7);
            self.value(kind, depth + 1);
        }
        self.text.push(if is_object { '}' } else { ']' });
    }

    fn name(&mut self) {
        let (name, has_escapes) = (self.pick(&NAMES), self.random.u8(..8) == 0);
        self.text.push('"');
        for character in name.chars() {
            if has_escapes && self.random.bool() {
                self.text.extend(character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
            } else {
                self.text.extend(matches!(character, '"' | '\\').then_some('\\').into_iter().chain([character]));
            }
        }
        self.text.push('"');
    }
}

pub fn mutant(text: &str, random: &mut Rng) -> Vec<u8> {
    const TELLING: &[u8] = b"{}[]:,\"\\ \n01-+.eEtfnul\x00\x1f\x80\xbf\xc2\xe0\xed\xf0\xf4\xff";
    let mut bytes = text.as_bytes().to_vec();
    let at = random.usize(..bytes.len());
    let byte = if random.u8(..4) == 0 { random.u8(..) } else { TELLING[random.usize(..TELLING.len())] };
    match random.u8(..8) {
        0 => bytes.truncate(at),
        1 => drop(bytes.drain(at..random.usize(at..=text.len().min(at + 12)))),
        2 => drop(bytes.remove(at)),
        3 | 4 => bytes.insert(at, byte),
        _ => bytes[at] = byte,
    }
    bytes
}
