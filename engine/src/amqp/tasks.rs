//! Work that the gateway waits for without blocking its loop.

use std::rc::Rc;

use futures::FutureExt;
use futures::future::{AbortHandle, abortable};

use super::Gateway;
use crate::host::Host;

/// What to do with a task's result, back in the loop.
pub type Sequel = Box<dyn FnOnce(&mut Gateway)>;

impl Gateway {
    /// A stop waits for `task`.
    pub(super) fn then<T: 'static>(
        &mut self,
        task: impl Future<Output = T> + 'static,
        sequel: impl FnOnce(&mut Self, T) + 'static,
    ) {
        self.has_more = true;
        self.tasks
            .push(task.map(|output| Box::new(|gateway: &mut Self| sequel(gateway, output)) as Sequel).boxed_local());
    }
}

/// A task that ends when this is dropped.
pub struct Background(AbortHandle);

impl Background {
    pub fn start(host: &Rc<dyn Host>, task: impl Future<Output = ()> + 'static) -> Self {
        let (task, handle) = abortable(task);
        host.spawn(task.map(drop).boxed_local());
        Self(handle)
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.0.abort();
    }
}
