//! Wakes whoever waits for a change.

use std::cell::RefCell;
use std::rc::Rc;

use futures::FutureExt;
use futures::channel::oneshot;

#[derive(Clone, Default)]
pub struct Signal(Rc<RefCell<Vec<oneshot::Sender<()>>>>);

impl Signal {
    /// Ends at the first [`Signal::raise`] after this call.
    pub fn next(&self) -> impl Future<Output = ()> + Unpin + use<> {
        let (sender, receiver) = oneshot::channel();
        let mut waiters = self.0.borrow_mut();
        waiters.retain(|waiter| !waiter.is_canceled());
        waiters.push(sender);
        receiver.map(drop)
    }

    pub fn raise(&self) {
        self.0.borrow_mut().clear();
    }
}
