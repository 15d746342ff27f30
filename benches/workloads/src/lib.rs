//! The speed workloads, each written once and generic over a [`Pool`].
//!
//! One operation is one allocation plus its free. In [`WORKLOADS`] every object is written when it
//! is made and read before it is freed, and a run panics unless what was read adds up to what was
//! written. [`AGED`] and [`SWEEP`] have blocks of other sizes, which they only write.
//!
//! # Sizes
//! Objects are 16 to 64 bytes in steps of 8, in one of two ways ([`Sizes`]). Either can drive any
//! workload but the trees, whose node is two children and 16 bytes of data.
//!
//! # Threads
//! If there is a core for each thread, each is pinned to one and waits by spinning. Otherwise none
//! is pinned, and they sleep.
//!
//! # Clocks
//! A run is timed by the wall clock, unless it takes turns on its core with other processes
//! ([`Budget::SharedCore`]). Then it is timed by the CPU time of its process.
//!
//! # Building
//! This crate depends on no allocator, so it is compiled once for all of them, and not again when
//! granule changes.

mod aged;
mod global;
mod handles;
mod lane;
mod local;
mod pool;
mod sweep;
mod team;
mod threaded;
mod trees;

use std::time::Duration;

use aged::Aged;
pub use aged::{AGED_BYTES, age_global_heap};
pub use global::{GLOBAL, global};
pub use handles::{Boxes, Raw, Source};
pub use pool::{Contender, Demand, Interface, LastUse, Object, Pool};
use sweep::Use;
pub use team::{cpu_time, pin_to_shared_core};

/// The object sizes in bytes, ordered so that any prefix is spread over the range.
pub const SIZES: [usize; 7] = [40, 16, 64, 24, 56, 32, 48];

/// The percentiles in [`Outcome::latencies`]. Any higher would measure timer interrupts.
pub const PERCENTILES: [f64; 5] = [50.0, 90.0, 99.0, 99.9, 99.99];

/// How a workload's objects get their sizes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sizes {
    /// A run uses one type, whose size the compiler knows, as with `Box<T>`. Every word is written.
    Typed,
    /// Each object draws its size at run time, as with `String`. Both ends are written.
    Mixed,
}

#[derive(Clone, Copy, Debug)]
enum Shape {
    Pair,
    Batch { len: usize, shuffled: bool },
    Churn { live: usize },
    HandOff,
    Mesh,
    FanOut,
    Larson,
    Trees,
    CacheScratch,
    Latency,
    Zeroed,
    Resized,
    Aged(Aged),
    Sweep(Use),
}

/// A named pattern of allocations and frees.
#[derive(Clone, Copy, Debug)]
pub struct Workload {
    /// Its name on command lines and in tables.
    pub name: &'static str,
    /// The sizes behind its headline figure: mixed where it stands for a heap of unrelated
    /// objects, typed where it stands for a stream of one kind of message.
    pub sizes: Sizes,
    shape: Shape,
}

/// The workloads that measure throughput of small objects on a fresh heap.
pub const WORKLOADS: [Workload; 13] = [
    Workload::typed("pair", Shape::Pair),
    Workload::batch("batch-64", 64, false),
    Workload::batch("batch-4096", 4096, false),
    Workload::mixed("churn-4Ki", Shape::Churn { live: 1 << 12 }),
    Workload::mixed("churn-1Mi", Shape::Churn { live: 1 << 20 }),
    Workload::batch("burst", 200_000, false),
    Workload::batch("burst-shuffled", 200_000, true),
    Workload::typed("hand-off", Shape::HandOff),
    Workload::mixed("mesh", Shape::Mesh),
    Workload::typed("fan-out", Shape::FanOut),
    Workload::mixed("larson", Shape::Larson),
    Workload::typed("trees", Shape::Trees),
    Workload::typed("cache-scratch", Shape::CacheScratch),
];

/// `batch-64` with mixed sizes, through the global allocator's other calls. In `zeroed` each object
/// comes from `alloc_zeroed`. In `realloc` it is made at one random size, and resized to another.
pub const CALLS: [Workload; 2] =
    [Workload::mixed("zeroed", Shape::Zeroed), Workload::mixed("realloc", Shape::Resized)];

/// The workload that times single operations. Any budget of time means 512 Ki samples a thread.
pub const LATENCY: Workload = Workload::typed("latency", Shape::Latency);

/// The workloads on an aged heap, named for their sessions, their largest block, and the sessions
/// that a request replaces beside making 100 temporaries.
///
/// The first run of each leaves its heap and its threads behind for the next.
pub const AGED: [Workload; 7] = [
    Workload::aged("aged-1M-64-5", 1 << 20, 64, 5, false),
    Workload::aged("aged-1M-64-30", 1 << 20, 64, 30, false),
    Workload::aged("aged-300K-512-5", 300 << 10, 512, 5, false),
    Workload::aged("aged-300K-1K-0", 300 << 10, 1024, 0, false),
    Workload::aged("aged-100K-4K-5", 100 << 10, 4096, 5, false),
    Workload::aged("aged-shared-1M-64-30", 1 << 20, 64, 30, true),
    Workload::aged("aged-shared-300K-512-5", 300 << 10, 512, 5, true),
];

/// The workloads on buffers of [`Job::bytes`], which may be any size.
pub const SWEEP: [Workload; 6] = [
    Workload::mixed("sweep-dropped", Shape::Sweep(Use::Dropped)),
    Workload::mixed("sweep-filled", Shape::Sweep(Use::Filled)),
    Workload::mixed("sweep-zeroed", Shape::Sweep(Use::Zeroed)),
    Workload::mixed("sweep-handed-off", Shape::Sweep(Use::HandedOff)),
    Workload::mixed("sweep-grown-vec", Shape::Sweep(Use::GrownVec)),
    Workload::mixed("sweep-grown-string", Shape::Sweep(Use::GrownString)),
];

