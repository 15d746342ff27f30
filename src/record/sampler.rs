//! Which of a heap's allocations the profiler samples.
//!
//! Points fall at random among the bytes that a heap hands out, one in `mean` on average, and an object
//! is a sample if one falls in it. So each object has a *trial* that is independent of all the others,
//! whatever the program's rhythm.
//!
//! The fast path holds no trials. A small run's are held as it is reserved, and the run is *cut* before
//! the first slot that wins. The allocation that finds the run empty is then *due* to be a sample.
//! Trials that are never used must be forgotten whether they won or lost, so a run that is released or
//! tried again takes its due sample with it.

use super::Entered;
use crate::class::Class;
use crate::sys::bits::ones;
use crate::sys::os;
use crate::sys::sync::{Cell, unlikely};

/// One heap's trials.
#[derive(Default)]
pub struct Sampler {
    /// The bytes before the next point.
    gap: Cell<usize>,
    /// A bit for each small class whose run was cut.
    due: Cell<u32>,
    /// The mean of the gaps, or zero if there are no points.
    mean: Cell<usize>,
    random: Cell<u64>,
}

const _: () = assert!(crate::class::SMALL_CLASSES <= u32::BITS as usize);

impl Sampler {
    /// Takes up this mean, unless it has it already.
    #[inline]
    pub fn follow(&self, mean: usize) {
        if self.mean.replace(mean) != mean {
            let place = core::ptr::from_ref(self).addr() as u64;
            self.random.set(fastrand::Rng::with_seed(place).u64(..) ^ os::now_us());
            self.forget_cuts();
            self.draw();
        }
    }

    /// Holds the trial of one object. Returns whether it is a sample.
    #[inline(always)]
    pub fn wins(&self, size: usize) -> bool {
        !self.passes(size) && self.draw()
    }

    /// Holds the trials of the next `count` slots of a small class, if none would win. Returns whether it did.
    #[inline(always)]
    pub fn all_lose(&self, class: Class, count: usize) -> bool {
        self.due.get() >> class.index() & 1 == 0 && self.passes(count * class.size())
    }

    /// Holds the trials of `count` objects, up to the first that wins. Returns how many came before it.
    #[inline]
    pub fn first_winner(&self, count: usize, size: usize) -> Option<usize> {
        if self.passes(count * size) {
            return None;
        }
        let losers = self.gap.get() / size;
        self.draw().then_some(losers)
    }

    /// Goes on by so many bytes, unless a point falls in them. Returns whether it did.
    #[inline(always)]
    fn passes(&self, bytes: usize) -> bool {
        let Some(gap) = self.gap.get().checked_sub(bytes) else {
            unlikely();
            return false;
        };
        self.gap.set(gap);
        true
    }

    /// Draws the next gap. Returns whether there are any points.
    #[cold]
    #[inline(never)]
    extern "C" fn draw(&self) -> bool {
        let (mean, mut random) = (self.mean.get(), fastrand::Rng::with_seed(self.random.get()));
        let gap = -(1.0 - random.f64()).ln() * mean as f64;
        self.gap.set(if mean == 0 { usize::MAX } else { gap as usize });
        self.random.set(random.get_seed());
        mean != 0
    }

    /// Whether this small class's run was cut. That is then forgotten.
    #[inline(always)]
    pub fn take_due(&self, class: Class) -> bool {
        let (due, bit) = (self.due.get(), 1 << class.index());
        if due & bit == 0 {
            return false;
        }
        unlikely();
        self.due.set(due & !bit);
        true
    }

    /// Forgets the samples that are due, as the runs are released.
    pub fn forget_cuts(&self) {
        self.due.set(0);
    }
}

impl Entered {
    /// Holds the trials of the slots in a small class's run, and frees those from the first winner on.
    #[inline(always)]
    pub fn try_run(&mut self, class: Class) {
        let slots = self.run(class).bits().count_ones() as usize;
        if let Some(losers) = self.sampler().first_winner(slots, class.size()) {
            self.cut_run(class, losers);
        }
    }

    #[cold]
    #[inline(never)]
    extern "C" fn cut_run(&mut self, class: Class, keep: usize) {
        let (run, due) = (self.run(class), &self.sampler().due);
        let kept = ones(run.bits()).take(keep).fold(0, |kept, slot| kept | 1 << slot);
        // SAFETY: each run is of its class, and nobody takes slots while we are inside.
        unsafe { run.keep_only(kept).release(class) };
        due.set(due.get() | 1 << class.index());
    }
}
