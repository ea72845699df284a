//! Generated JSON orders, with what each job should make of them.
//!
//! The expected results come from the values that went in, never from parsing, so they share no fault with a contender.

use std::fmt::Write;

use fastrand::Rng;
use sha2::{Digest, Sha256};

pub const SHOPS: usize = 20;

/// What fills an order beyond the members that the jobs read.
#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// Nested line items with short strings and numbers.
    Items,
    Text,
    Numbers,
    Escapes,
}

/// An order from its second member on: the record's own id goes in front.
pub struct Document {
    pub body: String,
    pub redacted_body: String,
    pub tier: &'static str,
    pub is_large_and_european: bool,
    pub shop: usize,
    pub customer: String,
    /// Its `total`.
    pub cents: u64,
}

pub struct Generator {
    random: Rng,
    vocabulary: Vec<String>,
}

impl Generator {
    pub fn new() -> Self {
        const SYLLABLES: [&str; 16] =
            ["an", "ber", "co", "del", "en", "for", "gra", "in", "ka", "lo", "mi", "ner", "pro", "ri", "sta", "tu"];
        let mut random = Rng::with_seed(1);
        let mut word = || (0..random.usize(1..=4)).map(|_| SYLLABLES[random.usize(..SYLLABLES.len())]).collect();
        Self { vocabulary: (0..2000).map(|_| word()).collect(), random }
    }

    /// Exactly half of any twelve documents in a row pass each filter; they are shuffled so that no branch predicts which.
    pub fn documents(&mut self, shape: Shape, bytes: usize, count: usize) -> Vec<Document> {
        let mut documents: Vec<_> = (0..count).map(|number| self.document(shape, bytes, number)).collect();
        self.random.shuffle(&mut documents);
        documents
    }

    fn document(&mut self, shape: Shape, bytes: usize, number: usize) -> Document {
        let (is_european, is_large) = (!number.is_multiple_of(3), !number.is_multiple_of(4));
        let region = if is_european { "eu" } else { "us" };
        let total = if is_large { self.random.u32(100..2000) } else { self.random.u32(1..100) };
        let shop = self.random.usize(..SHOPS);
        let customer = format!("c{}", self.random.u32(..10_000_000));
        let email = format!("{}.{}@example.com", self.word(), self.word());
        let card = format!(r#""card":"4{:015}","#, self.random.u64(..10_u64.pow(15)));
        let start = format!(r#""region":"{region}","shop":{shop},"customer":{{"id":"{customer}","email":""#);
        let tenths = self.random.u8(..10);
        let end = format!(r#""total":{total}.{tenths}5}}"#);
        let filler = self.filler(shape, bytes.saturating_sub(start.len() + email.len() + card.len() + end.len()));
        let digest: String = Sha256::digest(&email).iter().map(|byte| format!("{byte:02x}")).collect();
        Document {
            body: format!(r#"{start}{email}"}},{card}{filler}{end}"#),
            redacted_body: format!(r#"{start}{digest}"}},{filler}{end}"#),
            tier: if number.is_multiple_of(2) { "gold" } else { "free" },
            is_large_and_european: is_european && is_large,
            shop,
            customer,
            cents: u64::from(total) * 100 + u64::from(tenths) * 10 + 5,
        }
    }

    /// One member of about `bytes`, with its comma.
    fn filler(&mut self, shape: Shape, bytes: usize) -> String {
        let (open, separator, close) = match shape {
            Shape::Items => (r#""items":["#, ",", "],"),
            Shape::Numbers => (r#""readings":["#, ",", "],"),
            Shape::Text | Shape::Escapes => (r#""note":""#, " ", r#"","#),
        };
        let mut filler = String::from(open);
        loop {
            let piece = self.piece(shape);
            if filler.len() + piece.len() / 2 > bytes {
                return filler + close;
            }
            let separator = if filler.len() > open.len() { separator } else { "" };
            write!(filler, "{separator}{piece}").expect("a string takes any text");
        }
    }

    fn piece(&mut self, shape: Shape) -> String {
        match shape {
            Shape::Items => {
                let name: Vec<_> = (0..self.random.usize(2..8)).map(|_| self.word()).collect();
                let flourish = self.pick(&["", "", "", "", "", " café", r#" 12\" wide"#, r"\nfragile"]);
                format!(
                    r#"{{"sku":"{:08X}","name":"{}{flourish}","quantity":{},"price":{}.{}9,"gift":{},"tags":["{}"]}}"#,
                    self.random.u32(..),
                    name.join(" "),
                    self.random.u8(1..10),
                    self.random.u32(1..300),
                    self.random.u8(..10),
                    self.random.bool(),
                    self.word(),
                )
            }
            Shape::Text => self.word() + self.pick(&["", "", "", "", ",", ".", "ü", " 東京"]),
            Shape::Numbers => match self.random.u8(..4) {
                0 => self.random.i32(-999..100_000).to_string(),
                1 => format!("{:.3e}", self.random.f64() / 1000.0),
                _ => format!("{:.4}", self.random.f64() * 360.0 - 180.0),
            },
            Shape::Escapes => {
                self.word() + self.pick(&[r"\n", r"\t", r#"\""#, r"\\", r"\/", r"\u00e9", r"\ud83d\ude00"])
            }
        }
    }

    /// Early words come up far more often, as in real text.
    fn word(&mut self) -> String {
        let rank = self.random.f64().powi(4) * self.vocabulary.len() as f64;
        self.vocabulary[rank as usize].clone()
    }

    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.random.usize(..choices.len())]
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn documents_are_json_of_the_asked_size_and_say_what_a_parser_finds() {
        for shape in [Shape::Items, Shape::Text, Shape::Numbers, Shape::Escapes] {
            let documents = Generator::new().documents(shape, 1000, 120);
            assert_eq!(documents.iter().filter(|document| document.is_large_and_european).count(), 60);
            assert_eq!(documents.iter().filter(|document| document.tier == "gold").count(), 60);
            for document in documents {
                assert!(document.body.len().abs_diff(1000) < 120, "{}", document.body);
                let parse = |body| serde_json::from_str::<Value>(&format!("{{{body}")).unwrap();
                let (mut order, redacted) = (parse(&document.body), parse(&document.redacted_body));
                let is_wanted = order["region"] == "eu" && order["total"].as_f64() >= Some(100.0);
                assert_eq!(is_wanted, document.is_large_and_european);
                assert_eq!(redacted["customer"]["email"].as_str().unwrap().len(), 64);
                order["customer"]["email"] = redacted["customer"]["email"].clone();
                order.as_object_mut().unwrap().remove("card").unwrap();
                assert_eq!(order, redacted);
            }
        }
    }
}
