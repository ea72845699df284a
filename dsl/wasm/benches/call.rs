//! What a call to a function that does nothing costs: from a rule, and on Wasmtime as it comes.

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use criterion::{Criterion, criterion_group, criterion_main};
use wasmtime::component::{Component, Linker};
use wasmtime::{Engine, Store};
use weir_dsl::udf::{Limits, Udf, World};
use weir_dsl::{Evaluator, Program, Record, RouteText, Settings, Truth};
use weir_wasm::Function;
use weir_wasm::abi::{EnvelopeInput, Returned, export_of};

/// Those of a config that sets none.
const LIMITS: Limits = Limits {
    time: Duration::from_millis(100),
    memory_bytes: 64 << 20,
    stack_bytes: 512 << 10,
    table_elements: 10_000,
    input_bytes: 1 << 20,
    output_bytes: 1 << 20,
};

fn guest() -> Vec<u8> {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tools/guests");
    let folder = Command::new(script).stderr(Stdio::inherit()).output().expect("the script runs").stdout;
    let folder = String::from_utf8(folder).expect("it prints a folder");
    std::fs::read(Path::new(folder.trim()).join("nothing.wasm")).expect("the guests are built")
}

fn call(criterion: &mut Criterion) {
    let (bytes, mut group) = (guest(), criterion.benchmark_group("do-nothing filter"));
    let value = format!(r#"{{"id":1,"pad":"{}"}}"#, "x".repeat(1000)).into_bytes();

    let function = Function::compile(&bytes, World::Filter, LIMITS).expect("the guest fits");
    let udfs = [Arc::new(Udf::new("nothing", World::Filter, Some(Box::new(function))))];
    let route = RouteText { when: Some("udf('nothing')"), topic: "out", ..RouteText::default() };
    let program = Program::compile(&[route], &Settings { udfs: &udfs, ..Settings::default() });
    let mut evaluator = Evaluator::new(Arc::new(program.expect("the rule compiles")));
    let record = Record {
        key: Some(b"1"),
        value: Some(&value),
        headers: &[],
        timestamp: 1,
        topic: "in",
        partition: 0,
        offset: 0,
    };
    group.bench_function("weir", |bencher| {
        bencher.iter(|| assert_eq!(evaluator.start(&record, 0).when(0), Ok(Truth::True)));
    });

    // It is compiled and linked beforehand too, and has no limits to keep.
    let engine = Engine::default();
    let component = Component::from_binary(&engine, &bytes).expect("the guest compiles");
    let template = Linker::new(&engine).instantiate_pre(&component).expect("it imports nothing");
    let (interface, name) = export_of(World::Filter);
    let export = component.get_export_index(component.get_export_index(None, interface).as_ref(), name);
    let export = export.expect("it is a filter");
    let input = EnvelopeInput { key: record.key, value: &value, source_topic: Some("in"), ..Default::default() };
    let instantiate_and_call = || {
        let mut store = Store::new(&engine, ());
        let filter = template.instantiate(&mut store)?.get_typed_func::<_, (Returned<bool>,)>(&mut store, &export)?;
        filter.call(&mut store, (&input,))
    };
    group.bench_function("default wasmtime", |bencher| {
        bencher.iter(|| assert!(matches!(instantiate_and_call(), Ok((Ok(true),)))));
    });
}

criterion_group!(benches, call);
criterion_main!(benches);
