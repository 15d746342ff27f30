//! Segregated LIFO lists, one for each power of two, with no splitting and no coalescing.
//!
//! An 8-byte header lies before the power of two. It holds the class while the block is live, and
//! the next block of the list while it is free.

use std::ptr::null_mut;

use super::arena::Arena;
use crate::subject::{ALIGN, Subject};

const HEADER: usize = 8;
/// A class smaller than this gets this many bytes of payload at a time.
const REFILL: usize = 1024;

pub struct PowerOfTwo {
    arena: Arena,
    /// The first free payload of `1 << class` bytes, or null.
    lists: [*mut u8; usize::BITS as usize],
}

fn header<T>(payload: *mut u8) -> *mut T {
    payload.wrapping_sub(HEADER).cast()
}

impl PowerOfTwo {
    pub fn new() -> Self {
        Self { arena: Arena::new(), lists: [null_mut(); _] }
    }

    /// # Safety
    /// `payload` is that of a block of `class` which nobody else uses.
    unsafe fn push(&mut self, class: usize, payload: *mut u8) {
        // SAFETY: every block has an aligned header.
        unsafe { header::<*mut u8>(payload).write(self.lists[class]) };
        self.lists[class] = payload;
    }

    #[cold]
    fn refill(&mut self, class: usize) -> Option<()> {
        let (count, stride) = ((REFILL >> class).max(1), HEADER + (1 << class));
        let start = self.arena.grow(count * stride)?;
        for nth in (0..count).rev() {
            // SAFETY: the block lies in the part of the heap that was just added.
            unsafe { self.push(class, self.arena.pointer(start + nth * stride + HEADER)) };
        }
        Some(())
    }
}

impl Subject for PowerOfTwo {
    #[inline]
    unsafe fn alloc(&mut self, size: usize) -> *mut u8 {
        let class = (size.max(ALIGN) - 1).ilog2() as usize + 1;
        if self.lists[class].is_null() && self.refill(class).is_none() {
            return null_mut();
        }
        let payload = self.lists[class];
        // SAFETY: the block was on a list, so its header holds a link.
        unsafe {
            self.lists[class] = header::<*mut u8>(payload).read();
            header::<usize>(payload).write(class);
        }
        payload
    }

    #[inline]
    unsafe fn free(&mut self, ptr: *mut u8, _: usize) {
        // SAFETY: the caller gives up a live block, whose header holds its class.
        unsafe { self.push(header::<usize>(ptr).read(), ptr) }
    }

    #[inline]
    unsafe fn realloc(&mut self, ptr: *mut u8, old: usize, new: usize) -> *mut u8 {
        // SAFETY: the caller owns a live block, whose header holds its class.
        unsafe {
            if new <= 1 << header::<usize>(ptr).read() { ptr } else { self.relocate(ptr, old, new) }
        }
    }

    fn heap_size(&self) -> Option<usize> {
        Some(self.arena.size())
    }
}
