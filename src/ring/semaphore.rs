//! A bounded ring's fair semaphore. A *place* is the right to have one object in the ring. Unlike the
//! permit of other semaphores it needs no handle, since the object's address leads back here.
//!
//! Two wrapping counts, on lines of their own, say how many have entered and how many have left.
//! While nobody waits, entering and leaving are one compare-and-swap each.
//!
//! - **A waiter diverts leavers.** Under the queue's lock, it sets [`DIVERTED`] in the very count
//!   of leavers at which it found no place free. So a leaver is either seen, or takes the lock.
//! - **Places are handed over.** A diverted leaver gives its place to the oldest waiter by taking
//!   that waiter out of the queue. The counts still say full, so no newcomer can overtake.
//! - **No waker runs under the lock.** They are cloned, woken and dropped outside it. The queue's
//!   own memory does come from the global allocator.
//! - **A place keeps its semaphore alive.** [`Semaphore::close`] diverts leavers for good, and the last
//!   of them drops the semaphore.
//!
//! Leaving is Release and reading that count, or the copy of it, is Acquire. So whoever gets a place
//! sees what its last holder did, such as setting a marker.

use super::wakers::{Wakes, contain, wake};
use crate::config::{LINGER_PAUSES, LINGER_RETRY, SPIN_PAUSES};
use core::mem;
use core::pin::Pin;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::task::{Context, Poll, Waker};
use crossbeam_utils::CachePadded;
#[cfg(loom)]
use loom::sync;
use std::collections::BTreeMap;
#[cfg(not(loom))]
use std::sync;
use sync::{Arc, Mutex, MutexGuard, atomic::AtomicUsize};

/// In the count of leavers: they have to take the lock. It changes only under the lock.
const DIVERTED: usize = 1;
/// What one place adds to a count.
const ONE: usize = 2;

/// The most places for which the difference of the counts has a meaningful sign.
pub const MAX_PLACES: usize = isize::MAX as usize / ONE;

/// Admits a fixed number at a time. `K` is what it keeps alive once it is closed.
pub struct Semaphore<K> {
    entry: CachePadded<Entry>,
    left: CachePadded<AtomicUsize>,
    queue: Mutex<Queue<K>>,
}

struct Entry {
    /// The number of places, times [`ONE`].
    room: usize,
    entered: AtomicUsize,
    /// An earlier count of leavers, which spares most entries a look at the leavers' line.
    seen: AtomicUsize,
    /// Callers that have found no place free since one last got in by lingering. Only a hint.
    misses: core::sync::atomic::AtomicUsize,
}

struct Queue<K> {
    /// By ticket, and so oldest first.
    waiters: BTreeMap<u64, Waker>,
    tickets: u64,
    wakes: Wakes,
    /// The semaphore itself and what it keeps, from its closing until the last place is given up.
    closed: Option<(Arc<Semaphore<K>>, K)>,
}

impl<K> AsMut<Wakes> for Queue<K> {
    fn as_mut(&mut self) -> &mut Wakes {
        &mut self.wakes
    }
}

impl<K> Semaphore<K> {
    /// Makes a semaphore with at most [`MAX_PLACES`].
    pub fn new(places: usize) -> Semaphore<K> {
        let [entered, seen, left] = [0; 3].map(AtomicUsize::new);
        Semaphore {
            entry: CachePadded::new(Entry { room: places * ONE, entered, seen, misses: 0.into() }),
            left: CachePadded::new(left),
            queue: Mutex::new(Queue {
                waiters: BTreeMap::new(),
                tickets: 0,
                wakes: Wakes::default(),
                closed: None,
            }),
        }
    }

    /// The number of places.
    pub fn places(&self) -> usize {
        self.entry.room / ONE
    }

    /// The places that are taken. It may count some that are given up during the call.
    pub fn in_use(&self) -> usize {
        let left = self.left.load(Acquire) & !DIVERTED;
        self.entry.entered.load(Relaxed).wrapping_sub(left).min(self.entry.room) / ONE
    }

    fn lock(&self) -> MutexGuard<'_, Queue<K>> {
        self.queue.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    /// Takes a place if one is free, which none is while anybody waits.
    #[inline(always)]
    pub fn try_enter(&self) -> bool {
        self.enter_or_look().is_ok()
    }

    /// Takes a place, or returns the count of leavers at which there was none.
    #[inline(always)]
    fn enter_or_look(&self) -> Result<(), usize> {
        let Entry { room, entered, seen, .. } = &*self.entry;
        let mut count = entered.load(Relaxed);
        loop {
            if count.wrapping_sub(seen.load(Acquire)) >= *room {
                let left = self.left.load(Acquire);
                // This is negative if `count` is out of date, and then the swap below fails.
                if count.wrapping_sub(left & !DIVERTED) as isize >= *room as isize {
                    return Err(left);
                }
                seen.store(left & !DIVERTED, Release);
            }
            match entered.compare_exchange(count, count.wrapping_add(ONE), Relaxed, Relaxed) {
                Ok(_) => return Ok(()),
                Err(newer) => count = newer,
            }
        }
    }

