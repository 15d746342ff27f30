//! The pool: all of a process's allocator but its thread-locals.

use super::account::Account;
use crate::config::SEARCHED_HEAPS;
use crate::heap::{Bookmark, Fences, Heap, Owner, Registry};
use crate::pages::{HugeBlocks, Supply};
use crate::sys::sync::{Gauge, hint};
use crossbeam_utils::CachePadded;

/// Everything that threads share.
#[derive(Default)]
#[repr(C)]
pub struct Pool {
    pub(super) schedule: CachePadded<Schedule>,
    pub(super) pressure: CachePadded<Pressure>,
    pub(super) account: Account,
    /// The survey with which growth looks for empty slabs.
    pub(super) growth_survey: Cursor,
    pub(super) fences: Fences,
    /// Where the search for dead threads goes on.
    reaper: Bookmark,
    /// Every heap.
    pub heaps: Registry,
    /// Stands in for the tallies of blocks, for threads that have no heap.
    pub tallies: [[Gauge; 2]; 2],
    /// The huge blocks.
    pub huge: HugeBlocks,
    /// The slabs.
    pub supply: Supply,
}

/// When upkeep is due, and how far it has come. Times are in milliseconds.
#[derive(Default)]
pub(super) struct Schedule {
    /// No slice begins before this time.
    pub due: hint::AtomicU64,
    /// Until this time a background thread does the upkeep, and other threads do none.
    pub attended_until: hint::AtomicU64,
    /// The latest round of each [`Job`](super::account::Job).
    pub rounds: [Round; 2],
    /// How far the survey has come.
    pub survey: Cursor,
    /// How far the purge has come.
    pub purge: Gauge,
    /// The peak of committed memory at the latest slice.
    pub peak: Gauge,
}

/// One pass of a job over all that it has to look at.
#[derive(Default)]
pub(super) struct Round {
    pub began: hint::AtomicU64,
    pub is_running: hint::AtomicBool,
}

/// A place in a survey of the listed heaps.
#[derive(Default)]
pub(super) struct Cursor {
    /// The number of the slab at which the heap is, or from which the search for it goes on.
    pub slab: Gauge,
    /// Zero before the heap has been begun, and then the index of the class plus one.
    pub class: Gauge,
    /// The turns with which the survey of that class's two queues ends.
    pub last_turns: [hint::AtomicU32; 2],
}

/// What is known while the soft limit is in the way.
#[derive(Default)]
pub(super) struct Pressure {
    /// The latest estimate of the live data.
    pub live: Gauge,
    /// What was committed at the time.
    pub committed: Gauge,
    /// When to estimate the live data again.
    pub estimate: Backoff,
    /// When to try again to make room.
    pub relief: Backoff,
}

/// Puts off a piece of work until enough time has passed or enough has been freed.
#[derive(Default)]
pub(super) struct Backoff {
    /// The millisecond from which the work is due.
    pub until: hint::AtomicU64,
    /// The slabs that have to see a free for it to be due sooner. It is due if this is zero.
    pub slabs: Gauge,
}

impl Pool {
    /// A pool that has no memory yet. Unlike the default, it can start a static.
    pub const fn new() -> Pool {
        // SAFETY: a pool is atomic integers and pointers.
        unsafe { core::mem::zeroed() }
    }

    /// Empties a heap, and leaves it for the next thread.
    ///
    /// # Safety
    /// The caller has the lease on this heap of the pool's, and gives it up. It is not inside.
    pub unsafe fn end_lease(&'static self, heap: &'static Heap) {
        // SAFETY: the lease is ours until the second line.
        unsafe {
            Owner::new(heap, &self.supply).empty();
            self.heaps.end_lease(heap);
        }
    }

    /// Ends the leases of dead threads among the next few heaps.
    pub fn reap(&'static self) {
        for heap in self.heaps.round_from(self.reaper.get(), SEARCHED_HEAPS) {
            self.reaper.set(Some(heap));
            self.reap_one(heap);
        }
    }

    /// Ends the heap's lease if its thread has died without doing so. Returns whether it had.
    pub(super) fn reap_one(&'static self, heap: &'static Heap) -> bool {
        // SAFETY: the owner is dead, and the watch tells only us, so the lease is ours.
        heap.exit_watch.saw_death().then(|| unsafe { self.end_lease(heap) }).is_some()
    }

    /// The bytes in free slabs and blocks.
    pub fn purgeable(&self) -> usize {
        let cached: usize = self.heaps.iter().map(Heap::cached_bytes).sum();
        cached + self.huge.kept_bytes() + self.supply.dirty_bytes.get()
    }
}
