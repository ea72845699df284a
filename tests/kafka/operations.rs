//! What an operator sees and does while a pipeline runs: probes, metrics, the page, `weir top`, logs, systemd, reloads.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::net::UnixDatagram;
use std::process::Command;

use rustix::process::Signal;
use weir_tests::{Config, Kafka, Profile, Proxy, Record, Scene, Weir, assert_same, numbered, weir_binary};

/// The status code and body; 0 while nothing listens.
fn request(address: &str, line: &str) -> (u16, String) {
    let Ok(mut stream) = TcpStream::connect(address) else { return (0, String::new()) };
    write!(stream, "{line} HTTP/1.1\r\nHost: weir\r\n\r\n").unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.to_owned())
}

pub fn get(address: &str, path: &str) -> (u16, String) {
    request(address, &format!("GET {path}"))
}

/// The sum of the series of `name` whose labels hold `label`.
pub fn metric(address: &str, name: &str, label: &str) -> f64 {
    let text = get(address, "/metrics").1;
    let series = text.lines().filter(|line| line.starts_with(&format!("weir_{name}{{")) && line.contains(label));
    series.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}

#[test]
fn metrics_count_what_became_of_every_record() {
    let scene = Scene::new(2);
    let mut records = numbered(0..100, 2);
    records.push(Record::new("bad", r#"{"card": "4111"#));
    let config = scene.config().when("$n < 40").transform("remove $pad, $absent\nremove $misspelt");
    let weir = scene.start_after(&records, &config);
    let address = weir.http_address();
    weir_tests::eventually("a commit to be counted", || metric(&address, "commits_total", "") > 0.0);

    for (name, label, expected) in [
        ("records_consumed_total", scene.source.name.as_str(), 101),
        ("records_filtered_total", "route=\"main\"", 60),
        ("records_routed_total", "", 40),
        ("records_transformed_total", "", 40),
        ("records_delivered_total", "", 40),
        ("records_by_tier_total", "tier=\"splice\"", 100),
        ("delivery_latency_seconds_bucket", "le=\"+Inf\"", 40),
        ("bad_records_total", "kind=\"invalid_json\"", 1),
        ("parse_failures_total", "", 1),
        ("dead_letters_total", "", 1),
        ("statements_unmatched", "", 2),
        ("route_up", "", 1),
        ("lag_records", "", 0),
        ("memory_budget_bytes", "", 256 << 20),
    ] {
        assert_eq!(metric(&address, name, label), f64::from(expected), "{name}");
    }
    for path in ["/metrics", "/status"] {
        assert!(!get(&address, path).1.contains("4111"));
    }
    assert_eq!((get(&address, "/nothing").0, request(&address, "POST /ready").0), (404, 405));
    weir.stop().exits(0).never_shows("4111\"");
}

#[test]
fn an_outage_keeps_health_and_takes_readiness_with_its_cause() {
    let (scene, proxy) = (Scene::new(1), Proxy::to(Kafka::target()));
    let records = numbered(0..200, 1);
    let config = scene.config().via("target", &proxy).with("retry = { attempts = 4, max_backoff = '100ms' }");
    let mut weir = scene.start_after(&records[..100], &config);
    let address = weir.http_address();
    assert_eq!(get(&address, "/ready"), (200, "ready\n".to_owned()));

    proxy.go_down();
    scene.source.write(&records[100..]);
    weir.until("readiness to go", || get(&address, "/ready").0 == 503 && metric(&address, "lag_records", "") > 0.0);
    let reason = get(&address, "/ready").1;
    assert!(
        reason.contains("route \"main\" has been failing since 20") && reason.contains("broker 127.0.0.1:"),
        "{reason}"
    );
    assert_eq!((get(&address, "/health").0, metric(&address, "route_up", "")), (200, 0.0));
    assert!(metric(&address, "retries_exhausted_total", "cluster=\"target\"") > 0.0);

    let top = Command::new(weir_binary(Profile::Debug)).args(["top", &address]).output().unwrap();
    let top = String::from_utf8(top.stdout).unwrap();
    for text in ["OUTAGE", "route \"main\" failing for", "FAILING", &format!("{}/0", scene.source.name)] {
        assert!(top.contains(text), "no {text:?} in\n{top}");
    }

    proxy.heal();
    weir.until("readiness to return", || get(&address, "/ready").0 == 200);
    scene.finish(weir);
    scene.assert_delivered(&records);
}

#[test]
fn idle_and_rude_clients_keep_no_probe_out() {
    let scene = Scene::new(1);
    let weir = scene.start_after(&numbered(0..10, 1), &scene.config());
    let address = weir.http_address();
    let idle: Vec<_> = (0..200).map(|_| TcpStream::connect(&address).unwrap()).collect();
    // The server may hang up before it has all of this.
    let _ = TcpStream::connect(&address).unwrap().write_all(&[b'A'; 1 << 20]);
    assert_eq!(get(&address, "/health").0, 200);
    drop(idle);
    weir.stop().exits(0);
}

#[test]
fn an_address_that_the_file_sets_must_be_free() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let file = tempfile::NamedTempFile::with_suffix(".toml").unwrap();
    let config = Scene::bare().config().with(&format!("http.listen = '{}'", taken.local_addr().unwrap()));
    std::fs::write(&file, config.text()).unwrap();
    let output = Command::new(weir_binary(Profile::Debug)).arg("run").arg(file.path()).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("change `listen` under [http]"));
}

