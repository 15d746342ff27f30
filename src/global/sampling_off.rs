//! What `sampling.rs` is without the feature `profile`: nothing.

#![allow(missing_docs, clippy::missing_safety_doc, reason = "the other file has them")]

use crate::heap::Meter;
use crate::types::Limit;
use core::alloc::Layout;
use core::ptr::NonNull;

pub fn tidy() {}

pub fn tick(_: u64) {}

#[inline(always)]
pub fn forget_block(_: usize) {}

pub fn restart(meter: Meter, word: usize, size: usize) -> bool {
    meter.restart(word, size);
    false
}

pub unsafe fn take_sample(_: NonNull<u8>, _: Layout, _: Limit) -> Option<NonNull<u8>> {
    None
}
