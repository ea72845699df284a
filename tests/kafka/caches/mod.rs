//! `lookup` and `put`, on each kind of cache.

mod memory;
mod redis;
mod topic;

use weir_tests::{Config, Record, Weir};

use crate::operations::{get, metric};

const ENRICH: &str = "set $tier = lookup('customers', $n).tier";
/// Sends the first record of each key.
const DEDUPLICATE: &str = "drop when lookup('seen', key) != null\nput seen[key] = $n";

/// A numbered record as [`ENRICH`] leaves it.
fn enriched(record: &Record, tier: &str) -> Record {
    record.clone().with_value(format!(r#"{},"tier":"{tier}"}}"#, record.text().strip_suffix('}').unwrap()))
}

fn impatient(config: &Config) -> Config {
    config.with("retry = { attempts = 3, max_backoff = '100ms' }")
}

#[track_caller]
fn until_metric(weir: &mut Weir, name: &str, expected: u32) {
    let address = weir.http_address();
    weir.until(&format!("{name} to be {expected}"), || metric(&address, name, "") == f64::from(expected));
}

/// Waits until `/ready` names the route and the cache.
#[track_caller]
fn until_outage(weir: &mut Weir, cache: &str) {
    let address = weir.http_address();
    weir.until("the outage to show", || {
        let (status, body) = get(&address, "/ready");
        status == 503 && body.contains("route \"main\"") && body.contains(&format!("cache {cache:?}"))
    });
    assert_eq!(get(&address, "/health").0, 200);
}
