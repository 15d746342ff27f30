//! The `Allocator` trait, so that single collections can live in granule.

use super::global::Granule;
use crate::global;
use crate::types::Limit;
use core::alloc::Layout;
use core::ptr::NonNull;

type Block<E> = Result<NonNull<[u8]>, E>;

/// Runs `allocate`, unless the layout needs no memory.
#[inline(always)]
fn block<E>(layout: Layout, error: E, allocate: impl FnOnce() -> Option<NonNull<u8>>) -> Block<E> {
    let ptr = if layout.size() == 0 { Some(layout.dangling_ptr()) } else { allocate() };
    ptr.map(|ptr| NonNull::slice_from_raw_parts(ptr, layout.size())).ok_or(error)
}

/// Implements the standard trait, or a copy of it that has the same contract.
macro_rules! implement {
    ($allocator:path, $error:path) => {
        // SAFETY: every handle is the same heap, which lasts as long as the process. Blocks are reported
        // at exactly the size asked for, so they come back with the layout that routed them.
        unsafe impl $allocator for Granule {
            #[inline]
            fn allocate(&self, layout: Layout) -> Block<$error> {
                block(layout, $error, || global::alloc(layout, Limit::Ignore))
            }

            #[inline]
            fn allocate_zeroed(&self, layout: Layout) -> Block<$error> {
                block(layout, $error, || global::alloc_zeroed(layout, Limit::Ignore))
            }

            #[inline]
            unsafe fn deallocate(&self, ptr: NonNull<u8>, layout: Layout) {
                if layout.size() != 0 {
                    // SAFETY: the caller gives up the block, and one with a size came from `global`.
                    unsafe { global::dealloc(ptr.as_ptr(), layout) }
                }
            }

            #[inline]
            unsafe fn grow(&self, ptr: NonNull<u8>, old: Layout, new: Layout) -> Block<$error> {
                if old.size() == 0 {
                    return <Self as $allocator>::allocate(self, new);
                }
                // SAFETY: the caller's block has a size, so it came from `global`, with the layout `old`.
                block(new, $error, || unsafe { global::realloc(ptr.as_ptr(), old, new) })
            }

            #[inline]
            unsafe fn grow_zeroed(
                &self,
                ptr: NonNull<u8>,
                old: Layout,
                new: Layout,
            ) -> Block<$error> {
                // SAFETY: the caller gives up a block of the layout `old`, and the added bytes
                // are part of the grown block.
                unsafe {
                    let grown = <Self as $allocator>::grow(self, ptr, old, new)?;
                    grown.cast::<u8>().add(old.size()).write_bytes(0, new.size() - old.size());
                    Ok(grown)
                }
            }

            #[inline]
            unsafe fn shrink(&self, ptr: NonNull<u8>, old: Layout, new: Layout) -> Block<$error> {
                // SAFETY: the caller gives up a block of the layout `old`. It is either freed or, if `new`
                // has a size, resized.
                unsafe {
                    if new.size() == 0 {
                        <Self as $allocator>::deallocate(self, ptr, old);
                    }
                    block(new, $error, || global::realloc(ptr.as_ptr(), old, new))
                }
            }
        }
    };
}

implement!(core::alloc::Allocator, core::alloc::AllocError);
// Crates such as `hashbrown` still use this copy.
#[cfg(feature = "allocator-api2")]
implement!(allocator_api2::alloc::Allocator, allocator_api2::alloc::AllocError);
