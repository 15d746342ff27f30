//! A buddy system in which a block of order `k` splits into a left part of order `k - step` and a
//! right part of order `k - 1`. A step of one gives binary sizes, and two gives Fibonacci sizes.
//!
//! The heap is one tree. It grows by becoming the left part of a new root. A block is named by its
//! offset; it starts with an 8-byte header, and while it is free it is on a doubly linked list.

use std::ptr::null_mut;

use super::arena::Arena;
use crate::subject::{ALIGN, Subject};

const HEADER: usize = 8;
/// Enough for either series to outgrow the arena.
const ORDERS: usize = 48;
/// Where a free block keeps its links.
const NEXT: usize = 4;
const PREVIOUS: usize = 8;
const NO_BLOCK: u32 = u32::MAX;

#[derive(Clone, Copy, Default)]
struct Header {
    order: usize,
    free: bool,
    /// Whether this is the right part of its parent.
    right: bool,
    /// The parent's `right` in a left part, and its `kept` in a right part, until they merge.
    kept: bool,
}

pub struct Buddy {
    arena: Arena,
    step: usize,
    sizes: [usize; ORDERS],
    /// The first free block of each order. A link is an offset divided by `ALIGN`.
    lists: [u32; ORDERS],
    root_order: usize,
    /// The end of the highest block ever handed out. The tree's unused right edge is not counted.
    high_water: usize,
}

impl Buddy {
    /// Sizes 16, 32, 64, 128 and so on.
    pub fn binary() -> Self {
        Self::new(&[16])
    }

    /// Sizes 16, 24, 40, 64 and so on.
    pub fn fibonacci() -> Self {
        Self::new(&[16, 24])
    }

    fn new(smallest: &[usize]) -> Self {
        let (step, mut sizes) = (smallest.len(), [0; ORDERS]);
        sizes[..step].copy_from_slice(smallest);
        for order in step..ORDERS {
            sizes[order] = sizes[order - step] + sizes[order - 1];
        }
        let mut arena = Arena::new();
        arena.grow(sizes[0]);
        let mut buddy =
            Self { arena, step, sizes, lists: [NO_BLOCK; _], root_order: 0, high_water: 0 };
        buddy.push(0, Header::default());
        buddy
    }

    fn header(&self, block: usize) -> Header {
        let [order, free, right, kept] = self.arena.get(block).to_le_bytes();
        Header { order: order.into(), free: free != 0, right: right != 0, kept: kept != 0 }
    }

    fn set_header(&mut self, block: usize, Header { order, free, right, kept }: Header) {
        self.arena
            .set(block, u32::from_le_bytes([order as u8, free.into(), right.into(), kept.into()]));
    }

    fn push(&mut self, block: usize, header: Header) {
        let link = (block / ALIGN) as u32;
        let next = std::mem::replace(&mut self.lists[header.order], link);
        self.set_header(block, Header { free: true, ..header });
        self.arena.set(block + NEXT, next);
        self.arena.set(block + PREVIOUS, NO_BLOCK);
        if next != NO_BLOCK {
            self.arena.set(next as usize * ALIGN + PREVIOUS, link);
        }
    }

    fn unlink(&mut self, block: usize, order: usize) {
        let (next, previous) = (self.arena.get(block + NEXT), self.arena.get(block + PREVIOUS));
        match previous {
            NO_BLOCK => self.lists[order] = next,
            _ => self.arena.set(previous as usize * ALIGN + NEXT, next),
        }
        if next != NO_BLOCK {
            self.arena.set(next as usize * ALIGN + PREVIOUS, previous);
        }
    }

    /// Merges a block with its buddy for as long as that is free and whole, then lists it.
    fn release(&mut self, mut block: usize, mut header: Header) {
        while header.order < self.root_order {
            let order = header.order + if header.right { 1 } else { self.step };
            let (buddy, buddy_order) = if header.right {
                (block - self.sizes[order - self.step], order - self.step)
            } else {
                (block + self.sizes[header.order], order - 1)
            };
            let other = self.header(buddy);
            if !other.free || other.order != buddy_order {
                break;
            }
            self.unlink(buddy, buddy_order);
            let (left, right) = if header.right { (other, header) } else { (header, other) };
            header = Header { order, free: false, right: left.kept, kept: right.kept };
            block = block.min(buddy);
        }
        self.push(block, header);
    }

    /// Takes the smallest free block of at least order `wanted`, growing the tree if there is none.
    fn take(&mut self, wanted: usize) -> Option<usize> {
        loop {
            if let Some(order) =
                (wanted..=self.root_order).find(|&order| self.lists[order] != NO_BLOCK)
            {
                let block = self.lists[order] as usize * ALIGN;
                self.unlink(block, order);
                return Some(block);
            }
            let order = self.root_order + self.step - 1;
            let block = self.arena.grow(self.sizes[order])?;
            self.root_order += self.step;
            self.release(block, Header { order, right: true, ..Header::default() });
        }
    }
}

impl Subject for Buddy {
    unsafe fn alloc(&mut self, size: usize) -> *mut u8 {
        let wanted = self.sizes.partition_point(|&block| block < size + HEADER);
        let Some(mut block) = self.take(wanted) else {
            return null_mut();
        };
        let mut header = Header { free: false, ..self.header(block) };
        while header.order > wanted && header.order >= self.step {
            let left = Header {
                order: header.order - self.step,
                free: false,
                right: false,
                kept: header.right,
            };
            let right = Header { order: header.order - 1, right: true, ..header };
            let middle = block + self.sizes[left.order];
            if left.order >= wanted {
                self.push(middle, right);
                header = left;
            } else {
                self.push(block, left);
                (block, header) = (middle, right);
            }
        }
        self.set_header(block, header);
        self.high_water = self.high_water.max(block + self.sizes[header.order]);
        self.arena.pointer(block + HEADER)
    }

    unsafe fn free(&mut self, ptr: *mut u8, _: usize) {
        let block = self.arena.offset(ptr) - HEADER;
        self.release(block, self.header(block));
    }

    unsafe fn realloc(&mut self, ptr: *mut u8, old: usize, new: usize) -> *mut u8 {
        let order = self.header(self.arena.offset(ptr) - HEADER).order;
        if new + HEADER <= self.sizes[order] {
            return ptr;
        }
        // SAFETY: the block is untouched, so the caller still owns it, and `new` is in range.
        unsafe { self.relocate(ptr, old, new) }
    }

    fn heap_size(&self) -> Option<usize> {
        Some(self.high_water)
    }
}
