//! The two fast paths. Every interface goes through them, and loom runs this very file.
//!
//! With a size that is not known, each is only just small enough for the compiler to inline it. After a change,
//! time the workloads of mixed sizes with LTO.

use super::{checked, free, slow, thread};
use crate::class::Class;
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
    let Some(class) = Class::of(layout) else { return slow::alloc_block(layout, limit) };
    let heap = thread::heap();
    let (stack, word) = (heap.stack(class), heap.stack(class).word());
    // SAFETY: a heap that was never leased has empty stacks, so one with a slot is this thread's. We take the
    // slot first and look at the gate second. If that is open, a visitor will see the shorter stack (rule 8).
    // If it is closed, a visitor may have freed the slot already. We then restore the word without touching the
    // slot, and the slow path forgets what the visitor took.
    unsafe {
        let slot = stack.top(word).load(Relaxed);
        if slot == 0 || limit == Limit::Obey && thread::pool().supply.budget.is_past_limit() {
            cold_path();
            return slow::refill_and_alloc(layout, limit);
        }
        let popped = word.popped(layout.size());
        stack.set_word(popped);
        light_fence();
        if popped >= heap.gate.bar() {
            // The gate is closed, or a tick is due.
            cold_path();
            stack.set_word(word);
            return slow::refill_and_alloc(layout, limit);
        }
        prefetch::for_write(slot, stack.ahead().get() as usize);
        // The compiler drops a caller's test for null only after pointer arithmetic. No slot starts its
        // segment, so the byte before it lies in the same segment, which counts as one allocation.
        Some(checked::hand_out(NonNull::new_unchecked(pointer::<u8>(slot - 1).add(1)), layout))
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
        if !Class::of(layout).is_some_and(|class| try_free(ptr.addr(), class)) {
            cold_path();
            free::slowly(ptr.addr(), layout.size(), layout.align());
        }
    }
}

/// Frees a slot by its marker or onto this thread's stack, if its slab's state allows either. Returns
/// whether it did.
///
/// # Safety
/// The caller owns the slot of `class` at `addr`, and gives it up on success.
#[inline(always)]
pub unsafe fn try_free(addr: usize, class: Class) -> bool {
    // SAFETY: the slot is the caller's, and only one of the two ways frees it. A heap that was never
    // leased has no room. A visitor either sees a slot that is pushed, or leaves it to us (rule 8).
    unsafe {
        let slot = Slot::at(addr, class);
        let state = slot.state().get();
        if state.is_plain() {
            // A medium slot's marker takes so much code to find that the compiler would stop inlining this.
            if !class.is_small() {
                return false;
            }
            slot.mark();
            return true;
        }
        let heap = thread::heap();
        let (stack, word) = (heap.stack(class), heap.stack(class).word());
        if !state.may_keep(heap.addr()) || word.top() >= stack.ceiling() {
            return false;
        }
        stack.above(word).store(addr, Relaxed);
        stack.set_word(word.pushed());
        true
    }
}

/// Allocates zeroes.
#[inline(always)]
pub fn alloc_zeroed(layout: Layout, limit: Limit) -> Option<NonNull<u8>> {
    // A new medium slot may be known to be zero, which only the slow path can tell.
    if !Class::of(layout).is_some_and(|it| it.is_small() || thread::heap().stack(it).len() > 0) {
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
