//! Runs: up to 64 reserved slots of one group, and the allocation fast path.

use super::free::free;
use crate::class::Class;
use crate::config::PREFETCH_BYTES;
use crate::sys::bits::{low_bits, ones};
use crate::sys::prefetch;
use crate::sys::sync::{Array, AtomicU64, Cell, Relaxed, light_fence, unlikely};
use core::num::NonZeroU64;
use core::ptr::{NonNull, with_exposed_provenance_mut as pointer};

/// Reserved slots: bit `i` stands for the slot `i` places after `base`. They count as live to
/// everybody else, whatever becomes of their slab. Dropping a run leaks them.
///
/// A run does not store its class, so the methods that need it are unsafe.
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

    /// The slots that are left.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.bits.count_ones() as usize
    }

    /// Whether no slot is left.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.bits == 0
    }

    /// Hands out the lowest slot.
    ///
    /// # Safety
    /// `class` is the run's.
    #[inline(always)]
    pub unsafe fn pop(&mut self, class: Class) -> Option<NonNull<u8>> {
        let bits = NonZeroU64::new(self.bits)?;
        self.bits &= self.bits - 1;
        // SAFETY: the bits and the base are one run's, and the caller gives that run's class.
        Some(unsafe { lowest(bits, self.base, class) })
    }

    /// Hands out as many slots as fit in `out`, and returns their number.
    ///
    /// # Safety
    /// `class` is the run's.
    #[inline]
    pub unsafe fn pop_many(&mut self, class: Class, out: &mut [*mut u8]) -> usize {
        if self.bits == 0 || out.is_empty() {
            return 0;
        }
        let first = self.bits.trailing_zeros() as usize;
        let adjacent = (self.bits >> first).trailing_ones() as usize;
        if self.bits >> first != low_bits(adjacent) {
            // SAFETY: the caller gives the run's class.
            let slots = core::iter::from_fn(|| unsafe { self.pop(class) });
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
            unsafe { free(self.base.addr() + i * class.size(), class) };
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
#[derive(Default)]
#[repr(C)]
pub struct Runs<const N: usize> {
    /// Other threads read these, to count them or to take the slots over.
    bits: Array<AtomicU64, N>,
    base: Array<Cell<*mut u8>, N>,
    ahead: Array<Cell<u16>, N>,
}

// SAFETY: reserved slots are tied to no thread.
unsafe impl<const N: usize> Send for Runs<N> {}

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
    ///
    /// # Safety
    /// `class` is the run's, and nobody else can be taking its slots.
    #[inline(always)]
    pub unsafe fn pop(self, class: Class) -> Option<NonNull<u8>> {
        let Some(bits) = NonZeroU64::new(self.bits()) else {
            unlikely();
            return None;
        };
        self.set_bits(bits.get() & (bits.get() - 1));
        // SAFETY: the lowest bit has just been taken from this run of `class`.
        Some(unsafe { self.hand_out(bits, class) })
    }

    /// The allocation fast path: [`RunCell::pop`], unless `gate` is zero. It takes the slot first and
    /// looks at the gate second, so a thread that closes the gate first and reads the bits second
    /// is sure to be seen, or to see. On failure, the caller must put back the bits returned.
    ///
    /// # Safety
    /// `class` is the run's. The gate is all ones or zero. Another thread takes slots only after closing
    /// it, and it is opened again only by this one, which then forgets them.
    #[inline(always)]
    pub unsafe fn pop_through(self, gate: &AtomicU64, class: Class) -> Result<NonNull<u8>, u64> {
        let bits = self.bits();
        self.set_bits(bits & bits.wrapping_sub(1));
        light_fence();
        if bits & gate.load(Relaxed) == 0 {
            unlikely();
            return Err(bits);
        }
        // SAFETY: the test shows that there was a bit, and that we took it before anyone else could.
        Ok(unsafe { self.hand_out(NonZeroU64::new_unchecked(bits), class) })
    }

    /// # Safety
    /// `class` is the run's, and the caller has taken the lowest of its `bits`.
    #[inline(always)]
    unsafe fn hand_out(self, bits: NonZeroU64, class: Class) -> NonNull<u8> {
        // SAFETY: the bits and the base are one run's, and the caller gives that run's class.
        let slot = unsafe { lowest(bits, self.base.get(), class) };
        prefetch::for_write(slot.addr().get(), self.ahead.get().into());
        slot
    }

    /// A bit for each slot left. Any thread may ask.
    #[inline(always)]
    pub fn bits(self) -> u64 {
        self.bits.load(Relaxed)
    }

    #[inline(always)]
    fn set_bits(self, bits: u64) {
        self.bits.store(bits, Relaxed);
    }

    /// Undoes a failed [`RunCell::pop_through`].
    ///
    /// # Safety
    /// `bits` is what that returned, and this thread has not used the run since.
    #[inline(always)]
    pub unsafe fn put_back(self, bits: u64) {
        self.set_bits(bits);
    }

    /// Some of the slots as a run of their own. Their bits stay as they are.
    ///
    /// # Safety
    /// The caller owns those slots, and nobody hands them out from here.
    pub unsafe fn part(self, bits: u64) -> Run {
        Run { bits, base: self.base.get(), ahead: 0 }
    }

    /// Takes out all the slots but these, as a run of their own.
    ///
    /// # Safety
    /// Nobody else can be taking the run's slots.
    #[cfg(feature = "profile")]
    pub unsafe fn keep_only(self, kept: u64) -> Run {
        let bits = self.bits();
        self.set_bits(bits & kept);
        Run { bits: bits & !kept, base: self.base.get(), ahead: 0 }
    }

    /// Empties the place, and forgets the slots.
    pub fn forget(self) {
        self.set_bits(0);
    }

    /// Takes the run, and leaves an empty one.
    #[inline(always)]
    pub fn take(self) -> Run {
        let bits = self.bits();
        self.forget();
        Run { bits, base: self.base.get(), ahead: self.ahead.get().into() }
    }

    /// Puts a run in an empty place.
    #[inline(always)]
    pub fn fill(self, run: Run) {
        debug_assert_eq!(self.bits(), 0);
        self.set_bits(run.bits);
        self.base.set(run.base);
        self.ahead.set(run.ahead as u16);
    }

    /// Puts a run in an empty place, and hands out its first slot.
    ///
    /// # Safety
    /// As for [`RunCell::pop`].
    #[inline(always)]
    pub unsafe fn fill_and_pop(self, run: Run, class: Class) -> Option<NonNull<u8>> {
        self.fill(run);
        // SAFETY: the caller gives the run's class, and has it to itself.
        unsafe { self.pop(class) }
    }
}
