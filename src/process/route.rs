//! Allocation by layout, which every interface goes through. The small paths are inlined.
//!
//! The functions that they call are `extern "C"`, which cannot unwind. An allocator must not, and a
//! caller that knows so need not keep its values in memory for a landing pad. They are also given
//! the thread's record, since a library's own code reaches a thread-local as if by a call.

#![allow(improper_ctypes_definitions, reason = "only Rust calls these functions")]

use crate::backend::huge::{self, Mapping};
use crate::backend::supply::Want;
use crate::class::{Class, Route, SMALL_CLASSES};
use crate::config::{MAX_SEGMENTS, SEGMENT, SLAB, TICK_OBJECTS};
use crate::heap::{HeapRecord, Slot};
use crate::process::checked;
use crate::process::thread::{self, POOL};
use crate::slab::{self, Descriptor};
use crate::sys::sync::unlikely;
use crate::types::Limit;
use core::alloc::Layout;
use core::num::NonZeroUsize;
use core::ptr::NonNull;

/// Passes on memory that has just been allocated for `layout`.
///
/// # Safety
/// The caller owns that memory.
#[inline(always)]
pub unsafe fn hand_out(ptr: NonNull<u8>, layout: Layout) -> NonNull<u8> {
    // SAFETY: the same contract.
    unsafe { checked::allocated(ptr.addr().get(), layout) };
    ptr
}

/// Allocates.
#[inline(always)]
pub fn alloc(layout: Layout, limit: Limit) -> Option<NonNull<u8>> {
    let record = thread::record();
    // SAFETY: the record is this thread's, or one that nobody writes to. A slot from it is ours,
    // and of the layout's class.
    unsafe {
        let Some(class) = Class::small(layout) else {
            unlikely();
            return alloc_bigger::<false>(layout, limit, record);
        };
        let index = class.index();
        let slot = record.private().run(class).pop(class).or_else(|| refill(index, limit, record));
        slot.map(
            #[inline(always)]
            |slot| hand_out(slot, layout),
        )
    }
}

/// # Safety
/// The class with this index is small, and the record is [`thread::record`].
#[inline(never)]
unsafe extern "C" fn refill(
    index: usize,
    limit: Limit,
    record: &'static HeapRecord,
) -> Option<NonNull<u8>> {
    // SAFETY: the contract.
    let (class, heap) = unsafe {
        core::hint::assert_unchecked(index < SMALL_CLASSES);
        (Class::at(index), thread::heap(record))
    };
    if let Some(mut heap) = heap
        && let Some(slot) = heap.sweep_on(class)
    {
        return Some(slot);
    }
    refill_slowly(class, limit)
}

#[cold]
#[inline(never)]
extern "C" fn refill_slowly(class: Class, limit: Limit) -> Option<NonNull<u8>> {
    thread::with_heap(move |heap| heap.alloc_small(class, limit))
}

/// Allocates zeroes.
#[inline(always)]
pub fn alloc_zeroed(layout: Layout) -> Option<NonNull<u8>> {
    if Class::small(layout).is_none() {
        // SAFETY: that is the record.
        return unsafe { alloc_bigger::<true>(layout, Limit::Ignore, thread::record()) };
    }
    // SAFETY: the memory is ours, and of this size.
    alloc(layout, Limit::Ignore).inspect(|ptr| unsafe { ptr.write_bytes(0, layout.size()) })
}

/// # Safety
/// The layout is not small, and the record is [`thread::record`].
#[inline(never)]
unsafe extern "C" fn alloc_bigger<const ZEROED: bool>(
    layout: Layout,
    limit: Limit,
    record: &HeapRecord,
) -> Option<NonNull<u8>> {
    // SAFETY: as in `alloc`.
    unsafe {
        match Class::medium(layout).and_then(|class| record.private().pop_medium(class)) {
            Some(slot) => Some(hand_out_medium(slot, layout, ZEROED)),
            None => alloc_slowly(layout, limit, ZEROED),
        }
    }
}

