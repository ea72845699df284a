//! The one timer of an event loop.

use std::task::Context;
use std::time::Instant;

use futures::FutureExt;
use futures::future::LocalBoxFuture;

use crate::host::Host;

/// Wakes its loop at the earliest time that anything asked for since it last rang.
#[derive(Default)]
pub struct Alarm {
    due: Option<Instant>,
    sleep: Option<LocalBoxFuture<'static, ()>>,
}

impl Alarm {
    pub fn set(&mut self, time: Instant) {
        if self.due.is_none_or(|due| time < due) {
            (self.due, self.sleep) = (Some(time), None);
        }
    }

    /// Whether it has rung. Every time that was set is then forgotten, and has to be set again.
    pub fn poll(&mut self, host: &dyn Host, context: &mut Context<'_>) -> bool {
        let Some(due) = self.due else { return false };
        let has_rung = self.sleep.get_or_insert_with(|| host.sleep_until(due)).poll_unpin(context).is_ready();
        if has_rung {
            *self = Self::default();
        }
        has_rung
    }
}
