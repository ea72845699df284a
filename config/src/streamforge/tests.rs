//! The settings of a config, and the reading of its file. The command's tests run the rules.

use std::path::Path;

use super::*;
use crate::{Pipeline, Sasl};

const BASE: &str = "{appid: a, bootstrap: 'k:9092', input: in, output: out}";

/// `BASE` with these lines over it.
fn yaml(lines: &str) -> String {
    format!("<<: {BASE}\n{lines}\n")
}

fn imported(text: &str) -> Import {
    import(text, Format::Yaml, InlineSecrets::AsVariables).unwrap_or_else(|refusals| panic!("{text}\n{refusals}"))
}

fn refusals(text: &str, format: Format) -> Refusals {
    import(text, format, InlineSecrets::AsVariables).err().unwrap_or_else(|| panic!("not refused: {text}"))
}

fn loaded(lines: &str) -> Pipeline {
    let toml = import(&yaml(lines), Format::Yaml, InlineSecrets::Keep).unwrap().toml;
    crate::parse(&toml, Path::new(""), &|name| Some(name.to_lowercase())).unwrap()
}

/// Each row is some YAML, and pieces of the TOML that it gives. A piece that starts with `!` must be absent.
fn check(table: &[(&str, &[&str])]) {
    for (lines, pieces) in table {
        let toml = imported(&yaml(lines)).toml;
        assert!(toml.parse::<toml::Table>().is_ok(), "{toml}");
        for piece in *pieces {
            let (is_wanted, piece) = piece.strip_prefix('!').map_or((true, *piece), |piece| (false, piece));
            assert_eq!(toml.contains(piece), is_wanted, "{piece} from {lines}:\n{toml}");
        }
    }
}

