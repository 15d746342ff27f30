//! The speed workloads under criterion. Each allocator runs in its own worker process, as that
//! process's global allocator; cargo builds the workers with this benchmark's profile.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use criterion::{Criterion, SamplingMode, Throughput};
use granule_benches::worker::{ALLOCATORS, Worker};
use granule_workloads::{Sizes, WORKLOADS};

/// Operations in one of criterion's iterations.
const OPERATIONS: u64 = 1 << 16;
/// The size of a typed object. The peers round to 16, and this wastes nothing on any of them.
const BYTES: usize = 48;

fn workloads(criterion: &mut Criterion) {
    let folder = Path::new(env!("CARGO_BIN_EXE_worker-granule"));
    for workload in WORKLOADS {
        let global = granule_workloads::global(workload.sizes);
        let mut entrants = Vec::from(ALLOCATORS.map(|name| (name, name, global)));
        if workload.sizes == Sizes::Typed {
            entrants.extend(["box", "ring"].map(|name| (name, "granule", name)));
            entrants.push(("limit", "pools", "limit"));
        }

        let mut group = criterion.benchmark_group(workload.name);
        group.throughput(Throughput::Elements(OPERATIONS));
        group.sampling_mode(SamplingMode::Flat);
        for (name, binary, via) in entrants {
            let path = folder.with_file_name(format!("worker-{binary}"));
            let mut worker = Worker::spawn(&mut Command::new(path)).expect("cargo built it");
            let request = format!("{} --via {via} --bytes {BYTES}", workload.name);
            group.bench_function(name, |bencher| {
                bencher.iter_custom(|iterations| {
                    // A worker finishes its last step, so scale its time to what was asked for.
                    let operations = iterations * OPERATIONS;
                    let answer = worker.ask(&format!("{request} --objects {operations}"));
                    let nanos = answer.expect("the worker lives")[0];
                    Duration::from_secs_f64(nanos * operations as f64 / 1e9)
                });
            });
        }
        group.finish();
    }
}

fn main() {
    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(1))
        .configure_from_args();
    workloads(&mut criterion);
    criterion.final_summary();
}
