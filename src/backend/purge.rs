//! Giving memory back: retiring empty slabs to the supply, and purging free ones to the OS.

use super::atlas;
use super::bitmap::Kind;
use super::segment::{BODY, Claim, Segment};
use super::supply::Supply;
use crate::config::{CHUNK_SLABS, SLAB};
use crate::slab::HeldSlab;
use crate::sys::bits::{ones, stretches};
use crate::sys::sync::{Relaxed, Release};
use crate::sys::{os, poison};
use crate::types::Limit;

impl Supply {
    /// Takes a slab back if all its slots are free. It is purged at once if `purge` says so, or if a
    /// part of it already is, since the supply knows only of whole slabs.
    pub fn retire(&self, slab: HeldSlab, purge: bool) -> Result<(), HeldSlab> {
        // Committing first touches nothing, and leaves the slab usable should the purge then fail.
        let purged = slab.purged_bytes();
        if purged > 0 && !(slab.is_empty() && slab.commit_pages()) {
            return Err(slab);
        }
        let count_again = || self.budget.charge(purged, Limit::Ignore, || Some(()));
        let (addr, slabs) = slab.retire().inspect_err(|_| {
            if purged > 0 {
                count_again();
            }
        })?;
        poison::forbid(addr, slabs * SLAB);
        // SAFETY: retiring made the memory ours and removed its class, and all of it is committed.
        let mut claim = unsafe { Claim::of(addr, slabs, true) };
        if (purge || purged > 0) && claim.purge() {
            self.budget.refund(slabs * SLAB - purged);
        } else if purged > 0 {
            count_again();
        }
        self.put(claim);
        Ok(())
    }

    /// Purges the pages of a slab that were free at its last look.
    pub fn purge_pages(&self, slab: &HeldSlab) {
        if slab.free_pages().0 > 0 {
            // SAFETY: a slab lies in a segment.
            let (segment, index) = unsafe { Segment::of(slab.addr()) };
            segment.before_purge(index..index + 1);
            self.budget.refund(slab.purge_free_pages());
        }
    }

    /// Commits a slab's purged pages again. Returns whether it may now be swept (rule 11).
    #[inline]
    pub fn commit_pages(&self, slab: &HeldSlab, limit: Limit) -> bool {
        let bytes = slab.purged_bytes();
        if bytes > 0 {
            if self.budget.charge(bytes, limit, || slab.commit_pages().then_some(())).is_none() {
                return false;
            }
            self.page_retention.note_commit(bytes);
        }
        true
    }

    /// Purges the slabs of a chunk that have been free for long enough. Returns the bytes released.
    pub fn decay(&self, segment: &'static Segment, chunk: usize, now: u32) -> usize {
        let (dirty, aged) = segment.chunks[chunk].age();
        let mut due = 0;
        for bit in ones(dirty.into()) {
            let since = &segment.descriptors[chunk * CHUNK_SLABS + bit].free_since;
            if aged >> bit & 1 == 0 {
                since.store(now, Relaxed);
            } else if self.slab_retention.is_due(SLAB, age(since.load(Relaxed), now)) {
                due |= 1 << bit;
            }
        }
        self.purge(segment, chunk, due)
    }

    /// Purges those of a chunk's slabs that are still free. Returns the bytes released.
    pub fn purge(&self, segment: &'static Segment, chunk: usize, slabs: u32) -> usize {
        let (first, mut released) = (chunk * CHUNK_SLABS, 0);
        for slabs in stretches(slabs.into()) {
            if let Some(mut claim) = self.claim(segment, first + slabs.start..first + slabs.end) {
                let bytes = claim.committed();
                if claim.purge() {
                    self.budget.refund(bytes);
                    released += bytes;
                }
                self.put(claim);
            }
        }
        released
    }

    /// Purges dirty slabs, highest first, until `bytes` are released. Returns the bytes released.
    pub fn purge_up_to(&self, bytes: usize) -> usize {
        let mut released = 0;
        for segment in self.segments().rev() {
            for (index, chunk) in segment.chunks.iter().enumerate().rev() {
                if released >= bytes {
                    return released;
                }
                released += self.purge(segment, index, chunk.get(Kind::Dirty));
            }
        }
        released
    }

    /// Unmaps all but the header of each unused segment.
    pub fn vacate(&self) {
        let is_unused =
            |segment: &&Segment| segment.slabs(Kind::Free).len_around(BODY.start) == BODY.len();
        for claim in self.segments().filter(is_unused).filter_map(|it| self.claim(it, BODY)) {
            let (addr, len) = claim.extent();
            // What is mapped here next must not look forbidden.
            poison::allow(addr, len);
            atlas::set(addr, false);
            // SAFETY: the claim owns the slabs, and `vacant` keeps it until `reoccupy` succeeds.
            if unsafe { os::vacate(addr, len) } {
                self.budget.refund(claim.committed());
                self.budget.mapped.sub(len);
                claim.segment.vacant.store(true, Release);
            } else {
                atlas::set(addr, true);
                self.put(claim);
            }
        }
    }
}

/// The milliseconds from `since` to `now`, or zero if another thread has read a later time.
pub fn age(since: u32, now: u32) -> u32 {
    let age = now.wrapping_sub(since);
    if age > u32::MAX - u32::from(u16::MAX) { 0 } else { age }
}

impl Claim {
    /// Returns whether the OS took the pages back.
    fn purge(&mut self) -> bool {
        let (addr, len) = self.extent();
        self.segment.before_purge(self.slabs.clone());
        // SAFETY: the claim owns the slabs, and nobody needs what is in a free one.
        let done = unsafe { os::purge(addr, len) };
        if done {
            self.contents = Default::default();
        }
        done
    }
}
