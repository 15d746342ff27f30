//! Scenarios with a steady load on many threads. An allocator that gives memory back too eagerly
//! purges the same pages, and faults them in again, for as long as the load lasts.

use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use std::{array, thread};

use super::chain::{Chain, spread_sizes};
use super::process::{Resident, bare_threads, page_faults};

const LARGEST: usize = 16 << 10;

/// MiB, and page faults in 10,000 jobs, once a pool of 200 workers has run for about 4 s. Each
/// sleeps for 20 to 60 ms between jobs. A job makes and frees 64 KiB, and replaces one of the 30
/// objects that its worker keeps.
pub fn idle_workers() -> [f64; 2] {
    const WORKERS: usize = 200;
    const WARM_UP_JOBS: usize = 100 * WORKERS;
    const JOBS: usize = 50 * WORKERS;
    let (all, next, done) = (Barrier::new(WORKERS + 1), AtomicUsize::new(0), AtomicUsize::new(0));
    let worker = || {
        all.wait(); // Every worker exists.
        all.wait(); // The gauge is running.
        let seed = next.fetch_add(1, Relaxed);
        let mut rng = fastrand::Rng::with_seed(!(seed as u64));
        let mut sizes = spread_sizes(16..=LARGEST, seed);
        let mut kept: [Chain; 30] = array::from_fn(|_| Chain::default());
        for place in (0..kept.len()).cycle() {
            thread::sleep(Duration::from_millis(rng.u64(20..=60)));
            kept[place] = sizes.by_ref().take(1).collect();
            drop(Chain::filled(64 << 10, &mut sizes));
            if done.fetch_add(1, Relaxed) >= WARM_UP_JOBS + JOBS {
                break;
            }
        }
        all.wait(); // The measurement is taken.
    };
    let wait_for = |jobs| {
        while done.load(Relaxed) < jobs {
            thread::sleep(Duration::from_millis(10));
        }
    };
    bare_threads::<WORKERS, _, _>(worker, || {
        all.wait();
        let resident = Resident::start();
        all.wait();
        wait_for(WARM_UP_JOBS);
        let faults = page_faults(|| wait_for(WARM_UP_JOBS + JOBS));
        let mib = resident.mib();
        all.wait();
        [mib, faults]
    })
}

/// Peak MiB, and page faults in 50 waves that follow ten others with no gap. Each of a wave's 64
/// threads makes 256 KiB, and frees it when all have done so.
pub fn busy_waves() -> [f64; 2] {
    const THREADS: usize = 64;
    let (all, next) = (Barrier::new(THREADS), AtomicUsize::new(0));
    // The C library keeps these stacks for the threads to come.
    bare_threads::<THREADS, _, _>(|| _ = all.wait(), || ());
    let resident = Resident::start();
    let thread = || {
        let seed = next.fetch_add(1, Relaxed) % THREADS;
        let _objects = Chain::filled(256 << 10, spread_sizes(16..=LARGEST, seed));
        all.wait();
    };
    let waves = |count| (0..count).for_each(|_| bare_threads::<THREADS, _, _>(thread, || ()));
    waves(10);
    let faults = page_faults(|| waves(50));
    [resident.peak_mib(), faults]
}
