//! Times Weir's collector while forwarders keep their windows full.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use local_kafka::Port;
use rdkafka::Message;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::Signal;
use uuid::Uuid;
use weir_forward::frame::{Envelope, Frame, Hello, Status, Txnr, VERSION};
use weir_forward::{FrameReader, typed};

use crate::broker::{Broker, TIMEOUT};
use crate::contender::Trial;
use crate::dataset::Dataset;
use crate::process::Process;
use crate::results::Run;
use crate::traffic;
use crate::workload::Job;

const TYPED_BATCH_RECORDS: usize = 100;
/// Encoding is slow in the harness's build, and a record that comes through a socket is in no cache however often it
/// has come before.
const DISTINCT_DOCUMENTS: usize = 1201;

#[derive(Clone, Copy, PartialEq)]
pub struct Feed {
    pub is_typed: bool,
    pub connections: usize,
    pub window: u32,
}

/// Every frame that the forwarders will send, made before the clock starts.
pub struct Script {
    is_typed: bool,
    frames: Vec<u8>,
    /// Where each frame begins, and the last ends.
    bounds: Vec<usize>,
    /// By record: whether the job keeps it.
    kept: Vec<bool>,
}

impl Script {
    pub fn new(dataset: &Dataset, job: Job, is_typed: bool) -> Result<Self> {
        let mut templates = Vec::new();
        for index in 0..DISTINCT_DOCUMENTS {
            let (id, mut record) = (Dataset::id(index), dataset.value(index, Job::Copy, &mut Vec::new()).to_vec());
            if is_typed {
                let (agent, created_ms) = (&format!("agent-{index}"), dataset.timestamp(index));
                let origin =
                    typed::Origin { agent, source_type: "shop", source_name: "orders", record_id: "r", created_ms };
                let fields = std::mem::take(&mut record);
                typed::write_record(&mut record, &origin, &fields)?;
            }
            let at =
                record.windows(id.len()).position(|window| window == id.as_bytes()).context("a record has no id")?;
            templates.push((record, at..at + id.len()));
        }
        let kept = (0..dataset.records).map(|index| dataset.target(index % DISTINCT_DOCUMENTS, job).is_some());
        let mut script = Self { is_typed, frames: Vec::new(), bounds: vec![0], kept: kept.collect() };
        let (size, mut body) = (if is_typed { TYPED_BATCH_RECORDS } else { 1 }, Vec::new());
        for first in (0..dataset.records).step_by(size) {
            let (indexes, id) = (first..dataset.records.min(first + size), Uuid::from_u128(fastrand::u128(..)));
            body.clear();
            if is_typed {
                typed::write_batch_head(&mut body, id, dataset.timestamp(first), indexes.len() as u32);
            }
            for index in indexes {
                let ((record, place), start) = (&templates[index % DISTINCT_DOCUMENTS], body.len());
                body.extend_from_slice(record);
                body[start..][place.clone()].copy_from_slice(Dataset::id(index).as_bytes());
            }
            let envelope = Envelope { is_typed, is_compressed: false, id, body: &body };
            Frame::Batch(envelope).encode(Txnr(script.bounds.len() as u32), &mut script.frames);
            script.bounds.push(script.frames.len());
        }
        Ok(script)
    }

    pub fn suits(&self, feed: Feed) -> bool {
        self.is_typed == feed.is_typed
    }
}

/// One connection, and its stretch of the script.
struct Sender {
    stream: TcpStream,
    reader: FrameReader,
    written: usize,
    /// As numbers of frames in the script.
    acknowledged: usize,
    end: usize,
}

impl Sender {
    fn unwritten<'a>(&self, script: &'a Script, window: u32) -> &'a [u8] {
        &script.frames[self.written..script.bounds[self.end.min(self.acknowledged + window as usize)]]
    }

    fn exchange(&mut self, script: &Script, window: u32, buffer: &mut [u8]) -> Result<()> {
        let or_nothing =
            |error: std::io::Error| if error.kind() == ErrorKind::WouldBlock { Ok(None) } else { Err(error) };
        if let Some(filled) = self.stream.read(buffer).map(Some).or_else(or_nothing)? {
            ensure!(filled > 0, "the collector hung up");
            let mut input = &buffer[..filled];
            while let Some((_, frame)) = self.reader.next(&mut input)? {
                if let Frame::Ack { status, .. } = frame {
                    ensure!(status == Status::COMMITTED, "a batch got status {}", status.0);
                    self.acknowledged += 1;
                }
            }
        }
        self.written += self.stream.write(self.unwritten(script, window)).map(Some).or_else(or_nothing)?.unwrap_or(0);
        Ok(())
    }
}

