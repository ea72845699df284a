//! Tombstones carry deletes, so rules must not lose them by accident.

use weir_dsl::{Record, RouteText};

use crate::harness::{check, check_transforms, record, route, run};

fn tombstone() -> Record<'static> {
    Record { value: None, ..record("") }
}

#[test]
fn logic_is_three_valued_and_unknown_passes() {
    let rows = [
        ("$a == 1", "same"),
        ("not ($a == 1)", "same"),
        ("exists($a)", "same"),
        ("$a == null", "same"),
        ("$a in [1]", "same"),
        ("any($list, . > 1)", "same"),
        ("any([1], . == $a)", "same"),
        ("length($..a) + 1 > 9", "same"),
        ("($a ?? 'x') == 'y'", "same"),
        ("try($a, 0) == 1", "same"),
        ("$a == 1 and key == 'other'", "refused"),
        ("$a == 1 or key == 'other'", "same"),
        ("not ($a == 1 or key == 'k-1')", "refused"),
        ("not is_tombstone() and $a == 1", "refused"),
        ("is_tombstone()", "same"),
    ];
    check(&rows, |when| run(route(when, ""), &tombstone()));
}

#[test]
fn what_depends_on_the_value_is_skipped_or_a_bad_record() {
    check_transforms(
        &tombstone(),
        &[
            ("set $a = 1; set $ = {}; remove $b; keep $c; tombstone", "same"),
            ("drop when $a == 1; drop when not exists($a)", "same"),
            ("set header('a') = required($a); set header('b') = $b ?? 1; remove header('zone') when $a", "same"),
            ("set timestamp = $at", "same"),
            ("drop when key == 'k-1'", "dropped"),
            ("remove $a, header('zone')", "headers=empty:none"),
            ("set key = uppercase(.)", "key=K-1"),
            ("set key = $id ?? 'x'", "key=x"),
            ("set key = concat(try($id, key), '!')", "key=k-1!"),
            ("set key = $id when not is_tombstone()", "same"),
            ("route $t ?? 'rest'", "topic=rest"),
            ("set partition = $p ?? 1", "Exact(1)"),
            ("set key = {id: $id}", "Rule: the key depends on the value, and a tombstone has none…"),
            ("set partition = partition_for($p)", "Rule: the partition depends on the value…"),
            ("route $t", "Topic: the topic depends on the value…"),
            ("route 'big' when $total > 9", "Topic: the topic depends on the value…"),
        ],
    );
    let rows = [("t.{$r}", "Topic: the topic depends on the value…"), ("t.{$r ?? 'all'}", "topic=t.all")];
    check(&rows, |topic| run(RouteText { topic, ..route("", "") }, &tombstone()));
}
