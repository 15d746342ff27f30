//! Ticks: the moments at which a thread reads the clock and does any upkeep that is due.
//!
//! A thread is outside its heap at a tick, so whatever a tick calls may allocate.

use super::sampling;
use super::thread::{self, pool};
use crate::heap::Owner;
use crate::sys::os;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Release};

static HOOK: AtomicPtr<()> = AtomicPtr::new(core::ptr::null_mut());

/// Has threads call `hook` at the ticks that follow their allocations.
pub fn set_tick_hook(hook: Option<fn()>) {
    HOOK.store(hook.map_or(core::ptr::null_mut(), |hook| hook as *mut ()), Release);
}

/// Counts `size` bytes that the thread has been given, and ticks if it is time. Returns whether the
/// profiler wants that allocation as a sample.
#[inline(always)]
pub fn count(owner: &mut Owner, size: usize) -> bool {
    owner.meter().count(size, owner.meter().weight_of(size)) && after_alloc(owner, size)
}

#[inline(never)]
fn after_alloc(owner: &mut Owner, size: usize) -> bool {
    let is_sample = sampling::is_sample(owner.meter(), size);
    thread::unless_nested(|| {
        let now = os::now_ms();
        owner.meter().tick(now as u32);
        sampling::tick(owner.meter());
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
    thread::owner().inspect(|owner| owner.meter().hurry(slabs));
    thread::unless_nested(|| pool().tick(os::now_ms()));
}

/// Keeps `size` bytes that the thread is about to ask for from counting against the soft limit, if its
/// allocations are excused.
#[inline(always)]
pub fn excuse(owner: &Owner, size: usize) {
    if let Some(excused) = owner.meter().excused.get() {
        owner.meter().excused.set(Some(excused.wrapping_add(size)));
        pool().supply.budget.excused.add(size);
    }
}
