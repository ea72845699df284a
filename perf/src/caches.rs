//! What the lookup workloads find in their caches: an entry for each customer of the dataset.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use local_kafka::Port;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use crate::broker::{Broker, TIMEOUT, Topics};
use crate::contender::Trial;
use crate::dataset::Dataset;
use crate::process::Process;

const ENTRY: &str = r#"{"name":"Example Trading Ltd","country":"NO","tier":"gold","since":2019}"#;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Memory,
    Topic,
    Redis,
    RedisBehindMemory,
}

/// The server that a trial's cache is in, which ends when this is dropped.
pub struct Backend {
    _redis: Option<(Process, Port)>,
}

/// Fills the cache's topic, or starts and fills a Redis on the broker's CPU, and tells `trial` where that is.
pub fn fill(kind: Kind, broker: &Broker, dataset: &Dataset, trial: &mut Trial, cpu: usize) -> Result<Backend> {
    match kind {
        Kind::Memory => {}
        Kind::Topic => fill_topic(broker, dataset, &format!("{}.customers", trial.group))?,
        Kind::Redis | Kind::RedisBehindMemory => return start_redis(dataset, trial, cpu),
    }
    Ok(Backend { _redis: None })
}

fn fill_topic(broker: &Broker, dataset: &Dataset, topic: &str) -> Result<()> {
    broker.create(&Topics { names: vec![topic.to_owned()], partitions: 1 }, &[("cleanup.policy", "compact")])?;
    let producer: BaseProducer = broker.client_config().create()?;
    for customer in dataset.customers() {
        producer.send(BaseRecord::to(topic).key(customer).payload(ENTRY)).map_err(|(error, _)| error)?;
    }
    Ok(producer.flush(TIMEOUT)?)
}

fn start_redis(dataset: &Dataset, trial: &mut Trial, cpu: usize) -> Result<Backend> {
    let (port, commands) = (Port::free()?, trial.directory.join("redis-commands"));
    let number = port.number().to_string();
    let mut server = Command::new("redis-server");
    server.args(["--bind", "127.0.0.1", "--save", "", "--port", &number]);
    let mut process = Process::spawn(&server, &[cpu], &trial.directory.join("redis.log"))?;
    let mut file = BufWriter::new(File::create(&commands)?);
    dataset.customers().try_for_each(|customer| write!(file, "SET customers:{customer} '{ENTRY}'\r\n"))?;
    file.flush()?;
    let (mut client, deadline) = (Command::new("redis-cli"), Instant::now() + TIMEOUT);
    client.args(["-h", "127.0.0.1", "-p", &number, "--pipe"]);
    while !client.stdin(File::open(&commands)?).output().context("it needs redis-cli")?.status.success() {
        process.ensure_running()?;
        ensure!(Instant::now() < deadline, "Redis could not be filled");
        sleep(Duration::from_millis(50));
    }
    trial.redis = Some(port.address());
    Ok(Backend { _redis: Some((process, port)) })
}

/// The cache's table, and the start of a `when` that looks up every record's customer. A miss would lose a record, which
/// fails the run.
pub fn config(kind: Kind, trial: &Trial) -> (String, &'static str) {
    const LOOKUP: &str = "lookup('customers', $customer.id).tier == 'gold' and ";
    let redis = || format!("kind = \"redis\"\nurl = \"redis://{}\"\n", trial.redis.as_deref().unwrap_or("${REDIS}"));
    let (keys, condition) = match kind {
        Kind::Topic => (format!("kind = \"topic\"\ntopic = \"{}.customers\"\n", trial.group), LOOKUP),
        Kind::Redis => (redis(), LOOKUP),
        Kind::RedisBehindMemory => (redis() + "memory = {}\n", LOOKUP),
        // Only rules fill memory, so the lookup is in a route of its own, which puts what is missing.
        Kind::Memory => {
            let route = format!(
                "[[routes]]\nname = \"fill\"\ntopic = {:?}\nwhen = \"lookup('customers', $customer.id).tier != 'gold'\"\n\
                 transform = 'put customers[$customer.id] = {ENTRY}; drop'\n",
                trial.targets.names[0]
            );
            (format!("kind = \"memory\"\n\n{route}"), "")
        }
    };
    (format!("\n[caches.customers]\n{keys}"), condition)
}
