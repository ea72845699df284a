//! WebAssembly functions between real brokers.

use std::process::{Command, Stdio};

use weir_tests::{Record, Scene, assert_same, numbered};

use crate::operations::metric;

fn output_of(command: &mut Command) -> String {
    let output = command.stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success());
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

#[test]
fn a_guest_that_misbehaves_costs_one_record_on_any_core() {
    let guests = output_of(&mut Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../tools/guests")));
    let path = format!("{guests}/obedient.wasm");
    let digest = &output_of(Command::new("sha256sum").arg(&path))[..64];
    let scene = Scene::new(4);
    let mut good = numbered(0..400, 4);
    good.push(Record::tombstone("gone"));
    let words = ["spin", "trap", "recurse", "flood"];
    let bad = (0..).zip(words).map(|(partition, word)| Record::new(word, format!("{word:?}")).in_partition(partition));
    let records: Vec<_> = good[..200].iter().cloned().chain(bad).chain(good[200..].iter().cloned()).collect();
    let udf = format!("udfs.f = {{ path = {path:?}, sha256 = {digest:?}, world = 'value', stack = '16MiB' }}");
    let config = scene.config().with(&udf).with("engine.cores = 2").transform("set $ = udf('f')");

    let weir = scene.start_after(&records, &config);

    let address = weir.http_address();
    assert_eq!(["udf_calls_total", "udf_failures_total"].map(|name| metric(&address, name, "udf=\"f\"")), [404.0, 4.0]);
    scene.finish(weir);
    assert_same(&scene.target.read(), &good);
    let mut letters: Vec<_> = scene.letters.read().iter().map(|letter| letter.text().replace('"', "")).collect();
    letters.sort();
    assert_eq!(letters, ["flood", "recurse", "spin", "trap"]);
}
