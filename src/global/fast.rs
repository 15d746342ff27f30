//! The two fast paths. Every interface goes through them, and loom runs this very file.

use super::{checked, free, slow, thread};
use crate::class::Class;
use crate::heap::Heap;
use crate::slab::Slot;
use crate::sys::prefetch;
use crate::sys::sync::{Relaxed, light_fence};
use crate::types::Limit;
use core::alloc::Layout;
use core::hint::cold_path;
use core::ptr::{NonNull, with_exposed_provenance_mut as pointer};

/// Allocates.
#[inline(always)]
pub fn alloc(layout: Layout, limit: Limit) -> Option<NonNull<u8>> {
    let Some(class) = Class::small(layout) else {
        cold_path();
        return alloc_bigger(layout, limit);
    };
    let heap = thread::heap();
    // SAFETY: the heap is this thread's, or is the one that is never leased.
    let slot = unsafe { pop(heap, class, layout.size(), limit) };
    match slot {
        // SAFETY: the slot is ours, and of the layout's class.
        Some(slot) => Some(unsafe { checked::hand_out(slot, layout) }),
        None => {
            cold_path();
            slow::refill_and_alloc(layout, limit)
        }
    }
}

/// Takes the top slot of a class's stack, and adds `weight` bytes to the meter. It fails if the stack is
/// empty, the gate is closed, a tick is due or the soft limit may be in the way.
///
/// # Safety
/// The caller has the lease on the heap, or nobody has ever had it.
#[inline(always)]
unsafe fn pop(heap: &Heap, class: Class, weight: usize, limit: Limit) -> Option<NonNull<u8>> {
    if limit == Limit::Obey && thread::pool().supply.budget.is_past_limit() {
        return None;
    }
    let stack = heap.stack(class);
    let top = stack.len().checked_sub(1)?;
    // SAFETY: a heap that was never leased has empty stacks, so this one is ours. We take the slot first
    // and look at the gate second. If the gate is open, a visitor will see the shorter stack (rule 8).
    unsafe {
        stack.set_len(top);
        light_fence();
        let level = heap.meter.level.get() + weight;
        if level >= heap.gate.level() {
            cold_path();
            stack.set_len(top + 1);
            return None;
        }
        heap.meter.level.set(level);
        let slot = stack.entry(top).load(Relaxed);
        prefetch::for_write(slot, stack.ahead().get() as usize);
        // The compiler drops a caller's test for null only after pointer arithmetic. No slot starts its
        // segment, so the byte before it lies in the same segment, which counts as one allocation.
        Some(NonNull::new_unchecked(pointer::<u8>(slot - 1).add(1)))
    }
}

/// Frees.
///
/// # Safety
/// The caller gives up memory that was allocated here with this layout.
#[inline(always)]
pub unsafe fn dealloc(ptr: *mut u8, layout: Layout) {
    // SAFETY: the memory is the caller's, and the layout picks the same class as it did before.
    unsafe {
        checked::freeing(ptr.addr(), layout);
        match Class::small(layout) {
            Some(class) => free_slot(ptr.addr(), class),
            None => {
                cold_path();
                dealloc_bigger(ptr.addr(), layout);
            }
        }
    }
}

/// Frees a slot, as its slab's state says: by its marker, onto this thread's stack, or the slow way.
///
/// # Safety
/// The caller gives up the slot of `class` at `addr`.
#[inline(always)]
pub unsafe fn free_slot(addr: usize, class: Class) {
    // SAFETY: the slot is the caller's, and only one of the three ways frees it. A heap that was never
    // leased has no room. A visitor either sees a slot that is pushed, or leaves it to us (rule 8).
    unsafe {
        let slot = Slot::at(addr, class);
        let state = slot.state().get();
        if state.is_plain() {
            return slot.mark();
        }
        let heap = thread::heap();
        let (stack, len) = (heap.stack(class), heap.stack(class).len());
        if state.may_keep(heap.addr(), class) && len < stack.room() {
            stack.entry(len).store(addr, Relaxed);
            return stack.set_len(len + 1);
        }
        cold_path();
        free::slot(addr, class);
    }
}

/// Allocates anything that is not small.
///
/// This and [`dealloc_bigger`] are inlined so that a call with a size that is not known looks costly to the
/// compiler. It then keeps one copy of that, and goes on inlining the program's own `Vec` and `String`.
#[inline(always)]
fn alloc_bigger(layout: Layout, limit: Limit) -> Option<NonNull<u8>> {
    let Some(class) = Class::medium(layout) else { return slow::alloc_block(layout, limit) };
    let heap = thread::heap();
    let weight = heap.meter.weight_of(layout.size());
    // SAFETY: the heap is this thread's, or is the one that is never leased. A slot from it is ours.
    unsafe {
        let Some(slot) = pop(heap, class, weight, limit) else {
            return slow::refill_and_alloc(layout, limit);
        };
        heap.meter.count_aside(layout.size() - weight);
        Some(checked::hand_out(slot, layout))
    }
}

/// # Safety
/// As for [`dealloc`], for a layout that is not small.
#[inline(always)]
unsafe fn dealloc_bigger(addr: usize, layout: Layout) {
    // SAFETY: the memory is the caller's, and the layout picks the same route as it did before.
    unsafe {
        let Some(class) = Class::medium(layout) else { return free::block(addr, layout) };
        core::hint::assert_unchecked(!class.is_small());
        free_slot(addr, class);
    }
}

/// Allocates zeroes.
#[inline(always)]
pub fn alloc_zeroed(layout: Layout, limit: Limit) -> Option<NonNull<u8>> {
    // A new medium slot may be known to be zero, which only the slow path can tell.
    let is_stacked = |class| thread::heap().stack(class).len() > 0;
    if Class::small(layout).is_none() && !Class::medium(layout).is_some_and(is_stacked) {
        return slow::alloc_slowly(layout, limit, true);
    }
    let (slot, size) = (alloc(layout, limit)?, layout.size());
    // Two stores that may overlap are quicker than a call.
    // SAFETY: the slot is ours, and every store lies within its first `size` bytes.
    unsafe {
        let ends = |width| [slot.as_ptr(), slot.as_ptr().add(size - width)];
        match size {
            8..16 => ends(8).into_iter().for_each(|at| at.write_bytes(0, 8)),
            16..32 => ends(16).into_iter().for_each(|at| at.write_bytes(0, 16)),
            32..=64 => ends(32).into_iter().for_each(|at| at.write_bytes(0, 32)),
            _ => slot.write_bytes(0, size),
        }
    }
    Some(slot)
}
