//! Stands in for `extras_linux`, which documents these calls, on systems that lack them.

#![allow(missing_docs, dead_code, reason = "Windows has some of these of its own")]

/// # Safety
/// Nothing is required here.
pub unsafe fn remap(_addr: usize, _len: usize, _new_len: usize) -> Option<usize> {
    None
}

pub fn prefer_huge_pages(_addr: usize, _len: usize, _huge: bool) {}

pub fn split_huge_page(_addr: usize) {}

pub fn populate(_addr: usize, _len: usize) {}

pub fn prepare_heavy_fence() {}

pub fn heavy_fence() -> bool {
    false
}
