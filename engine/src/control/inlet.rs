//! Keeps the inlet open on the first worker for as long as the session runs.

use super::session::Session;
use crate::Extent;
use crate::metrics::Phase;
use crate::worker::Order;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum InletState {
    Closed,
    Open,
    /// Its worker has yet to say that it has let go.
    Closing,
}

impl Session {
    pub(super) fn reconcile_inlet(&mut self) {
        let (state, order) = match (self.inlet, &self.ending) {
            (InletState::Closed, None) if self.plan.pipeline.has_inlet() => {
                // A run that stops by itself would cut its clients off.
                let listens = self.plan.extent == Extent::Forever;
                (InletState::Open, Order::OpenInlet { feeds: self.feeds.clone(), listens })
            }
            (InletState::Open, Some(_)) => (InletState::Closing, Order::CloseInlet),
            _ => return,
        };
        match self.crew.order(0, order) {
            Ok(()) => self.inlet = state,
            Err(error) => self.halt(error),
        }
    }

    pub(super) fn handle_inlet_opened(&mut self) {
        if self.ending.is_none() {
            self.status.lock().phase = Phase::Running;
        }
    }
}
