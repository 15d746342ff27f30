//! Runs: up to 64 reserved slots of one group, and the allocation fast path.

use crate::class::Class;
use crate::config::PREFETCH_BYTES;
use crate::slab;
use crate::sys::bits::{low_bits, ones};
use crate::sys::prefetch;
use crate::sys::sync::{Cell, Relaxed, hint::AtomicU64, unlikely};
use core::num::NonZeroU64;
use core::ptr::{NonNull, with_exposed_provenance_mut as pointer};

/// Reserved slots: bit `i` stands for the slot `i` places after `base`. They count as live to
/// everybody else, whatever becomes of their slab. Dropping a run leaks them.
///
/// A run does not store its class. Each method must be given the right one.
#[derive(Default)]
#[must_use]
pub struct Run {
    bits: u64,
    /// A pointer, since the compiler drops a caller's null check only after pointer arithmetic.
    base: *mut u8,
    /// How far past each slot to prefetch. Zero saves a branch, and asks for the slot itself.
    ahead: usize,
}

impl Run {
    /// # Safety
    /// The caller gives up these slots.
    #[inline(always)]
    pub unsafe fn new(base: usize, bits: u64) -> Run {
        Run { bits, base: pointer(base), ahead: 0 }
    }

    /// Says whether the run should fetch the lines of the slots to come while it hands out its own.
    /// They are often in the cache of the thread that freed them.
    #[inline(always)]
    pub fn prefetching(self, on: bool) -> Run {
        Run { ahead: if on { PREFETCH_BYTES } else { 0 }, ..self }
    }

    /// Whether no slot is left.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.bits == 0
    }

    /// Hands out the lowest slot.
    #[inline(always)]
    pub fn pop(&mut self, class: Class) -> Option<NonNull<u8>> {
        let bits = NonZeroU64::new(self.bits)?;
        self.bits &= self.bits - 1;
        // SAFETY: the bits and the base are one run's, and every caller gives that run's class.
        Some(unsafe { lowest(bits, self.base, class) })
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
            return out.iter_mut().zip(slots).map(|(out, slot)| *out = slot.as_ptr()).count();
        }
        let (count, size) = (adjacent.min(out.len()), class.size());
        // As integers, since the compiler does not vectorise this loop over pointers.
        let mut next = self.base.addr() + first * size;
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
        for i in ones(self.bits) {
            // SAFETY: the run owns this slot.
            unsafe { slab::free(self.base.addr() + i * class.size(), class) };
        }
    }
}

/// # Safety
/// `bits` and `base` are those of a run of `class`.
#[inline(always)]
unsafe fn lowest(bits: NonZeroU64, base: *mut u8, class: Class) -> NonNull<u8> {
    // SAFETY: the slot and the base lie in one slab, and so not at address zero.
    unsafe {
        core::hint::assert_unchecked(!base.is_null());
        NonNull::new_unchecked(base.add(bits.trailing_zeros() as usize * class.size()))
    }
}

/// Places for `N` runs that one thread uses through a shared reference. There is an array for each
/// field, so that one instruction reaches it by index.
#[repr(C)]
pub struct Runs<const N: usize> {
    /// Atomic only so that a census on another thread can count them.
    bits: [AtomicU64; N],
    base: [Cell<*mut u8>; N],
    ahead: [Cell<u16>; N],
}

// SAFETY: reserved slots are tied to no thread.
unsafe impl<const N: usize> Send for Runs<N> {}

impl<const N: usize> Default for Runs<N> {
    fn default() -> Self {
        fn each<T: Default, const N: usize>() -> [T; N] {
            core::array::from_fn(|_| T::default())
        }
        Runs { bits: each(), base: each(), ahead: each() }
    }
}

impl<const N: usize> Runs<N> {
    /// One of the places.
    #[inline(always)]
    pub fn at(&self, index: usize) -> RunCell<'_> {
        RunCell { bits: &self.bits[index], base: &self.base[index], ahead: &self.ahead[index] }
    }
}

/// The place for one run.
#[derive(Clone, Copy)]
pub struct RunCell<'a> {
    bits: &'a AtomicU64,
    base: &'a Cell<*mut u8>,
    ahead: &'a Cell<u16>,
}

impl RunCell<'_> {
    /// Hands out the lowest slot. It writes nothing if there is none.
    #[inline(always)]
    pub fn pop(self, class: Class) -> Option<NonNull<u8>> {
        let Some(bits) = NonZeroU64::new(self.bits.load(Relaxed)) else {
            unlikely();
            return None;
        };
        self.bits.store(bits.get() & (bits.get() - 1), Relaxed);
        // SAFETY: the bits and the base are one run's, and every caller gives that run's class.
        let slot = unsafe { lowest(bits, self.base.get(), class) };
        prefetch::for_write(slot.addr().get(), self.ahead.get().into());
        Some(slot)
    }

    /// Takes the run, and leaves an empty one.
    #[inline(always)]
    pub fn take(self) -> Run {
        let bits = self.bits.load(Relaxed);
        self.bits.store(0, Relaxed);
        Run { bits, base: self.base.get(), ahead: self.ahead.get().into() }
    }

    /// Puts a run in an empty place.
    #[inline(always)]
    pub fn fill(self, run: Run) {
        debug_assert_eq!(self.count(), 0);
        self.bits.store(run.bits, Relaxed);
        self.base.set(run.base);
        self.ahead.set(run.ahead as u16);
    }

    /// Puts a run in an empty place, and hands out its first slot.
    #[inline(always)]
    pub fn fill_and_pop(self, run: Run, class: Class) -> Option<NonNull<u8>> {
        self.fill(run);
        self.pop(class)
    }

    /// The number of slots left. Any thread may ask.
    pub fn count(self) -> usize {
        self.bits.load(Relaxed).count_ones() as usize
    }
}
