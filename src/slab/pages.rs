//! Purging the free pages of a slab that is still in use.
//!
//! Nothing is stored in a free slot, and only the holder can make a free slot live. So the holder owns
//! any page whose slots it has seen free, and may purge it. The slab must be committed again before
//! it is swept (rule 11). Sets of pages are bits, one for each [`PAGE`] bytes from the slab's start.

use super::held::HeldSlab;
use super::run::Run;
use crate::class::Class;
use crate::config::{GROUP, PAGE, SLAB};
use crate::sys::bits::{low_bits, ones, stretches};
use crate::sys::sync::Relaxed;
use crate::sys::{os, poison};

/// The pages that these bytes of a slab touch, where the system's are `page` bytes long.
fn pages_of(start: usize, len: usize, page: usize) -> u64 {
    let (start, end) = (start & !(page - 1), (start + len).next_multiple_of(page));
    low_bits((end - start) / PAGE) << (start / PAGE)
}

fn pages_of_slot(class: Class, slot: usize, page: usize) -> u64 {
    pages_of(class.offset_of(slot), class.size(), page)
}

fn bytes_in(pages: u64) -> usize {
    pages.count_ones() as usize * PAGE
}

impl HeldSlab {
    fn purged_pages(&self) -> u64 {
        self.descriptor().purged_pages.get()
    }

    /// The bytes that are purged.
    #[inline]
    pub fn purged_bytes(&self) -> usize {
        bytes_in(self.purged_pages())
    }

    /// The bytes of committed pages that were free at the last look, and the time of that look.
    pub fn free_pages(&self) -> (usize, u32) {
        let descriptor = self.descriptor();
        (bytes_in(descriptor.free_pages.get()), descriptor.free_since.load(Relaxed))
    }

    /// Asks to hear of frees while the slab waits in its queue. Returns whether there may have been
    /// any since the last call.
    pub fn has_changed(&self) -> bool {
        self.state().reopen()
    }

    /// Looks for free pages, and returns their bytes. Checked mode needs its poison, and finds none.
    pub fn look_for_free_pages(&self, now: u32) -> usize {
        let (class, page) = (self.class(), os::page_size());
        if poison::CHECKED || page > SLAB {
            return 0;
        }
        let first = class.offset_of(0);
        let mut used = if first > 0 { pages_of(0, first, page) } else { 0 };
        let mut next = 0;
        for (group, (free, all)) in self.survey().enumerate() {
            for slot in ones(all & !free).map(|bit| group * GROUP + bit) {
                if slot >= next {
                    used |= pages_of_slot(class, slot, page);
                    // The slots before this one lie wholly in pages that are known to be used.
                    next = ((used.ilog2() as usize + 1) * PAGE - first) / class.size();
                }
                if next >= (group + 1) * GROUP {
                    break;
                }
            }
        }
        let mut free = low_bits(class.slabs() * SLAB / PAGE) & !used & !self.purged_pages();
        // The pages past the last slot are never touched, and not worth a call of their own.
        if free & pages_of(0, class.offset_of(class.slots()), page) == 0 {
            free = 0;
        }
        self.descriptor().free_pages.set(free);
        self.descriptor().free_since.store(now, Relaxed);
        bytes_in(free)
    }

    /// Purges the pages that were free at the last look. Returns the bytes released.
    pub fn purge_free_pages(&self) -> usize {
        let mut purged = 0;
        for pages in stretches(self.descriptor().free_pages.replace(0)) {
            // SAFETY: every slot in these pages was free, and whoever reserves a slot forgets them first.
            if unsafe { os::purge(self.addr() + pages.start * PAGE, pages.len() * PAGE) } {
                purged |= low_bits(pages.len()) << pages.start;
            }
        }
        self.descriptor().purged_pages.set(self.purged_pages() | purged);
        bytes_in(purged)
    }

    /// Commits the purged pages again. Returns whether the OS did.
    pub fn commit_pages(&self) -> bool {
        // SAFETY: only the holder purges a slab.
        let done = unsafe { os::commit(self.addr(), self.class().slabs() * SLAB) };
        if done {
            self.descriptor().purged_pages.set(0);
        }
        done
    }

    /// Reserves some free slots that have no purged page, for when nothing more can be committed.
    pub fn take_committed(&self) -> Option<Run> {
        let (class, purged) = (self.class(), self.purged_pages());
        self.descriptor().free_pages.set(0);
        self.survey().enumerate().find_map(|(group, (free, _))| {
            let is_whole =
                |bit: &usize| pages_of_slot(class, group * GROUP + bit, PAGE) & purged == 0;
            let whole = ones(free).filter(is_whole).fold(0, |bits, bit| bits | 1 << bit);
            // SAFETY: we hold the slab, and have just seen these committed slots free.
            (whole != 0).then(|| unsafe { self.slots(class, group).take(whole) })
        })
    }
}
