//! How long free memory is kept.
//!
//! It is purged after a delay. But memory that has to be committed again within seconds was
//! purged in vain, and so many bytes are then allowed to stay for [`LONGER_DELAY`] times as long. Free slabs,
//! free pages and huge blocks each have an account of their own. All of it is hints.

use crate::config::{DECAY_MS, LONGER_DELAY, MAX_DECAY_MS, SPARED_BYTES};
use crate::sys::sync::Gauge;
use core::time::Duration;

/// One kind of memory's recent history.
#[derive(Default)]
pub struct Retention {
    /// The delay in milliseconds, XORed with the default.
    delay: Gauge,
    /// Bytes purged in this period and in the one before, and not needed since.
    purged: [Gauge; 2],
    /// Bytes that may stay for longer.
    allowance: Gauge,
    /// Bytes that have been let stay in this round.
    kept: Gauge,
    /// Whether the allowance has been of use in this period.
    used: Gauge,
}

impl Retention {
    /// Sets the delay.
    pub fn set_delay(&self, delay: Duration) {
        self.delay.set((delay.as_millis().min(MAX_DECAY_MS.into()) as u32 ^ DECAY_MS) as usize);
    }

    /// The delay in milliseconds.
    pub fn delay_ms(&self) -> u32 {
        self.delay.get() as u32 ^ DECAY_MS
    }

    /// The longest that anything may stay at present, in milliseconds.
    pub fn longest_ms(&self) -> u32 {
        self.delay_ms() * if self.allowance() > 0 { LONGER_DELAY } else { 1 }
    }

    /// Notes memory that was purged without the program asking.
    pub fn note_purge(&self, bytes: usize) {
        self.purged[0].add(bytes);
    }

    /// Notes memory that had to be committed.
    pub fn note_commit(&self, bytes: usize) {
        let recent = self.purged[0].take(bytes);
        let in_vain = recent + self.purged[1].take(bytes - recent);
        if in_vain > 0 {
            self.allowance.add(in_vain);
            self.used.set(1);
        }
    }

    /// Bytes that may stay for longer.
    pub fn allowance(&self) -> usize {
        self.allowance.get()
    }

    /// Bytes that need not make way for memory of another kind.
    pub fn spared(&self) -> usize {
        self.allowance().min(*SPARED_BYTES.end())
    }

    /// Starts to judge all the free memory of this kind again.
    pub fn start_round(&self) {
        self.kept.set(0);
    }

    /// Judges `bytes` that have been free for `age_ms`. Returns whether to purge them.
    pub fn is_due(&self, bytes: usize, age_ms: u32) -> bool {
        if age_ms < self.delay_ms() {
            return false;
        }
        if age_ms >= self.delay_ms() * LONGER_DELAY {
            self.allowance.take(bytes);
        } else if self.kept.get() + bytes / 2 < self.allowance() {
            self.kept.set(self.kept.get() + bytes);
            self.used.set(1);
            return false;
        } else {
            self.note_purge(bytes);
        }
        true
    }

    /// Forgets the older purges, and half of an allowance that has not been used.
    pub fn start_period(&self) {
        self.purged[1].set(self.purged[0].take(usize::MAX));
        if self.used.take(1) == 0 {
            self.allowance.set(self.allowance() / 2);
        }
    }

    /// Forgets everything.
    pub fn reset(&self) {
        for gauge in self.purged.iter().chain([&self.allowance]) {
            gauge.set(0);
        }
    }
}
