//! Allocation by layout, which every interface goes through. The small path is inlined.
//!
//! The functions that it calls are `extern "C"`, which cannot unwind. An allocator must not, and a
//! caller that knows so need not keep its values in memory for a landing pad. They are also given the
//! thread's record, which the caller has at hand.

#![allow(improper_ctypes_definitions, reason = "only Rust calls these functions")]

use super::{census, checked, sampling, thread};
use crate::class::{Class, Route, SMALL_CLASSES};
use crate::config::{BIGGER_OBJECTS, LARGE_MAX};
use crate::record::Record;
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
    // SAFETY: the caller owns the memory, which came by the layout's route.
    unsafe { checked::allocated(ptr.addr().get(), layout) };
    ptr
}

/// Whether the request has to go by way of the heap, which will refuse it unless it can make room.
#[inline(always)]
fn is_refused(limit: Limit) -> bool {
    if limit == Limit::Ignore {
        return false;
    }
    unlikely();
    thread::POOL.supply.budget.is_over()
}

/// Allocates.
#[inline(always)]
pub fn alloc(layout: Layout, limit: Limit) -> Option<NonNull<u8>> {
    let record = thread::record();
    // SAFETY: the record is this thread's, or is never leased. A slot from it is ours, and of the
    // layout's class.
    unsafe {
        let Some(class) = Class::small(layout) else {
            unlikely();
            return alloc_bigger::<false>(layout, limit, record);
        };
        let index = class.index();
        let slot = match record.pop(class) {
            Ok(slot) => slot,
            Err(bits) => refill(index, limit, record, bits)?,
        };
        Some(hand_out(slot, layout))
    }
}

/// # Safety
/// The record is [`thread::record`], and its `pop` of this small class has just returned `bits`.
#[inline(never)]
unsafe extern "C" fn refill(
    index: usize,
    limit: Limit,
    record: &'static Record,
    bits: u64,
) -> Option<NonNull<u8>> {
    // SAFETY: the class is small, and the record is this thread's or is never leased.
    unsafe {
        core::hint::assert_unchecked(index < SMALL_CLASSES);
        if is_refused(limit) {
            return refill_slowly(index, limit, record, bits);
        }
        if let Some(slot) = sampling::pop_hot(record, Class::at(index), limit) {
            return Some(slot);
        }
        sweep_on(index, limit, record, bits)
    }
}

/// # Safety
/// As for [`refill`].
#[inline(never)]
unsafe extern "C" fn sweep_on(
    index: usize,
    limit: Limit,
    record: &'static Record,
    bits: u64,
) -> Option<NonNull<u8>> {
    // SAFETY: only this thread opens the gate. So if that is open now it was before, and the `pop`
    // failed because the run is empty.
    unsafe {
        core::hint::assert_unchecked(index < SMALL_CLASSES);
        if let Some(mut inside) = record.try_enter()
            && let Some(slot) = inside.sweep_on(Class::at(index))
        {
            return Some(sampling::swept(inside, slot, Class::at(index), limit));
        }
        refill_slowly(index, limit, record, bits)
    }
}

/// # Safety
/// As for [`refill`].
#[inline(never)]
unsafe extern "C" fn refill_slowly(
    index: usize,
    limit: Limit,
    record: &'static Record,
    bits: u64,
) -> Option<NonNull<u8>> {
    let class = Class::at(index);
    // SAFETY: the run is as the `pop` left it, and a heap calls nothing that allocates.
    unsafe {
        record.put_back(class, bits);
        sampling::small_slowly(class, limit, |heap| Some(heap.alloc(class, limit)?.0))
            .inspect(|_| super::control::call_tick_hook())
    }
}

/// Allocates zeroes.
#[inline(always)]
pub fn alloc_zeroed(layout: Layout) -> Option<NonNull<u8>> {
    if Class::small(layout).is_none() {
        // SAFETY: the layout is not small, and that is the record.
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
    record: &'static Record,
) -> Option<NonNull<u8>> {
    // SAFETY: the record is this thread's, or is never leased. A slot from it is ours, and of the
    // layout's class.
    unsafe {
        if is_refused(limit) {
            return alloc_slowly(layout, limit, ZEROED);
        }
        let Some(class) = Class::medium(layout) else {
            return alloc_whole(layout, limit, record, ZEROED);
        };
        match record.try_enter().and_then(
            #[inline(always)]
            |mut inside| {
                let slot = inside.pop_medium(class)?;
                Some(sampling::medium(inside, slot, class, limit))
            },
        ) {
            Some(slot) => Some(finish(slot, layout, ZEROED)),
            None => alloc_slowly(layout, limit, ZEROED),
        }
    }
}

/// Takes a hot block if one suits.
///
/// # Safety
/// The layout is neither small nor medium, and the record is [`thread::record`].
#[inline(never)]
unsafe extern "C" fn alloc_whole(
    layout: Layout,
    limit: Limit,
    record: &'static Record,
    zeroed: bool,
) -> Option<NonNull<u8>> {
    // SAFETY: the record is this thread's, or is never leased. A block from it is ours.
    unsafe {
        if layout.size().max(layout.align()) <= LARGE_MAX
            && let Some(inside) = record.try_enter()
            && record.pace.count(BIGGER_OBJECTS)
            && let Some(block) = inside.blocks().take(layout)
        {
            census::count_block(layout, 1);
            #[cfg(feature = "profile")]
            sampling::block(inside, block.addr(), layout);
            return Some(finish((at(block.addr())?, false), layout, zeroed));
        }
    }
    alloc_slowly(layout, limit, zeroed)
}

fn at(addr: usize) -> Option<NonNull<u8>> {
    NonZeroUsize::new(addr).map(NonNull::with_exposed_provenance)
}

/// Hands out memory, after zeroing it if that is wanted and it is not known to be zero.
///
/// # Safety
/// As for [`hand_out`].
#[inline(always)]
unsafe fn finish((ptr, is_zero): (NonNull<u8>, bool), layout: Layout, zeroed: bool) -> NonNull<u8> {
    // SAFETY: the memory is the caller's, and has room for the layout.
    unsafe {
        let ptr = hand_out(ptr, layout);
        if zeroed && !is_zero {
            ptr.write_bytes(0, layout.size());
        }
        ptr
    }
}

/// Allocates anything but a small slot, by way of the heap.
#[inline(never)]
extern "C" fn alloc_slowly(layout: Layout, limit: Limit, zeroed: bool) -> Option<NonNull<u8>> {
    // SAFETY: a heap calls nothing that allocates. What it returns is ours, by the layout's route.
    unsafe {
        let memory = sampling::bigger_slowly(layout, limit, |heap| match Route::of(layout) {
            Route::Slot(class) => heap.alloc(class, limit),
            Route::Large => Some((at(heap.alloc_large(layout, zeroed, limit)?)?, true)),
            Route::Huge => Some((at(heap.alloc_huge(layout, zeroed, limit)?)?, true)),
        })?;
        if Class::of(layout).is_none() {
            census::count_block(layout, 1);
        }
        super::control::call_tick_hook();
        Some(finish(memory, layout, zeroed))
    }
}
