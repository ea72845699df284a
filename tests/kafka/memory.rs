//! Small versions of `cargo endurance soak`. Each load is several times the memory that Weir may use.

use weir_tests::Scene;
use weir_tests::soak::{self, MIB};

const BUDGET_BYTES: u64 = 32 * MIB;
const LOAD_BYTES: u64 = 300 * MIB;

#[test]
fn a_backlog_behind_a_stalled_target_stays_in_the_source() {
    let scene = Scene::new(100);
    let records = soak::fill_backlog(&scene, LOAD_BYTES);

    soak::copy_past_a_stall(&scene, &scene.config(), records, BUDGET_BYTES).check();
}

#[test]
fn batches_that_expand_a_thousandfold_stay_within_the_budget() {
    let scene = Scene::new(8);
    let records = soak::fill_expanding(&scene, LOAD_BYTES);
    let config = scene.config().transform("set header('copied') = 'yes'").route("compression = 'none'");

    soak::copy_past_a_stall(&scene, &config, records, BUDGET_BYTES).check();
}
