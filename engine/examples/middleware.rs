//! Runs a pipeline to the end of its source, with middleware in Rust around that of the file.
//!
//! `cargo run -p weir-engine --example middleware -- pipeline.toml`

use std::error::Error;

use weir_engine::{Engine, Extent, Middleware, Options, Outgoing, Rejection};

/// Each core has one of its own, so it counts with no lock.
#[derive(Default)]
struct Serial {
    next: u64,
}

impl Middleware for Serial {
    fn call(&mut self, record: &mut Outgoing<'_>) -> Result<(), Rejection> {
        record.set_header("serial", self.next.to_string());
        self.next += 1;
        Ok(())
    }
}

struct NeedsKey;

impl Middleware for NeedsKey {
    fn call(&mut self, record: &mut Outgoing<'_>) -> Result<(), Rejection> {
        if record.key.is_none() { Err(Rejection::new("the record has no key")) } else { Ok(()) }
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut pipeline = weir_engine::load(std::env::args_os().nth(1).ok_or("name a config file")?)?;
    pipeline.prepend("needs-key", || NeedsKey).append("serial", Serial::default);

    let engine = Engine::start_with(pipeline, Options { extent: Extent::UntilEnd, ..Options::default() })?;
    let counters = engine.wait()?.counters;
    println!("{} delivered, {} bad", counters.delivered(), counters.bad());
    Ok(())
}
