use std::process::Command;

#[test]
fn the_demo_routes_redacts_and_ends_by_itself() {
    let output = Command::new(env!("CARGO_BIN_EXE_weir-demo")).env("NO_COLOR", "1").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let printed = String::from_utf8(output.stdout).unwrap().split_whitespace().collect::<Vec<_>>().join(" ");
    for expected in [
        "shop orders 1000 ",
        "shop orders.express 100 ",
        "shop demo.dlq 2 ",
        "analytics orders.large-eu 333 ",
        "analytics totals.eu 499 ",
        "analytics totals.us 500 ",
        r#"after {"id":1,"region":"eu","customer":{"email":"a21e87765fa9375c2c6588b7dfb64959c1b0b30a30f0761ce40cfbdc37a99811"},"items":[{"sku":"lamp","quantity":2}],"total":130.50} "#,
        "weir.error.kind invalid_json ",
    ] {
        assert!(printed.contains(expected), "{expected:?} is not in {printed}");
    }
}
