//! The classic answers to short-lived objects that die on other threads.
//!
//! Each serves one type from memory that was sized for the run, so none pays for size classes,
//! growth or a thread-local lookup as a real allocator must.

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use crossbeam_utils::CachePadded;
use granule_workloads::{Demand, LastUse, Object, Pool, interface};
use parking_lot::Mutex;

use super::slots::{Held, Slot, Slots};

interface!(Locked, LockedList<T>);

/// One free list behind a mutex. A slot's header is its index.
pub(super) struct LockedList<T>(Arc<Shared<u32, T, Mutex<Vec<u32>>>>);

pub(super) struct Shared<H, T, L> {
    slots: Slots<H, T>,
    free: CachePadded<L>,
}

impl<T: Object> Pool for LockedList<T> {
    type Object = T;
    type Handle = Held<u32, T>;

    fn open(demand: Demand) -> Vec<Self> {
        let shared = Arc::new(Shared {
            slots: Slots::new(demand.total, |index| index as u32),
            free: Mutex::new((0..demand.total as u32).rev().collect::<Vec<_>>()).into(),
        });
        demand.per_thread(|| Self(shared.clone()))
    }

    #[inline]
    fn make(&mut self, object: T) -> Self::Handle {
        let index = self.0.free.lock().pop().expect("within the demand");
        // SAFETY: the slot was on the list, and is not any more.
        unsafe { Held::new(&self.0.slots[index as usize], object) }
    }

    #[inline]
    fn free(&mut self, mut held: Self::Handle, last_use: impl LastUse<Self>) -> u64 {
        let read = last_use(self, held.object());
        self.0.free.lock().push(held.slot().header);
        read
    }
}

interface!(Treiber, Stack<T>);

/// One lock-free stack of objects, like Win32's SList.
///
/// The head holds the top slot's index in its low half and a count of pops in its high half, so a
/// pop that read a stale link fails even if the same slot is on top again.
pub(super) struct Stack<T>(Arc<Shared<Link, T, AtomicU64>>);

pub(super) struct Link {
    index: u32,
    next: AtomicU32,
}

const POP: u64 = 1 << 32;

#[inline]
fn with_top(head: u64, index: u32) -> u64 {
    head & !(POP - 1) | u64::from(index)
}

impl<T> Stack<T> {
    /// Tries to pop, given a head that was read with `Acquire`. Fails with the current head.
    #[inline]
    fn try_pop(&self, head: u64) -> Result<&Slot<Link, T>, u64> {
        let top = &self.0.slots[head as u32 as usize];
        let rest = with_top(head.wrapping_add(POP), top.header.next.load(Relaxed));
        self.0.free.compare_exchange(head, rest, Acquire, Acquire)?;
        Ok(top)
    }
}

impl<T: Object> Pool for Stack<T> {
    type Object = T;
    type Handle = Held<Link, T>;

    fn open(demand: Demand) -> Vec<Self> {
        let link = |index| Link { index: index as u32, next: AtomicU32::new(index as u32 + 1) };
        let shared = Arc::new(Shared {
            slots: Slots::new(demand.total, link),
            free: CachePadded::default(),
        });
        demand.per_thread(|| Self(shared.clone()))
    }

    #[inline]
    fn make(&mut self, object: T) -> Self::Handle {
        let mut head = self.0.free.load(Acquire);
        loop {
            match self.try_pop(head) {
                // SAFETY: this thread popped the slot.
                Ok(slot) => return unsafe { Held::new(slot, object) },
                Err(current) => head = current,
            }
        }
    }

    #[inline]
    fn free(&mut self, mut held: Self::Handle, last_use: impl LastUse<Self>) -> u64 {
        let read = last_use(self, held.object());
        let link = &held.slot().header;
        let pushed = self.0.free.try_update(Release, Relaxed, |head| {
            link.next.store(head as u32, Relaxed);
            Some(with_top(head, link.index))
        });
        pushed.expect("the update never declines");
        read
    }
}

/// An array of slots that one thread walks round and round.
pub(super) struct Circle<H, T> {
    slots: Slots<H, T>,
    cursor: usize,
}

impl<H: Default, T> Circle<H, T> {
    fn new(len: usize) -> Self {
        let slots = Slots::new(len, |_| H::default());
        Self { slots, cursor: 0 }
    }

    #[inline]
    fn advance(&mut self) -> &Slot<H, T> {
        if self.cursor >= self.slots.len() {
            self.cursor = 0;
        }
        self.cursor += 1;
        // SAFETY: the cursor was below the length, which is not zero.
        unsafe { self.slots.get_unchecked(self.cursor - 1) }
    }
}

interface!(BlindSweep, Swept<T>);

