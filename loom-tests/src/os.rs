//! A model of the OS, and of who owns each part of the memory that it has handed out.
//!
//! Each unit of memory has a loom cell that is written whenever the unit is used or purged, so loom
//! reports a hand-over that is not ordered.

#![allow(missing_docs, clippy::missing_safety_doc)]

use loom::cell::Cell;
use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::cell::RefCell;
use std::collections::BTreeMap;

#[path = "../../src/sys/os/exit_other.rs"]
mod exit;
pub use crate::config::PAGE;
pub use exit::*;

pub const CAN_SPLIT: bool = true;
pub const HUGE_PAGE: usize = 2 << 20;
pub const NEEDS_COMMIT: bool = true;

/// Every slot and page is a multiple of this.
const UNIT: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Status {
    Absent,
    Spare,
    Owned,
}

thread_local! {
    // loom runs all of a model's threads on one real thread.
    static MAPPINGS: RefCell<Vec<(*mut u8, Layout)>> = RefCell::default();
    static IS_BLOCKED: std::cell::Cell<bool> = const { std::cell::Cell::new(false) };
    static UNITS: RefCell<BTreeMap<usize, (Status, Cell<()>)>> = RefCell::default();
}

/// Frees the memory of the previous execution.
pub fn reset() {
    UNITS.take();
    IS_BLOCKED.set(false);
    // SAFETY: these were allocated in `reserve`, and the execution that used them is over.
    MAPPINGS.take().into_iter().for_each(|(ptr, layout)| unsafe { dealloc(ptr, layout) });
}

fn change(addr: usize, len: usize, rule: impl Fn(Status) -> Status) {
    UNITS.with_borrow_mut(|units| {
        for unit in (addr..addr + len).step_by(UNIT) {
            let (status, contents) =
                units.entry(unit).or_insert_with(|| (Status::Absent, Cell::new(())));
            contents.set(());
            *status = rule(*status);
        }
    });
}

/// The model writes to this memory.
pub fn touch(addr: usize, len: usize) {
    change(addr, len, |status| status);
}

/// The model has been given this memory.
pub fn own(addr: usize, len: usize) {
    change(addr, len, |status| {
        assert_eq!(status, Status::Spare, "memory has two owners, or is not committed");
        Status::Owned
    });
}

/// The model is about to free this memory.
pub fn disown(addr: usize, len: usize) {
    change(addr, len, |status| {
        assert_eq!(status, Status::Owned);
        Status::Spare
    });
}

pub fn reserve_skewed(len: usize, align: usize, before: usize) -> Option<usize> {
    assert_eq!(before, 0);
    reserve(len, align)
}

pub fn could_commit(_bytes: usize) -> bool {
    true
}

pub fn reserve(len: usize, align: usize) -> Option<usize> {
    let layout = Layout::from_size_align(len, align).unwrap();
    // SAFETY: no mapping is empty.
    let ptr = unsafe { alloc_zeroed(layout) };
    MAPPINGS.with_borrow_mut(|mappings| mappings.push((ptr, layout)));
    Some(ptr.expose_provenance())
}

/// Parts that are committed already may be in use, and are left alone.
pub unsafe fn commit(addr: usize, len: usize) -> bool {
    for unit in (addr..addr + len).step_by(UNIT) {
        if UNITS.with_borrow(|units| units.get(&unit).is_none_or(|it| it.0 == Status::Absent)) {
            change(unit, UNIT, |_| Status::Spare);
        }
    }
    true
}

pub unsafe fn purge(addr: usize, len: usize) -> bool {
    change(addr, len, |status| {
        assert_ne!(status, Status::Owned, "a live object was purged");
        Status::Absent
    });
    // SAFETY: the caller owns the range.
    unsafe { std::ptr::with_exposed_provenance_mut::<u8>(addr).write_bytes(0, len) };
    true
}

pub use purge as vacate;

pub unsafe fn unmap(addr: usize, len: usize) {
    // SAFETY: the caller owns the range.
    unsafe { purge(addr, len) };
}

pub fn reoccupy(addr: usize, len: usize) -> bool {
    touch(addr, len);
    !IS_BLOCKED.replace(false)
}

/// Has the next [`reoccupy`] find that something else has moved in.
pub fn block_once() {
    IS_BLOCKED.set(true);
}

pub unsafe fn remap(_addr: usize, _len: usize, _new_len: usize) -> Option<usize> {
    None
}

pub fn prefer_huge_pages(_addr: usize, _len: usize, _huge: bool) {}

pub fn split_huge_page(_addr: usize) {}

pub fn populate(_addr: usize, _len: usize) {}

pub fn purge_zeroes() -> bool {
    true
}

pub fn page_size() -> usize {
    PAGE
}

pub fn prepare_heavy_fence() {}

/// With each light fence a full one, this is what the pair of them guarantees.
pub fn heavy_fence() -> bool {
    crate::sys::sync::light_fence();
    true
}

/// The clocks stand still, so that upkeep runs only where a model asks for it.
pub fn now_ms() -> u64 {
    0
}

pub fn now_us() -> u64 {
    0
}
