//! Runs granule through changing loads, and fails on a corrupt object, creeping memory or a leak.
//!
//! `cargo run --release --example soak -- 600` runs it for ten minutes.
//!
//! A cycle is a series of phases. In each, new threads swap batches of stamped objects with a
//! shared table, so objects die on other threads and in later phases, while another thread trims.
//! Some phases thin batches out, which leaves survivors beside purged pages. Throughout, a few
//! threads sleep and wake, and every so often there is a lull in which only upkeep purges.
//! Between phases, the whole heap is checked against granule's accounting equations.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Barrier, Mutex, RwLock};
use std::time::{Duration, Instant};
use std::{env, hint, mem, thread};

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
/// Cycles differ by about that much by chance, so it takes this many to tell such creep from noise.
/// A shorter run allows more, as the error of a median does.
const CREEP_CYCLES: usize = 200;
/// Threads that live for the whole run, and are mostly asleep.
const SLEEPERS: usize = 4;
/// One cycle in this many begins with a lull.
const LULL_EVERY: usize = 20;
/// Long enough for upkeep to purge what was free when it began.
const LULL: Duration = Duration::from_millis(1500);
/// What may stay committed once everything is freed: segment headers and heap records.
const LEFT_MIB: f64 = 2.0;

/// A sleeper holds this for reading whenever it is awake.
static AWAKE: RwLock<()> = RwLock::new(());

struct Phase {
    threads: usize,
    /// The largest object, in 8-byte words.
    words: usize,
    /// How many of the table's cells are in use. The fewer, the shorter an object's life.
    cells: usize,
    /// Whether `trim` runs alongside.
    trims: bool,
    /// Whether each swap also thins out a batch in the table.
    thins: bool,
}

#[rustfmt::skip]
const PHASES: [Phase; 9] = [
    Phase { threads:  4, words:         8, cells: CELLS, trims: false, thins: false },
    Phase { threads: 12, words:         8, cells:    16, trims:  true, thins: false },
    Phase { threads:  2, words:       128, cells: CELLS, trims:  true, thins: false },
    Phase { threads: 64, words:      4096, cells:   128, trims: false, thins: false },
    Phase { threads:  3, words: 64 * 1024, cells:    64, trims:  true, thins: false },
    Phase { threads:  4, words:        64, cells: CELLS, trims:  true, thins:  true },
    Phase { threads:  4, words:      2048, cells: CELLS, trims:  true, thins:  true },
    Phase { threads:  1, words:         3, cells: CELLS, trims: false, thins: false },
    Phase { threads:  8, words:         8, cells: CELLS, trims:  true, thins: false },
];

/// Soaks granule.
#[derive(Parser)]
struct Arguments {
    /// How long to run. A few cycles run in any case.
    #[arg(default_value_t = 10)]
    seconds: u64,
}

/// Objects whose every word is the batch's stamp plus the object's index. Freed ones are empty.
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
            let word = stamp + objects.len() as u64;
            let object = if rng.u8(..16) == 0 {
                let mut zeroed = hint::black_box(vec![0; words]);
                assert!(zeroed.iter().all(|&word| word == 0), "not zero at {:p}", &zeroed[0]);
                zeroed.fill(word);
                zeroed
            } else {
                vec![word; words]
            };
            objects.push(object.into());
            bytes += 8 * words;
        }
        Self { stamp, objects }
    }

    /// Frees most of the objects, and allocates nothing.
    fn thin(&mut self, rng: &mut Rng) {
        self.check();
        let one_in = self.objects.len().max(4);
        let freed = self.objects.iter_mut().filter(|_| rng.usize(..one_in) != 0);
        freed.for_each(|object| *object = Box::default());
    }

    fn check(&self) {
        for (object, stamp) in self.objects.iter().zip(self.stamp..) {
            assert!(object.iter().all(|&word| word == stamp), "bad stamp at {:p}", *object);
        }
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        self.check();
    }
}

fn run(phase: &Phase, table: &[Mutex<Batch>], rng: &mut Rng) {
    let work = |mut rng: Rng| {
        for _ in 0..BATCHES_PER_PHASE / phase.threads {
            let made = Batch::new(&mut rng, phase.words);
            let got = mem::replace(&mut *table[rng.usize(..phase.cells)].lock().unwrap(), made);
            drop(got);
            if phase.thins {
                table[rng.usize(..phase.cells)].lock().unwrap().thin(&mut rng);
            }
        }
    };
    thread::scope(|scope| {
        let rngs = (0..phase.threads).map(|_| rng.fork());
        let workers = Vec::from_iter(rngs.map(|rng| scope.spawn(move || work(rng))));
        while phase.trims && !workers.iter().all(|worker| worker.is_finished()) {
            granule::trim();
            thread::sleep(Duration::from_millis(5));
        }
        // The end of the scope would not wait for them to give up their heaps.
        workers.into_iter().for_each(|worker| worker.join().unwrap());
    });
}

