//! [`Ring`]: a fixed budget of slots for objects of bounded lifetime.

use super::boxed::Box;
use crate::config::MEDIUM_MAX;
use crate::global::{self, RawRing};
use crate::types::{Limit, RingError, RingStats};
use core::alloc::Layout;
use core::fmt;
use core::marker::PhantomData;
use core::ptr::NonNull;

/// A fixed set of resident slots, handed out in ring order to any thread.
///
/// It suits objects that die soon after they are made. One that lives longer, or is forgotten, is
/// stepped round and costs its own slot only. Handles are ordinary [`Box`]es: any thread drops
/// them, and they may outlive the ring. For an exact bound that can be waited on, use a
/// [`BoundedRing`](crate::BoundedRing).
///
/// Once built, a ring takes no lock, makes no system call, takes no page fault and never grows.
/// (A thread's first allocation from granule, of any kind, sets up that thread's heap record.)
///
/// ```
/// let ring = granule::Ring::<[u64; 4]>::with_capacity(100);
/// let mut held = Vec::new();
/// let refused = loop {
///     match ring.try_alloc([7; 4]) {
///         Ok(object) => held.push(object),
///         Err(granule::Full(value)) => break value,
///     }
/// };
/// assert!(held.len() >= 100 && refused == [7; 4]);
/// held.pop();
/// assert!(ring.try_alloc(refused).is_ok());
/// ```
pub struct Ring<T> {
    /// None if `T` has no size, and so needs no slots.
    slots: Option<RawRing>,
    /// A ring owns no `T`, and gives each one back on the thread that it came from.
    makes: PhantomData<fn(T) -> T>,
}

impl<T> Ring<T> {
    /// Makes a ring with room for `objects`, however many idle or exited threads have used it.
    /// To that end it may have up to twice as many slots, but never more than 4,032 extra. (A thread
    /// that is suspended in the middle of an allocation can hide up to 63 more until it resumes.)
    /// It ignores the soft limit.
    ///
    /// # Panics
    /// If the ring cannot be made: see [`RingError`].
    #[track_caller]
    pub fn with_capacity(objects: usize) -> Ring<T> {
        match Ring::build(objects, Limit::Ignore) {
            Ok(ring) => ring,
            Err(error) => panic!("cannot make a ring of {objects} objects: {error}"),
        }
    }

    /// Like [`Ring::with_capacity`], but returns errors, and respects the
    /// [soft limit](crate::set_soft_limit).
    pub fn try_with_capacity(objects: usize) -> Result<Ring<T>, RingError> {
        Ring::build(objects, Limit::Obey)
    }

    fn build(objects: usize, limit: Limit) -> Result<Ring<T>, RingError> {
        let slots = match size_of::<T>() {
            0 => None,
            1..=MEDIUM_MAX => Some(global::new_ring(Layout::new::<T>(), objects, limit)?),
            _ => return Err(RingError::TypeTooLarge),
        };
        Ok(Ring { slots, makes: PhantomData })
    }

    /// Moves `value` to the next free slot, or gives it back if there is none.
    ///
    /// A full ring remembers that it is, so refusals are quick at any size.
    #[inline(always)]
    pub fn try_alloc(&self, value: T) -> Result<Box<T>, Full<T>> {
        match self.slot() {
            // SAFETY: the memory is ours, and for a `T`.
            Some(memory) => Ok(unsafe { Box::write(memory, value) }),
            None => Err(Full(value)),
        }
    }

    /// Moves `value` to the next free slot, or to the heap if there is none.
    #[inline(always)]
    pub fn alloc(&self, value: T) -> Box<T> {
        match self.slot() {
            // SAFETY: the memory is ours, and for a `T`.
            Some(memory) => unsafe { Box::write(memory, value) },
            None => Box::new(value),
        }
    }

    #[inline(always)]
    fn slot(&self) -> Option<NonNull<u8>> {
        let layout = Layout::new::<T>();
        if layout.size() == 0 {
            return Some(layout.dangling_ptr());
        }
        // SAFETY: a ring whose type has a size has slots, which were built for this layout.
        unsafe { global::ring_alloc(self.slots.as_ref().unwrap_unchecked(), layout) }
    }

    /// The ring's size and history.
    pub fn stats(&self) -> RingStats {
        let unbounded = RingStats { capacity: usize::MAX, laps: 0, stragglers: 0, overflows: 0 };
        self.slots.as_ref().map_or(unbounded, RawRing::stats)
    }
}

impl<T> fmt::Debug for Ring<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Ring").field(&self.stats()).finish()
    }
}

/// The value that a full ring gives back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Full<T>(pub T);

impl<T> Full<T> {
    /// Takes the value.
    pub fn into_inner(self) -> T {
        self.0
    }
}

impl<T> fmt::Debug for Full<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Full(..)")
    }
}

impl<T> fmt::Display for Full<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the ring is full")
    }
}

impl<T> core::error::Error for Full<T> {}
