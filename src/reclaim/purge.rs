//! Purging the memory that nobody owns: the supply's dirty slabs, and the kept mappings of huge blocks.

use super::account::{Job, age};
use super::pool::Pool;
use crate::config::{CHUNK_SLABS, SEGMENT_SLABS, SLAB};
use crate::pages::{Kind, Segment, Use};
use crate::sys::bits::ones;
use crate::sys::sync::Relaxed;

/// The most that one step of upkeep gives back.
const STEP_BYTES: usize = CHUNK_SLABS * SLAB;
const CHUNKS: usize = SEGMENT_SLABS / CHUNK_SLABS;

impl Pool {
    /// Takes one step of purging what is due. Returns whether it purged anything, or nothing if the round
    /// has ended. The cursor counts the places for kept mappings, and then the chunks of all segments.
    pub(super) fn purge_step(&self, now: u32) -> Option<bool> {
        let (cursor, places) = (&self.schedule.purge, self.huge.kept().len());
        let Some(chunk) = cursor.get().checked_sub(places) else {
            let is_useful = self.purge_kept_if_due(cursor.get().min(places - 1), now);
            cursor.add(usize::from(!is_useful));
            return Some(is_useful);
        };
        if chunk / CHUNKS >= self.supply.indices() || self.supply.dirty_bytes.get() == 0 {
            cursor.set(0);
            return None;
        }
        cursor.set(places + (chunk / CHUNKS + 1) * CHUNKS);
        let Some(segment) = self.supply.segment(chunk / CHUNKS) else { return Some(false) };
        if chunk.is_multiple_of(CHUNKS) {
            self.supply.list_holes(segment);
        }
        let purged = (chunk % CHUNKS..CHUNKS).find(|&it| self.purge_chunk_if_due(segment, it, now));
        Some(purged.inspect(|it| cursor.set(places + chunk / CHUNKS * CHUNKS + it + 1)).is_some())
    }

    fn purge_kept_if_due(&self, index: usize, now: u32) -> bool {
        let (kept, budget) = (&self.huge.kept()[index], &self.supply.budget);
        let Some(bytes) = kept.bytes() else { return false };
        if kept.since.load(Relaxed) == 0 {
            kept.since.store(now.max(1), Relaxed);
        }
        let (age, spared) = (age(kept.since.load(Relaxed), now), self.account.spared(Job::Purge));
        // Only the last step's worth can go now. The rest counts as spared first, so that the quota
        // protects the start of the mapping.
        let (last, before) = (bytes.min(STEP_BYTES), bytes.saturating_sub(STEP_BYTES));
        spared.add(before);
        let is_due = self.account.decide((last, age), Job::Purge, budget);
        if is_due || age < self.account.delay(budget) {
            spared.take(before);
        }
        let released = if is_due { self.huge.purge(kept, STEP_BYTES, budget) } else { 0 };
        self.account.note_purge(Use::Huge, released, now);
        released > 0
    }

    fn purge_chunk_if_due(&self, segment: &'static Segment, chunk: usize, now: u32) -> bool {
        let (dirty, unused) = segment.chunks[chunk].dirty_and_unused();
        let is_due = |&bit: &usize| {
            let since = &segment.header.descriptors[chunk * CHUNK_SLABS + bit].since;
            if unused >> bit & 1 == 0 {
                since.store(now, Relaxed);
            }
            let slab =
                (segment.dirty_bytes(chunk * CHUNK_SLABS + bit), age(since.load(Relaxed), now));
            self.account.decide(slab, Job::Purge, &self.supply.budget)
        };
        let due = ones(dirty.into()).filter(is_due).fold(0, |due, bit| due | 1 << bit);
        let released = self.supply.purge(segment, chunk, due);
        // Whole slabs are noted, since their other pages may have been purged a little earlier.
        let noted = if released > 0 { due.count_ones() as usize * SLAB } else { 0 };
        self.account.note_purge(Use::Slabs, noted, now);
        released > 0
    }

    /// Unmaps kept mappings until about `bytes` are released, and returns the bytes released.
    pub(super) fn purge_kept(&self, bytes: usize) -> usize {
        self.huge.kept().iter().fold(0, |released, kept| match bytes.saturating_sub(released) {
            0 => released,
            left => released + self.huge.purge(kept, left, &self.supply.budget),
        })
    }

    /// Purges dirty slabs, highest first, until about `bytes` are released. Returns the bytes released.
    pub(super) fn purge_slabs(&self, bytes: usize) -> usize {
        let mut released = 0;
        for segment in self.supply.segments().rev() {
            for (index, chunk) in segment.chunks.iter().enumerate().rev() {
                if released >= bytes || self.supply.dirty_bytes.get() == 0 {
                    return released;
                }
                released += self.supply.purge(segment, index, chunk.get(Kind::Dirty));
            }
        }
        released
    }
}
