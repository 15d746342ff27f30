//! [`BoundedRing`]: an exact budget of objects, which can be waited for.

use super::boxed::Box;
use super::ring::Full;
use crate::config::MEDIUM_MAX;
use crate::global::{self, MAX_PLACES, RawBounded};
use crate::types::{Limit, RingError};
use core::alloc::Layout;
use core::fmt;
use core::marker::PhantomData;
use core::pin::pin;
use core::task::{Context, Waker};
use std::sync::Arc;
use std::task::Wake;
use std::thread::{self, Thread};

/// A [`Ring`](crate::Ring) that admits an exact number of live objects, and can be waited on.
///
/// Handles are ordinary [`Box`]es, one word wide, which may outlive the ring. Dropping one, on any
/// thread, hands its place to whoever has waited longest. So the ring is both the allocator and the
/// semaphore of a server that wants back-pressure. It works with any async runtime, or none.
///
/// ```
/// let ring = granule::BoundedRing::<u64>::new(2);
/// let (send, receive) = std::sync::mpsc::channel::<granule::Box<u64>>();
/// let consumer = std::thread::spawn(move || receive.iter().map(|n| *n).sum::<u64>());
/// for n in 0..100 {
///     send.send(ring.blocking_alloc(n)).unwrap();
///     assert!(ring.in_use() <= 2);
/// }
/// drop(send);
/// assert_eq!(consumer.join().unwrap(), 4950);
/// ```
pub struct BoundedRing<T> {
    raw: RawBounded,
    /// A ring owns no `T`, and gives each one back to the caller that it came from.
    makes: PhantomData<fn(T) -> T>,
}

impl<T> BoundedRing<T> {
    /// Makes a ring that admits exactly `objects` at a time. It ignores the soft limit.
    ///
    /// # Panics
    /// If the ring cannot be made: see [`RingError`].
    #[track_caller]
    pub fn new(objects: usize) -> BoundedRing<T> {
        match BoundedRing::build(objects, Limit::Ignore) {
            Ok(ring) => ring,
            Err(error) => panic!("cannot make a bounded ring of {objects} objects: {error}"),
        }
    }

    /// Like [`BoundedRing::new`], but returns errors, and respects the
    /// [soft limit](crate::set_soft_limit).
    pub fn try_new(objects: usize) -> Result<BoundedRing<T>, RingError> {
        BoundedRing::build(objects, Limit::Obey)
    }

    fn build(objects: usize, limit: Limit) -> Result<BoundedRing<T>, RingError> {
        let raw = match size_of::<T>() {
            0 => Err(RingError::TypeHasNoSize),
            size if size > MEDIUM_MAX => Err(RingError::TypeTooLarge),
            _ if objects > MAX_PLACES => Err(RingError::CapacityOverflow),
            _ => global::new_bounded(Layout::new::<T>(), objects, limit),
        };
        Ok(BoundedRing { raw: raw?, makes: PhantomData })
    }

    /// The most objects that can be alive at once.
    pub fn capacity(&self) -> usize {
        self.raw.semaphore().places()
    }

    /// The objects that are alive, and the places handed to waiters that have yet to run. It may
    /// include objects that are dropped during the call.
    pub fn in_use(&self) -> usize {
        self.raw.semaphore().in_use()
    }

    /// Moves `value` into the ring, or gives it back if the ring is full. It never overtakes a
    /// waiter.
    #[inline(always)]
    pub fn try_alloc(&self, value: T) -> Result<Box<T>, Full<T>> {
        if !self.raw.semaphore().try_enter() {
            return Err(Full(value));
        }
        // SAFETY: we have just taken a place.
        Ok(unsafe { self.fill_slot(value) })
    }

    /// Moves `value` into the ring, once there is room for it and for all who waited before.
    ///
    /// The future joins the queue when it is first polled, which may spin for some microseconds first.
    /// It is `Send` if `T` is. Dropping it drops `value`, and passes on any place that it had been
    /// handed. One that is neither polled nor dropped keeps that place.
    ///
    /// ```
    /// # tokio::runtime::Runtime::new().unwrap().block_on(async {
    /// let ring = granule::BoundedRing::new(1);
    /// let first = ring.alloc("first").await;
    /// tokio::spawn(async move { drop(first) });
    /// assert_eq!(*ring.alloc("second").await, "second");
    /// # });
    /// ```
    #[inline(always)]
    pub async fn alloc(&self, value: T) -> Box<T> {
        self.raw.semaphore().enter().await;
        // SAFETY: we have just taken a place.
        unsafe { self.fill_slot(value) }
    }

    /// Like [`BoundedRing::alloc`], but puts the thread to sleep. Do not call it from a task.
    #[inline(always)]
    pub fn blocking_alloc(&self, value: T) -> Box<T> {
        if !self.raw.semaphore().try_enter() {
            wait(&self.raw);
        }
        // SAFETY: we have just taken a place.
        unsafe { self.fill_slot(value) }
    }

    /// # Safety
    /// The caller has taken a place, and gives it to the box.
    #[inline(always)]
    unsafe fn fill_slot(&self, value: T) -> Box<T> {
        loop {
            // SAFETY: the ring was built for this layout, and we have a place for the slot.
            match unsafe { global::ring_alloc(self.raw.ring(), Layout::new::<T>()) } {
                // SAFETY: the memory is ours, and for a `T`.
                Some(memory) => return unsafe { Box::write(memory, value) },
                // A place means that a slot is free, but another allocation is hiding it just now.
                None => thread::yield_now(),
            }
        }
    }
}

/// Takes a place, and sleeps until then.
#[inline(never)]
fn wait(ring: &RawBounded) {
    struct Sleeper(Thread);

    impl Wake for Sleeper {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    let waker = Waker::from(Arc::new(Sleeper(thread::current())));
    let mut enter = pin!(ring.semaphore().enter());
    while enter.as_mut().poll(&mut Context::from_waker(&waker)).is_pending() {
        thread::park();
    }
}

impl<T> fmt::Debug for BoundedRing<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (capacity, in_use) = (self.capacity(), self.in_use());
        f.debug_struct("BoundedRing").field("capacity", &capacity).field("in_use", &in_use).finish()
    }
}