#[test]
fn the_page_draws_the_pipeline_in_a_browser_and_keeps_text_as_text() {
    let scene = Scene::new(2);
    let config = scene.config().with("secrets.pii = 'planted-secret-key'").when("key != '<img src=x id=injected>'");
    let weir = scene.start_after(&numbered(0..1234, 2), &config.transform("set $pad = hmac_sha256(., secret('pii'))"));

    let profile = tempfile::tempdir().unwrap();
    let mut browser = Command::new("chromium");
    browser.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
    ]);
    browser.args(["--disable-component-update", "--disable-sync", "--virtual-time-budget=1500", "--dump-dom"]);
    // Chromium will not start as root with its sandbox on.
    browser.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    browser
        .arg(format!("--user-data-dir={}", profile.path().display()))
        .arg(format!("http://{}/", weir.http_address()));
    let page = String::from_utf8(browser.output().expect("chromium is installed").stdout).unwrap();

    for text in [
        ">running<",
        "1,234 delivered",
        &scene.target.name,
        "&lt;img src=x",
        "Envelope&lt;",
        "<path",
        &format!("{}/1", scene.source.name),
    ] {
        assert!(page.contains(text), "no {text:?} in\n{page}");
    }
    assert!(!page.contains("<img") && !page.contains("planted-secret-key"));
    weir.stop().exits(0);
}

#[test]
fn json_logs_name_a_failure_in_fields_and_fold_repeats() {
    let scene = Scene::new(1);
    scene.source.write([Record::new("good", "{}"), Record::new("bad", "{")]);
    let config = scene.config().when("$n == 1");
    let mut weir = Weir::spawn_with("run", &config, &[], &[("WEIR_LOG_FORMAT", "json")]);
    scene.catch_up(&mut weir);
    let address = weir.http_address();
    weir.rewrite(&config.when("$n = 1"));
    for count in 1..=3 {
        weir.signal(Signal::HUP);
        weir.until("the reload to fail", || metric(&address, "reloads_failed_total", "") == f64::from(count));
    }

    let log = weir.stop().exits(0).log;
    let lines: Vec<serde_json::Value> = log.lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    let bad = lines.iter().find(|line| line["kind"] == "invalid_json").unwrap();
    let place = serde_json::json!(["main", "rules", scene.source.name, 0, 1]);
    assert_eq!(serde_json::json!(["route", "stage", "topic", "partition", "offset"].map(|field| &bad[field])), place);
    let failed = lines.iter().filter(|line| line["message"].as_str().unwrap().contains("the reload failed"));
    assert_eq!(failed.map(|line| line["repeats"].as_u64().unwrap_or(1)).sum::<u64>(), 3);
    assert!(lines.iter().any(|line| line["repeats"].is_u64()));
}

