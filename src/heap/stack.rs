//! The stacks of reserved slots, one for each class.
//!
//! All of a heap's stacks lie in one array of *entries*. A stack starts with an entry of zero, its *floor*,
//! and each entry above that is the address of a slot. A stack that has never been used has the top zero, which
//! is the first class's floor. So the top entry alone says whether there is a slot.
//!
//! Only the owner pushes and pops, and it does so without entering its heap. A visitor reads the slots,
//! and writes only the stack's *ceiling*.
//!
//! The fast path pushes only while the top is below the ceiling. The owner sets the ceiling to zero to send
//! its next push down the slow path, which notes that the class is in use. A visitor sets it to the top that it
//! has copied, which tells the owner how many slots to forget.

use super::word::{Word, Words};
use crate::class::{CLASSES, Class, STACK_ROOM};
use crate::slab;
use crate::sys::sync::{Array, AtomicU32, AtomicUsize, Cell, Relaxed};
use core::ops::Range;

/// What the fast paths read of each stack, besides its entries.
#[derive(Default)]
#[repr(C)]
pub struct Heads {
    pub(super) words: Words,
    ceilings: Array<AtomicU32, CLASSES>,
    ahead: Array<Cell<u16>, CLASSES>,
}

/// The entries of all the stacks. The first is committed with the heap.
pub type Entries = Array<AtomicUsize, STACK_ROOM>;

/// One class's stack.
#[derive(Clone, Copy)]
pub struct Stack<'a> {
    pub(super) class: Class,
    pub(super) heads: &'a Heads,
    pub(super) entries: &'a Entries,
}

impl<'a> Stack<'a> {
    /// The stack's word.
    #[inline(always)]
    pub fn word(self) -> Word {
        self.heads.words.get(self.class.index())
    }

    /// # Safety
    /// The caller is the owner. Each entry from the floor up to the word's top is a slot that the stack owns,
    /// or one that a visitor has taken and the owner has yet to forget.
    #[inline(always)]
    pub unsafe fn set_word(self, word: Word) {
        // SAFETY: the caller makes the same promise.
        unsafe { self.heads.words.set(self.class.index(), word) }
    }

    /// The entry at a word's top.
    ///
    /// # Safety
    /// The word is the stack's.
    #[inline(always)]
    pub unsafe fn top(self, word: Word) -> &'a AtomicUsize {
        // SAFETY: such a top is zero or one of the stack's entries, and is committed.
        unsafe { self.entries.get_unchecked(word.top()) }
    }

    /// The entry above a word's top.
    ///
    /// # Safety
    /// The word is the stack's, and its top is below a ceiling that the stack has had.
    #[inline(always)]
    pub unsafe fn above(self, word: Word) -> &'a AtomicUsize {
        // SAFETY: only a stack that has been laid gets a ceiling, which is one of its entries.
        unsafe { self.entries.get_unchecked(word.top() + 1) }
    }

    /// The top from which the fast path pushes no more.
    #[inline(always)]
    pub fn ceiling(self) -> usize {
        self.heads.ceilings[self.class.index()].load(Relaxed) as usize
    }

    /// How far past each slot that it pops the owner prefetches. Zero asks for the slot itself, which
    /// saves a branch.
    ///
    /// # Safety
    /// The caller is the owner.
    #[inline(always)]
    pub unsafe fn ahead(self) -> &'a Cell<u16> {
        &self.heads.ahead[self.class.index()]
    }

    /// The number of slots.
    #[inline(always)]
    pub fn len(self) -> usize {
        self.word().top().saturating_sub(self.class.stack_floor())
    }

    /// The number of slots, as a visitor needs it.
    pub(super) fn seen_len(self) -> usize {
        self.heads.words.seen(self.class.index()).top().saturating_sub(self.class.stack_floor())
    }

    /// # Safety
    /// The caller is the owner, and the stack owns `len` slots. It has been [laid](Stack::lay), unless that
    /// is zero.
    #[inline(always)]
    pub(super) unsafe fn set_len(self, len: usize) {
        // SAFETY: the caller makes the same promise. A stack that has not been laid keeps its top of zero.
        unsafe { self.set_word(Word(self.word().0 + len as i64 - self.len() as i64)) }
    }

    /// The number of slots that fit under the ceiling. After a visit it is the number that the visitor took.
    pub(super) fn room(self) -> usize {
        self.ceiling().saturating_sub(self.class.stack_floor())
    }

    /// # Safety
    /// The class allows so many slots. The stack has been [laid](Stack::lay), unless that is zero.
    #[inline(always)]
    pub(super) unsafe fn set_room(self, room: usize) {
        let ceiling = if room == 0 { 0 } else { self.class.stack_floor() + room };
        self.heads.ceilings[self.class.index()].store(ceiling as u32, Relaxed);
    }

    /// The entry of the slot that has `index` others below it.
    ///
    /// # Safety
    /// The stack has been [laid](Stack::lay), and the class allows more than `index` slots.
    #[inline(always)]
    pub(super) unsafe fn entry(self, index: usize) -> &'a AtomicUsize {
        debug_assert!(index < self.class.stack_slots());
        // SAFETY: the class has that many entries above its floor, and they are committed.
        unsafe { self.entries.get_unchecked(self.class.stack_floor() + 1 + index) }
    }

    /// The addresses of all the stack's entries.
    pub(super) fn bytes(self) -> Range<usize> {
        let entries = &self.entries[self.class.stack_floor()..][..=self.class.stack_slots()];
        entries.as_ptr().addr()..entries.as_ptr_range().end.addr()
    }

    /// Lays the floor, and puts the top there.
    ///
    /// # Safety
    /// The caller is the owner and has entered. The stack is empty, and all its entries are committed.
    pub(super) unsafe fn lay(self) {
        self.entries[self.class.stack_floor()].store(0, Relaxed);
        // SAFETY: we are the owner, and there is no slot up to this top.
        unsafe { self.set_word(Word::new(self.word().level(), self.class.stack_floor())) }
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
