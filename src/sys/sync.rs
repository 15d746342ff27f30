//! The atomics and cells that the protocols are written against: the standard ones, loom's
//! under `cfg(loom)`, or counting ones under `cfg(counted)`.

pub use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
pub use shim::atomic::{
    AtomicBool, AtomicI64, AtomicPtr, AtomicU8, AtomicU32, AtomicU64, AtomicUsize,
};
pub use shim::{Arc, Cell, light_fence};

/// Atomics for statistics and hints. Safety never rests on their values, so loom need not explore them.
pub mod hint {
    pub use super::shim::hint::{AtomicBool, AtomicU8, AtomicU32, AtomicU64, AtomicUsize};
}

#[cfg(not(loom))]
mod shim {
    pub use core::cell::Cell;
    #[cfg(not(counted))]
    pub use core::sync::atomic;
    #[cfg(counted)]
    pub use counted_atomics as atomic;
    pub use std::sync::Arc;

    pub use atomic as hint;

    /// Orders this thread's accesses, as seen by a thread that calls `os::heavy_fence`.
    #[inline(always)]
    pub fn light_fence() {
        core::sync::atomic::compiler_fence(super::SeqCst);
    }
}

#[cfg(loom)]
#[allow(missing_docs, reason = "the other shim has them")]
mod shim {
    pub use core::sync::atomic as hint;
    pub use loom::cell::Cell;
    pub use loom::sync::{Arc, atomic};

    pub fn light_fence() {
        atomic::fence(super::SeqCst);
    }
}

/// A type whose default is all zero bytes, so that fresh memory holds one without being touched.
///
/// # Safety
/// All zero bytes must be a valid value.
pub unsafe trait Zeroed: Default {}

/// Starts the life of a `T` that is never dropped.
///
/// # Safety
/// `addr` is exposed, aligned, zeroed memory for a `T`, which the caller gives up for good.
pub unsafe fn settle<T: Zeroed>(addr: usize) -> &'static T {
    let place = core::ptr::with_exposed_provenance_mut::<T>(addr);
    // SAFETY: the place is ours for good, and its zeroes are a `T`. loom's types have to be made.
    unsafe {
        if cfg!(loom) {
            place.write(T::default());
        }
        &*place
    }
}

/// An array that has a default at any length.
#[repr(transparent)]
pub struct Array<T, const N: usize>([T; N]);

impl<T: Default, const N: usize> Default for Array<T, N> {
    fn default() -> Self {
        Array(core::array::from_fn(|_| T::default()))
    }
}

impl<T, const N: usize> core::ops::Deref for Array<T, N> {
    type Target = [T; N];

    #[inline(always)]
    fn deref(&self) -> &[T; N] {
        &self.0
    }
}

/// A statistic or a hint. Any thread may use it, and a stale value costs only time or memory.
#[derive(Default)]
pub struct Gauge(hint::AtomicUsize);

impl Gauge {
    /// A recent value.
    #[inline]
    pub fn get(&self) -> usize {
        self.0.load(Relaxed)
    }

    /// Overwrites the value.
    #[inline]
    pub fn set(&self, value: usize) {
        self.0.store(value, Relaxed);
    }

    /// Adds, and returns the value from before.
    #[inline]
    pub fn add(&self, amount: usize) -> usize {
        self.0.fetch_add(amount, Relaxed)
    }

    /// Subtracts.
    #[inline]
    pub fn sub(&self, amount: usize) {
        self.0.fetch_sub(amount, Relaxed);
    }

    /// Subtracts as much of `amount` as there is, and returns that.
    pub fn take(&self, amount: usize) -> usize {
        let less = |value: usize| (value > 0).then(|| value.saturating_sub(amount));
        self.0.try_update(Relaxed, Relaxed, less).map_or(0, |value| value.min(amount))
    }

    /// Raises the value to at least `floor`.
    pub fn raise(&self, floor: usize) {
        if self.get() < floor {
            self.0.fetch_max(floor, Relaxed);
        }
    }
}
