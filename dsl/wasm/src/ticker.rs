//! One thread that makes running guests look at the time. It ends with the last function.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{io, thread};

use wasmtime::{Engine, EngineWeak};

/// A call may overrun its limit by two of these.
const TICK: Duration = Duration::from_millis(5);

/// The thread runs exactly while there are any.
fn engines() -> MutexGuard<'static, Vec<EngineWeak>> {
    static ENGINES: Mutex<Vec<EngineWeak>> = Mutex::new(Vec::new());
    ENGINES.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn watch(engine: &Engine) -> io::Result<()> {
    let mut engines = engines();
    if engines.is_empty() {
        thread::Builder::new().name("weir-udf-ticker".into()).spawn(tick)?;
    }
    engines.push(engine.weak());
    Ok(())
}

fn tick() {
    loop {
        thread::sleep(TICK);
        let mut engines = engines();
        engines.retain(|engine| engine.upgrade().inspect(Engine::increment_epoch).is_some());
        if engines.is_empty() {
            return;
        }
    }
}
