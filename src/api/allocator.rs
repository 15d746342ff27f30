//! The `Allocator` trait, so that single collections can live in granule.

use super::global::Granule;
use crate::global;
use crate::types::Limit;
use core::alloc::{AllocError, Allocator, Layout};
use core::ptr::NonNull;

/// Runs `allocate`, unless the layout needs no memory.
#[inline(always)]
fn block(
    layout: Layout,
    allocate: impl FnOnce() -> Option<NonNull<u8>>,
) -> Result<NonNull<[u8]>, AllocError> {
    let ptr = if layout.size() == 0 { Some(layout.dangling_ptr()) } else { allocate() };
    ptr.map(|ptr| NonNull::slice_from_raw_parts(ptr, layout.size())).ok_or(AllocError)
}

// SAFETY: every handle is the same heap, which lasts as long as the process. Blocks are reported
// at exactly the size asked for, so they come back with the layout that routed them.
unsafe impl Allocator for Granule {
    #[inline]
    fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        block(layout, || global::alloc(layout, Limit::Ignore))
    }

    #[inline]
    fn allocate_zeroed(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
        block(layout, || global::alloc_zeroed(layout, Limit::Ignore))
    }

    #[inline]
    unsafe fn deallocate(&self, ptr: NonNull<u8>, layout: Layout) {
        if layout.size() != 0 {
            // SAFETY: the caller gives up the block, and one with a size came from `global`.
            unsafe { global::dealloc(ptr.as_ptr(), layout) }
        }
    }

    #[inline]
    unsafe fn grow(
        &self,
        ptr: NonNull<u8>,
        old: Layout,
        new: Layout,
    ) -> Result<NonNull<[u8]>, AllocError> {
        if old.size() == 0 {
            return self.allocate(new);
        }
        // SAFETY: the caller's block has a size, so it came from `global`, with the layout `old`.
        block(new, || unsafe { global::realloc(ptr.as_ptr(), old, new) })
    }

    #[inline]
    unsafe fn grow_zeroed(
        &self,
        ptr: NonNull<u8>,
        old: Layout,
        new: Layout,
    ) -> Result<NonNull<[u8]>, AllocError> {
        // SAFETY: the caller gives up a block of the layout `old`, and the added bytes
        // are part of the grown block.
        unsafe {
            let grown = self.grow(ptr, old, new)?;
            grown.cast::<u8>().add(old.size()).write_bytes(0, new.size() - old.size());
            Ok(grown)
        }
    }

    #[inline]
    unsafe fn shrink(
        &self,
        ptr: NonNull<u8>,
        old: Layout,
        new: Layout,
    ) -> Result<NonNull<[u8]>, AllocError> {
        // SAFETY: the caller gives up a block of the layout `old`. It is either freed or, if `new`
        // has a size, resized.
        unsafe {
            if new.size() == 0 {
                self.deallocate(ptr, old);
            }
            block(new, || global::realloc(ptr.as_ptr(), old, new))
        }
    }
}

/// The copy of the trait that crates such as `hashbrown` still use.
#[cfg(feature = "allocator-api2")]
mod api2 {
    use super::{Allocator, Granule, Layout, NonNull};
    use allocator_api2::alloc::{self as copy, AllocError};

    type Block = Result<NonNull<[u8]>, AllocError>;

    // SAFETY: the two traits have the same contract, and each method is the standard trait's.
    unsafe impl copy::Allocator for Granule {
        #[inline]
        fn allocate(&self, layout: Layout) -> Block {
            Allocator::allocate(self, layout).or(Err(AllocError))
        }

        #[inline]
        fn allocate_zeroed(&self, layout: Layout) -> Block {
            Allocator::allocate_zeroed(self, layout).or(Err(AllocError))
        }

        #[inline]
        unsafe fn deallocate(&self, ptr: NonNull<u8>, layout: Layout) {
            // SAFETY: the caller makes the same promise.
            unsafe { Allocator::deallocate(self, ptr, layout) }
        }

        #[inline]
        unsafe fn grow(&self, ptr: NonNull<u8>, old: Layout, new: Layout) -> Block {
            // SAFETY: the caller makes the same promise.
            unsafe { Allocator::grow(self, ptr, old, new) }.or(Err(AllocError))
        }

        #[inline]
        unsafe fn grow_zeroed(&self, ptr: NonNull<u8>, old: Layout, new: Layout) -> Block {
            // SAFETY: the caller makes the same promise.
            unsafe { Allocator::grow_zeroed(self, ptr, old, new) }.or(Err(AllocError))
        }

        #[inline]
        unsafe fn shrink(&self, ptr: NonNull<u8>, old: Layout, new: Layout) -> Block {
            // SAFETY: the caller makes the same promise.
            unsafe { Allocator::shrink(self, ptr, old, new) }.or(Err(AllocError))
        }
    }
}
