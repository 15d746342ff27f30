//! What `sampling.rs` is without the feature `profile`: nothing.

#![allow(missing_docs, clippy::missing_safety_doc, reason = "the other file has them")]

use super::thread;
use crate::class::Class;
use crate::heap::Heap;
use crate::record::{Entered, Record};
use crate::types::Limit;
use core::alloc::Layout;
use core::ptr::NonNull;

#[inline(always)]
pub fn tidy() {}

#[inline(always)]
pub fn forget_block(_: usize) {}

#[inline(always)]
pub unsafe fn pop_hot(record: &Record, class: Class, _: Limit) -> Option<NonNull<u8>> {
    // SAFETY: the record is this thread's, or is never leased.
    unsafe { record.pop_hot(class) }
}

#[inline(always)]
pub unsafe fn swept<T>(_: Entered, slot: T, _: Class, _: Limit) -> T {
    slot
}

pub use swept as medium;

#[inline(always)]
pub unsafe fn small_slowly<T>(
    _: impl Sized,
    _: Limit,
    alloc: impl FnOnce(&mut Heap) -> Option<T>,
) -> Option<T> {
    // SAFETY: the caller has not entered its record, and `alloc` does not call the allocator.
    unsafe { thread::with_heap(alloc) }
}

pub use small_slowly as bigger_slowly;

#[inline(always)]
pub unsafe fn bulk(_: Class, _: &mut [*mut u8]) {}

#[inline(always)]
pub unsafe fn resized_block(_: usize, _: Layout) {}
