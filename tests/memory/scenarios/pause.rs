//! The worst pause: the most CPU time that any thread has spent on one *step*.
//!
//! A step is one short request, or a stretch of calls to the allocator with the writing of their
//! objects. A clock read around every call would cost more than the calls themselves.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

/// A stretch ends after this many objects or bytes, which take some tens of microseconds.
const STRETCH_OBJECTS: usize = 256;
const STRETCH_BYTES: usize = 64 << 10;

static CLOCK: OnceLock<fn() -> Duration> = OnceLock::new();
static WORST_MICROS: AtomicU32 = AtomicU32::new(0);

/// Times every step from now on by `clock`, which gives the calling thread's CPU time.
#[allow(dead_code, reason = "only the benchmarks time anything")]
pub fn watch(clock: fn() -> Duration) {
    CLOCK.get_or_init(|| clock);
}

/// The longest step so far.
pub fn worst() -> Duration {
    Duration::from_micros(WORST_MICROS.load(Relaxed).into())
}

/// Leaves out the steps so far. They built a heap, and the faults of its new pages would hide the
/// pauses that the scenario is about.
pub fn forget() {
    WORST_MICROS.store(0, Relaxed);
}

/// Counts a step that took this long.
pub fn note(time: Duration) {
    WORST_MICROS.fetch_max(time.as_micros().try_into().unwrap_or(u32::MAX), Relaxed);
}

/// Does `work` as one step.
pub fn step<R>(work: impl FnOnce() -> R) -> R {
    let _step = Steps::start();
    work()
}

/// Cuts a loop of calls into steps. The last one ends when this is dropped.
pub struct Steps {
    start: Option<Duration>,
    objects: usize,
    bytes: usize,
}

impl Steps {
    /// Starts the first step.
    pub fn start() -> Self {
        Self { start: CLOCK.get().map(|clock| clock()), objects: 0, bytes: 0 }
    }

    /// Counts one object that has been made, freed or replaced.
    #[inline]
    pub fn count(&mut self, bytes: usize) {
        self.objects += 1;
        self.bytes += bytes;
        if self.objects == STRETCH_OBJECTS || self.bytes >= STRETCH_BYTES {
            self.next_step();
        }
    }

    fn next_step(&mut self) {
        (self.objects, self.bytes) = (0, 0);
        if let (Some(start), Some(clock)) = (&mut self.start, CLOCK.get()) {
            let now = clock();
            note(now - *start);
            *start = now;
        }
    }
}

impl Drop for Steps {
    fn drop(&mut self) {
        self.next_step();
    }
}
