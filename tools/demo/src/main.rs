//! `cargo demo`: runs the engine on sample orders between two embedded clusters, and shows what went where.

mod cluster;
mod orders;

use std::io::Write;
use std::path::Path;

use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result};
use rdkafka::Message;
use rdkafka::message::{Headers, OwnedMessage};
use weir_engine::{Engine, Extent, Options};

use crate::cluster::Cluster;

const CONFIG: &str = include_str!("../../../config/examples/demo.toml");
const SOURCE: &str = "orders";
const REDACTED: &str = "orders.large-eu";
const DEAD_LETTERS: &str = "demo.dlq";
const SHOP_TOPICS: [&str; 3] = [SOURCE, "orders.express", DEAD_LETTERS];
const ANALYTICS_TOPICS: [&str; 3] = [REDACTED, "totals.eu", "totals.us"];

const HEADING: Style = AnsiColor::Cyan.on_default().bold();
const RECORDS_PER_BAR: usize = 25;

fn main() -> Result<()> {
    let out = &mut anstream::stdout();
    let (shop, analytics) = (Cluster::start(&SHOP_TOPICS)?, Cluster::start(&ANALYTICS_TOPICS)?);
    let mut pipeline = weir_config::parse(CONFIG, Path::new("."), &|_| None)?;
    for cluster in &mut pipeline.clusters {
        let embedded = if cluster.name == "shop" { &shop } else { &analytics };
        cluster.brokers = vec![embedded.broker()?];
    }

    heading(out, "The routes in config/examples/demo.toml")?;
    let routes = CONFIG.split("\n\n").filter(|table| table.starts_with("[[routes]]"));
    writeln!(out, "  {}", routes.collect::<Vec<_>>().join("\n\n").replace('\n', "\n  "))?;

    let orders = orders::sample();
    heading(out, &format!("Running them on {} orders, between two embedded Kafka clusters", orders.len()))?;
    shop.write(SOURCE, &orders)?;
    Engine::start_with(pipeline, Options { extent: Extent::UntilEnd, ..Options::default() })?.wait()?;
    for (name, cluster, topics) in [("shop", &shop, SHOP_TOPICS), ("analytics", &analytics, ANALYTICS_TOPICS)] {
        for topic in topics {
            let count = cluster.read(topic)?.len();
            writeln!(out, "  {name:<10} {topic:<16} {count:>4} {}", "■".repeat(count.div_ceil(RECORDS_PER_BAR)))?;
        }
    }

    heading(out, &format!("One order before and after {REDACTED}: what no rule names keeps its bytes"))?;
    let after = first(&analytics, REDACTED)?;
    let before = orders.iter().find(|order| after.key() == Some(order.key.as_bytes())).context("a key changed")?;
    writeln!(out, "  before  {}\n  after   {}", before.value, text(after.payload()))?;

    heading(
        out,
        &format!("One order was cut short: it went to {DEAD_LETTERS}, once for each route that had to read it"),
    )?;
    let letter = first(&shop, DEAD_LETTERS)?;
    writeln!(out, "  {:<22} {}", "value", text(letter.payload()))?;
    for header in letter.headers().into_iter().flat_map(Headers::iter) {
        writeln!(out, "  {:<22} {}", header.key, text(header.value))?;
    }

    heading(out, "Next")?;
    writeln!(out, "  cargo install --path tools/cli\n  weir init > pipeline.toml\n  weir run pipeline.toml")?;
    Ok(())
}

fn heading(out: &mut impl Write, title: &str) -> Result<()> {
    Ok(writeln!(out, "\n{HEADING}{title}{HEADING:#}\n")?)
}

fn first(cluster: &Cluster, topic: &str) -> Result<OwnedMessage> {
    cluster.read(topic)?.into_iter().next().with_context(|| format!("{topic} is empty"))
}

fn text(bytes: Option<&[u8]>) -> String {
    String::from_utf8_lossy(bytes.unwrap_or_default()).into_owned()
}
