//! One contiguous heap that only grows, as under `sbrk`.

use std::alloc::{GlobalAlloc, Layout, handle_alloc_error};

use crate::pages::Pages;

/// 16 GiB, so that any offset or size in it, divided by four, fits a 32-bit word.
type Reservation = [u64; 1 << 31];
const LAYOUT: Layout = Layout::new::<Reservation>();

/// A heap addressed by offsets in bytes.
pub struct Arena {
    base: *mut u8,
    size: usize,
}

impl Arena {
    pub fn new() -> Self {
        // SAFETY: the layout is not empty.
        let base = unsafe { Pages::LAZY.alloc(LAYOUT) };
        if base.is_null() {
            handle_alloc_error(LAYOUT);
        }
        Self { base, size: 0 }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// Adds `bytes` to the heap, and returns the offset of the first.
    pub fn grow(&mut self, bytes: usize) -> Option<usize> {
        let start = self.size;
        self.size = Some(start + bytes).filter(|&size| size < LAYOUT.size())?;
        Some(start)
    }

    pub fn pointer(&self, offset: usize) -> *mut u8 {
        self.base.wrapping_add(offset)
    }

    pub fn offset(&self, ptr: *mut u8) -> usize {
        ptr.addr() - self.base.addr()
    }

    pub fn get(&self, offset: usize) -> u32 {
        // SAFETY: the word is mapped, and a fresh mapping reads as zero.
        unsafe { self.word(offset).read_unaligned() }
    }

    pub fn set(&mut self, offset: usize, value: u32) {
        // SAFETY: the word is mapped.
        unsafe { self.word(offset).write_unaligned(value) }
    }

    fn word(&self, offset: usize) -> *mut u32 {
        assert!(offset <= LAYOUT.size() - size_of::<u32>());
        self.pointer(offset).cast()
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        // SAFETY: `new` made this mapping with this layout.
        unsafe { Pages::LAZY.dealloc(self.base, LAYOUT) }
    }
}