/// A heap for each thread, a fifth of it spare. A free only clears the slot's "live" marker, so the
/// owner must look at every slot to find the free ones.
pub(super) struct Swept<T>(Circle<AtomicBool, T>);

impl<T: Object> Pool for Swept<T> {
    type Object = T;
    type Handle = Held<AtomicBool, T>;

    fn open(demand: Demand) -> Vec<Self> {
        demand.per_thread(|| Self(Circle::new(demand.each + demand.each / 4)))
    }

    #[inline]
    fn make(&mut self, object: T) -> Self::Handle {
        loop {
            let slot = self.0.advance();
            if !slot.header.load(Acquire) {
                slot.header.store(true, Relaxed);
                // SAFETY: its last user cleared the marker, and only this pool sets it.
                return unsafe { Held::new(slot, object) };
            }
        }
    }

    #[inline]
    fn free(&mut self, mut held: Self::Handle, last_use: impl LastUse<Self>) -> u64 {
        let read = last_use(self, held.object());
        held.slot().header.store(false, Release);
        read
    }
}

interface!(Limit, UncheckedRing<T>);

/// A ring for each thread, whose free does nothing: the least that an allocator could cost.
///
/// It overwrites an object that outlives a lap. In a workload where one may, it writes and reads
/// the slots as atomic words, so that the wrong answers are not data races too.
pub(super) struct UncheckedRing<T> {
    circle: Circle<(), T>,
    short_lived: bool,
}

/// The word at `index` of a slot's object.
///
/// # Safety
/// The word exists, is aligned, and is only accessed atomically.
#[inline]
unsafe fn word<T>(slot: &Slot<(), T>, index: usize) -> &AtomicU64 {
    // SAFETY: the word is within the slot, which outlives the result, and no access is plain.
    unsafe { AtomicU64::from_ptr(slot.object.get().cast::<u64>().add(index)) }
}

impl<T: Object> Pool for UncheckedRing<T> {
    type Object = T;
    type Handle = Held<(), T>;
    const OVERWRITES: bool = true;

    fn open(demand: Demand) -> Vec<Self> {
        assert!(align_of::<T>() >= align_of::<AtomicU64>());
        demand.per_thread(|| Self {
            circle: Circle::new(demand.each.max(256)),
            short_lived: demand.short_lived,
        })
    }

    #[inline]
    fn make(&mut self, mut object: T) -> Self::Handle {
        let slot = self.circle.advance();
        if self.short_lived {
            // SAFETY: the slot's last object was freed within a lap.
            return unsafe { Held::new(slot, object) };
        }
        for index in 0..size_of::<T>() / 8 {
            // SAFETY: the word is within the object, and every access of this run is atomic.
            unsafe { word(slot, index) }.store(*object.stamp(), Relaxed);
        }
        Held(NonNull::from(slot))
    }

    #[inline]
    fn free(&mut self, mut held: Self::Handle, last_use: impl LastUse<Self>) -> u64 {
        if self.short_lived {
            return last_use(self, held.object());
        }
        // SAFETY: `make` wrote the word, and every access of this run is atomic.
        let stamp = unsafe { word(held.slot(), 0) }.load(Relaxed);
        last_use(self, &mut T::new(stamp))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open<P: Pool<Object = [u64; 2]>>(live: usize, short_lived: bool) -> P {
        let demand = Demand { threads: 1, each: live, total: live, short_lived };
        P::open(demand).remove(0)
    }

    /// Keeps one object while many come and go, and returns the stamp that it ends with.
    fn straggler<P: Pool<Object = [u64; 2]>>() -> u64 {
        let mut pool = open::<P>(2, false);
        let kept = pool.make([7; 2]);
        for stamp in 100..1100 {
            let handle = pool.make([stamp; 2]);
            assert_eq!(pool.read_and_free(handle), stamp);
        }
        pool.read_and_free(kept)
    }

    #[test]
    fn only_the_limit_overwrites_a_straggler() {
        assert_eq!(straggler::<LockedList<_>>(), 7);
        assert_eq!(straggler::<Stack<_>>(), 7);
        assert_eq!(straggler::<Swept<_>>(), 7);
        assert_ne!(straggler::<UncheckedRing<_>>(), 7);
    }

    #[test]
    fn a_stale_pop_fails_when_the_same_slot_is_on_top_again() {
        let mut stack = open::<Stack<_>>(3, false);
        let stale = stack.0.free.load(Acquire);
        let first = stack.make([1; 2]);
        let _second = stack.make([2; 2]);
        stack.read_and_free(first);
        let current = stack.try_pop(stale).err().expect("the pop must fail");
        assert_eq!(current as u32, stale as u32);
    }
}
