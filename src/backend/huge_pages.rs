//! Transparent huge pages, for memory that has earned them.
//!
//! A huge page makes 2 MiB resident for one touch, can stall a fault for milliseconds, and stays whole
//! when a part of it is purged. So a segment is offered them only once it has been full for a while,
//! and the kernel collapses it in the background. A huge block gets them if the last one of about its
//! size was filled. All of this is hints.

use super::purge::age;
use super::segment::Segment;
use crate::config::{CHUNK, CHUNK_SLABS, HUGE_PAGES_AFTER_MS, SEGMENT, SEGMENT_CHUNKS};
use crate::sys::os;
use crate::sys::sync::{Gauge, Relaxed};
use crate::types::HugePages;
use core::ops::Range;

const OFFERED: u32 = 1 << SEGMENT_CHUNKS;

/// Whether nearly all of `len` bytes would be resident anyway.
fn is_dense(resident: usize, len: usize) -> bool {
    resident >= len - len / 32
}

impl Segment {
    /// Offers the segment huge pages, if it has earned them.
    pub fn consider_huge_pages(&self, now: u32) {
        if !os::HUGE_PAGES || age(self.sparse_at.load(Relaxed), now) < HUGE_PAGES_AFTER_MS {
            return;
        }
        self.sparse_at.store(now, Relaxed);
        if self.huge_pages.load(Relaxed) & OFFERED != 0
            || self.purgeable() > 0
            || self.vacant.load(Relaxed)
        {
            return;
        }
        let mut resident = 0;
        for end in (1..=SEGMENT_CHUNKS).map(|chunks| chunks * CHUNK) {
            resident += os::resident_bytes(self.addr(0) + end - CHUNK, CHUNK);
            if !is_dense(resident + SEGMENT - end, SEGMENT) {
                return;
            }
        }
        self.offer_huge_pages();
    }

    /// Gives a segment whose slabs have just been mapped its first advice.
    pub(super) fn start_huge_pages(&self, when: HugePages) {
        if when == HugePages::Eager { self.offer_huge_pages() } else { self.withdraw_huge_pages() }
    }

    fn offer_huge_pages(&self) {
        os::prefer_huge_pages(self.addr(0), SEGMENT, true);
        self.huge_pages.store(2 * OFFERED - 1, Relaxed);
    }

    /// Tells the kernel to make no huge page here. It would fill purged memory back in.
    fn withdraw_huge_pages(&self) {
        self.huge_pages.fetch_and(!OFFERED, Relaxed);
        os::prefer_huge_pages(self.addr(0), SEGMENT, false);
    }

    /// Makes sure that purging within these slabs frees memory.
    pub(super) fn before_purge(&self, slabs: Range<usize>) {
        let huge_pages = self.huge_pages.load(Relaxed);
        if huge_pages & OFFERED != 0 {
            self.withdraw_huge_pages();
        }
        let chunk = slabs.start / CHUNK_SLABS;
        if huge_pages >> chunk & 1 == 1 {
            self.huge_pages.fetch_and(!(1 << chunk), Relaxed);
            if slabs.len() < CHUNK_SLABS {
                os::split_huge_page(self.addr(slabs.start));
            }
        }
    }
}

/// Which sizes of huge block the program fills.
///
/// A block's first pages are always small, since its header is written before it is given any advice.
/// So they show what the program has touched, whatever the rest is made of.
#[derive(Default)]
pub struct Habits {
    /// The start of the last new mapping, plus the logarithm of its length; or zero.
    last: Gauge,
    /// A bit for each such logarithm.
    filled: Gauge,
}

/// How much of the start of a mapping is judged: what lies before its first possible huge page.
pub fn probe_len(base: usize) -> usize {
    (CHUNK - base % CHUNK).max(CHUNK / 8)
}

/// Whether the program has touched nearly all the small pages at the start of a mapping.
pub fn is_filled(base: usize) -> bool {
    let len = probe_len(base);
    os::HUGE_PAGES && is_dense(os::resident_bytes(base, len), len)
}

impl Habits {
    /// Learns from the last new mapping, unless that has been done. It is judged as it goes, or else
    /// when the next block is made.
    #[inline]
    pub fn learn(&self) {
        let last = self.last.take(usize::MAX);
        if last != 0 {
            let (base, bit) = (last & !63, 1 << (last % 64));
            self.filled.set(self.filled.get() & !bit | if is_filled(base) { bit } else { 0 });
        }
    }

    /// Whether the last mapping of about this length was filled.
    pub fn fills(&self, len: usize) -> bool {
        self.filled.get() >> len.ilog2() & 1 == 1
    }

    /// Has [`Habits::learn`] judge this mapping, whose first pages are not resident yet.
    pub fn watch(&self, base: usize, len: usize) {
        self.last.set(base + len.ilog2() as usize);
    }

    /// Gives a new mapping, whose first page is resident, the pages that its size has earned.
    pub fn advise(&self, base: usize, len: usize, when: HugePages) {
        if when == HugePages::Eager || when == HugePages::Earned && self.fills(len) {
            os::prefer_huge_pages(base, len, true);
        }
        self.watch(base, len);
    }
}
