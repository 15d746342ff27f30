//! The meter: the count of the bytes that a thread has asked for, which also says when to *tick*.
//!
//! At a tick a thread reads the clock, does any upkeep that is due, and may take a profiler's sample. Each
//! class counts in the level of its own [`Word`], and ticks when that would reach the *interval*, which the
//! gate holds. The interval doubles while the ticks read the same millisecond, up to [`TICK_BYTES`], and falls
//! to zero when the clock moves. So a busy thread seldom ticks, and a quiet one ticks in nearly every request.

use super::gate::Gate;
use super::word::{WORDS, Word, Words};
use crate::config::{LARGE_MAX, SMALL_MAX, TICK_BYTES};
use crate::sys::sync::Cell;

/// What a meter keeps besides the words. Only the owner uses it.
#[derive(Default)]
pub struct Notes {
    /// The bytes asked for, less all the levels, wrapping round.
    base: Cell<u64>,
    interval: Cell<i64>,
    ticked_at: Cell<u32>,
    /// While the thread's allocations are excused from the soft limit, their bytes. Each of them ticks.
    pub excused: Cell<Option<usize>>,
    /// The mean bytes between the profiler's samples, as of the last tick, or zero if it takes none.
    #[cfg(feature = "profile")]
    pub sample_mean: Cell<usize>,
    /// For each word, the level past which the next sample is due. While there are samples, it is
    /// never below [`TICK_BYTES`].
    #[cfg(feature = "profile")]
    pub sample_at: crate::sys::sync::Array<Cell<i64>, WORDS>,
    /// The state of the random numbers that choose those.
    #[cfg(feature = "profile")]
    pub sample_seed: Cell<u64>,
}

/// One heap's meter, for its owner. The methods name a word by its index.
#[derive(Clone, Copy)]
pub struct Meter<'a> {
    /// What it keeps besides the words.
    pub notes: &'a Notes,
    pub(super) words: &'a Words,
    pub(super) gate: &'a Gate,
}

impl Meter<'_> {
    /// Starts to count for a new owner, which has asked for `total` bytes so far.
    pub fn start(self, total: u64) {
        self.notes.base.set(self.notes.base.get().wrapping_add(total).wrapping_sub(self.total()));
        self.notes.interval.set(TICK_BYTES);
    }

    /// All the bytes that the thread has asked for.
    pub fn total(self) -> u64 {
        self.notes.base.get().wrapping_add_signed((0..WORDS).map(|word| self.level(word)).sum())
    }

    /// A word's level, which is never above [`TICK_BYTES`].
    #[inline(always)]
    pub fn level(self, word: usize) -> i64 {
        self.words.get(word).level()
    }

    /// The bytes with which a word's next tick is due. That is zero while the gate is closed.
    #[inline(always)]
    pub fn left(self, word: usize) -> u64 {
        (self.gate.bar().level() - self.level(word)).max(0) as u64
    }

    /// Counts bytes in a word. They are none, or fewer than it has [left](Meter::left).
    #[inline(always)]
    pub fn count(self, word: usize, bytes: usize) {
        let old = self.words.get(word);
        // SAFETY: only the owner has a meter, and the top stays as it is.
        unsafe { self.words.set(word, Word::new(old.level() + bytes as i64, old.top())) }
    }

    /// Counts bytes that bring no tick nearer.
    pub fn count_aside(self, bytes: usize) {
        self.notes.base.set(self.notes.base.get().wrapping_add(bytes as u64));
    }

    /// Changes a word's level. It leaves the total as it is, and the distance to the word's next sample.
    pub fn set_level(self, word: usize, level: i64) {
        let old = self.words.get(word);
        #[cfg(feature = "profile")]
        self.notes.sample_at[word].update(|at| at.wrapping_add(level - old.level()));
        self.notes.base.set(self.notes.base.get().wrapping_add_signed(old.level() - level));
        // SAFETY: only the owner has a meter, and the top stays as it is.
        unsafe { self.words.set(word, Word::new(level, old.top())) }
    }

    /// Has a word count from the start, after it has ticked for an object of `size` bytes. For a big object
    /// the level starts below zero, or a loop over one buffer would tick every time round. That is *credit*,
    /// and at the longest interval it lasts for about 256 such objects.
    pub fn restart(self, word: usize, size: usize) {
        let credit = self.notes.interval.get() * (size.min(LARGE_MAX) / SMALL_MAX * 8) as i64;
        self.set_level(word, -credit);
    }

    /// Takes all credit back.
    pub(super) fn cancel_credit(self) {
        (0..WORDS).filter(|&word| self.level(word) < 0).for_each(|word| self.set_level(word, 0));
    }

    /// Notes a tick, and sets the next interval.
    pub fn tick(self, now: u32) {
        let Notes { interval, ticked_at, excused, .. } = self.notes;
        let is_soon = ticked_at.replace(now) != now || excused.get().is_some();
        self.set_interval(if is_soon { 0 } else { (2 * interval.get() + 64).min(TICK_BYTES) });
        self.gate.set_level(interval.get());
    }

    /// Divides the interval. A thread that frees much and allocates little may be going quiet.
    #[inline]
    pub fn hurry(self, divisor: usize) {
        self.set_interval(self.notes.interval.get() / divisor as i64);
        if self.notes.interval.get() < self.gate.bar().level() {
            self.gate.set_level(self.notes.interval.get());
        }
    }

    /// Credit does not outlast a steep fall of the interval, and so not a fall to zero.
    fn set_interval(self, interval: i64) {
        if self.notes.interval.replace(interval) > 16 * interval {
            self.cancel_credit();
        }
    }
}
