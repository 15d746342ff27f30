//! The meter: one count of the bytes that a thread has asked for, which also says when to *tick*.
//!
//! At a tick a thread reads the clock, does any upkeep that is due, and may take a profiler's sample. The
//! bytes between ticks double while the ticks read the same millisecond, up to [`TICK_BYTES`], and fall to
//! zero when the clock moves. So a busy thread seldom ticks, and a quiet one ticks in nearly every request.

use crate::config::{SMALL_MAX, TICK_BYTES};
use crate::sys::sync::Cell;

/// One heap's meter. Only the owner uses it.
#[derive(Default)]
#[repr(C)]
pub struct Meter {
    /// The fast path adds to this. A tick is due when it would reach [`TICK_BYTES`].
    pub level: Cell<usize>,
    /// The bytes asked for, less the level, wrapping round.
    base: Cell<u64>,
    /// The bytes from the last tick to the next.
    interval: Cell<usize>,
    ticked_at: Cell<u32>,
    /// While the thread's allocations are excused from the soft limit, their bytes. Each of them ticks.
    pub excused: Cell<Option<usize>>,
    /// Where the profiler takes its next sample.
    #[cfg(feature = "profile")]
    pub next_sample: Cell<NextSample>,
}

/// What the profiler keeps in a meter.
#[cfg(feature = "profile")]
#[derive(Clone, Copy, Default)]
pub struct NextSample {
    /// The allocation that takes [`Meter::total`] past this is a sample.
    pub at: u64,
    /// The mean bytes between samples with which that was drawn, or zero if there are none.
    pub mean: usize,
    /// The state of the random numbers.
    pub seed: u64,
}

impl Meter {
    /// Starts to count for a new owner, which has asked for `total` bytes so far.
    pub fn start(&self, total: u64) {
        self.base.set(total);
        self.level.set(0);
        self.interval.set(TICK_BYTES);
        #[cfg(feature = "profile")]
        self.next_sample.set(NextSample::default());
    }

    /// All the bytes that the thread has asked for.
    pub fn total(&self) -> u64 {
        self.base.get().wrapping_add(self.level.get() as u64)
    }

    /// The bytes after which a tick is due.
    #[inline(always)]
    pub fn left(&self) -> usize {
        TICK_BYTES - self.level.get()
    }

    /// Makes a tick due after no more than so many bytes.
    #[inline]
    pub fn tick_within(&self, bytes: usize) {
        self.set_left(self.left().min(bytes));
    }

    #[inline]
    fn set_left(&self, bytes: usize) {
        let (total, level) = (self.total(), TICK_BYTES - bytes);
        self.level.set(level);
        self.base.set(total.wrapping_sub(level as u64));
    }

    /// How much of an allocation counts towards the next tick. If all of a big one did, a loop over one
    /// buffer would tick every time round. But the profiler needs all of it to.
    #[inline(always)]
    pub fn weight_of(&self, size: usize) -> usize {
        #[cfg(feature = "profile")]
        if self.next_sample.get().mean != 0 {
            return size;
        }
        if size > SMALL_MAX { SMALL_MAX / 4 } else { size }
    }

    /// Counts bytes that bring the next tick no nearer.
    #[inline(always)]
    pub fn count_aside(&self, bytes: usize) {
        self.base.set(self.base.get().wrapping_add(bytes as u64));
    }

    /// Counts `size` bytes, of which `weight` count towards the next tick. Returns whether it is due.
    #[inline(always)]
    pub fn count(&self, size: usize, weight: usize) -> bool {
        let (is_due, weight) = (weight >= self.left(), weight.min(self.left()));
        self.level.set(self.level.get() + weight);
        self.count_aside(size - weight);
        is_due
    }

    /// Notes a tick, and sets the next.
    pub fn tick(&self, now: u32) {
        let is_soon = self.ticked_at.replace(now) != now || self.excused.get().is_some();
        let interval = if is_soon { 0 } else { (2 * self.interval.get() + 64).min(TICK_BYTES) };
        self.interval.set(interval);
        self.set_left(interval);
    }

    /// Brings the next ticks nearer. A thread that frees much and allocates little may be going quiet.
    #[inline]
    pub fn hurry(&self, slabs: usize) {
        self.interval.set(self.interval.get() / (1 + slabs));
        self.tick_within(self.interval.get());
    }

    /// Excuses the thread's allocations from the soft limit from now on.
    #[cfg(feature = "profile")]
    pub fn start_excusing(&self) {
        self.excused.set(Some(0));
        self.tick_within(0);
    }
}
