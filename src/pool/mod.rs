//! The pool: everything that heaps share, and the order in which memory is sought.

pub mod scavenge;
pub mod upkeep;

use crate::backend::huge::{self, Kept, Mapping};
use crate::backend::supply::{Block, Supply, Want};
use crate::config::{
    HUGE_SPARES, RECLAIM_PASSES, SCAVENGE_HEAPS, SCAVENGE_SLABS, SEGMENT_SLABS, SLAB,
};
use crate::heap::{Heap, Private};
use crate::pool::scavenge::Pass;
use crate::pool::upkeep::Upkeep;
use crate::record::registry::{Bookmark, Registry};
use crate::types::Limit;
use core::alloc::Layout;
use crossbeam_utils::CachePadded;

/// All of a process's allocator but its thread-locals.
#[repr(C)]
#[cfg_attr(loom, derive(Default))]
pub struct Pool {
    /// The clock-driven work.
    pub upkeep: CachePadded<Upkeep>,
    /// Every heap.
    pub heaps: Registry<Private>,
    /// Freed huge blocks.
    pub kept: Kept,
    /// The pass that growth drives.
    scavenger: Pass<Private>,
    /// Where the search for dead threads goes on.
    reaper: Bookmark<Private>,
    /// The slabs.
    pub supply: Supply,
}

impl Pool {
    /// A pool that has no memory yet.
    #[cfg(not(loom))]
    pub const fn new() -> Pool {
        // SAFETY: a pool is atomic integers and pointers.
        unsafe { core::mem::zeroed() }
    }

    /// Leases a heap, if there is memory for its record.
    pub fn lease(&'static self) -> Option<Heap> {
        let want = Want { slabs: 1, align: 1, limit: Limit::Ignore, eager: false };
        let mut is_short = false;
        let record = loop {
            let reaped = || self.reap(SCAVENGE_HEAPS).then(|| self.heaps.lease())?;
            if let Some(record) =
                self.heaps.lease().or_else(reaped).or_else(|| self.heaps.lease_new())
            {
                break record;
            }
            match self.take(want).map(|slab| self.heaps.stock(slab)) {
                Some(Ok(())) => {}
                // SAFETY: the slab is still ours.
                Some(Err(slab)) => unsafe { self.supply.release(slab.addr, 1) },
                None if is_short => return None,
                // This may free a record as well as a slab.
                None => {
                    is_short = true;
                    self.reclaim();
                }
            }
        };
        // SAFETY: the lease is ours.
        Some(unsafe { Heap::new(self, record) })
    }

    /// Ends the leases of dead threads among the next `count` heaps. Returns whether there were any.
    pub fn reap(&'static self, count: usize) -> bool {
        let mut reaped = false;
        for record in self.heaps.round_from(self.reaper.get(), count) {
            self.reaper.set(record.next());
            if record.exit_watch.saw_death() {
                // SAFETY: the lessee is dead, and the exit_watch tells only us.
                unsafe { Heap::new(self, record) }.end_lease();
                reaped = true;
            }
        }
        reaped
    }

    /// Takes slabs: dirty ones if there are any, else new ones.
    pub fn take(&self, want: Want) -> Option<Block> {
        self.supply.reuse(want).or_else(|| self.grow(want))
    }

    /// Takes slabs when none are dirty. Memory that is already resident comes first: other classes'
    /// and heaps' empty slabs are taken, and a kept huge block makes way.
    pub fn grow(&self, want: Want) -> Option<Block> {
        self.scavenge(want.slabs);
        self.supply.reuse(want).or_else(|| {
            if let Some(mapping) = self.kept.take(0) {
                mapping.unmap(&self.supply.budget);
            }
            self.supply.grow(want)
        })
    }

    /// Looks for empty slabs, with an effort in proportion to the `slabs` that are needed.
    fn scavenge(&self, slabs: usize) {
        let step = || self.scavenger.step(&self.heaps, &self.supply, SCAVENGE_SLABS + 2 * slabs);
        let resumed = self.scavenger.has_begun();
        if step() && resumed {
            step();
        }
    }

    /// Makes a huge block.
    pub fn map_huge(&self, layout: Layout, zeroed: bool, limit: Limit) -> Option<Mapping> {
        let budget = &self.supply.budget;
        // A kept block that does not serve is unmapped, so that keeping blocks never raises the peak.
        if let Some(mut mapping) = self.kept.take(layout.size()) {
            if !zeroed && budget.has_room(0, limit) && mapping.resize(layout, budget, limit) {
                return Some(mapping);
            }
            mapping.unmap(budget);
        }
        let mapping = Mapping::new(layout, budget, limit)?;
        self.make_room(huge::length(layout.size()));
        Some(mapping)
    }

    /// Purges spare slabs to make up for `bytes` of a huge block that are about to be touched.
    pub fn make_room(&self, bytes: usize) {
        self.scavenge(bytes / SLAB);
        self.supply.purge_up_to(bytes.min(self.supply.purgeable().saturating_sub(HUGE_SPARES)));
    }

    /// Retires every empty slab that is queued.
    pub fn collect(&self) {
        Pass::default().step(&self.heaps, &self.supply, usize::MAX);
    }

    /// Retires every empty slab that is not in a running thread's hand.
    pub fn reclaim(&'static self) {
        self.reap(usize::MAX);
        // A queue looks empty while another thread works on it, so one pass can miss a whole class.
        for _ in 0..RECLAIM_PASSES {
            let before = self.supply.purgeable();
            self.collect();
            if !scavenge::wait_for_passes(&self.heaps) && self.supply.purgeable() == before {
                break;
            }
        }
        scavenge::lap(&self.supply, 0..self.supply.places() * SEGMENT_SLABS);
    }

    /// Gives all free slabs and kept blocks back to the OS. Returns the bytes released.
    pub fn purge(&self) -> usize {
        self.kept.purge(true, &self.supply.budget) + self.supply.purge_up_to(usize::MAX)
    }

    /// Bytes that [`Pool::purge`] would release.
    pub fn purgeable(&self) -> usize {
        self.kept.bytes() + self.supply.purgeable()
    }
}
