//! Running where the kernel refuses system calls, as the default profiles of containers do.

use std::thread;

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
use weir_tests::{Config, Outcome, Profile, Scene, Weir, numbered, weir_binary};

const IO_URING: &[i64] = &[libc::SYS_io_uring_setup, libc::SYS_io_uring_enter, libc::SYS_io_uring_register];

/// A filter binds the thread that sets it and that thread's children, so the other tests are left alone.
fn run_without(calls: &[i64], config: &Config) -> Outcome {
    weir_binary(Profile::Debug);
    let (rules, refusal) =
        (calls.iter().map(|&call| (call, Vec::new())).collect(), SeccompAction::Errno(libc::EPERM as u32));
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into().unwrap());
    let program: BpfProgram = filter.unwrap().try_into().unwrap();
    let run = || {
        seccompiler::apply_filter(&program).unwrap();
        Weir::spawn_with("run", config, &["--until-end"], &[("WEIR_LOG", "debug")]).wait()
    };
    thread::scope(|scope| scope.spawn(run).join().unwrap())
}

#[test]
fn workers_fall_back_to_epoll_and_say_so_once() {
    let (scene, records) = (Scene::new(4), numbered(0..5000, 4));
    scene.source.write(&records);
    let outcome = run_without(IO_URING, &scene.config()).exits(0);
    assert_eq!(outcome.log.matches("workers run on epoll: io_uring is refused").count(), 1);
    scene.assert_delivered(&records);
}

#[test]
fn insisting_on_io_uring_fails_with_the_fix() {
    let scene = Scene::new(1);
    scene.source.write(numbered(0..10, 1));
    let config = scene.config().with("engine.runtime = 'io_uring'");
    run_without(IO_URING, &config).exits(1).logs("set `engine.runtime` to \"auto\"");
}

#[test]
fn batches_are_copied_where_their_pages_cannot_be_lent() {
    for call in [libc::SYS_vmsplice, libc::SYS_splice] {
        let (scene, records) = (Scene::new(1), numbered(0..20_000, 1));
        scene.source.write(&records);
        let outcome = run_without(&[call], &scene.config()).exits(0);
        assert_eq!(outcome.log.matches("pages cannot be lent here").count(), 1);
        scene.assert_delivered(&records);
    }
}