impl Workload {
    const fn typed(name: &'static str, shape: Shape) -> Self {
        let sizes = Sizes::Typed;
        Self { name, sizes, shape }
    }

    const fn mixed(name: &'static str, shape: Shape) -> Self {
        let sizes = Sizes::Mixed;
        Self { name, sizes, shape }
    }

    const fn batch(name: &'static str, len: usize, shuffled: bool) -> Self {
        Self::typed(name, Shape::Batch { len, shuffled })
    }

    const fn aged(
        name: &'static str,
        sessions: usize,
        largest: usize,
        replaced: usize,
        shared: bool,
    ) -> Self {
        Self::mixed(name, Shape::Aged(Aged { sessions, largest, replaced, shared }))
    }

    /// Every workload.
    pub fn all() -> impl Iterator<Item = Self> {
        WORKLOADS.into_iter().chain(CALLS).chain([LATENCY]).chain(AGED).chain(SWEEP)
    }

    /// Whether its threads affect each other. The other workloads run one copy on each thread.
    pub fn is_threaded(&self) -> bool {
        match self.shape {
            Shape::Pair | Shape::Batch { .. } | Shape::Churn { .. } | Shape::Trees => false,
            Shape::Zeroed | Shape::Resized => false,
            Shape::Aged(aged) => aged.shared,
            Shape::Sweep(used) => used == Use::HandedOff,
            _ => true,
        }
    }

    /// Whether it is one of [`AGED`].
    pub fn is_aged(&self) -> bool {
        matches!(self.shape, Shape::Aged(_))
    }

    /// Whether it is one of [`SWEEP`] that writes to every page of its buffers.
    pub fn fills_buffers(&self) -> bool {
        matches!(self.shape, Shape::Sweep(used) if used.fills())
    }

    /// Whether it is one of [`SWEEP`] whose buffers grow to their size by doubling.
    pub fn grows_buffers(&self) -> bool {
        matches!(self.shape, Shape::Sweep(Use::GrownVec | Use::GrownString))
    }

    /// Whether [`Job::bytes`] may be this.
    pub fn accepts(&self, bytes: usize) -> bool {
        match self.shape {
            Shape::Sweep(_) => (1..=1 << 32).contains(&(bytes as u64)),
            _ => SIZES.contains(&bytes),
        }
    }
}

/// When the timed phase ends. A warm-up of a quarter as much comes first.
#[derive(Clone, Copy, Debug)]
pub enum Budget {
    /// After this long.
    Time(Duration),
    /// After this long by the wall clock, during which other processes run on the same core. The
    /// function is called after the warm-up, and returns when all of them are ready to start.
    SharedCore(Duration, fn()),
    /// After each thread that allocates has made at least this many objects.
    Objects(u64),
}

/// One run of a workload.
#[derive(Clone, Copy, Debug)]
pub struct Job {
    /// What to run.
    pub workload: Workload,
    /// On how many threads, at least one. All are new, and start before the timing does.
    pub threads: usize,
    /// The size of a typed object: one of [`SIZES`]. Or that of a sweep's buffers.
    pub bytes: usize,
    /// For how long.
    pub budget: Budget,
}

/// What a run measured.
#[derive(Debug)]
pub struct Outcome {
    /// The operations of all threads in the timed phase.
    pub operations: u64,
    /// From the first thread's start to the last one's finish; or CPU time, on a shared core.
    pub elapsed: Duration,
    /// For [`LATENCY`], nanoseconds at each of [`PERCENTILES`], including one read of the clock.
    pub latencies: Vec<u32>,
}

/// Runs `job` through pools of one type, whatever `job.bytes` says.
///
/// Returns `None` if the workload does not suit them. Trees and aged heaps need [`run_typed`].
pub fn run<P: Pool>(job: &Job) -> Option<Outcome> {
    Some(match job.workload.shape {
        Shape::Batch { len, shuffled } => local::batch::<P>(job, len, shuffled),
        Shape::HandOff => threaded::hand_off::<P>(job),
        Shape::Mesh => threaded::mesh::<P>(job),
        _ if P::BULK => return None,
        Shape::Pair => local::pair::<P>(job),
        Shape::Churn { live } => local::churn::<P>(job, live),
        Shape::FanOut => threaded::fan_out::<P>(job),
        Shape::Larson => threaded::larson::<P>(job),
        Shape::CacheScratch => threaded::cache_scratch::<P>(job),
        Shape::Latency => threaded::latency::<P>(job),
        Shape::Trees | Shape::Zeroed | Shape::Resized | Shape::Aged(_) | Shape::Sweep(_) => {
            return None;
        }
    })
}

/// Runs `job` on a type of `job.bytes` bytes. Returns `None` if the workload does not suit `I`.
pub fn run_typed<I: Interface>(job: &Job) -> Option<Outcome> {
    match (job.workload.shape, job.bytes) {
        (Shape::Trees, _) => trees::trees::<I>(job),
        (Shape::Aged(shape), _) => {
            Some(aged::run(job, shape, I::Pool::<[u64; AGED_BYTES / 8]>::open))
        }
        (_, 16) => run::<I::Pool<[u64; 2]>>(job),
        (_, 24) => run::<I::Pool<[u64; 3]>>(job),
        (_, 32) => run::<I::Pool<[u64; 4]>>(job),
        (_, 40) => run::<I::Pool<[u64; 5]>>(job),
        (_, 48) => run::<I::Pool<[u64; 6]>>(job),
        (_, 56) => run::<I::Pool<[u64; 7]>>(job),
        (_, 64) => run::<I::Pool<[u64; 8]>>(job),
        _ => None,
    }
}
