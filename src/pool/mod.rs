//! The pool: everything that heaps share, and the order in which memory is sought.

mod relief;
pub mod scavenge;
pub mod upkeep;

use crate::backend::huge::{self, HugeBlocks};
use crate::backend::retention::Retention;
use crate::backend::supply::{Block, Supply, Want};
use crate::config::{
    SCAVENGE_HEAPS, SCAVENGE_SLABS, SEGMENT_SLABS, SLAB, SPARE_HEAPS, SPARED_BYTES,
};
use crate::record::Record;
use crate::record::registry::{Bookmark, Registry};
use crate::sys::os;
use crate::types::Limit;
use core::alloc::Layout;
use crossbeam_utils::CachePadded;
use scavenge::{Pass, Urgency};
use upkeep::Upkeep;

/// All of a process's allocator but its thread-locals.
#[derive(Default)]
#[repr(C)]
pub struct Pool {
    /// The clock-driven work.
    pub upkeep: CachePadded<Upkeep>,
    /// What is known of reclaiming for the soft limit.
    pub relief: CachePadded<relief::Relief>,
    /// Every heap.
    pub heaps: Registry,
    /// The huge blocks.
    pub huge: HugeBlocks,
    /// The pass that growth drives.
    scavenger: Pass,
    /// Where the search for dead threads goes on.
    reaper: Bookmark,
    /// The slabs.
    pub supply: Supply,
}

impl Pool {
    /// A pool that has no memory yet. Unlike the default, it can start a static.
    pub const fn new() -> Pool {
        // SAFETY: a pool is atomic integers and pointers.
        unsafe { core::mem::zeroed() }
    }

    /// Leases a record, if there is memory for one.
    pub fn lease_record(&self) -> Option<&'static Record> {
        let mut is_short = false;
        loop {
            let reaped = || self.reap(SCAVENGE_HEAPS).then(|| self.heaps.lease())?;
            if let Some(record) =
                self.heaps.lease().or_else(reaped).or_else(|| self.heaps.lease_new())
            {
                return Some(record);
            }
            match self.take(Want::slabs(1, Limit::Ignore)) {
                // SAFETY: the slab is ours, and still is if it comes back.
                Some(slab) => unsafe {
                    self.supply.budget.excuse(2 * SLAB);
                    if let Err(slab) = self.heaps.stock(slab) {
                        self.supply.release(slab.addr, 1, false);
                    }
                },
                None if is_short => return None,
                // This may free a record as well as a slab.
                None => {
                    is_short = true;
                    self.trim();
                }
            }
        }
    }

    /// Hands a heap's memory on, and its record to the next thread. If threads are leaving in a crowd,
    /// no next one is in sight, and what is free of its first few slabs is purged.
    ///
    /// # Safety
    /// The caller has the lease and gives it up. It has not entered the record, or has left it.
    pub unsafe fn end_lease(&self, record: &'static Record) {
        // SAFETY: the lease is ours until the last line, by when we have left the record.
        unsafe {
            if let Some(mut inside) = record.enter() {
                inside.empty(&self.supply);
            }
            if self.heaps.exits.get() >= SPARE_HEAPS {
                scavenge::purge_some(&self.supply, record);
            }
            self.heaps.end_lease(record);
        }
    }

    /// Ends the leases of dead threads among the next `count` heaps. Returns whether there were any.
    pub fn reap(&self, count: usize) -> bool {
        let mut reaped = false;
        for record in self.heaps.round_from(self.reaper.get(), count) {
            self.reaper.set(record.next());
            reaped |= self.reap_one(record);
        }
        reaped
    }

    fn reap_one(&self, record: &'static Record) -> bool {
        let is_dead = record.exit_watch.saw_death();
        if is_dead {
            // SAFETY: the lessee is dead, and the watch tells only us.
            unsafe { self.end_lease(record) };
        }
        is_dead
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
            self.huge.make_way(&self.supply.budget);
            self.supply.grow(want)
        })
    }

    /// Looks for unused memory, with an effort in proportion to the `slabs` that are needed.
    fn scavenge(&self, slabs: usize) {
        let urgency = Urgency::Growth(os::now_ms() as u32);
        let step = || self.scavenger.step(self, urgency, SCAVENGE_SLABS + 2 * slabs).is_last;
        let resumed = self.scavenger.has_begun();
        if step() && resumed {
            step();
        }
    }

    /// Makes a huge block, and returns its address.
    pub fn alloc_huge(&self, layout: Layout, zeroed: bool, limit: Limit) -> Option<usize> {
        let (addr, added) = self.huge.alloc(layout, zeroed, &self.supply.budget, limit)?;
        self.make_room(added);
        Some(addr)
    }

    /// Whether a huge block that has been refused would still be if granule gave up all its memory.
    pub fn is_hopeless(&self, layout: Layout, limit: Limit) -> bool {
        let (budget, len) = (&self.supply.budget, huge::length(layout));
        if len > budget.ceiling(limit) {
            budget.limit_hits.add(1);
            return true;
        }
        let beyond = len.saturating_add(layout.align()).saturating_sub(budget.mapped.get());
        beyond > 0 && !os::could_commit(beyond)
    }

    /// Purges spare slabs to make up for `bytes` of a huge block that are about to be touched.
    pub fn make_room(&self, bytes: usize) {
        if bytes > 0 {
            let retention = &self.supply.slab_retention;
            self.scavenge(bytes / SLAB);
            let spared = retention.spared().max(*SPARED_BYTES.start());
            let spare = self.supply.purgeable().saturating_sub(spared);
            retention.note_purge(self.supply.purge_up_to(bytes.min(spare)));
        }
    }

    /// Retires every empty slab that is queued.
    pub fn collect(&self) {
        Pass::default().step(self, Urgency::Collect, usize::MAX);
    }

    /// Empties every heap that is not in use, and then retires every empty slab and purges the free
    /// pages of the others.
    pub fn reclaim(&self) {
        self.empty_heaps();
        scavenge::lap(&self.supply, 0..self.supply.places() * SEGMENT_SLABS);
        Pass::default().step(self, Urgency::Now, usize::MAX);
    }

    /// Gives all that can be freed back to the OS, with its addresses where that is possible.
    pub fn trim(&self) {
        self.reclaim();
        // Unmapping first spares those segments a purge.
        self.supply.vacate();
        self.purge();
    }

    fn empty_heaps(&self) {
        for record in self.heaps.iter() {
            let _ = self.reap_one(record) || record.visit(&self.supply);
        }
    }

    /// Gives all free slabs and kept blocks back to the OS.
    pub fn purge(&self) {
        self.huge.purge(&self.supply.budget);
        self.supply.purge_up_to(usize::MAX);
    }

    /// The accounts of each kind of free memory.
    pub fn retentions(&self) -> [&Retention; 3] {
        [&self.supply.slab_retention, &self.supply.page_retention, &self.huge.retention]
    }

    /// Bytes in free slabs and blocks.
    pub fn purgeable(&self) -> usize {
        let hot: usize = self.heaps.iter().map(Record::hot_block_bytes).sum();
        hot + self.huge.bytes() + self.supply.purgeable()
    }
}
