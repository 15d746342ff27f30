//! The stacks of reserved slots, one for each class.
//!
//! Only the owner pushes and pops, and it does so without entering its heap. A visitor reads the slots,
//! and writes only the stack's room. Every length is stored with Release and the visitor's look is Acquire, which hands
//! over the entries below that length and the memory that they stand for.

use crate::class::{CLASSES, Class, STACK_ROOM};
use crate::slab;
use crate::sys::sync::{Acquire, Array, AtomicU32, AtomicUsize, Cell, Relaxed, Release};
use core::ops::Range;

/// How full each stack is, and how full it may get.
#[derive(Default)]
#[repr(C)]
pub struct Levels {
    len: Array<AtomicU32, CLASSES>,
    room: Array<AtomicU32, CLASSES>,
    ahead: Array<Cell<u16>, CLASSES>,
}

/// The entries of all the stacks. Each is the address of a slot.
pub type Entries = Array<AtomicUsize, STACK_ROOM>;

/// One class's stack.
#[derive(Clone, Copy)]
pub struct Stack<'a> {
    class: Class,
    levels: &'a Levels,
    entries: &'a Entries,
}

impl<'a> Stack<'a> {
    #[inline(always)]
    pub(super) fn new(class: Class, levels: &'a Levels, entries: &'a Entries) -> Stack<'a> {
        Stack { class, levels, entries }
    }

    /// The number of slots.
    #[inline(always)]
    pub fn len(self) -> usize {
        self.levels.len[self.class.index()].load(Relaxed) as usize
    }

    /// The number of slots, as a visitor needs it.
    pub(super) fn seen_len(self) -> usize {
        self.levels.len[self.class.index()].load(Acquire) as usize
    }

    /// # Safety
    /// The caller is the owner, and the first `len` entries are slots that the stack owns.
    #[inline(always)]
    pub unsafe fn set_len(self, len: usize) {
        self.levels.len[self.class.index()].store(len as u32, Release);
    }

    /// The length from which the fast path pushes no more. It is lower than the class allows, and
    /// often zero, where the owner's next push has to take the slow path. After a visit it is the
    /// number of slots that the visitor took.
    #[inline(always)]
    pub fn room(self) -> usize {
        self.levels.room[self.class.index()].load(Relaxed) as usize
    }

    /// # Safety
    /// The stack has this many entries, and they are committed.
    #[inline(always)]
    pub(super) unsafe fn set_room(self, room: usize) {
        self.levels.room[self.class.index()].store(room as u32, Relaxed);
    }

    /// How far past each slot that it pops the owner prefetches. Zero asks for the slot itself, which
    /// saves a branch.
    #[inline(always)]
    pub fn ahead(self) -> &'a Cell<u16> {
        &self.levels.ahead[self.class.index()]
    }

    /// # Safety
    /// The stack has an entry with this index, which is committed.
    #[inline(always)]
    pub unsafe fn entry(self, index: usize) -> &'a AtomicUsize {
        debug_assert!(index < self.class.stack_slots());
        // SAFETY: the class has its entries from its start on.
        unsafe { self.entries.get_unchecked(self.class.stack_start() + index) }
    }

    /// The addresses of all the stack's entries.
    pub(super) fn bytes(self) -> Range<usize> {
        let entries = &self.entries[self.class.stack_start()..][..self.class.stack_slots()];
        entries.as_ptr().addr()..entries.as_ptr_range().end.addr()
    }

    /// Frees the slots with these indices by their markers, and moves the later ones down to the bottom.
    /// Those below the range are dropped, since a visitor has freed them.
    ///
    /// # Safety
    /// The caller is the owner and has entered. The stack owns the slots from the range's start on.
    pub(super) unsafe fn release(self, slots: Range<usize>) {
        let later = slots.end..self.len();
        // SAFETY: every index is below the length. Each slot is freed, or is in the stack's new length.
        unsafe {
            for index in slots {
                slab::free(self.entry(index).load(Relaxed), self.class);
            }
            for (to, from) in later.clone().enumerate() {
                self.entry(to).store(self.entry(from).load(Relaxed), Relaxed);
            }
            self.set_len(later.len());
        }
    }
}
