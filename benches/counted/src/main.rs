//! Prints, per 1,000 operations, what each threaded workload costs in atomic read-modify-writes and
//! in writes to cache lines that other threads write too. The counts need no more than one core.

use comfy_table::{Table, presets::ASCII_MARKDOWN};
use counted_granule::Box;
use granule_workloads::{self as workloads, Budget, Demand, Job, Pool, WORKLOADS};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const THREADS: [usize; 6] = [2, 4, 8, 16, 32, 64];
const COUNTS: [&str; 3] = ["read-modify-writes", "writes to shared lines", "lines taken over"];

static OPERATIONS: AtomicU64 = AtomicU64::new(0);

type Object = [u64; 5];

/// Boxes, and how many of them this pool has made.
struct Boxes(u64);

impl Pool for Boxes {
    type Object = Object;
    type Handle = Box<Object>;

    fn open(demand: Demand) -> Vec<Self> {
        (0..demand.threads).map(|_| Boxes(0)).collect()
    }

    fn make(&mut self, object: Object) -> Box<Object> {
        self.0 += 1;
        Box::new(object)
    }

    fn free(
        &mut self,
        mut handle: Box<Object>,
        last_use: impl FnOnce(&mut Self, &mut Object) -> u64,
    ) -> u64 {
        last_use(self, &mut handle)
    }
}

impl Drop for Boxes {
    fn drop(&mut self) {
        OPERATIONS.fetch_add(self.0, Relaxed);
    }
}

fn main() {
    let mut table = Table::new();
    let threads = THREADS.map(|threads| format!("{threads} threads"));
    table
        .load_style(ASCII_MARKDOWN)
        .set_header(["workload".into(), "per 1,000 operations".into()].into_iter().chain(threads));
    for workload in WORKLOADS.into_iter().filter(|workload| workload.is_threaded()) {
        let runs = THREADS.map(|threads| {
            counted_granule::trim();
            counted_atomics::take_counts();
            let budget =
                Budget::Objects(if workload.name == "fan-out" { 1 << 22 } else { 1 << 18 });
            workloads::run::<Boxes>(&Job { workload, threads, bytes: size_of::<Object>(), budget });
            let thousands = OPERATIONS.swap(0, Relaxed) as f64 / 1000.0;
            counted_atomics::take_counts().map(|count| count as f64 / thousands)
        });
        for (i, count) in COUNTS.into_iter().enumerate() {
            let cells = runs.map(|run| format!("{:.1}", run[i]));
            table.add_row([workload.name.into(), count.into()].into_iter().chain(cells));
        }
    }
    println!("{table}");
}
