//! What valid files mean.

use std::fs;
use std::num::NonZeroUsize;
use std::time::Duration;

use weir_config::*;

use crate::{MINIMAL, folder, followed_by, parse, variable, with, with_cluster};

#[test]
fn defaults_are_filled_in() {
    let pipeline = parse(MINIMAL).unwrap();
    assert_eq!(pipeline.delivery, Delivery::AtLeastOnce);
    let (source, route, cluster) = (&pipeline.source, &pipeline.routes[0], &pipeline.clusters[0]);
    assert_eq!((&cluster.tls, &cluster.sasl, &cluster.codecs[..]), (&None, &None, Codec::ALL));
    assert_eq!((source.start, source.on_gap, source.json), (Start::Earliest, OnGap::Halt, JsonMode::Checked));
    assert_eq!((source.session_timeout.as_secs(), source.refresh.as_secs()), (45, 30));
    assert_eq!((route.name.as_str(), route.cluster, route.create_topic), ("orders.eu", 0, true));
    assert_eq!((route.on_error, route.on_outage, route.tombstones), (OnError::Dlq, OnOutage::Pause, Tombstones::Keep));
    assert_eq!((route.partitioner, route.compression), (Partitioner::Auto, Compression::Source));
    let (backoff, max_backoff) = (Duration::from_millis(100), Duration::from_secs(10));
    assert_eq!(pipeline.retry, Retry { attempts: 10, backoff, max_backoff });
    let retention = Duration::from_secs(14 * 86_400);
    assert_eq!(pipeline.dlq, Dlq { topic: "orders-eu.dlq".into(), cluster: 0, retention, halt_after: 1000 });
    let drain_timeout = Duration::from_secs(25);
    let engine = EngineSettings { cores: Cores::Auto, memory_bytes: 256 << 20, runtime: Runtime::Auto, drain_timeout };
    assert_eq!(pipeline.engine, engine);
    assert_eq!(pipeline.http, Http { listen: "127.0.0.1:9464".parse().unwrap(), required: false });
    assert_eq!(pipeline.warnings, [""; 0]);
}

#[test]
fn dead_letters_and_routes_default_to_the_source_cluster() {
    let text = with("[source]", "cluster = 'prod'")
        .replace("[clusters.prod]", "[clusters.z]\nbrokers = 'z:1'\n[clusters.prod]");
    let pipeline = parse(&format!("{text}[[routes]]\ntopic = 'copy'\ncluster = 'z'")).unwrap();
    assert_eq!((pipeline.source.cluster, pipeline.dlq.cluster), (1, 1));
    assert_eq!((pipeline.routes[0].cluster, pipeline.routes[1].cluster), (1, 0));
}

#[test]
fn choices_ignore_case_and_values_carry_units() {
    let lines = "compression = 'ZSTD'\nrate_limit = '1.5 MiB/s'\n[engine]\ncores = [3, 0]\nmemory = '1GiB'\n\
                 [retry]\nbackoff = '1m'\n[http]\nlisten = 'localhost:9464'";
    let pipeline = parse(&followed_by(lines)).unwrap();
    assert_eq!(pipeline.routes[0].compression, Compression::Zstd);
    assert_eq!(pipeline.routes[0].rate_limit, Some(RateLimit::BytesPerSecond((3 << 19).try_into().unwrap())));
    assert_eq!((pipeline.engine.cores, pipeline.engine.memory_bytes), (Cores::List(vec![3, 0]), 1 << 30));
    assert_eq!(pipeline.retry.max_backoff, Duration::from_secs(60));
    assert!(pipeline.http.required);
}

#[test]
fn start_takes_strings_and_toml_times() {
    for time in ["2026-01-01", "'2026-01-01'", "2026-01-01T01:00:00+01:00", "'2026-01-01 00:00:00Z'"] {
        let pipeline = parse(&with("[source]", &format!("start = {time}"))).unwrap();
        assert_eq!(pipeline.source.start, Start::Time(1_767_225_600_000), "{time}");
    }
}

#[test]
fn variables_reach_settings_of_every_type() {
    let text = followed_by("otherwise = '${YES}'\n[engine]\ncores = '${TWO}'\n[dlq]\nretention = '${TWO}h'")
        .replace("localhost:9092", "${BROKERS}")
        .replace("orders.eu", "${STAGE}.eu");
    let pipeline = parse(&text).unwrap();
    let brokers: Vec<_> = pipeline.clusters[0].brokers.iter().map(Broker::to_string).collect();
    assert_eq!(brokers, ["a:1", "b:2"]);
    assert_eq!((pipeline.routes[0].name.as_str(), pipeline.program.fixed_topic(0)), ("test.eu", Some("test.eu")));
    assert!(pipeline.routes[0].otherwise);
    assert_eq!(pipeline.engine.cores, Cores::Count(NonZeroUsize::new(2).unwrap()));
    assert_eq!(pipeline.dlq.retention, Duration::from_secs(7200));
}

#[test]
fn variables_never_reach_rules_or_test_records() {
    let lines = "when = \"$a == '${UNSET}'\"\n[[tests]]\nname = 'n'\ninput.value = '\"${UNSET}\"'\noutput = []";
    let pipeline = parse(&followed_by(lines)).unwrap();
    assert_eq!(pipeline.routes[0].when.as_deref(), Some("$a == '${UNSET}'"));
    assert_eq!(pipeline.tests[0].inputs[0].value.as_deref(), Some(&b"\"${UNSET}\""[..]));
}