#[test]
fn systemd_hears_of_readiness_reloads_the_watchdog_and_the_stop() {
    let (scene, folder) = (Scene::new(1), tempfile::tempdir().unwrap());
    let path = folder.path().join("notify");
    let socket = UnixDatagram::bind(&path).unwrap();
    socket.set_read_timeout(Some(weir_tests::PATIENCE)).unwrap();
    let hear = |state: &str| {
        let mut buffer = [0; 4096];
        let messages = (0..1000)
            .map(|_| socket.recv(&mut buffer).map(|len| String::from_utf8_lossy(&buffer[..len]).into_owned()).unwrap());
        messages.into_iter().find(|message| message.lines().any(|line| line == state)).expect(state)
    };
    // systemd names the process that the watchdog is for, which only that process's own shell can do here.
    let script = "export WATCHDOG_PID=$$; exec \"$0\" \"$@\"";
    let variables = [("NOTIFY_SOCKET", path.to_str().unwrap()), ("WATCHDOG_USEC", "4000000")];
    let mut weir = Weir::spawn_through(&["sh", "-c", script], "run", &scene.config(), &[], &variables);

    hear("READY=1");
    hear("WATCHDOG=1");
    weir.signal(Signal::HUP);
    assert!(hear("RELOADING=1").contains("MONOTONIC_USEC="));
    hear("READY=1");
    weir.signal(Signal::TERM);
    hear("STOPPING=1");
    weir.wait().exits(0);
}

fn reload(weir: &mut Weir, config: &Config) {
    let address = weir.http_address();
    let before = metric(&address, "reloads_total", "");
    weir.rewrite(config);
    weir.signal(Signal::HUP);
    weir.until("the reload", || metric(&address, "reloads_total", "") > before);
}

fn reloads_under_load_lose_and_repeat_nothing(delivery: impl Fn(Config) -> Config) {
    let scene = Scene::new(3);
    let (config, added) = (delivery(scene.config()), scene.beside_target("added"));
    let mut weir = config.start();
    let records = scene.source.feed(|| {
        scene.advance(&mut weir);
        for next in [
            config.when("$n >= 0").with("engine.memory = '64MiB'"),
            config.route("rate_limit = '100000/s'"),
            config.and_route("added", "target", &added.name),
        ] {
            reload(&mut weir, &next);
            scene.advance(&mut weir);
        }
    });
    scene.catch_up(&mut weir);
    assert_eq!(metric(&weir.http_address(), "records_delivered_total", "route=\"main\""), records.len() as f64);
    weir.stop().exits(0);
    scene.assert_delivered(&records);
    assert!((1..records.len()).contains(&added.read().len()));
}

#[test]
fn reloads_lose_and_repeat_nothing() {
    reloads_under_load_lose_and_repeat_nothing(|config| config);
}

#[test]
fn reloads_lose_and_repeat_nothing_under_exactly_once() {
    reloads_under_load_lose_and_repeat_nothing(|config| config.exactly_once());
}

#[test]
fn a_reload_that_cannot_work_leaves_the_old_rules_running() {
    let scene = Scene::new(1);
    let records = numbered(0..30, 1);
    let mut weir = scene.start_after(&records[..10], &scene.config());
    weir.rewrite(&scene.config().with("source.topics = ['nowhere']"));
    weir.signal(Signal::HUP);
    weir.until_logged("the old config keeps running");
    assert!(get(&weir.http_address(), "/status").1.contains("has no topic"));
    scene.source.write(&records[10..20]);
    scene.catch_up(&mut weir);

    reload(&mut weir, &scene.config().when("$n >= 25"));
    scene.source.write(&records[20..]);
    scene.finish(weir);
    assert_same(&scene.target.read(), &[&records[..20], &records[25..]].concat());
}
