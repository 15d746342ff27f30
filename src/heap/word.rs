//! The one word that an allocation writes. It has the top of a class's stack, and a count of bytes.
//!
//! One store then both takes a slot and counts it. That matters where objects cross between threads: a
//! processor keeps its stores in order, so each waits behind those that have missed the cache.

use crate::class::{CLASSES, Class, STACK_ROOM};
use crate::config::{LARGE_MAX, SLAB};
use crate::sys::sync::{Acquire, Array, AtomicI64, Relaxed, Release};
use core::alloc::Layout;

/// The low bits are the index of the stack's top entry among all the heap's entries. The others are the
/// *level*, which rises by the bytes that the thread asks for in this class. Words are ordered by their levels first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct Word(pub(super) i64);

const _: () = assert!(STACK_ROOM <= u16::MAX as usize);

impl Word {
    #[inline(always)]
    pub(super) fn new(level: i64, top: usize) -> Word {
        Word(level << u16::BITS | top as i64)
    }

    /// The index of the top entry.
    #[inline(always)]
    pub fn top(self) -> usize {
        usize::from(self.0 as u16)
    }

    #[inline(always)]
    pub(super) fn level(self) -> i64 {
        self.0 >> u16::BITS
    }

    /// The word after one more slot has been pushed.
    #[inline(always)]
    pub fn pushed(self) -> Word {
        Word(self.0 + 1)
    }

    /// The word after a slot has been popped, for an object of `size` bytes.
    #[inline(always)]
    pub fn popped(self, size: usize) -> Word {
        Word(self.0 + Word::new(size as i64, 0).0 - 1)
    }
}

/// The highest doubling of a block's size that has a word to itself.
const LAST_DOUBLING: usize = (LARGE_MAX / SLAB).ilog2() as usize;
/// A heap has a word for each class. Blocks have no stack, but a word for each doubling of their size.
pub const WORDS: usize = CLASSES + LAST_DOUBLING + 1;

/// The index of the word that counts allocations of this layout.
#[inline(always)]
pub fn word_for(layout: Layout) -> usize {
    let doubling = || ((layout.size() / SLAB) | 1).ilog2() as usize;
    Class::of(layout).map_or_else(|| CLASSES + doubling().min(LAST_DOUBLING), Class::index)
}

/// A heap's words. Only the owner writes them. Every store is Release and a visitor's look is Acquire, which
/// hands over the entries up to the top, and the memory that they stand for.
#[derive(Default)]
pub struct Words(Array<AtomicI64, WORDS>);

impl Words {
    #[inline(always)]
    pub(super) fn get(&self, index: usize) -> Word {
        Word(self.0[index].load(Relaxed))
    }

    /// A word, as a visitor needs it.
    pub(super) fn seen(&self, index: usize) -> Word {
        Word(self.0[index].load(Acquire))
    }

    /// # Safety
    /// The caller is the owner. If the top changes, it keeps the promise of `Stack::set_word`.
    #[inline(always)]
    pub(super) unsafe fn set(&self, index: usize, word: Word) {
        self.0[index].store(word.0, Release);
    }
}