#[test]
fn a_topic_named_by_content_is_not_created_by_default() {
    let creates =
        |topic: &str| parse(&followed_by("name = 'r'").replace("orders.eu", topic)).unwrap().routes[0].create_topic;
    assert!(creates("copy.{source.topic}"));
    assert!(!creates("orders.{$region}"));
    assert!(!creates("orders.{header('region')}"));
}

#[test]
fn a_pattern_matches_whole_names_and_skips_internal_topics() {
    let text = MINIMAL.replace("topics = \"orders\"", "pattern = 'a|ab|__.*|orders-.*|b.*'\nexclude = 'b|bb'");
    let pipeline = parse(&text).unwrap();
    let names =
        ["a", "ab", "abc", "xa", "b", "bb", "bbb", "__consumer_offsets", "orders-eu.dlq", "orders-eu.checkpoints"];
    assert_eq!(names.into_iter().filter(|name| pipeline.reads_topic(name)).collect::<Vec<_>>(), ["a", "ab", "bbb"]);
}

#[test]
fn a_loop_loads_with_a_warning() {
    for topic in ["orders", "{source.topic}"] {
        let pipeline = parse(&followed_by("name = 'r'").replace("orders.eu", topic)).unwrap();
        assert!(pipeline.feeds_own_source(0));
        assert!(pipeline.warnings[0].contains("would feed its own source"));
    }
}

#[test]
fn files_are_relative_to_the_config_and_secrets_lose_one_line_ending() {
    let folder = folder();
    let path = |name: &str| folder.path().join(name);
    fs::write(path("password"), " two lines\n\n").unwrap();
    let lines = "tls = { ca_file = 'ca.pem', cert_file = 'client.pem', key_file = 'client.key', key_password_file = 'token' }\n\
                 sasl = { mechanism = 'SCRAM-SHA-512', username = 'a$${b}', password_file = 'password' }";
    fs::write(path("weir.toml"), with_cluster(lines)).unwrap();
    let cluster = load(path("weir.toml")).unwrap().clusters.remove(0);
    let (Some(Tls { ca_file, identity: Some(identity) }), Some(Sasl::ScramSha512(login))) = (cluster.tls, cluster.sasl)
    else {
        panic!("mutual TLS and SCRAM were configured");
    };
    assert_eq!((ca_file, identity.key_file), (Some(path("ca.pem")), path("client.key")));
    assert_eq!(identity.key_password.unwrap().expose(), "content of token");
    assert_eq!((login.username.expose(), login.password.expose()), ("a${b}", " two lines\n"));
    fs::write(path("password"), "rotated").unwrap();
    assert_eq!(login.password.reread().unwrap().expose(), "rotated");
}

#[test]
fn each_way_of_logging_in() {
    let sasl =
        |keys: &str| parse(&with_cluster(&format!("sasl = {{ {keys} }}"))).unwrap().clusters.remove(0).sasl.unwrap();
    let secret = || Secret::new("hunter2");
    assert_eq!(
        sasl("mechanism = 'oauthbearer', token = '${A_SECRET}', extensions.logicalCluster = 'lkc-1'"),
        Sasl::OAuthBearer(OAuth {
            token: TokenSource::Given(secret()),
            extensions: vec![("logicalCluster".into(), "lkc-1".into())]
        })
    );
    let (token_url, client_id) = ("http://[::1]:8080/token".to_owned(), "weir".to_owned());
    let oidc = Oidc { token_url, client_id, client_secret: secret(), scope: Some("a b".into()), ca_file: None };
    assert_eq!(
        sasl(
            "mechanism = 'oauthbearer', token_url = 'http://[::1]:8080/token', client_id = 'weir', client_secret = 'hunter2', scope = 'a b'"
        ),
        Sasl::OAuthBearer(OAuth { token: TokenSource::Oidc(oidc), extensions: vec![] })
    );
    let aws = |keys| Sasl::AwsMskIam(AwsIam { region: "eu-west-1".into(), keys });
    assert_eq!(sasl("mechanism = 'aws-msk-iam', region = 'eu-west-1'"), aws(None));
    assert_eq!(
        sasl("mechanism = 'aws-msk-iam', region = 'eu-west-1', access_key_id = 'id', secret_access_key = 'hunter2'"),
        aws(Some(AwsKeys { access_key_id: "id".into(), secret_access_key: secret(), session_token: None }))
    );
}

#[test]
fn rules_load_without_credentials_and_then_have_no_brokers() {
    let folder = folder();
    let path = folder.path().join("weir.toml");
    let lines = "tls.ca_file = 'absent.pem'\nsasl = { mechanism = 'plain', username_file = 'absent', password = '${WEIR_UNSET}' }";
    fs::write(&path, with_cluster(lines)).unwrap();
    assert!(load(&path).unwrap_err().to_string().ends_with("Found 3 mistakes."));
    assert_eq!(load_rules(&path).unwrap().clusters[0].brokers, []);
}

#[test]
fn windows_files_mean_the_same() {
    let text = followed_by("transform = '''\nremove $a\n\nremove $b\n'''");
    let saved = format!("\u{feff}\r\n{}", text.trim_end().replace('\n', "\r\n"));
    let routes = |text: &str| weir_config::parse(text, ".".as_ref(), &variable).unwrap().routes;
    assert_eq!(routes(&saved), routes(&text));
}
