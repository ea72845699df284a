//! The control thread: membership, placement and commits. It never blocks, never waits on a worker while records
//! flow, and never sees a record.

mod crew;
mod ending;
mod inlet;
mod membership;
mod progress;
mod session;
mod sources;
mod startup;
mod units;
mod windows;

use std::cell::RefCell;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;

use futures::StreamExt;
use futures::channel::mpsc::UnboundedReceiver;
use futures::future::{Either, select};
use weir_config::Pipeline;

pub use membership::{GroupEvent, Membership, Seat, Terms};
use session::Session;
pub use sources::Sources;
use startup::{Prepared, prepare};
pub use startup::{connect, connect_with_caches, require_source};

use crate::host::{Host, Platform};
use crate::inlet::Feeds;
use crate::metrics::{Phase, SharedStatus};
use crate::{EngineError, Extent};

pub enum Command {
    Stop,
    Reload(Arc<Pipeline>),
}

pub struct Control {
    pub host: Rc<dyn Host>,
    pub platform: Arc<dyn Platform>,
    pub status: SharedStatus,
    pub feeds: Feeds,
}

impl Control {
    /// Runs one version of the pipeline after another, until one stops or fails.
    pub async fn run(
        &self,
        pipeline: Arc<Pipeline>,
        extent: Extent,
        mut commands: UnboundedReceiver<Command>,
    ) -> Result<(), EngineError> {
        let Some(mut prepared) = self.start_up(pipeline, extent, &mut commands).await? else { return Ok(()) };
        let new_seat =
            |prepared: &Prepared| Rc::new(RefCell::new(Seat::new(prepared.plan.pipeline.source.instance_id.clone())));
        let mut seat = new_seat(&prepared);
        loop {
            let plan = prepared.plan.clone();
            // Otherwise it runs once its listeners do.
            if !plan.pipeline.has_inlet() {
                self.status.lock().phase = Phase::Running;
            }
            let Some(next) = Session::new(self, prepared, seat.clone()).run(&mut commands).await? else {
                return Ok(());
            };
            if !ending::shares_seat(&plan, &next.plan) {
                seat = new_seat(&next);
            }
            self.status.lock().switch_to(next.plan.pipeline.clone());
            tracing::info!("reloaded");
            prepared = next;
        }
    }

    /// `None` if a stop comes first.
    async fn start_up(
        &self,
        mut pipeline: Arc<Pipeline>,
        extent: Extent,
        commands: &mut UnboundedReceiver<Command>,
    ) -> Result<Option<Prepared>, EngineError> {
        loop {
            match select(
                pin!(prepare(self.host.clone(), self.platform.clone(), pipeline, extent, None)),
                commands.next(),
            )
            .await
            {
                Either::Left((prepared, _)) => return prepared.map(Some),
                Either::Right((Some(Command::Reload(next)), _)) => {
                    self.status.lock().switch_to(next.clone());
                    pipeline = next;
                }
                Either::Right((Some(Command::Stop) | None, _)) => return Ok(None),
            }
        }
    }
}