#[test]
fn source_and_clusters() {
    check(&[
        (
            "",
            &["name = \"a\"", "start = \"latest\"", "keys change partition", "!clusters.target", "![http]", "![retry]"],
        ),
        ("input: 'x, y,x'\noffset: Smallest", &[r#"topics = ["x", "y"]"#, "start = \"earliest\""]),
        (
            "bootstrap: 'SSL://k,[::1]'\ntarget_broker: 'k:9092, [::1]:9092'",
            &[r#"["k:9092", "[::1]:9092"]"#, "!clusters.target"],
        ),
        ("target_broker: t:1", &["[clusters.target]\nbrokers = [\"t:1\"]", "cluster = \"target\""]),
        ("bootstrap: ${B}\ninput: x.${E}\noffset: ${O}", &[r#"["${B}"]"#, r#"["x.${E}"]"#, "start = \"${O}\""]),
        (
            "consumer_properties: {group.id: g, bootstrap.servers: c:1, auto.offset.reset: beginning,\n  \
             session.timeout.ms: 30000, compression.type: zstd}\nproducer_properties: {acks: 1}",
            &[
                "name = \"g\"",
                "source]\nbrokers = [\"c:1\"]",
                "target]\nbrokers = [\"k:9092\"]",
                "\"earliest\"",
                "\"30s\"",
                "acks: ignored",
                "!zstd",
            ],
        ),
        ("producer_properties: {bootstrap.servers: p:1}\ntarget_broker: t:1", &["[\"p:1\"]", "!t:1"]),
        ("sink: {type: Kafka}\ncache: {backend_type: local}\nthreads: 4", &["cache: ignored", "threads: ignored"]),
    ]);
}

#[test]
fn a_pattern_takes_the_topics_that_its_regex_found() {
    for (regex, taken, left) in [
        ("^app", &["app", "app.eu"][..], &["my.app"][..]),
        (r"^app\.*", &["app.eu"], &["ap"]),
        ("^a.*", &["ab"], &["ba"]),
        ("^a{1,2}$", &["aa"], &["aaa"]),
        ("^a$|^b|c", &["a", "bx", "xcx"], &["ax", "xb"]),
    ] {
        let pipeline = loaded(&format!("input: '{regex}'"));
        assert!(taken.iter().all(|topic| pipeline.reads_topic(topic)), "{regex}");
        assert!(!left.iter().any(|topic| pipeline.reads_topic(topic)), "{regex}");
    }
}

#[test]
fn destinations() {
    let pipeline = loaded(
        "target_broker: t:1\ndlq: {brokers: d:1}\ndestinations:\n\
         - {topic: x, description: \"one\\n[two]\\e\"}\n\
         - {output: x, brokers: o:1}\n\
         - {output: y, name: x-2, bootstrap: k:9092}\n\
         - {output: 'm.{source_topic}', brokers: o:1}",
    );
    let host = |cluster: usize| pipeline.clusters[cluster].brokers[0].host.as_str();
    let routes: Vec<_> =
        pipeline.routes.iter().map(|route| (&*route.name, &*route.topic, host(route.cluster))).collect();
    assert_eq!(
        routes,
        [("x", "x", "t"), ("x-3", "x", "o"), ("x-2", "y", "k"), ("m.source_topic", "m.{source.topic}", "o")]
    );
    assert_eq!((pipeline.clusters.len(), host(pipeline.dlq.cluster)), (4, "d"));

    check(&[
        ("filter: /a,>,1\ntransform: /b", &["when = \"$a > 1\"", "transform = \"set $ = $b\""]),
        ("destinations: [{output: x, description: \"one\\ntwo\"}]", &["# one\n# two\n[[routes]]", "output: ignored"]),
        ("routing: {path: /a, routing_type: any, destinations: [{output: x}]}", &["routing.path: ignored", "!when"]),
        (
            "routing: {path: /a, destinations: [{output: x, match_value: v}]}",
            &["to_string($a) == 'v'", "never applied"],
        ),
        ("headers: {v: 1.10, e: '${E}'}", &["= '1.10'", "= '${E}'", "not expanded in rules"]),
        ("", &["on_error = \"dlq\"", "topic = \"streamforge-dlq\"", "!compression", "!partitioner"]),
        ("error_policy: FAIL\npartitioning: hash", &["on_error = \"halt\"", "partitioner = \"key\""]),
        ("error_policy: continue\npartitioning: random", &["\"dlq\"", "was to hide", "\"round_robin\""]),
        ("dlq: {enabled: false}\npartitioning: default", &["on_error = \"halt\"", "halts the pipeline", "\"auto\""]),
        ("error_policy: skip_and_log\ndlq: {enabled: false}", &["on_error = \"skip\""]),
    ]);
}

#[test]
fn shared_blocks() {
    check(&[
        ("compression: {compression_type: raw}\nperformance: {compression: lz4}", &["compression = \"gzip\""]),
        ("compression: {compression_type: Raw, compression_algo: ZSTD}", &["compression = \"zstd\""]),
        ("compression: {compression_type: none, compression_algo: gzip}", &["compression = \"none\""]),
        ("compression: {compression_algo: gzip}", &["!compression ="]),
        ("performance: {compression: lz4, linger_ms: 1}", &["compression = \"lz4\"", "linger_ms: ignored"]),
        ("compression: {compression_type: raw}\nproducer_properties: {compression.codec: snappy}", &["\"snappy\""]),
        ("retry: {max_attempts: 3, max_delay_ms: 1500, jitter: true}", &["attempts = 3\nmax_backoff = \"1500ms\""]),
        ("retry: {initial_delay_ms: 5000, max_delay_ms: 0}", &["backoff = \"0ms\"\nmax_backoff = \"0ms\""]),
        (
            "commit_strategy: {max_retries: 3, retry_backoff: {initial_backoff_ms: 2000}, dlq_topic: d, enable_dlq: false}",
            &["attempts = 4\nbackoff = \"2s\"", "topic = \"d\"", "\"halt\""],
        ),
        ("retry: {max_attempts: 2}\ncommit_strategy: {max_retries: 8, commit_mode: sync}", &["attempts = 2"]),
        ("commit_strategy: manual", &["commit_strategy: ignored"]),
        ("observability: {}", &["listen = \"127.0.0.1:9090\"", "127.0.0.1 only"]),
        ("metrics: {enabled: true, port: '${PORT}'}", &["listen = \"127.0.0.1:${PORT}\""]),
        ("observability: {metrics_port: 1, metrics_bind_address: '::'}", &["\"[::]:1\"", "!127.0.0.1 only"]),
        ("observability: {metrics_enabled: false}\nmetrics: {enabled: true}", &["![http]", "still serves"]),
    ]);
}

#[test]
fn security() {
    let login = "security: {protocol: sasl_ssl, sasl: {mechanism: SCRAM-SHA-512, username: u, password: hunter2}}";
    check(&[
        (
            login,
            &[
                "tls = true",
                r#"{ mechanism = "scram-sha-512", username = "u", password = "${KAFKA_PASSWORD}" }"#,
                "!hunter2",
                "!clusters.target",
            ],
        ),
        (
            "security: {protocol: SSL, ssl: {ca_location: ca.pem, certificate_location: /c, key_location: /k,\n  \
             key_password: hunter2, endpoint_identification_algorithm: HTTPS}}",
            &[
                r#"{ ca_file = "ca.pem", cert_file = "/c", key_file = "/k", key_password = "${KAFKA_KEY_PASSWORD}" }"#,
                "ca_location: Weir resolves",
                "!hunter2",
                "!sasl",
            ],
        ),
        (
            "target_security: {protocol: SASL_PLAINTEXT, sasl: {mechanism: OAUTHBEARER, oauthbearer_token: hunter2}}",
            &["source]\nbrokers = [\"k:9092\"]\n\n", "token = \"${KAFKA_TARGET_TOKEN}\"", "!hunter2", "!tls"],
        ),
        (
            "kafka: {ssl: {ca_location: /ca}, security: {protocol: SASL_SSL, sasl_mechanism: PLAIN, sasl_username: u,\n  \
             sasl_password: '${MINE}'}}",
            &["ca_file = \"/ca\"", "password = \"${MINE}\"", "!not printed"],
        ),
        (
            "security: {protocol: SASL_PLAINTEXT, sasl: {mechanism: PLAIN, username_file: /u, password_file: /p}}\n\
             producer_properties: {sasl.password: 'hunter2${X}', sasl.mechanisms: SCRAM-SHA-256, security.protocol: SASL_SSL}",
            &[
                "sasl = { mechanism = \"plain\", username_file = \"/u\", password_file = \"/p\" }\n\n[clusters.target]",
                "tls = true\nsasl = { mechanism = \"scram-sha-256\", username_file = \"/u\", password = \"${KAFKA_PRODUCER_PASSWORD}\" }",
                "!hunter2",
            ],
        ),
        ("security: {protocol: PLAINTEXT, sasl: {password: hunter2}}", &["password: ignored", "!hunter2", "!sasl ="]),
    ]);

    // The same brokers with another password are another cluster.
    assert_eq!(loaded(&format!("{login}\nproducer_properties: {{sasl.password: other}}")).clusters.len(), 2);
    for (written, meant) in
        [(" a\"\\b ", " a\"\\b "), ("x${y", "x${y"), ("$${A}", "$${A}"), ("${A}", "a"), ("007", "007")]
    {
        let pipeline = loaded(&login.replace("hunter2", &format!("'{written}'")));
        let Some(Sasl::ScramSha512(login)) = &pipeline.clusters[0].sasl else { panic!("no login") };
        assert_eq!(login.password.expose(), meant);
    }
}

#[test]
fn refusals_name_the_key_and_never_the_value() {
    for (lines, key, reason) in [
        ("filtr: hunter2", "filtr", "did you mean `filter`?"),
        ("destinations: [{output: x, Filter: y}]", "destinations[0].Filter", "did you mean `filter`?"),
        ("security: {protocol: SSL, sasl: {password:hunter2}}", "security.sasl.password…", "unknown key"),
        ("apiVersion: v1\nspec: {}", "apiVersion", "Kubernetes"),
        ("appid: ~", "appid", "missing"),
        ("appid: my app", "appid", "rename it"),
        ("bootstrap: 'u:hunter2@k:1'", "bootstrap", "host:port"),
        ("input: '^('", "input", "not a valid regex"),
        ("output: ~", "output", "missing"),
        ("output: '{$hunter2}'", "output", "only ASCII"),
        ("offset: hunter2", "offset", "`earliest`"),
        ("destinations: [{output: x}]\nfilter: /a,>,1", "filter", "which one"),
        ("destinations: [{output: x, topic: y}]", "destinations[0].topic", "keep one"),
        ("destinations: [{output: x}]\nrouting: {destinations: [{output: y}]}", "destinations", "keep one"),
        ("destinations: [{output: x, match_value: '*'}]", "destinations[0].match_value", "routing.path"),
        ("filter: [a]", "filter", "must be text"),
        ("header_transforms: [{header: h}]", "header_transforms[0].operation", "missing"),
        ("compression: {compression_type: enveloped}", "compression.compression_type", "no marker"),
        ("retry: {max_attempts: 0}", "retry.max_attempts", "from 1"),
        ("metrics: {enabled: '${ON}'}", "metrics.enabled", "variable cannot"),
        ("sink: {type: iceberg, catalog: c}", "sink", "only to Kafka"),
        ("wasm: {module_root: /m}", "wasm", "1 to 32 modules"),
        ("udfs: {filter: f}", "udfs.filter", "no module has this name"),
        ("security: {protocol: SASL_SSL, sasl: {mechanism: gssapi}}", "security.sasl.mechanism", "Kerberos"),
        ("consumer_properties: {sasl.kerberos.keytab: /k}", "consumer_properties.sasl.kerberos.keytab", "Kerberos"),
        ("producer_properties: {sasl.jaas.config: hunter2}", "producer_properties.sasl.jaas.config", "no counterpart"),
        (
            "kafka: {ssl: {endpoint_identification_algorithm: ''}}",
            "kafka.ssl.endpoint_identification_algorithm",
            "host names",
        ),
        ("security: {sasl: {password: hunter2}}", "security.sasl.password", "no security protocol"),
        ("security: {protocol: SASL_SSL}", "security.protocol", "needs a mechanism"),
        (
            "security: {protocol: SASL_SSL, sasl: {mechanism: PLAIN, username: u}}",
            "security.sasl.mechanism",
            "`password`",
        ),
        ("security: {protocol: SSL, ssl: {key_location: /k}}", "security.ssl.key_location", "go together"),
        ("security: {protocol: SSL}\nkafka: {}", "kafka", "keep one"),
    ] {
        let refusals = refusals(&yaml(lines), Format::Yaml);
        let shown = refusals.to_string();
        assert_eq!(refusals.0.iter().map(|refusal| &refusal.key).collect::<Vec<_>>(), [key], "{shown}");
        assert!(shown.contains(reason) && !shown.contains("hunter2"), "{shown}");
    }
}

#[test]
fn every_refusal_comes_at_once_and_cannot_drive_a_terminal() {
    let refusals = refusals("offset: soon\nfilter: \"/a,\\e[2J,1\"\ntransform: 'HASH:x,/a'\n\"\\e\": 1", Format::Yaml);
    let mut keys: Vec<_> = refusals.0.iter().map(|refusal| refusal.key.as_str()).collect();
    keys.sort_unstable();
    assert_eq!(keys, ["appid", "bootstrap", "filter", "input", "offset", "output", "transform", "…"]);
    assert!(!refusals.to_string().contains('\u{1b}'));
}

#[test]
fn files_as_people_save_them_give_the_same() {
    let clean = "appid: a\nbootstrap: k:9092\ninput: in\noutput: out\nfilter: |\n  and($a == 1,\n  $b == 2)\n";
    let expected = imported(clean).toml;
    for text in [
        format!("\u{feff}{clean}"),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\n\n"),
        clean.trim_end().to_owned(),
        format!("---\n# nothing\n---\n{clean}...\n---\n"),
    ] {
        assert_eq!(imported(&text).toml, expected, "{text:?}");
    }
    let json = "\u{feff}{\"appid\": \"a\",\r\n\t\"bootstrap\": \"k:9092\", \"input\": \"in\", \"output\": \"out\",\r\n\
                \"transform\": null, \"filter\": \"and($a == 1, $b == 2)\"}";
    assert_eq!(import(json, Format::Json, InlineSecrets::Keep).unwrap().toml, expected);

    let formats = ["a.YML", "a.b.Yaml", "a.JSON", "a.toml", "yaml", "a.json/b"].map(|name| Format::of(Path::new(name)));
    assert_eq!(formats, [Some(Format::Yaml), Some(Format::Yaml), Some(Format::Json), None, None, None]);
}

#[test]
fn a_broken_or_boundless_document_is_refused() {
    let chain = |lines: usize, value: fn(usize) -> String| {
        (1..lines).fold("k0: &k0 x\n".to_owned(), |text, line| format!("{text}k{line}: &k{line} {}\n", value(line - 1)))
    };
    for (format, text, reason) in [
        (Format::Yaml, "# nothing".to_owned(), "no map of settings"),
        (Format::Yaml, "a: 1\n---\nb: 2".to_owned(), "second YAML document starts at line 3"),
        (Format::Yaml, "a:\n  filter: x\n  'filter': y".to_owned(), "`filter` is given twice at line 3"),
        (Format::Yaml, "password: \"hunter2".to_owned(), "invalid YAML"),
        (Format::Yaml, "password: *hunter2".to_owned(), "invalid YAML"),
        (Format::Yaml, "password: !hunter2".to_owned(), "tag"),
        (Format::Yaml, yaml("\0filter: x"), "NUL"),
        (Format::Yaml, "a: &a [*a]".to_owned(), "holds it"),
        (Format::Yaml, "- ".repeat(100), "nested more than 32"),
        (Format::Yaml, chain(100, |last| format!("[*k{last}]")), "nested more than 32"),
        (Format::Yaml, chain(30, |last| format!("[*k{last}, *k{last}]")), "aliases expand"),
        (Format::Yaml, "#".repeat(2 << 20), "larger than 1 MiB"),
        (Format::Json, r#"{"a": {"filter": 1, "filte\u0072": 2}}"#.to_owned(), "`filter` is given twice"),
        (Format::Json, r#"{"password": hunter2}"#.to_owned(), "invalid JSON"),
        (Format::Json, "{} {}".to_owned(), "invalid JSON"),
        (Format::Json, "[".repeat(100_000), "nested more than 32"),
    ] {
        let shown = refusals(&text, format).to_string();
        assert!(shown.contains(reason) && !shown.contains("hunter2"), "{reason}: {shown}");
    }
}

#[test]
fn only_colon_style_is_offered_a_translation() {
    assert_eq!(translate_filter("NOT:/a,!=,x").unwrap(), "not (exists($a) and $a != 'x')");
    assert_eq!(translate_transform(" CONSTRUCT:id=/a-b\n").unwrap(), "set $ = {id: $('/a-b')}");
    assert_eq!([translate_filter("$a == 1"), translate_filter("/a,=,1"), translate_transform("/")], [None, None, None]);
}

/// Random rules from the pieces of real ones never panic, and what is imported always loads.
#[test]
fn whatever_is_imported_loads() {
    let pieces = "AND: OR: NOT: KEY: KEY_EXISTS HEADER: REGEX: ARRAY_ANY: CONSTRUCT: STRING:SPLIT, STRING:REPLACE, TRY: \
                  HASH:MD5, field: FROM: /a /é ,==, ,>, , : = 1 - . ' \" \\ $ $a ( ) [ ] { } {/ not trim( and( ?? + é ''' \n";
    let pieces: Vec<_> = pieces.split(' ').collect();
    let mut random = fastrand::Rng::with_seed(1);
    let mut imports = 0;
    for _ in 0..5000 {
        let rule: String = (0..random.usize(1..7)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let key = random.choice(["filter", "transform", "key_transform", "timestamp", "partitioning"]).unwrap();
        let text = yaml(&format!("{key}: {}", serde_json::json!(rule)));
        if let Ok(import) = import(&text, Format::Yaml, InlineSecrets::Keep) {
            imports += 1;
            crate::parse(&import.toml, Path::new(""), &|_| None).unwrap_or_else(|error| panic!("{text}{error}"));
        }
    }
    assert!(imports > 250, "{imports}");
}

#[test]
fn caches() {
    let with = |block: &str| format!("transform: CACHE_LOOKUP:/id,a.b,user\ncache: {block}");
    let redis = "redis: {url: 'redis://:pw@localhost', key_prefix: sf, default_ttl_seconds: 60, pool_size: 4}";
    let topic =
        "{backend_type: kafka, kafka: {bootstrap: 'c:1', topic: t, key_field: /id, value_field: /row, group_id: g}}";
    let rows: [(String, &[&str]); 7] = [
        (with("null"), &["[caches.a_b]\nkind = \"memory\"\nmax_entries = 10000\nttl = \"1h\"\nidle = \"10m\""]),
        (with("{enabled: false, type: redis}"), &["kind = \"memory\"", "ttl = \"1h\""]),
        (
            with("{enabled: true, type: local, max_entries: 5, ttl_seconds: 6}"),
            &["max_entries = 5\nttl = \"6s\"", "!idle"],
        ),
        (with("{backend_type: local, local: {ttl_seconds: null, tti_seconds: 7}}"), &["10000\nidle = \"7s\"", "!ttl"]),
        (
            with(&format!("{{backend_type: redis, {redis}}}")),
            &["url = \"${REDIS_URL}\"\nkey_prefix = \"sf\"\nttl = \"60s\"", "pool_size: ignored", "!:pw@", "!memory"],
        ),
        (
            with(&format!("{{backend_type: multi, local: {{max_capacity: 8}}, {redis}}}")),
            &["memory = { max_entries = 8,"],
        ),
        (with(topic), &["cluster = \"cache\"", "set key = to_string($id) when not is_tombstone(); set $ = $row"]),
    ];
    for (lines, pieces) in &rows {
        check(&[(lines, pieces)]);
        assert_eq!(loaded(lines).caches.len(), 1);
    }
    assert_eq!(
        loaded("transform: CACHE_PUT:/id,a-b").routes[0].transform.as_deref(),
        Some("put 'a-b'[to_string($id)] = $ when $id != null")
    );
    for (lines, cause) in [
        (format!("transform: CACHE_PUT:/id,s\ncache: {topic}"), "transform: a cache that follows a topic"),
        (with("{backend_type: redis}"), "cache.redis.url: this is missing"),
        (with("{local: {ttl_second: 1}}"), "did you mean `ttl_seconds`?"),
    ] {
        assert!(refusals(&yaml(&lines), Format::Yaml).to_string().contains(cause), "{lines}");
    }
}

/// A `wasm` block with a module of each world, named for it.
fn wasm(runtime: &str) -> String {
    let module =
        |world| format!("{{name: {world}, path: m.wasm, sha256: {}, world: {world}, abi: v1}}", "Ab".repeat(32));
    let modules = ["filter", "value_transform", "envelope_transform"].map(module).join(", ");
    format!("wasm: {{module_root: /udfs, runtime: {{{runtime}}}, modules: [{modules}]}}\n")
}

#[test]
fn udfs_take_their_places_among_the_rules() {
    let rules = "filter: 'OR:/a,==,1:/b,==,2'\ntransform: /c\ntimestamp: CURRENT\npartition: /d\nudfs:
        {filter: filter, value_transform: value_transform, envelope_transform: envelope_transform}";
    let order =
        "set $ = $c\nset $ = udf('value_transform')\nset timestamp = now()\nudf('envelope_transform')\nset partition";
    let table = "[udfs.value_transform]\nroot = \"/udfs\"\npath = \"m.wasm\"\nsha256 = \"abab";
    let limits = "max_execution_ms: 20, max_memory_bytes: 131072, max_table_elements: 5, epoch_tick_ms: 1";
    check(&[
        (&(wasm("") + rules), &["($a == 1 or $b == 2) and udf('filter')", order, table, "\"5ms\"\nstack = \"2MiB\""]),
        (&wasm(limits), &["timeout = \"20ms\"\nmemory = \"131072B\"", "table_elements = 5", "epoch_tick_ms: ignored"]),
    ]);
}

#[test]
fn modules_that_cannot_work_are_refused() {
    for (lines, cause) in [
        (wasm("") + "udfs: {filter: value_transform}", "of another world"),
        (wasm("max_memory_bytes: 100000"), "not whole pages"),
        (wasm("").replace("m.wasm", "../m.wasm"), "leads out of `module_root`"),
        (wasm("").replace("AbAb,", ","), "no SHA-256"),
        (wasm("").replace("abi: v1", "abi: v2"), "not one of the choices"),
        (wasm("") + "udfs: {filter: filter}\ndestinations: [{output: x}]", "unclear which one"),
    ] {
        let refusals = refusals(&yaml(&lines), Format::Yaml).to_string();
        assert!(refusals.contains(cause), "{refusals}");
    }
}