/// Checks the accounting equations. No thread but the caller and the sleepers may be running.
fn audit() {
    // The options may have started a background thread.
    if env::var_os("GRANULE_OPTIONS").is_none() {
        let _all_asleep = AWAKE.write().unwrap();
        // SAFETY: the lock keeps the sleepers out of granule, and every other thread has been joined.
        assert_eq!(unsafe { granule::audit() }, Ok(()));
    }
}

/// Holds objects while it sleeps, for long enough that others take what its heap has at hand.
fn sleep_and_wake(mut rng: Rng, started: &Barrier, stop: &AtomicBool) {
    let mut awake = AWAKE.read().unwrap();
    started.wait();
    while !stop.load(Relaxed) {
        let held = [8, 128, 8192].map(|words| Batch::new(&mut rng, words));
        // Medium buffers that were just freed stay with the heap. The rare one is large or huge.
        let words = if rng.u8(..32) == 0 { 2 << 20 } else { 2048 };
        drop(Batch::new(&mut rng, words));
        drop(awake);
        thread::sleep(Duration::from_millis(1 << rng.u8(..11)));
        awake = AWAKE.read().unwrap();
        drop(held);
    }
}

/// A thread that only frees thins out the whole table, and then this one allocates very little.
fn lull(table: &[Mutex<Batch>], rng: &mut Rng) {
    let thin_all = || table.iter().for_each(|cell| cell.lock().unwrap().thin(rng));
    thread::scope(|scope| scope.spawn(thin_all).join().unwrap());
    let start = Instant::now();
    while start.elapsed() < LULL {
        drop(hint::black_box(Box::new(start)));
        thread::sleep(Duration::from_millis(10));
    }
}

fn resident_mib() -> f64 {
    memory_stats::memory_stats().expect("a supported platform").physical_mem as f64 / MIB
}

fn median(figures: &mut [f64]) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

/// Runs cycles for `duration`, and returns the resident MiB after each.
fn cycles(duration: Duration) -> Vec<f64> {
    let table = Vec::from_iter((0..CELLS).map(|_| Mutex::default()));
    let (start, mut rng, mut history) = (Instant::now(), Rng::with_seed(0), Vec::new());
    println!("cycle  seconds  resident MiB  after a trim  committed MiB");
    while start.elapsed() < duration || history.len() < WARM_UP + 4 {
        if history.len() % LULL_EVERY == WARM_UP {
            lull(&table, &mut rng);
        }
        for phase in &PHASES {
            run(phase, &table, &mut rng);
            audit();
        }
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
    history
}

fn main() {
    static STARTED: Barrier = Barrier::new(SLEEPERS + 1);
    static STOP: AtomicBool = AtomicBool::new(false);
    let duration = Duration::from_secs(Arguments::parse().seconds);
    let sleeper =
        |seed| thread::spawn(move || sleep_and_wake(Rng::with_seed(seed as u64), &STARTED, &STOP));
    let sleepers = Vec::from_iter((1..=SLEEPERS).map(sleeper));
    STARTED.wait();
    let mut history = cycles(duration);
    STOP.store(true, Relaxed);
    sleepers.into_iter().for_each(|sleeper| sleeper.join().unwrap());

    let settled = &mut history[WARM_UP..];
    let (count, quarter) = (settled.len(), settled.len().div_ceil(4));
    let (early, late) = (median(&mut settled[..quarter]), median(&mut settled[count - quarter..]));
    println!("median after a trim: {early:.1} MiB in the first quarter, {late:.1} in the last");
    let allowed = CREEP_MIB * (CREEP_CYCLES as f64 / count as f64).sqrt().max(1.0);
    println!("over {count} cycles, it may rise by {allowed:.1}");
    assert!(late <= early + allowed, "resident memory crept");

    granule::trim();
    audit();
    let left = granule::stats().committed_bytes as f64 / MIB;
    println!("committed once all is freed: {left:.1} MiB");
    assert!(left <= LEFT_MIB, "memory was lost");
}