pub fn measure(broker: &Broker, script: &Script, feed: Feed, trial: &Trial) -> Result<Run> {
    let port = Port::free()?;
    let rule = if trial.workload.job == Job::Filter {
        "when = \"$Fields.region == 'eu' and $Fields.total >= 100\""
    } else {
        ""
    };
    let config = format!(
        "name = {:?}\nclusters.local.brokers = {:?}\nlisteners.forward = {{ listen = {:?}, window = {} }}\n\
         [[routes]]\ntopic = {:?}\n{rule}",
        trial.group,
        trial.brokers,
        port.address(),
        feed.window,
        trial.targets.names[0]
    );
    let mut weir = std::process::Command::new(trial.program);
    weir.arg("run").arg(trial.file("weir.toml", config)?);
    let mut process = Process::spawn(&weir, &trial.cpus, &trial.log())?;
    let mut senders = connect(&port, script, feed, &mut process)?;

    let (cpu_before, started, mut buffer) = (process.cpu_time(false)?, Instant::now(), vec![0; 64 << 10]);
    while !senders.is_empty() {
        let wants = |sender: &Sender| {
            if sender.unwritten(script, feed.window).is_empty() {
                PollFlags::IN
            } else {
                PollFlags::IN | PollFlags::OUT
            }
        };
        let mut sockets: Vec<_> = senders.iter().map(|sender| PollFd::new(&sender.stream, wants(sender))).collect();
        ensure!(poll(&mut sockets, Some(&Timespec::try_from(TIMEOUT)?))? > 0, "it stalled:\n{}", process.log_end());
        let ready: Vec<_> = sockets.iter().map(|socket| !socket.revents().is_empty()).collect();
        for (sender, _) in senders.iter_mut().zip(ready).filter(|(_, is_ready)| *is_ready) {
            sender.exchange(script, feed.window, &mut buffer)?;
        }
        senders.retain(|sender| sender.acknowledged < sender.end);
    }
    let (cpu_time, elapsed, peak_bytes) = (process.cpu_time(false)?, started.elapsed(), process.peak_bytes());
    process.stop(Signal::TERM)?;

    let (mut owed, records) = (script.kept.clone(), script.kept.len());
    traffic::for_each(broker, &trial.targets, |record| {
        let is_owed = record.payload().and_then(Dataset::index_of).and_then(|index| owed.get_mut(index));
        ensure!(is_owed.is_some_and(std::mem::take), "a record is repeated, or was never chosen");
        Ok(())
    })?;
    ensure!(!owed.contains(&true), "an acknowledged record is missing");
    Ok(Run {
        cpu_ns: (cpu_time - cpu_before).as_nanos() as f64 / records as f64,
        cpu_ns_with_start_up: Some(cpu_time.as_nanos() as f64 / records as f64),
        records_per_second: Some(records as f64 / elapsed.as_secs_f64()),
        peak_bytes,
        output_bytes: None,
        records,
        latency_us: None,
    })
}

fn connect(port: &Port, script: &Script, feed: Feed, process: &mut Process) -> Result<Vec<Sender>> {
    let deadline = Instant::now() + TIMEOUT;
    while TcpStream::connect(port.address()).is_err() {
        process.ensure_running()?;
        ensure!(Instant::now() < deadline, "it does not listen:\n{}", process.log_end());
        sleep(Duration::from_millis(20));
    }
    let (window, known_schemas, mut hello) = (feed.window, Vec::new(), Vec::new());
    let offer = Hello {
        version: VERSION,
        resume_token: Uuid::nil(),
        catalog: "0",
        window,
        dedup_size: 0,
        compression: 0,
        known_schemas,
    };
    Frame::Hello(offer).encode(Txnr::FIRST, &mut hello);
    let share = |number: usize| (script.bounds.len() - 1) * number / feed.connections;
    let open = |number| {
        let mut stream = TcpStream::connect(port.address())?;
        stream.set_nodelay(true)?;
        stream.write_all(&hello)?;
        stream.peek(&mut [0])?;
        stream.set_nonblocking(true)?;
        let (first, end) = (share(number), share(number + 1));
        Ok(Sender {
            stream,
            reader: FrameReader::new(1 << 20),
            written: script.bounds[first],
            acknowledged: first,
            end,
        })
    };
    (0..feed.connections).filter(|&number| share(number) < share(number + 1)).map(open).collect()
}
