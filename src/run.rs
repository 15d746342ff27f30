//! Runs: up to 64 reserved slots of one group, and the allocation fast path.

use crate::class::Class;
use crate::markers::{low_bits, ones};
use crate::slab;
use crate::sync::{Cell, Relaxed, hint::AtomicU64};
use core::num::NonZeroUsize;
use core::ptr::with_exposed_provenance_mut as pointer;

/// Reserved slots: bit `i` stands for the slot `i` places after `base`. They count as live to
/// everybody else, whatever becomes of their slab. Dropping a run leaks them.
///
/// A run does not store its class. Each method must be given the right one.
#[derive(Default)]
#[must_use]
pub struct Run {
    bits: u64,
    base: usize,
}

impl Run {
    /// # Safety
    /// The caller gives up these slots.
    #[inline(always)]
    pub unsafe fn new(base: usize, bits: u64) -> Run {
        Run { bits, base }
    }

    /// Whether no slot is left.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.bits == 0
    }

    /// Hands out the lowest slot.
    #[inline(always)]
    pub fn pop(&mut self, class: Class) -> Option<NonZeroUsize> {
        if self.bits == 0 {
            return None;
        }
        let addr = self.base + self.bits.trailing_zeros() as usize * class.size();
        self.bits &= self.bits - 1;
        // SAFETY: a slot lies in a mapping, and so not at address zero.
        Some(unsafe { NonZeroUsize::new_unchecked(addr) })
    }

    /// Hands out as many slots as fit in `out`, and returns their number.
    #[inline]
    pub fn pop_many(&mut self, class: Class, out: &mut [*mut u8]) -> usize {
        if self.bits == 0 || out.is_empty() {
            return 0;
        }
        let first = self.bits.trailing_zeros() as usize;
        let adjacent = (self.bits >> first).trailing_ones() as usize;
        if self.bits >> first != low_bits(adjacent) {
            let slots = core::iter::from_fn(|| self.pop(class));
            return out.iter_mut().zip(slots).map(|(out, slot)| *out = pointer(slot.get())).count();
        }
        let count = adjacent.min(out.len());
        let (mut next, size) = (self.base + first * class.size(), class.size());
        for out in &mut out[..count] {
            *out = pointer(next);
            next += size;
        }
        self.bits &= !low_bits(first + count);
        count
    }

    /// Frees the slots that are left.
    ///
    /// # Safety
    /// `class` is the run's.
    pub unsafe fn release(self, class: Class) {
        // SAFETY: the run owns these slots.
        ones(self.bits).for_each(|i| unsafe { slab::free(self.base + i * class.size(), class) });
    }
}

/// A place for a run that one thread uses through a shared reference.
#[derive(Default)]
pub struct RunCell {
    /// Atomic only so that a census on another thread can count it.
    bits: AtomicU64,
    base: Cell<usize>,
}

impl RunCell {
    /// Hands out the lowest slot. It writes nothing if there is none.
    #[inline(always)]
    pub fn pop(&self, class: Class) -> Option<NonZeroUsize> {
        let mut run = Run { bits: self.bits.load(Relaxed), base: self.base.get() };
        let slot = run.pop(class)?;
        self.bits.store(run.bits, Relaxed);
        Some(slot)
    }

    /// Exchanges the run for another.
    #[inline(always)]
    pub fn replace(&self, run: Run) -> Run {
        let old = Run { bits: self.bits.load(Relaxed), base: self.base.replace(run.base) };
        self.bits.store(run.bits, Relaxed);
        old
    }

    /// Puts a run in an empty cell.
    #[inline(always)]
    pub fn fill(&self, run: Run) {
        let old = self.replace(run);
        debug_assert_eq!(old.bits, 0);
    }

    /// The number of slots left. Any thread may ask.
    pub fn count(&self) -> usize {
        self.bits.load(Relaxed).count_ones() as usize
    }
}
