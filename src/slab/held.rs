//! The right to sweep a slab, and the ways to get it and to give it up.

use super::descriptor::{Descriptor, Header, Home, group_of, markers_of};
use super::markers;
use super::state::{ANY_KEEPER, State, keeper};
use crate::class::Class;
use crate::config::GROUP;
use crate::sys::bits::low_bits;
use crate::sys::poison;
use crate::sys::sync::{Acquire, Relaxed, Release};
use core::num::NonZeroUsize;
use core::ops::Range;
use core::ptr;

/// The right to clear one slab's markers, to commit and purge its pages, and to move or retire it. At
/// most one exists for each slab (rule 1). Dropping it leaks the slab.
#[must_use]
#[repr(transparent)]
pub struct HeldSlab(NonZeroUsize);

impl HeldSlab {
    /// Cuts memory into free slots. The result has no home yet.
    ///
    /// # Safety
    /// The caller gives up `class.slabs()` slabs at `addr`, which are aligned as a whole. The bytes
    /// before the first slot are committed, and in checked mode all are.
    pub unsafe fn format(addr: usize, class: Class) -> HeldSlab {
        // SAFETY: the memory is the caller's, and nobody looks into a slab with no class.
        let slab = unsafe {
            let markers = markers_of(addr, class.is_small());
            markers::format(markers, class.slots(), class.groups() * GROUP);
            poison::fill(addr + class.offset_of(0), class.slots() * class.size());
            HeldSlab::at(addr)
        };
        slab.state().reset();
        slab.note_class(class, class.index() as u8 + 1);
        slab.descriptor().tag.store(class.index() as u32 + 1, Release);
        slab
    }

    fn note_class(&self, class: Class, tag: u8) {
        // SAFETY: a held slab lies in a segment.
        let (header, first) = unsafe { Header::of(self.addr()) };
        header.classes[first..first + class.slabs()].iter().for_each(|it| it.store(tag, Relaxed));
    }

    /// # Safety
    /// The caller is the holder of the slab at `addr`, and lets the result stand for that.
    #[inline(always)]
    pub unsafe fn at(addr: usize) -> HeldSlab {
        // SAFETY: the slab lies in a mapping, and so not at address zero.
        HeldSlab(unsafe { NonZeroUsize::new_unchecked(addr) })
    }

    /// Where the slab starts.
    #[inline(always)]
    pub fn addr(&self) -> usize {
        self.0.get()
    }

    /// The slab's descriptor.
    pub fn descriptor(&self) -> &'static Descriptor {
        // SAFETY: a held slab lies in a segment.
        unsafe { Descriptor::of(self.addr()) }
    }

    /// The slab's class.
    pub fn class(&self) -> Class {
        // SAFETY: a held slab has a class from `format` until `retire` consumes it.
        unsafe { self.descriptor().class().unwrap_unchecked() }
    }

    /// The slab's state.
    pub fn state(&self) -> &'static State {
        &self.descriptor().state
    }

    /// Changes the slab's home.
    ///
    /// # Safety
    /// The home is some heap's home for the slab's class (rule 6).
    pub unsafe fn move_to(&self, home: Option<&'static Home>) {
        if let Some(old) = self.descriptor().home() {
            old.slabs.fetch_sub(1, Relaxed);
        }
        let new = home.map_or(ptr::null(), |home| {
            home.slabs.fetch_add(1, Relaxed);
            ptr::from_ref(home)
        });
        self.descriptor().home.store(new.cast_mut(), Release);
    }

    /// Asks to hear of frees, ahead of a sweep by the heap at this address. Any heap may keep slots by which
    /// two threads cannot come to share a cache line.
    pub fn open(&self, heap: usize) {
        self.descriptor().has_free_pages.store(false, Relaxed);
        self.state().open(if self.class().fills_lines() { ANY_KEEPER } else { keeper(heap) });
    }

    /// Lets go after a whole sweep. The slab is parked, or goes home if a free came meanwhile.
    pub fn close(self) {
        if !self.state().park() {
            self.go_home();
        }
    }

    /// Lets go in the middle of a sweep.
    pub fn give_up(self) {
        self.state().mark_changed();
        self.go_home();
    }

    /// Joins its home's queue of changed slabs.
    pub fn go_home(self) {
        let Some(home) = self.descriptor().home() else { return debug_assert!(false) };
        // SAFETY: holding the slab is owning its node (rule 1), and `self` is consumed.
        unsafe { home.changed.push(self.descriptor()) };
        home.list();
    }

    /// Whether all of these slots are free. Numbers past the last slot count as free.
    #[inline]
    pub fn are_free(&self, slots: Range<usize>) -> bool {
        let class = self.class();
        let (mut next, end) = (slots.start, slots.end.min(class.slots()));
        while next < end {
            let count = (GROUP - next % GROUP).min(end - next);
            // SAFETY: a held slab stays formatted, and has a group for each slot.
            let free = markers::scan(unsafe { group_of(self.addr(), class, next / GROUP) });
            if !free >> (next % GROUP) & low_bits(count) != 0 {
                return false;
            }
            next += count;
        }
        true
    }

    /// Takes the slab out of its class if every slot is free (rule 5). The caller then owns the memory,
    /// which is this many slabs at this address.
    pub fn retire(self) -> Result<(usize, usize), HeldSlab> {
        let (class, tag) = (self.class(), &self.descriptor().tag);
        let unpinned = class.index() as u32 + 1;
        if !self.are_free(0..class.slots())
            || tag.compare_exchange(unpinned, 0, Acquire, Relaxed).is_err()
        {
            return Err(self);
        }
        for slot in 0..class.slots() {
            // SAFETY: every slot is free, and so the holder's.
            unsafe { poison::verify(self.addr() + class.offset_of(slot), class.size()) };
        }
        self.note_class(class, 0);
        // SAFETY: rule 6 allows a slab of any class to have no home.
        unsafe { self.move_to(None) };
        Ok((self.addr(), class.slabs()))
    }
}

/// # Safety
/// The caller has just popped the node from a home's queue.
pub(super) unsafe fn popped(node: Option<&'static Descriptor>) -> Option<HeldSlab> {
    // SAFETY: popping the node has made the caller the holder (rule 1).
    node.map(|node| unsafe { HeldSlab::at(node.slab()) })
}

impl Home {
    /// Takes a changed slab, and not the latest to come if there is another.
    pub fn pop_changed(&self) -> Option<HeldSlab> {
        // SAFETY: we have just popped the node.
        unsafe { popped(self.changed.pop()) }
    }

    /// Takes a settled slab.
    pub fn pop_settled(&self) -> Option<HeldSlab> {
        // SAFETY: we have just popped the node.
        unsafe { popped(self.settled.pop_any()) }
    }

    /// Takes any slab.
    pub fn pop(&self) -> Option<HeldSlab> {
        self.pop_changed().or_else(|| self.pop_settled())
    }

    /// Takes any slab for another heap. Unlike [`Home::pop`] it never puts one back, which could leave a
    /// slab in a heap that upkeep has unlisted meanwhile.
    pub fn pop_for_adoption(&self) -> Option<HeldSlab> {
        // SAFETY: we have just popped the node.
        unsafe { popped(self.changed.pop_any()) }.or_else(|| self.pop_settled())
    }
}
