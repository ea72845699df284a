//! Looks at a pipeline's clusters without running it.

mod probe;
mod sample;

use std::rc::Rc;

use futures::FutureExt;
use futures::channel::oneshot;
use weir_config::Runtime;

pub use probe::{Finding, Verdict, probe};
pub use sample::{OwnedRecord, sample};

use crate::host::{self, Host};
use crate::{EngineError, ErrorKind};

/// Runs `task` on an unpinned thread of its own, and waits for it.
fn block_on<T: Send + 'static>(
    task: impl AsyncFnOnce(Rc<dyn Host>) -> Result<T, EngineError> + Send + 'static,
) -> Result<T, EngineError> {
    let (finish, result) = oneshot::channel();
    let main = async move |host| drop(finish.send(task(host).await));
    let started = host::system(Runtime::Epoll).and_then(|platform| {
        platform.start_thread("weir-inspect".into(), None, Box::new(|host| main(host).boxed_local()))
    });
    started.map_err(|error| EngineError::new(ErrorKind::Setup, error))?;
    futures::executor::block_on(result)
        .unwrap_or_else(|_| Err(EngineError::new(ErrorKind::Setup, "the thread ended without a result")))
}
