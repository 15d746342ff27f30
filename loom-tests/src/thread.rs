//! A model of the process's pool, and of each thread's pointer to its heap.

#![allow(missing_docs, clippy::missing_safety_doc, reason = "the real file has them")]

use crate::heap::{Heap, Owner};
use crate::reclaim::Pool;
use std::cell::Cell;

thread_local! {
    // loom runs all of a model's threads on one real thread, so these are shared by them all.
    static PROCESS: Cell<Option<(&'static Pool, &'static Heap)>> = const { Cell::new(None) };
}

loom::thread_local! {
    static HEAP: Cell<Option<&'static Heap>> = Cell::new(None);
}

/// Begins an execution with its pool, and with the heap that is never leased.
pub fn start(pool: &'static Pool, no_heap: &'static Heap) {
    PROCESS.set(Some((pool, no_heap)));
}

/// Calls `work` as a thread that has the lease on `heap`, and has not entered it.
pub unsafe fn with_lease<T>(heap: &'static Heap, work: impl FnOnce() -> T) -> T {
    HEAP.with(|own| own.set(Some(heap)));
    let result = work();
    HEAP.with(|own| own.set(None));
    result
}

pub fn pool() -> &'static Pool {
    PROCESS.get().unwrap().0
}

pub fn heap() -> &'static Heap {
    HEAP.with(Cell::get).unwrap_or(PROCESS.get().unwrap().1)
}

pub fn owner() -> Option<Owner> {
    // SAFETY: the caller of `with_lease` has the lease.
    HEAP.with(Cell::get).map(|heap| unsafe { Owner::new(heap, &pool().supply) })
}

pub fn with_owner<T>(work: impl FnOnce(&mut Owner) -> Option<T>) -> Option<T> {
    work(&mut owner().unwrap())
}

pub fn unless_nested(work: impl FnOnce()) {
    work();
}
