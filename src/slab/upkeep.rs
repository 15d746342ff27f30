//! What upkeep needs of slabs: to find those that have changed, to settle the others, and to count markers.
//!
//! A heap is *listed* while it may have a changed slab. Nothing here sets or clears a marker.

use super::descriptor::{Descriptor, Header, Home, PIN, group_of};
use super::held::{HeldSlab, popped};
use super::markers;
use crate::class::Class;
use crate::sys::bits::next_one;
use crate::sys::sync::{AcqRel, Acquire, AtomicU64, Relaxed, Release};
use core::ptr;

impl Header {
    /// Names the bit that is to be set whenever a heap in this segment is listed.
    pub fn summarize_in(&self, word: &'static AtomicU64, bit: usize) {
        self.summary.0.swap(ptr::from_ref(word).cast_mut(), Relaxed);
        self.summary.1.swap(1 << bit, Relaxed);
    }

    fn summary(&self) -> Option<(&AtomicU64, u64)> {
        // SAFETY: the pointer is null or a `&'static AtomicU64`.
        Some((unsafe { self.summary.0.load(Relaxed).as_ref() }?, self.summary.1.load(Relaxed)))
    }

    fn is_summarized(&self) -> bool {
        self.summary().is_some_and(|(word, bit)| word.load(Relaxed) & bit != 0)
    }

    /// Sets or clears the segment's bit in the summary. Whoever clears it sees every listing for which it
    /// had been set.
    fn summarize(&self, may_have_listed: bool) {
        self.summary().map(|(word, bit)| match may_have_listed {
            true => word.fetch_or(bit, Release),
            false => word.fetch_and(!bit, Acquire),
        });
    }

    /// The first slab from `from` on that contains a listed heap. If the segment has none at all, this
    /// clears its bit in the summary, so that later searches pass it by.
    pub fn next_listed(&self, from: usize) -> Option<usize> {
        let next = |from| next_one(self.listed.iter().map(|word| word.load(Acquire)), from);
        if next(0).is_none() {
            self.summarize(false);
            next(0)?;
            self.summarize(true);
        }
        next(from)
    }
}

impl Descriptor {
    /// Takes the slab if it is parked.
    pub fn unpark(&self) -> Option<HeldSlab> {
        // SAFETY: clearing the flag makes us the holder (rule 1).
        self.state.unpark().then(|| unsafe { HeldSlab::at(self.slab()) })
    }

    /// The slab's class and its number of free slots, read without holding it.
    pub fn census(&self) -> Option<(Class, usize)> {
        self.pinned(|class| {
            // SAFETY: the pin keeps the slab formatted for this class (rule 5).
            let scan = |group| markers::scan(unsafe { group_of(self.slab(), class, group) });
            let groups = (0..class.groups()).map(scan).filter(|&free| free != 0);
            (class, groups.map(|free| free.count_ones() as usize).sum())
        })
    }

    /// Calls `look` with the slab's class, if it has one, and keeps it from retiring meanwhile (rule 5).
    fn pinned<T>(&self, look: impl FnOnce(Class) -> T) -> Option<T> {
        self.tag.try_update(Acquire, Relaxed, |tag| (tag != 0).then_some(tag + PIN)).ok()?;
        let seen = self.class().map(look);
        self.tag.fetch_sub(PIN, Release);
        seen
    }

    /// Lists the heap that this slab contains. Whoever unlists it sees all that the caller has done.
    ///
    /// # Safety
    /// The slab contains a heap that has been initialised.
    pub unsafe fn list(&self) {
        let (header, word, bit) = self.listing();
        // The flag alone is not enough. A thread that was changing the heap's bit or the segment's summary
        // may have been stopped, or lost in a fork.
        let is_marked = || word.load(Relaxed) & bit != 0 && header.is_summarized();
        if !self.is_listed.swap(true, AcqRel) || !is_marked() {
            word.fetch_or(bit, Release);
            header.summarize(true);
        }
    }

    /// Unlists that heap. The caller must then look for work in it once more, and list it if there is any.
    pub fn unlist(&self) {
        let (_, word, bit) = self.listing();
        // The bit goes first. So a thread that finds the flag clear sets the bit after this has cleared it.
        word.fetch_and(!bit, Relaxed);
        self.is_listed.swap(false, AcqRel);
    }

    fn listing(&self) -> (&Header, &AtomicU64, u64) {
        // SAFETY: a slab lies in a segment.
        let (header, slab) = unsafe { Header::of(self.slab()) };
        (header, &header.listed[slab / 64], 1 << (slab % 64))
    }
}

impl HeldSlab {
    /// Asks to hear of frees. Returns whether there may have been a free or a sweep since the last call.
    pub fn has_changed(&self) -> bool {
        self.state().watch()
    }

    /// Joins its home's queue of settled slabs, unless a free has come since [`HeldSlab::has_changed`].
    pub fn settle(self) {
        let (descriptor, state) = (self.descriptor(), self.state());
        match descriptor.home() {
            Some(home) if state.get().is_settled() || state.settle() => {
                // SAFETY: holding the slab is owning its node (rule 1), and `self` is consumed.
                unsafe { home.settled.push(descriptor) };
                // If a free came before the push, upkeep may have looked for the slab too soon.
                if !state.publish().is_settled() {
                    home.disturb();
                }
            }
            _ => self.go_home(),
        }
    }
}

impl Home {
    /// Lists the heap that this home is a part of.
    pub(super) fn list(&self) {
        // SAFETY: a home is given slabs only as a part of a heap, which lies in a slab (rule 6).
        unsafe { Descriptor::of(ptr::from_ref(self).addr()).list() };
    }

    /// Has upkeep look at every slab that is in the settled queue now.
    pub(super) fn disturb(&self) {
        self.disturbed_until.fetch_max(self.settled.turn().saturating_add(1), Relaxed);
        self.list();
    }

    /// Whether upkeep has any slab to look at.
    #[inline]
    pub fn has_changed(&self) -> bool {
        !self.changed.is_empty() || self.settled.has_any_until(self.disturbed_until.load(Relaxed))
    }

    /// For each of the two queues, the turn by whose end every slab that is there now has been popped.
    pub fn next_turns(&self) -> [u32; 2] {
        [self.changed.turn().wrapping_add(1), self.settled.turn().saturating_add(1)]
    }

    /// Takes a slab that upkeep has to look at, but starts no turn of either queue after the given one.
    pub fn pop_for_upkeep(&self, [changed, settled]: [u32; 2]) -> Option<HeldSlab> {
        let disturbed = || self.settled.pop_until(self.disturbed_until.load(Relaxed).min(settled));
        // SAFETY: we have just popped the node.
        unsafe { popped(self.changed.pop_until(changed).or_else(disturbed)) }
    }
}
