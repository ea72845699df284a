//! One process that runs the real engine.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use weir_config::Pipeline;
use weir_engine::{Engine, EngineError, ErrorKind, Options};

use super::checker::Checker;
use super::{GLANCE, PATIENCE, World};
use crate::runtime::{Process, TaskGroup, journal, sleep, spawn, timeout};

/// A handle. Clones share one process.
#[derive(Clone)]
pub struct Instance(Rc<Shared>);

struct Shared {
    name: String,
    slot: usize,
    pipeline: Pipeline,
    process: Process,
    engine: Engine,
    checker: Rc<RefCell<Checker>>,
    is_stopping: Cell<bool>,
    may_halt: Cell<bool>,
    exit: RefCell<Option<Result<(), String>>>,
}

impl Instance {
    pub(super) fn start(name: &str, slot: usize, pipeline: Pipeline, world: &World) -> Self {
        journal::note(format!("{name} starts"));
        let process = Process::start(name, world.setup.cores, &world.network);
        let options = Options { platform: Some(process.platform()), ..Options::default() };
        let engine = Engine::start_with(pipeline.clone(), options).unwrap_or_else(|error| panic!("{error}"));
        let instance = Self(Rc::new(Shared {
            name: name.to_owned(),
            slot,
            pipeline,
            process,
            engine,
            checker: world.checker.clone(),
            is_stopping: Cell::new(false),
            may_halt: Cell::new(false),
            exit: RefCell::new(None),
        }));
        let watched = instance.clone();
        spawn(async move {
            let outcome = watched.0.engine.finished().await;
            if watched.is_running() {
                watched.judge(outcome.map(drop));
            }
        });
        instance
    }

    /// Also the name of its machine.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    pub(super) fn slot(&self) -> usize {
        self.0.slot
    }

    pub fn threads(&self) -> Vec<TaskGroup> {
        self.0.process.threads()
    }

    pub fn is_running(&self) -> bool {
        self.0.exit.borrow().is_none()
    }

    pub fn status(&self) -> weir_engine::Status {
        self.0.engine.status()
    }

    pub fn is_stopping(&self) -> bool {
        self.0.is_stopping.get()
    }

    /// Without this, an instance that ends by itself fails the run.
    pub fn allow_halt(&self) {
        self.0.may_halt.set(true);
    }

    pub fn stop(&self) {
        journal::note(format!("{} is told to stop", self.name()));
        self.0.is_stopping.set(true);
        self.0.engine.stop();
    }

    pub fn reload(&self) {
        journal::note(format!("{} is told to reload", self.name()));
        self.0.engine.reload(self.0.pipeline.clone());
    }

    pub fn freeze(&self, duration: Duration) {
        journal::note(format!("{} freezes for {duration:?}", self.name()));
        self.0.checker.borrow_mut().disturb();
        self.0.process.freeze(duration);
    }

    pub fn crash(&self) {
        self.0.checker.borrow_mut().disturb();
        self.end(Err("killed".to_owned()));
    }

    /// Waits for the end, and gives the engine's error as a user would read it.
    pub async fn exit(&self) -> Result<(), String> {
        let ended = async {
            while self.is_running() {
                sleep(GLANCE).await;
            }
        };
        timeout(PATIENCE, ended).await.unwrap_or_else(|| panic!("{} does not end", self.name()));
        self.0.exit.borrow().clone().unwrap()
    }

    fn judge(&self, outcome: Result<(), EngineError>) {
        let is_disturbed = self.0.checker.borrow().is_disturbed();
        let was_dropped = outcome.as_ref().is_err_and(|error| error.to_string().contains("the group has dropped"));
        let is_justified = match outcome.as_ref().map_err(EngineError::kind) {
            Ok(()) => self.is_stopping(),
            Err(ErrorKind::DrainTimeout) => is_disturbed,
            Err(ErrorKind::Cluster) if was_dropped => is_disturbed && self.is_stopping(),
            // Only at the start may an outage end a run.
            Err(ErrorKind::Cluster) => is_disturbed && self.0.engine.status().updated_ms == 0,
            Err(_) => false,
        };
        let outcome = outcome.map_err(|error| error.to_string());
        assert!(is_justified || self.0.may_halt.get(), "{} ended for no good reason: {outcome:?}", self.name());
        self.end(outcome);
    }

    fn end(&self, outcome: Result<(), String>) {
        journal::note(format!("{} ends: {outcome:?}", self.name()));
        self.0.exit.replace(Some(outcome));
        self.0.process.kill();
    }
}
