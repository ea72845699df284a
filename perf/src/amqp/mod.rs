//! `cargo perf --amqp`: the AMQP listener beside a hand-written bridge. docs/PERFORMANCE.md gives the method.

mod client;

use std::fs;
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use local_kafka::Port;
use weir_amqp::terminus::Source;

use crate::broker::{Broker, TIMEOUT, Topics};
use crate::contender::Contender;
use crate::process::{self, Cpus, Process};
use crate::{Options, build};
use client::Client;

const PARTITIONS: usize = 4;
const IDLE_CONNECTIONS: u32 = 50;
const IDLE_LINKS_EACH: u32 = 100;
const IDLE_TIME: Duration = Duration::from_secs(5);

struct Bench<'a> {
    options: &'a Options,
    cpus: Cpus,
    broker: Broker,
    port: Port,
}

pub fn run(options: &Options) -> Result<()> {
    let weir = options.weir.clone().map_or_else(|| build::build(Contender::Weir), Ok)?;
    let bridge = options.bridge.clone().map_or_else(build::amqp_bridge, Ok)?;
    let cpus = Cpus::choose()?;
    process::pin(&[cpus.broker])?;
    let bench = Bench { options, cpus, broker: Broker::start(&[], &options.out)?, port: Port::free()? };
    let mut bridge = Command::new(bridge);
    bridge.arg(bench.port.address()).arg(bench.broker.address());
    let (contenders, mut rates) =
        ([("Weir", bench.weir(&weir)?), ("fe2o3-amqp and rdkafka", bridge)], [const { Vec::new() }; 2]);
    for round in 0..options.runs {
        for (index, (name, command)) in contenders.iter().enumerate() {
            let [sent, received] = bench.both_ways(command, &format!("run{round}-{index}"))?;
            eprintln!("{name:<24} {sent:>9.0} in and {received:>9.0} out for each CPU-second");
            rates[index].push([sent, received]);
        }
    }
    println!("| Messages for each CPU-second | To Kafka | From Kafka |\n|---|--:|--:|");
    for ((name, _), runs) in contenders.iter().zip(&mut rates) {
        let [sent, received] = [0, 1].map(|way| {
            runs.sort_by(|left, right| left[way].total_cmp(&right[way]));
            runs[runs.len() / 2][way]
        });
        println!("| {name} | {sent:.0} | {received:.0} |");
    }
    bench.idle_links(&contenders[0].1)
}

impl Bench<'_> {
    fn weir(&self, program: &Path) -> Result<Command> {
        let (file, brokers) = (self.options.out.join("amqp.toml"), self.broker.address());
        let listener =
            format!("listen = {:?}\nanonymous = true\naddresses = [{{ address = '*' }}]", self.port.address());
        fs::write(
            &file,
            format!("name = 'amqp'\nclusters.main.brokers = {brokers:?}\n[listeners.amqp]\n{listener}\n"),
        )?;
        let mut weir = Command::new(program);
        weir.arg("run").arg(file);
        Ok(weir)
    }

    fn start(&self, command: &Command, topic: &str) -> Result<(Process, Topics)> {
        let topics = Topics { names: vec![topic.into()], partitions: PARTITIONS };
        self.broker.create(&topics, &[])?;
        let mut process = Process::spawn(command, &[self.cpus.contender], &self.options.out.join("amqp.log"))?;
        let deadline = Instant::now() + TIMEOUT;
        while TcpStream::connect(self.port.address()).is_err() {
            process.ensure_running()?;
            ensure!(Instant::now() < deadline, "it did not listen");
            sleep(Duration::from_millis(20));
        }
        Ok((process, topics))
    }

    /// Messages for each CPU-second after the first tenth: to Kafka, and from it.
    fn both_ways(&self, command: &Command, topic: &str) -> Result<[f64; 2]> {
        let ((process, topics), count) = (self.start(command, topic)?, self.options.records);
        let mut rates = [0.0; 2];
        for (rate, is_sending) in rates.iter_mut().zip([true, false]) {
            let (mut client, mut start) = (Client::connect(&self.port.address(), topic)?, (0, Ok(Duration::ZERO)));
            let warm = |done| start = (done, process.cpu_time(false));
            if is_sending {
                client.send(topic, count, warm)?
            } else {
                client.receive(topic, count, warm)?
            }
            *rate = f64::from(count - start.0) / (process.cpu_time(false)? - start.1?).as_secs_f64();
            ensure!(self.broker.record_count(&topics)? == count as usize, "Kafka has not one record for each message");
        }
        self.broker.delete(&topics).map(|()| rates)
    }

    fn idle_links(&self, weir: &Command) -> Result<()> {
        let (process, _) = self.start(weir, "idle")?;
        let attach = |number: u32| {
            let mut client = Client::connect(&self.port.address(), &format!("idle{number}"))?;
            client.attach("idle", Some(Source::default()), IDLE_LINKS_EACH)?;
            (0..IDLE_LINKS_EACH).try_for_each(|handle| client.give_credit(handle, 0)).map(|()| client)
        };
        let _clients = (0..IDLE_CONNECTIONS).map(attach).collect::<Result<Vec<_>>>()?;
        let before = process.cpu_time(false)?;
        sleep(IDLE_TIME);
        let percent = (process.cpu_time(false)? - before).div_duration_f64(IDLE_TIME) * 100.0;
        let (links, mebibytes) = (IDLE_CONNECTIONS * IDLE_LINKS_EACH, process.peak_bytes().unwrap_or(0) >> 20);
        println!(
            "\n{links} idle receivers with credit: {mebibytes} MiB resident at most, and {percent:.1}% of a core."
        );
        Ok(())
    }
}
