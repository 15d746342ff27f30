//! A model of the OS, and of who owns each part of the memory that it has handed out.
//!
//! Each unit of memory has a loom cell that is written whenever the unit is used or purged, so loom
//! reports a hand-over that is not ordered.

#![allow(missing_docs, clippy::missing_safety_doc)]

use loom::cell::Cell;
use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::cell::RefCell;
use std::collections::BTreeMap;

#[path = "../../src/sys/os/no_exit_watch.rs"]
mod exit_watch;
pub use exit_watch::ExitWatch;

pub const PAGE: usize = 4096;
pub const HUGE_PAGES: bool = false;
pub const PURGE_ZEROES: bool = true;

/// The size of the smallest slot.
const UNIT: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Status {
    Absent,
    Spare,
    Owned,
}

thread_local! {
    // loom runs all of a model's threads on one real thread.
    static MAPPINGS: RefCell<Vec<(*mut u8, Layout)>> = RefCell::default();
    static UNITS: RefCell<BTreeMap<usize, (Status, Cell<()>)>> = RefCell::default();
}

/// Frees the memory of the previous execution.
pub fn reset() {
    UNITS.take();
    // SAFETY: these were allocated in `reserve`, and the execution that used them is over.
    MAPPINGS.take().into_iter().for_each(|(ptr, layout)| unsafe { dealloc(ptr, layout) });
}

fn change(addr: usize, len: usize, rule: impl Fn(Status) -> Status) {
    UNITS.with_borrow_mut(|units| {
        for unit in (addr..addr + len).step_by(UNIT) {
            let (status, contents) = units.get_mut(&unit).expect("the memory is not mapped");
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

pub fn reserve(len: usize, align: usize) -> Option<usize> {
    let layout = Layout::from_size_align(len, align).unwrap();
    // SAFETY: no mapping is empty.
    let ptr = unsafe { alloc_zeroed(layout) };
    MAPPINGS.with_borrow_mut(|mappings| mappings.push((ptr, layout)));
    let addr = ptr.expose_provenance();
    let units =
        (addr..addr + len).step_by(UNIT).map(|unit| (unit, (Status::Absent, Cell::new(()))));
    UNITS.with_borrow_mut(|all| all.extend(units));
    Some(addr)
}

pub unsafe fn commit(addr: usize, len: usize) -> bool {
    change(addr, len, |status| if status == Status::Absent { Status::Spare } else { status });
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
    true
}

pub unsafe fn remap(_addr: usize, _len: usize, _new_len: usize) -> Option<usize> {
    None
}

pub fn prefer_huge_pages(_addr: usize, _len: usize, _huge: bool) {}

pub fn processor() -> usize {
    0
}

pub fn thread() -> usize {
    0
}

/// Stands still, so that upkeep runs only where a model asks for it.
pub fn now_ms() -> u64 {
    0
}
