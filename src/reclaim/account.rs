//! The account: how long free memory stays.
//!
//! Free memory is purged after the purge delay. But memory that has to be committed again within seconds
//! was purged in vain, and that many bytes are then *spared* for [`LONGER_DELAY`] times as long.

use crate::config::{LONGER_DELAY, PURGE_DELAY_MS, ROUND_MS, SPARED_BYTES};
use crate::pages::{Budget, Use};
use crate::sys::sync::{Gauge, Relaxed, hint::AtomicU32};
use core::time::Duration;

/// The milliseconds from `since` to `now`, or zero if another thread has read a later time.
pub fn age(since: u32, now: u32) -> u32 {
    let age = now.wrapping_sub(since);
    if age > u32::MAX - u32::from(u16::MAX) { 0 } else { age }
}

/// The two jobs of upkeep.
#[derive(Clone, Copy)]
pub enum Job {
    /// Finding the memory that heaps hold and do not use.
    Survey,
    /// Purging the free slabs and the kept mappings.
    Purge,
}

/// What is known of the process's purges.
#[derive(Default)]
pub struct Account {
    /// The purge delay in milliseconds, XORed with the default.
    delay: AtomicU32,
    /// For each [`Use`], the bytes that have been purged of late, and not needed since.
    purged: [Gauge; 3],
    /// The time of the latest of those purges.
    purged_at: AtomicU32,
    /// For each [`Use`], how much had ever been committed when that was last compared with `purged`.
    seen_taken: [Gauge; 3],
    /// The bytes that may be spared.
    quota: Gauge,
    /// The bytes that have been spared in this round, by each [`Job`].
    spared: [Gauge; 2],
}

impl Account {
    /// Sets the purge delay, up to ten hours.
    pub fn set_delay(&self, delay: Duration) {
        let delay = delay.min(Duration::from_secs(10 * 3600));
        self.delay.store(delay.as_millis() as u32 ^ PURGE_DELAY_MS, Relaxed);
    }

    /// The purge delay in milliseconds. There is none while the soft limit is passed.
    pub fn delay(&self, budget: &Budget) -> u32 {
        if budget.is_past_limit() { 0 } else { self.delay.load(Relaxed) ^ PURGE_DELAY_MS }
    }

    /// Counts what has been committed since the last call against what had been purged before.
    pub fn catch_up(&self, budget: &Budget, now: u32) {
        let longest = (self.delay.load(Relaxed) ^ PURGE_DELAY_MS).max(ROUND_MS) * LONGER_DELAY;
        let is_long_ago = age(self.purged_at.load(Relaxed), now) > 2 * longest;
        for ((purged, seen), taken) in self.purged.iter().zip(&self.seen_taken).zip(&budget.taken) {
            let (before, taken) = (seen.get(), taken.get());
            seen.set(taken);
            let added = taken.wrapping_sub(before);
            let in_vain = purged.take(if is_long_ago { usize::MAX } else { added });
            self.quota.add(if is_long_ago { 0 } else { in_vain });
        }
        self.quota.take(self.quota.get().saturating_sub(budget.peak.get()));
    }

    /// Notes a purge that the program did not ask for. [`Account::catch_up`] has just been called.
    pub fn note_purge(&self, used_for: Use, bytes: usize, now: u32) {
        if bytes > 0 {
            self.purged[used_for as usize].add(bytes);
            self.purged_at.store(now, Relaxed);
        }
    }

    /// The bytes that a job has spared in its present round.
    pub fn spared(&self, job: Job) -> &Gauge {
        &self.spared[job as usize]
    }

    /// Decides whether to purge `bytes` that have been free for `age` milliseconds, or to count them as
    /// spared.
    pub fn decide(&self, (bytes, age): (usize, u32), job: Job, budget: &Budget) -> bool {
        let delay = self.delay(budget);
        if age < delay {
            return false;
        }
        let so_far = self.spared[0].get() + self.spared[1].get();
        let is_spared = age < delay * LONGER_DELAY && so_far + bytes / 2 < self.quota.get();
        if is_spared {
            self.spared(job).add(bytes);
        } else if age >= delay * LONGER_DELAY {
            // Sparing this memory was no use.
            self.quota.take(bytes);
        }
        !is_spared
    }

    /// The free bytes that need not make way for memory of another use.
    pub fn spared_from_growth(&self) -> usize {
        self.quota.get().min(SPARED_BYTES)
    }

    /// Forgets all that has been learned.
    pub fn reset(&self) {
        self.purged.iter().chain([&self.quota]).for_each(|gauge| gauge.set(0));
    }
}
