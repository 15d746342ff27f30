//! When a heap reads the clock, which is called a *tick*. All of it is hints.
//!
//! A busy heap ticks once in many objects. One that is slow, or may be about to be, keeps its gate
//! closed and ticks at every allocation, so that upkeep gets done however few there are.

use crate::backend::purge::age;
use crate::config::{ALERT_SLABS, ALERT_TICKS, QUIET_MS, QUIET_TICKS};
use crate::sys::sync::{Relaxed, hint};

/// One heap's ticks. Only its lessee writes these.
#[derive(Default)]
pub struct Pace {
    /// Objects to go before the next tick, as a signed number.
    countdown: hint::AtomicU32,
    /// The time of the last one.
    ticked_at: hint::AtomicU32,
    /// How many more allocations are each to tick.
    eager_ticks: hint::AtomicU8,
    /// Slabs that this thread has freed into since the last tick, as far as it has noticed.
    freed_slabs: hint::AtomicU8,
}

impl Pace {
    /// Counts objects towards the next tick, unless that would make one due. Returns whether it did.
    #[inline(always)]
    pub fn count(&self, objects: i32) -> bool {
        let left = self.countdown.load(Relaxed).cast_signed() - objects;
        if left >= 0 {
            self.countdown.store(left.cast_unsigned(), Relaxed);
        }
        left >= 0
    }

    /// Starts afresh, for a new lessee.
    pub fn start(&self, now: u32) {
        self.ticked_at.store(now, Relaxed);
        self.eager_ticks.store(0, Relaxed);
    }

    /// Makes a tick due.
    pub fn expire(&self) {
        self.countdown.store(0, Relaxed);
    }

    /// The milliseconds since the last tick.
    pub fn idle_ms(&self, now: u32) -> u32 {
        age(self.ticked_at.load(Relaxed), now)
    }

    /// Notes a tick, and puts the next `objects` away. Returns whether the next allocation should tick
    /// all the same.
    pub fn tick(&self, now: u32, objects: i32) -> bool {
        let eager = match self.eager_ticks.load(Relaxed) {
            _ if self.idle_ms(now) >= QUIET_MS => QUIET_TICKS,
            eager => eager.saturating_sub(1),
        };
        self.eager_ticks.store(eager, Relaxed);
        self.freed_slabs.store(0, Relaxed);
        self.ticked_at.store(now, Relaxed);
        self.countdown.store(objects.cast_unsigned(), Relaxed);
        eager > 0
    }

    /// Notes that the thread has freed into this many slabs. Returns whether that is so many, with so
    /// few allocations between, that its next few should each tick.
    pub fn note_freed(&self, slabs: usize) -> bool {
        let freed = (usize::from(self.freed_slabs.load(Relaxed)) + slabs).min(ALERT_SLABS.into());
        self.freed_slabs.store(freed as u8, Relaxed);
        let is_alert = freed == ALERT_SLABS.into();
        if is_alert {
            self.eager_ticks.store(ALERT_TICKS, Relaxed);
        }
        is_alert
    }
}
