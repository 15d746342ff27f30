//! The one interface through which a trace drives every allocator.

use std::alloc::{GlobalAlloc, Layout};

/// The alignment of every request, as in the malloc lab.
pub const ALIGN: usize = 8;

/// An allocator under test. Null means that memory ran out.
///
/// Every size is from 1 byte to 1 GiB. To *own* `(ptr, size)` is to have had `ptr` from this
/// allocator for `size` bytes, and not to have freed or resized it since.
pub trait Subject {
    /// # Safety
    /// `size` is in range.
    unsafe fn alloc(&mut self, size: usize) -> *mut u8;

    /// # Safety
    /// The caller owns `(ptr, size)`.
    unsafe fn free(&mut self, ptr: *mut u8, size: usize);

    /// # Safety
    /// The caller owns `(ptr, old)`, and `new` is in range.
    unsafe fn realloc(&mut self, ptr: *mut u8, old: usize, new: usize) -> *mut u8;

    /// Resizes by allocating, copying and freeing.
    ///
    /// # Safety
    /// As for [`realloc`](Self::realloc).
    unsafe fn relocate(&mut self, ptr: *mut u8, old: usize, new: usize) -> *mut u8 {
        // SAFETY: both blocks are live, so they are disjoint, and each holds the bytes copied.
        unsafe {
            let moved = self.alloc(new);
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(ptr, old.min(new));
                self.free(ptr, old);
            }
            moved
        }
    }

    /// The peak heap size, for a design with one contiguous heap.
    fn heap_size(&self) -> Option<usize> {
        None
    }
}

/// Drives a [`GlobalAlloc`] by direct calls.
pub struct Global<A>(pub A);

impl<A: GlobalAlloc> Subject for Global<A> {
    unsafe fn alloc(&mut self, size: usize) -> *mut u8 {
        // SAFETY: a size in range makes a valid layout that is not empty.
        unsafe { self.0.alloc(Layout::from_size_align_unchecked(size, ALIGN)) }
    }

    unsafe fn free(&mut self, ptr: *mut u8, size: usize) {
        // SAFETY: the block was made with this layout.
        unsafe { self.0.dealloc(ptr, Layout::from_size_align_unchecked(size, ALIGN)) }
    }

    unsafe fn realloc(&mut self, ptr: *mut u8, old: usize, new: usize) -> *mut u8 {
        // SAFETY: the block was made with this layout, and `new` is in range.
        unsafe { self.0.realloc(ptr, Layout::from_size_align_unchecked(old, ALIGN), new) }
    }
}
