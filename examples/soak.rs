//! Runs granule through changing loads, and fails on a corrupt object, creeping memory or a leak.
//!
//! `cargo run --release --example soak -- 600` runs it for ten minutes.
//!
//! A cycle is a series of phases. In each, new threads swap batches of stamped objects with a
//! shared table, so objects die on other threads and in later phases, while another thread trims.

use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{mem, thread};

use clap::Parser;
use fastrand::Rng;

#[global_allocator]
static ALLOC: granule::Granule = granule::Granule::new();

const MIB: f64 = (1 << 20) as f64;
const CELLS: usize = 512;
const BATCH_BYTES: usize = 64 * 1024;
const BATCHES_PER_PHASE: usize = 1536;
/// Cycles that run before the memory figures count.
const WARM_UP: usize = 2;
/// How far the later cycles may exceed the earlier ones.
const CREEP_MIB: f64 = 4.0;
/// Cycles differ by about that much by chance, so it takes this many to tell creep from noise.
const CREEP_CYCLES: usize = 400;
/// What may stay committed once everything is freed: segment headers and heap records.
const LEFT_MIB: f64 = 2.0;

struct Phase {
    threads: usize,
    /// The largest object, in 8-byte words.
    words: usize,
    /// How many of the table's cells are in use. The fewer, the shorter an object's life.
    cells: usize,
    /// Whether `trim` runs alongside.
    trims: bool,
}

#[rustfmt::skip]
const PHASES: [Phase; 7] = [
    Phase { threads:  4, words:         8, cells: CELLS, trims: false },
    Phase { threads: 12, words:         8, cells:    16, trims: true },
    Phase { threads:  2, words:       128, cells: CELLS, trims: true },
    Phase { threads: 64, words:      4096, cells:   128, trims: false },
    Phase { threads:  3, words: 64 * 1024, cells:    64, trims: true },
    Phase { threads:  1, words:         3, cells: CELLS, trims: false },
    Phase { threads:  8, words:         8, cells: CELLS, trims: true },
];

/// Soaks granule.
#[derive(Parser)]
struct Arguments {
    /// How long to run. A few cycles run in any case.
    #[arg(default_value_t = 10)]
    seconds: u64,
}

/// Objects whose every word is the batch's stamp plus the object's index.
#[derive(Default)]
struct Batch {
    stamp: u64,
    objects: Vec<Box<[u64]>>,
}

impl Batch {
    fn new(rng: &mut Rng, most_words: usize) -> Self {
        let (stamp, mut objects, mut bytes) = (rng.u64(..1 << 63), Vec::new(), 0);
        while bytes < BATCH_BYTES {
            let words = rng.usize(2..=most_words);
            objects.push(vec![stamp + objects.len() as u64; words].into());
            bytes += 8 * words;
        }
        Self { stamp, objects }
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        for (object, stamp) in self.objects.iter().zip(self.stamp..) {
            assert!(object.iter().all(|&word| word == stamp), "bad stamp at {:p}", *object);
        }
    }
}

fn run(phase: &Phase, table: &[Mutex<Batch>], rng: &mut Rng) {
    let work = |mut rng: Rng| {
        for _ in 0..BATCHES_PER_PHASE / phase.threads {
            let made = Batch::new(&mut rng, phase.words);
            let got = mem::replace(&mut *table[rng.usize(..phase.cells)].lock().unwrap(), made);
            drop(got);
        }
    };
    thread::scope(|scope| {
        let rngs = (0..phase.threads).map(|_| rng.fork());
        let workers = Vec::from_iter(rngs.map(|rng| scope.spawn(move || work(rng))));
        while phase.trims && !workers.iter().all(|worker| worker.is_finished()) {
            granule::trim();
            thread::sleep(Duration::from_millis(5));
        }
    });
}

fn resident_mib() -> f64 {
    memory_stats::memory_stats().expect("a supported platform").physical_mem as f64 / MIB
}

fn median(figures: &mut [f64]) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

fn main() {
    let duration = Duration::from_secs(Arguments::parse().seconds);
    let table = Vec::from_iter((0..CELLS).map(|_| Mutex::default()));
    let (start, mut rng, mut history) = (Instant::now(), Rng::with_seed(0), Vec::new());
    println!("cycle  seconds  resident MiB  after a trim  committed MiB");
    while start.elapsed() < duration || history.len() < WARM_UP + 4 {
        PHASES.iter().for_each(|phase| run(phase, &table, &mut rng));
        // The table is still full, so the same amount is live at this point of every cycle.
        let untrimmed = resident_mib();
        granule::trim();
        let trimmed = resident_mib();
        history.push(trimmed);
        println!(
            "{:5} {:8.1} {untrimmed:13.1} {trimmed:13.1} {:14.1}",
            history.len(),
            start.elapsed().as_secs_f64(),
            granule::stats().committed_bytes as f64 / MIB,
        );
    }
    let settled = &mut history[WARM_UP..];
    let (count, quarter) = (settled.len(), settled.len().div_ceil(4));
    let (early, late) = (median(&mut settled[..quarter]), median(&mut settled[count - quarter..]));
    println!("median after a trim: {early:.1} MiB in the first quarter, {late:.1} in the last");
    if count < CREEP_CYCLES {
        println!("that is too few cycles to judge creep, which takes {CREEP_CYCLES}");
    } else {
        assert!(late <= early + CREEP_MIB, "resident memory crept");
    }

    drop(table);
    granule::trim();
    let left = granule::stats().committed_bytes as f64 / MIB;
    println!("committed once all is freed: {left:.1} MiB");
    assert!(left <= LEFT_MIB, "memory was lost");
}
