//! The atomics and cells that the protocols are written against: the standard ones, loom's
//! under `cfg(loom)`, or counting ones under `cfg(counted)`.

pub use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

#[cfg(not(any(loom, counted)))]
use core::sync::atomic;
#[cfg(counted)]
use counted_atomics as atomic;
#[cfg(loom)]
use loom::sync::atomic;

pub use atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU32, AtomicU64};

/// Atomics for statistics and hints. No protocol relies on them, so loom need not explore them.
pub mod hint {
    #[cfg(not(loom))]
    pub use super::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
    #[cfg(loom)]
    pub use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
}

#[cfg(not(loom))]
pub use core::cell::{Cell, UnsafeCell};
#[cfg(loom)]
pub use loom::cell::{Cell, UnsafeCell};

/// A pointer to the cell's contents, which loom counts as a write.
#[inline]
pub fn contents<T>(cell: &UnsafeCell<T>) -> *mut T {
    #[cfg(loom)]
    return cell.with_mut(|contents| contents);
    #[cfg(not(loom))]
    cell.get()
}

/// A type that starts life as zero bytes. loom's types cannot, and start as their default.
///
/// # Safety
/// All zero bytes must be a valid value.
#[cfg(not(loom))]
pub unsafe trait Zeroed {}
#[cfg(loom)]
pub use Default as Zeroed;

/// Starts the life of a `T` that is never dropped.
///
/// # Safety
/// `addr` is exposed, aligned, zeroed memory for a `T`, which the caller gives up for good.
pub unsafe fn settle<T: Zeroed>(addr: usize) -> &'static T {
    let place = core::ptr::with_exposed_provenance_mut::<T>(addr);
    // SAFETY: the place is valid for good by the contract, and holds a `T` by `Zeroed`.
    unsafe {
        #[cfg(loom)]
        place.write(T::default());
        &*place
    }
}

/// Has loom check that a value is used only while it exists, for one that loom has to keep in
/// lasting memory. In other builds it is nothing.
#[derive(Default)]
pub struct Existence(#[cfg(loom)] Cell<bool>);

impl Existence {
    /// Begins or ends it. Every use has to be ordered against this.
    #[inline(always)]
    pub fn set(&self, _exists: bool) {
        #[cfg(loom)]
        self.0.set(_exists);
    }

    /// Notes a use.
    #[inline(always)]
    pub fn check(&self) {
        #[cfg(loom)]
        assert!(self.0.get(), "used while it does not exist");
    }
}

/// A statistic or a hint: any thread may read it, and a stale value does no harm.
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

    /// Raises the value to at least `floor`.
    pub fn raise(&self, floor: usize) {
        if self.get() < floor {
            self.0.fetch_max(floor, Relaxed);
        }
    }
}

/// Marks the calling branch as unlikely, without making its callee optimise for size.
#[cold]
#[inline(always)]
pub fn unlikely() {}
