//! Starting a pipeline, and steering it from any thread.

use std::sync::Arc;

use futures::FutureExt;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use futures::channel::oneshot;
use futures::future::Shared;
use weir_config::Pipeline;

use crate::control::{Command, Control};
use crate::host::{self, Platform};
use crate::inlet::{Feeds, Inlet};
use crate::metrics::{Counters, Phase, SharedStatus, Status};
use crate::{EngineError, ErrorKind};

/// How much of the source a run covers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Extent {
    #[default]
    Forever,
    /// Up to the last stable offsets seen at the start.
    UntilEnd,
    /// The records with `from_ms <= timestamp < until_ms` that exist at the start. No group is joined, and no offset moves.
    Range { from_ms: i64, until_ms: Option<i64> },
}

#[derive(Default)]
pub struct Options {
    pub extent: Extent,
    /// This machine, unless another is given.
    pub platform: Option<Arc<dyn Platform>>,
}

/// What a run did, when it has ended well.
#[derive(Clone, Debug)]
pub struct Summary {
    pub counters: Counters,
}

/// A running pipeline. When the last clone is dropped, it drains and stops by itself.
#[derive(Clone)]
pub struct Engine {
    commands: UnboundedSender<Command>,
    status: SharedStatus,
    inlet: Inlet,
    result: Shared<oneshot::Receiver<Result<Summary, EngineError>>>,
}

impl Engine {
    /// Returns at once. A cluster that cannot be reached is reported by [`Self::finished`].
    pub fn start(pipeline: Pipeline) -> Result<Self, EngineError> {
        Self::start_with(pipeline, Options::default())
    }

    pub fn start_with(pipeline: Pipeline, Options { extent, platform }: Options) -> Result<Self, EngineError> {
        let setup = |error| EngineError::new(ErrorKind::Setup, error);
        let platform = platform.map_or_else(|| host::system(pipeline.engine.runtime), Ok).map_err(setup)?;
        let pipeline = Arc::new(pipeline);
        let ((commands, received), (finish, result)) = (unbounded(), oneshot::channel());
        let feeds = Feeds::new(&pipeline);
        let engine = Self {
            commands,
            status: SharedStatus::new(pipeline.clone()),
            inlet: feeds.inlet.clone(),
            result: result.shared(),
        };

        let (status, for_workers) = (engine.status.clone(), platform.clone());
        let main = async move |host| {
            let control = Control { host, platform: for_workers, status, feeds };
            let result = control.run(pipeline, extent, received).await;
            control.feeds.inlet.close();
            let mut status = control.status.lock();
            status.phase = Phase::Stopped;
            // Nobody may be listening any more.
            let _ = finish.send(result.map(|()| Summary { counters: status.counters.clone() }));
        };
        platform.start_thread("weir-control".into(), None, Box::new(|host| main(host).boxed_local())).map_err(setup)?;
        Ok(engine)
    }

    /// Drains, commits and leaves the group. A second call cuts the drain short.
    pub fn stop(&self) {
        self.send(Command::Stop);
    }

    /// Makes `pipeline` ready while the old one runs on, then drains and swaps. [`Status`] tells how that went.
    pub fn reload(&self, pipeline: Pipeline) {
        self.send(Command::Reload(Arc::new(pipeline)));
    }

    /// Counts and logs a reload that failed before there was a pipeline to give.
    pub fn refuse_reload(&self, reason: impl std::fmt::Display) {
        self.status.refuse_reload(EngineError::new(ErrorKind::Setup, reason));
    }

    fn send(&self, command: Command) {
        // An engine that has ended has nothing to stop or reload.
        let _ = self.commands.unbounded_send(command);
    }

    /// The way in for records from outside Kafka. Loads are taken only while the pipeline has a listener or a direct route.
    pub fn inlet(&self) -> &Inlet {
        &self.inlet
    }

    pub fn status(&self) -> Status {
        self.status.lock().clone()
    }

    /// Resolves when the pipeline has ended, on any executor.
    pub fn finished(&self) -> impl Future<Output = Result<Summary, EngineError>> + Send + use<> {
        let vanished = |_| Err(EngineError::new(ErrorKind::Setup, "the control thread ended without a result"));
        self.result.clone().map(move |result| result.unwrap_or_else(vanished))
    }

    /// Blocks until the pipeline has ended.
    pub fn wait(&self) -> Result<Summary, EngineError> {
        futures::executor::block_on(self.finished())
    }
}
