//! The floor: a bare relay of a topic's bytes through loopback, with Weir's checksum, codec and scan kernels.
//!
//! It has no protocol, rules, tickets or commits, and keeps every second record where a job filters. It prints its CPU
//! time for each record, in nanoseconds.

use std::fs::File;
use std::hint::black_box;
use std::io::{self, Read};
use std::net::{TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use bytes::{Buf, Bytes, BytesMut};
use clap::Parser;
use rustix::pipe::{IoSliceRaw, SpliceFlags, splice, vmsplice};
use rustix::thread::{CpuSet, sched_setaffinity};
use rustix::time::{ClockId, clock_gettime};
use weir_dsl::json::{Paths, Scanner, Step};
use weir_kafka::batch::{Batch, Compressor, Decoder};

/// Large enough to make a system call cheap, and small enough to stay in cache.
const SLICE_BYTES: usize = 256 << 10;
/// A batch starts with its offset and the length of the rest.
const PREFIX_BYTES: usize = 12;

#[derive(Parser)]
struct Options {
    /// Open each batch, and send half of its records
    #[arg(long)]
    filter: bool,
    /// Validate each value, and find two members
    #[arg(long)]
    scan: bool,
    /// The CPU for the threads that stand in for the broker
    #[arg(long)]
    broker_cpu: usize,
    /// Kafka's log files
    segments: Vec<PathBuf>,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let mut broker_cpus = CpuSet::new();
    broker_cpus.set(options.broker_cpu);
    let ((source, mut input), (output, target)) = (loopback()?, loopback()?);
    let segments = options.segments.clone();
    let feeder = thread::spawn(move || {
        sched_setaffinity(None, &broker_cpus)?;
        segments.iter().try_for_each(|segment| send_file(&File::open(segment)?, &source))
    });
    thread::spawn(move || {
        sched_setaffinity(None, &broker_cpus)?;
        io::copy(&mut io::BufReader::with_capacity(SLICE_BYTES, target), &mut io::sink())
    });

    let start = thread_time()?;
    let records = relay(&options, &mut input, &output)?;
    let time = thread_time()? - start;
    feeder.join().expect("the feeder panicked")?;
    ensure!(records > 0, "the log files are empty");
    println!("{}", time.as_nanos() as f64 / records as f64);
    Ok(())
}

fn relay(options: &Options, input: &mut TcpStream, output: &TcpStream) -> Result<u64> {
    let pipe = rustix::pipe::pipe()?;
    rustix::pipe::fcntl_setpipe_size(&pipe.1, 2 * SLICE_BYTES)?;
    let mut paths = Paths::default();
    let members = ["region", "total"].map(|name| paths.add(&[Step::Name(name.into())]));
    let mut scanner = Scanner::new(Arc::new(paths));
    let (mut decoder, mut compressor) = (Decoder::default(), Compressor::default());
    let (mut buffer, mut kept, mut records) = (Vec::new(), Vec::new(), 0);
    while let length @ 1.. = read_batches(input, &mut buffer)? {
        let whole = Bytes::from(buffer);
        let mut slice = whole.slice(..length);
        while let Some(batch) = Batch::take(&mut slice)? {
            records += u64::from(batch.header.record_count);
            if !options.filter {
                continue;
            }
            decoder.for_each(&batch, |record| {
                if let Some(value) = record.value.filter(|_| options.scan) {
                    scanner.scan(value).expect("the harness writes valid JSON");
                    black_box(members.map(|member| scanner.document(value).get(member)));
                }
                if record.offset % 2 == 0 {
                    kept.extend_from_slice(record.body);
                }
            })?;
            if kept.len() >= SLICE_BYTES {
                let payload = compressor.compress(batch.header.codec, &kept);
                black_box(weir_kafka::batch::crc32c(payload));
                send_pages(payload, &pipe, output)?;
                kept.clear();
            }
        }
        if !options.filter {
            send_pages(&whole[..length], &pipe, output)?;
        }
        drop(slice);
        buffer = BytesMut::from(whole).into();
    }
    Ok(records)
}

/// Reads a slice's worth of whole batches to the start of `buffer`, and gives their length.
fn read_batches(input: &mut TcpStream, buffer: &mut Vec<u8>) -> io::Result<usize> {
    let mut length = 0;
    let mut prefix = [0; PREFIX_BYTES];
    while length < SLICE_BYTES {
        match input.read_exact(&mut prefix) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => break,
            outcome => outcome?,
        }
        let end = length + PREFIX_BYTES + (&prefix[8..]).get_u32() as usize;
        buffer.resize(end.max(buffer.len()), 0);
        buffer[length..length + PREFIX_BYTES].copy_from_slice(&prefix);
        input.read_exact(&mut buffer[length + PREFIX_BYTES..end])?;
        length = end;
    }
    Ok(length)
}

/// Sends without a copy, as Weir does. Nobody looks at what arrives, so the bytes may change on their way.
#[expect(unsafe_code, reason = "`vmsplice` has no safe wrapper")]
fn send_pages(mut bytes: &[u8], (exit, entry): &(OwnedFd, OwnedFd), socket: &TcpStream) -> io::Result<()> {
    while !bytes.is_empty() {
        // SAFETY: given a pipe's write end, the call only reads the slice.
        let mut held = unsafe { vmsplice(entry, &[IoSliceRaw::from_slice(bytes)], SpliceFlags::empty())? };
        bytes.advance(held);
        while held > 0 {
            held -= splice(exit, None, socket, None, held, SpliceFlags::empty())?;
        }
    }
    Ok(())
}

/// Sends without a copy, as a broker does.
fn send_file(file: &File, socket: &TcpStream) -> io::Result<()> {
    while rustix::fs::sendfile(socket, file, None, 1 << 30)? > 0 {}
    Ok(())
}

fn loopback() -> io::Result<(TcpStream, TcpStream)> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    Ok((TcpStream::connect(listener.local_addr()?)?, listener.accept()?.0))
}

fn thread_time() -> Result<Duration> {
    Ok(clock_gettime(ClockId::ThreadCPUTime).try_into()?)
}
