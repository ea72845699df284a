//! `[caches.NAME]`.

use std::time::Duration;

use weir_config::Redis;

use crate::{followed_by, mistakes, parse};

fn with_cache(keys: &str) -> String {
    followed_by(&format!("transform = \"set $a = lookup('c', 1)\"\n[caches.c]\n{keys}"))
}

fn redis(keys: &str) -> Redis {
    parse(&with_cache(&format!("kind = 'Redis'\n{keys}"))).unwrap().caches[0].redis().unwrap().clone()
}

#[test]
fn a_url_gives_the_server_the_login_and_the_database() {
    let parts = |url: &str| {
        let Redis { server, tls, username, password, database, .. } = redis(&format!("url = '{url}'"));
        let [username, password] =
            [username, password].map(|part| part.map_or("-".into(), |part| part.expose().to_owned()));
        format!("{server} {username} {password} {database} {}", tls.is_some())
    };
    assert_eq!(parts("redis://cache"), "cache:6379 - - 0 false");
    assert_eq!(parts("REDISS://:p@ss:w%2Frd@[::1]:7000/3"), "[::1]:7000 - p@ss:w/rd 3 true");
    assert_eq!(parts("redis://ann:pw@[::1]/"), "[::1]:6379 ann pw 0 false");
}

#[test]
fn memory_keeps_a_put_no_longer_than_redis_does() {
    let redis = redis("url = 'redis://cache'\nkey_prefix = 'shop'\nttl = '5s'\nmemory = {}");
    assert_eq!((&*redis.key_start, redis.memory.unwrap().ttl), ("shop:c:", Some(Duration::from_secs(5))));
}

#[test]
fn mistakes_name_their_cause_and_show_no_login() {
    for (keys, cause) in [
        ("", "`kind` is missing"),
        ("kind = 'redis'", "needs `url`"),
        ("kind = 'topic'", "needs `topic`"),
        ("kind = 'memory'\nurl = 'redis://:hunter2@cache'", "a `memory` cache has no use for `url`"),
        ("kind = 'topic'\ntopic = 't'\nttl = '1h'", "a `topic` cache has no use for `ttl`"),
        ("kind = 'topic'\ntopic = 't'\ncluster = 'prd'", "did you mean `prod`?"),
        ("kind = 'topic'\ntopic = 't'\ntransform = 'kep $a'", "did you mean `keep`?"),
        ("kind = 'redis'\nurl = 'http://:hunter2@cache'", "not the URL of a Redis server"),
        ("kind = 'redis'\nurl = 'redis://:hunter2/x@cache'", "percent-encode"),
        ("kind = 'redis'\nurl = 'redis://cache?password=hunter2'", "not the URL of a Redis server"),
        ("kind = 'redis'\nuri = 'redis://:hunter2@cache'", "did you mean `url`?"),
        ("kind = 'redis'\nurl = 'redis://:hunter2@cache", "string"),
        ("kind = 'redis'\nurl = 'redis://:hunter2@cache'\npassword = 'hunter2'", "holds a password too"),
        ("kind = 'redis'\nurl = 'redis://cache'\ntls.ca_file = 'ca.pem'", "write `rediss://`"),
        ("kind = 'memory'\n[[tests]]\nname = 'n'\ninput = {}\noutput = []\ncaches.d = {}", "no cache has this name"),
        ("kind = 'memory'\n[[tests]]\nname = 'n'\ninput = {}\noutput = []\ncaches.c.k = 'gold'", "must be JSON text"),
    ] {
        let shown = mistakes(&with_cache(keys));
        assert!(shown.contains(cause) && !shown.contains("hunter2"), "{keys}\n{shown}");
    }
}

#[test]
fn uses_that_cannot_work_are_pointed_out() {
    let warnings = |text: String| parse(&text).unwrap().warnings.concat();
    assert!(warnings(with_cache("kind = 'memory'")).contains("every lookup misses"));
    assert!(warnings(followed_by("[caches.c]\nkind = 'memory'")).contains("no rule uses this cache"));
    assert!(warnings(with_cache("kind = 'redis'\nurl = 'redis://:pw@cache'")).contains("without TLS"));

    let both = with_cache("kind = 'redis'\nurl = 'redis://cache'").replace("set $a", "put c[2]");
    assert_eq!(warnings(both.clone()), "");
    assert!(mistakes(&format!("delivery = 'exactly_once'\n{both}")).contains("both read and write"));
}
