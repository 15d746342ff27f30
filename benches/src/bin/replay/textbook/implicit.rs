//! An implicit list: blocks lie end to end, each between two 4-byte tags that give its size and
//! whether it is free. No two free blocks are neighbours.
//!
//! A block is named by the offset of its first tag. The heap begins and ends with a lone tag of
//! size zero, marked live, so every block has two neighbours.

use std::cmp::Reverse;
use std::iter;
use std::ptr::null_mut;

use super::arena::Arena;
use crate::subject::{ALIGN, Subject};

const TAG: usize = 4;
const FIRST_BLOCK: usize = TAG;
const MIN_BLOCK: usize = ALIGN + 2 * TAG;
const LOOK_AHEAD: usize = 10;

/// How to choose among the free blocks that are big enough.
#[derive(Clone, Copy, Debug)]
pub enum Fit {
    First,
    /// The first from where the last search ended, wrapping round.
    Next,
    Best,
    Worst,
    /// The best of the first fit and the ten blocks after it, free or not.
    FirstThenTen,
    /// The best of the next fit and the ten blocks after it, free or not.
    NextThenTen,
}

pub struct Implicit {
    arena: Arena,
    fit: Fit,
    /// The block at which the next search starts. Only the next fits move it from the first.
    rover: usize,
}

fn block_size(payload: usize) -> usize {
    payload.next_multiple_of(ALIGN) + 2 * TAG
}

impl Implicit {
    pub fn new(fit: Fit) -> Self {
        let mut arena = Arena::new();
        // Fresh memory is zero, which is the tag of either end.
        arena.grow(2 * TAG);
        Self { arena, fit, rover: FIRST_BLOCK }
    }

    fn size(&self, tag: usize) -> usize {
        (self.arena.get(tag) as usize & !1) << 2
    }

    /// The size in the tag at this offset if its block is free, or else zero.
    fn free_size(&self, tag: usize) -> usize {
        if self.arena.get(tag) & 1 == 1 { self.size(tag) } else { 0 }
    }

    fn set_tags(&mut self, block: usize, size: usize, free: bool) {
        let tag = (size >> 2) as u32 | u32::from(free);
        self.arena.set(block, tag);
        self.arena.set(block + size - TAG, tag);
        if (block..block + size).contains(&self.rover) {
            self.rover = block;
        }
    }

    fn blocks_from(&self, block: usize) -> impl Iterator<Item = usize> {
        iter::successors(Some(block), |&block| Some(block + self.size(block)))
            .take_while(|&block| self.size(block) != 0)
    }

    fn search(&self, size: usize) -> Option<usize> {
        let fits = |block: &usize| self.free_size(*block) >= size;
        let wrapped = self.blocks_from(FIRST_BLOCK).take_while(|&block| block < self.rover);
        let first = self.blocks_from(self.rover).chain(wrapped).find(fits)?;
        let onward = |count| self.blocks_from(first).take(count).filter(fits);
        match self.fit {
            Fit::First | Fit::Next => Some(first),
            Fit::Best => onward(usize::MAX).min_by_key(|&block| self.size(block)),
            Fit::Worst => onward(usize::MAX).min_by_key(|&block| Reverse(self.size(block))),
            Fit::FirstThenTen | Fit::NextThenTen => {
                onward(1 + LOOK_AHEAD).min_by_key(|&block| self.size(block))
            }
        }
    }

    /// Grows the heap until it ends in a free block of `size`, and returns that block.
    fn grow(&mut self, size: usize) -> Option<usize> {
        let end = self.arena.size() - TAG;
        let spare = self.free_size(end - TAG);
        self.arena.grow(size - spare)?;
        self.set_tags(end - spare, size, true);
        Some(end - spare)
    }

    /// Makes a live block of `size` from the `room` bytes at `block`, which no free block follows,
    /// and splits off the rest. Returns the payload.
    fn place(&mut self, block: usize, room: usize, size: usize) -> *mut u8 {
        if room - size < MIN_BLOCK {
            self.set_tags(block, room, false);
        } else {
            self.set_tags(block, size, false);
            self.set_tags(block + size, room - size, true);
        }
        self.arena.pointer(block + TAG)
    }

    /// The block of a payload, the free bytes before it, and its size with the free bytes after it.
    fn surroundings(&self, ptr: *mut u8) -> (usize, usize, usize) {
        let block = self.arena.offset(ptr) - TAG;
        let size = self.size(block);
        (block, self.free_size(block - TAG), size + self.free_size(block + size))
    }
}

impl Subject for Implicit {
    unsafe fn alloc(&mut self, size: usize) -> *mut u8 {
        let size = block_size(size);
        let Some(block) = self.search(size).or_else(|| self.grow(size)) else {
            return null_mut();
        };
        if matches!(self.fit, Fit::Next | Fit::NextThenTen) {
            self.rover = block;
        }
        self.place(block, self.size(block), size)
    }

    unsafe fn free(&mut self, ptr: *mut u8, _: usize) {
        let (block, before, room) = self.surroundings(ptr);
        self.set_tags(block - before, before + room, true);
    }

    unsafe fn realloc(&mut self, ptr: *mut u8, old: usize, new: usize) -> *mut u8 {
        let (block, before, room) = self.surroundings(ptr);
        let size = block_size(new);
        if size <= room {
            self.place(block, room, size)
        } else if size <= before + room {
            // SAFETY: the payload slides down into a free neighbour, before any tag is written.
            unsafe { ptr.copy_to(ptr.sub(before), old) };
            self.place(block - before, before + room, size)
        } else if self.size(block + room) == 0 && self.arena.grow(size - room).is_some() {
            self.place(block, size, size)
        } else {
            // SAFETY: the block is untouched, so the caller still owns it, and `new` is in range.
            unsafe { self.relocate(ptr, old, new) }
        }
    }

    fn heap_size(&self) -> Option<usize> {
        Some(self.arena.size())
    }
}
