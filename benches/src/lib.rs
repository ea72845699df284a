//! What the benchmarks share: streams of generated orders, and a way to time a kernel on them.

mod orders;

use std::hint::black_box;
use std::time::Duration;

use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, Criterion, Throughput};
pub use orders::{Shape, orders};
use rustix::time::{ClockId, clock_gettime};

/// The sizes of record that every benchmark covers.
pub const SIZES: [(&str, usize); 3] = [("200B", 200), ("1KB", 1000), ("100KB", 100_000)];

/// Short runs, since there are many benchmarks and each takes well under a millisecond.
pub fn criterion() -> Criterion {
    Criterion::default()
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1))
        .sample_size(30)
}

/// Times `kernel` on one record after another, by this thread's CPU time so that other processes matter little.
pub fn time_each<T>(
    group: &mut BenchmarkGroup<WallTime>,
    name: &str,
    records: &[Vec<u8>],
    mut kernel: impl FnMut(&[u8]) -> T,
) {
    let bytes: usize = records.iter().map(Vec::len).sum();
    group.throughput(Throughput::BytesDecimal((bytes / records.len()) as u64));
    let mut stream = records.iter().cycle();
    group.bench_function(name, |bencher| {
        bencher.iter_custom(|count| {
            let start = thread_time();
            for record in stream.by_ref().take(count as usize) {
                black_box(kernel(black_box(record)));
            }
            thread_time() - start
        });
    });
}

fn thread_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().expect("CPU time is not negative")
}
