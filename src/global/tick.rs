//! Ticks: the moments at which a thread reads the clock and does any upkeep that is due.
//!
//! A thread is outside its heap at a tick, so whatever a tick calls may allocate.

use super::sampling;
use super::thread::{self, pool};
use crate::heap::{Owner, word_for};
use crate::sys::os;
use core::alloc::Layout;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Release};

static HOOK: AtomicPtr<()> = AtomicPtr::new(core::ptr::null_mut());

/// Has threads call `hook` at the ticks that follow their allocations.
pub fn set_tick_hook(hook: Option<fn()>) {
    HOOK.store(hook.map_or(core::ptr::null_mut(), |hook| hook as *mut ()), Release);
}

/// Counts an allocation that the thread has been given, and ticks if it is time. Returns whether the
/// profiler wants that allocation as a sample.
#[inline(always)]
pub fn count(owner: &mut Owner, layout: Layout) -> bool {
    if layout.size() as u64 >= owner.meter().left(word_for(layout)) {
        return count_and_tick(owner, layout);
    }
    owner.meter().count(word_for(layout), layout.size());
    false
}

/// As [`count`], but it ticks in any case.
#[inline(never)]
pub fn count_and_tick(owner: &mut Owner, layout: Layout) -> bool {
    // Only an open gate takes the next interval.
    drop(owner.enter());
    owner.meter().count_aside(layout.size());
    let mut is_sample = false;
    thread::unless_nested(|| {
        let now = os::now_ms();
        owner.meter().tick(now as u32);
        is_sample = sampling::restart(owner.meter(), word_for(layout), layout.size());
        sampling::tick(now);
        pool().tick(now);
        // SAFETY: the pointer is null, or was made from such a function.
        let hook = unsafe { core::mem::transmute::<*mut (), Option<fn()>>(HOOK.load(Acquire)) };
        hook.inspect(|hook| hook());
    });
    is_sample
}

/// Notes that the thread has freed into this many slabs, and ticks, since it may never allocate again.
#[inline]
pub fn after_free(slabs: usize) {
    pool().note_freed(slabs);
    thread::owner().inspect(|owner| owner.meter().hurry(1 + slabs));
    thread::unless_nested(|| pool().tick(os::now_ms()));
}

/// Keeps `size` bytes that the thread is about to ask for from counting against the soft limit, if its
/// allocations are excused.
#[inline(always)]
pub fn excuse(owner: &Owner, size: usize) {
    if let Some(excused) = owner.meter().notes.excused.get() {
        owner.meter().notes.excused.set(Some(excused.wrapping_add(size)));
        pool().supply.budget.excused.add(size);
    }
}