    /// Takes a place, after all who began to wait earlier.
    #[inline(always)]
    pub fn enter(&self) -> Enter<'_, K> {
        Enter { semaphore: self, ticket: None }
    }

    /// Spins briefly for a place, which is far cheaper than a sleep if another thread is about to
    /// leave. It does so only at the head of the queue, and seldom once that has stopped paying.
    #[inline(never)]
    #[cfg_attr(loom, allow(clippy::reversed_empty_ranges, reason = "the models do not spin"))]
    fn linger(&self) -> bool {
        let misses = self.entry.misses.fetch_add(1, Relaxed);
        // The gap between callers that spin doubles with each failure, up to `LINGER_RETRY`.
        if !misses.is_multiple_of(misses.min(LINGER_RETRY).next_power_of_two()) {
            return false;
        }
        for _ in 0..SPIN_PAUSES / LINGER_PAUSES {
            if self.left.load(Relaxed) & DIVERTED != 0 {
                break;
            }
            for _ in 0..LINGER_PAUSES {
                core::hint::spin_loop();
            }
            if self.try_enter() {
                self.entry.misses.store(0, Relaxed);
                return true;
            }
        }
        false
    }

    /// Joins the queue and returns a ticket, or takes a place that has come free meanwhile.
    #[inline(never)]
    fn join(&self, waker: Waker) -> Option<u64> {
        let mut queue = self.lock();
        while let Err(left) = self.enter_or_look() {
            if self.left.compare_exchange(left, left | DIVERTED, Relaxed, Relaxed).is_ok() {
                queue.tickets += 1;
                let ticket = queue.tickets;
                queue.waiters.insert(ticket, waker);
                let waiting = queue.waiters.len();
                queue.wakes.reserve(waiting);
                return Some(ticket);
            }
        }
        drop(queue);
        // Nothing would give the place up if this unwound.
        contain(|| drop(waker));
        None
    }

    /// Takes a waiter out of the queue, if it is there.
    fn remove(&self, queue: &mut Queue<K>, ticket: u64) -> Option<Waker> {
        let waker = queue.waiters.remove(&ticket)?;
        if queue.waiters.is_empty() {
            self.left.fetch_and(!DIVERTED, Relaxed);
        }
        Some(waker)
    }

    /// Gives up a place. It never unwinds.
    #[inline(never)]
    pub fn leave(&self) {
        let mut queue = self.lock();
        let oldest = queue.waiters.first_key_value().map(|(&ticket, _)| ticket);
        if let Some(waker) = oldest.and_then(|ticket| self.remove(&mut queue, ticket)) {
            return wake(waker, queue, || self.lock());
        }
        self.left.fetch_add(ONE, Release);
        let closed = queue.closed.take_if(|_| self.in_use() == 0);
        drop(queue);
        drop(closed);
    }

    /// Like [`Semaphore::leave`], for a caller that has only its place to keep the semaphore alive. It takes
    /// no lock unless it is diverted.
    ///
    /// # Safety
    /// The caller gives up a place in the semaphore, to which [`Arc::as_ptr`] gave this pointer. Whoever
    /// made the `Arc` keeps it until it passes it to [`Semaphore::close`].
    #[inline(always)]
    pub unsafe fn leave_raw(semaphore: *const Semaphore<K>) {
        // SAFETY: our place keeps the semaphore alive, and we are done with it once the swap has
        // given the place up.
        let left: &AtomicUsize = unsafe { &(*semaphore).left };
        let one_more = |left: usize| (left & DIVERTED == 0).then(|| left.wrapping_add(ONE));
        if left.try_update(Release, Relaxed, one_more).is_err() {
            // SAFETY: we still have our place, so the `Arc` is alive, and this adds an owner to it.
            let semaphore = unsafe {
                Arc::increment_strong_count(semaphore);
                Arc::from_raw(semaphore)
            };
            Semaphore::leave_keeping_errno(semaphore);
        }
    }

    /// A free must leave `errno` alone, but waiting for the lock and running a waker can both set it.
    #[inline(never)]
    fn leave_keeping_errno(semaphore: Arc<Semaphore<K>>) {
        cfg_select! {
            any(loom, granule_fallback) => semaphore.leave(),
            _ => crate::sys::os::keeping_errno(move || semaphore.leave()),
        }
    }

    /// Keeps the semaphore and `kept` until the last place is given up. Nobody may enter any more.
    pub fn close(semaphore: &Arc<Semaphore<K>>, kept: K) {
        let mut queue = semaphore.lock();
        // Only a waiter that was leaked can still be here.
        let leaked = mem::take(&mut queue.waiters);
        semaphore.left.fetch_or(DIVERTED, Relaxed);
        if semaphore.in_use() > 0 {
            queue.closed = Some((Arc::clone(semaphore), kept));
        }
        drop(queue);
        drop(leaked);
    }
}

/// The wait for a place, which is the caller's once this is ready.
#[must_use]
pub struct Enter<'a, K> {
    semaphore: &'a Semaphore<K>,
    /// Set while this is in the queue, or has been handed a place and does not know yet.
    ticket: Option<u64>,
}

impl<K> Enter<'_, K> {
    /// Replaces the waker in the queue. Returns false if the wait is over.
    #[inline(never)]
    fn renew(&self, ticket: u64, mut waker: Waker) -> bool {
        let mut queue = self.semaphore.lock();
        queue.waiters.get_mut(&ticket).map(|old| mem::swap(old, &mut waker)).is_some()
    }

    /// Leaves the queue, or passes on the place that has been handed over.
    #[cold]
    fn cancel(&self, ticket: u64) {
        let waker = self.semaphore.remove(&mut self.semaphore.lock(), ticket);
        if waker.is_none() {
            self.semaphore.leave();
        }
    }
}

impl<K> Future for Enter<'_, K> {
    type Output = ();

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        self.ticket = match self.ticket {
            None if self.semaphore.try_enter() || self.semaphore.linger() => None,
            None => self.semaphore.join(context.waker().clone()),
            Some(ticket) => self.renew(ticket, context.waker().clone()).then_some(ticket),
        };
        if self.ticket.is_none() { Poll::Ready(()) } else { Poll::Pending }
    }
}

impl<K> Drop for Enter<'_, K> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            self.cancel(ticket);
        }
    }
}