/// # Safety
/// As for [`hand_out`].
#[inline(always)]
unsafe fn hand_out_medium((ptr, is_zero): Slot, layout: Layout, zeroed: bool) -> NonNull<u8> {
    // SAFETY: the contract.
    unsafe {
        let ptr = hand_out(ptr, layout);
        if zeroed && !is_zero {
            ptr.write_bytes(0, layout.size());
        }
        ptr
    }
}

/// Allocates a medium slot that is not reserved yet, or a large or huge block.
#[inline(never)]
extern "C" fn alloc_slowly(layout: Layout, limit: Limit, zeroed: bool) -> Option<NonNull<u8>> {
    thread::with_heap(|heap| {
        let addr = match Route::of(layout) {
            Route::Slot(class) => {
                // SAFETY: the slot is ours, and of the layout's class.
                return heap
                    .alloc_medium(class, limit)
                    .map(|slot| unsafe { hand_out_medium(slot, layout, zeroed) });
            }
            Route::Large(slabs) => {
                let align = layout.align().div_ceil(SLAB);
                let block = heap.alloc_block(Want { slabs, align, limit, eager: false })?;
                if zeroed {
                    block.zero(layout.size());
                }
                block.addr
            }
            // No reclaiming could make room for this, so the heap is left as it is.
            Route::Huge if layout.size() / SEGMENT >= MAX_SEGMENTS => {
                POOL.map_huge(layout, zeroed, limit)?.addr
            }
            Route::Huge => {
                heap.count(TICK_OBJECTS);
                let map = || POOL.map_huge(layout, zeroed, limit);
                map().or_else(|| heap.retry(huge::length(layout.size()), limit, |_| map()))?.addr
            }
        };
        // SAFETY: the block is ours, and came by the layout's route.
        Some(unsafe {
            hand_out(NonNull::with_exposed_provenance(NonZeroUsize::new(addr)?), layout)
        })
    })
}

/// Frees.
///
/// # Safety
/// The caller gives up memory that was allocated here with this layout.
#[inline(always)]
pub unsafe fn dealloc(ptr: *mut u8, layout: Layout) {
    // SAFETY: the contract, and the layout picks the same class as when it was allocated.
    unsafe {
        checked::freeing(ptr.addr(), layout);
        match Class::small(layout) {
            Some(class) => slab::free(ptr.addr(), class),
            None => {
                unlikely();
                dealloc_bigger(ptr.addr(), layout, thread::record());
            }
        }
    }
}

/// # Safety
/// As for [`dealloc`], for a layout that is not small. The record is [`thread::record`].
#[inline(never)]
unsafe extern "C" fn dealloc_bigger(addr: usize, layout: Layout, record: &HeapRecord) {
    // SAFETY: the contract, and the layout takes the same route as when it was allocated. It is not
    // small, so its class has a stack of recent buffers.
    unsafe {
        let Some(class) = Class::medium(layout) else { return dealloc_whole(addr, layout) };
        core::hint::assert_unchecked(!class.is_small());
        let recent = record.private().recent(class).unwrap_unchecked();
        // Another heap's buffer goes back to it, and a ring's to the ring.
        let descriptor = Descriptor::of(class.locate(addr).0);
        if !(recent.is_open() && descriptor.lives_at(record.home(class))) {
            slab::free(addr, class);
        } else if recent.push(addr) {
            wind_down(class);
        }
    }
}

#[cold]
#[inline(never)]
extern "C" fn wind_down(class: Class) {
    thread::if_leased(|heap| heap.let_go(class));
}

/// # Safety
/// As for [`dealloc`].
#[inline(never)]
unsafe extern "C" fn dealloc_whole(addr: usize, layout: Layout) {
    // SAFETY: the contract.
    unsafe {
        match Route::of(layout) {
            Route::Large(slabs) => POOL.supply.release(addr, slabs),
            _ => POOL.kept.put(Mapping::of(addr, layout.size()), &POOL.supply.budget),
        }
    }
}
