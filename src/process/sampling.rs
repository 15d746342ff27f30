//! Where allocation meets the profiler: each way off the fast path holds its trials here.
//!
//! Trials are held inside the record. A sample is taken after leaving it, since unwinding may allocate.
//! The heap always provides the memory first, so the soft limit judges a sample like any request. A
//! sampled slot is then exchanged for one on a shelf.

#![allow(improper_ctypes_definitions, reason = "as in `route`")]

use super::free;
use super::thread::{self, POOL};
use crate::class::Class;
use crate::heap::Heap;
use crate::profiler;
use crate::record::{Entered, Record};
use crate::types::Limit;
use core::alloc::Layout;
use core::ptr::NonNull;

pub use profiler::forget_block;

/// Memory, and whether it is known to be zero.
type Memory = (NonNull<u8>, bool);

/// Sets the mean bytes between samples, or zero for none.
pub fn set_sampling(mean: usize) {
    profiler::set_mean(mean);
    for record in POOL.heaps.iter() {
        record.close_gate();
    }
}

/// Gives back the profiler's empty slabs.
pub fn tidy() {
    profiler::tidy(&POOL);
}

/// Hands out a slot from a small class's hot stack, or another in its place.
///
/// # Safety
/// The record is [`thread::record`]. If its gate is open, the class's run is empty.
#[inline(always)]
pub unsafe fn pop_hot(record: &'static Record, class: Class, limit: Limit) -> Option<NonNull<u8>> {
    // SAFETY: the record is this thread's, or is never leased. A slot from it is ours, and of this class.
    unsafe {
        let inside = record.try_enter()?;
        let slot = record.pop_hot(class)?;
        if inside.sampler().all_lose(class, 1) {
            return Some(slot);
        }
        Some(try_singly(inside, slot, class, limit))
    }
}

/// Passes on the first slot of a small class's new run, or another in its place.
///
/// # Safety
/// The caller gives up this slot of `class`.
#[inline(always)]
pub unsafe fn swept(inside: Entered, slot: NonNull<u8>, class: Class, limit: Limit) -> NonNull<u8> {
    if inside.sampler().all_lose(class, 1 + inside.run(class).bits().count_ones() as usize) {
        return slot;
    }
    // SAFETY: the slot is the caller's, and of this class.
    unsafe { try_singly(inside, slot, class, limit) }
}

/// Finds which is the winner: the slot, or one in the class's run.
///
/// # Safety
/// The caller gives up this slot of the small `class`.
#[cold]
#[inline(never)]
unsafe extern "C" fn try_singly(
    mut inside: Entered,
    slot: NonNull<u8>,
    class: Class,
    limit: Limit,
) -> NonNull<u8> {
    let wins = inside.sampler().take_due(class) || inside.sampler().wins(class.size());
    inside.try_run(class);
    drop(inside);
    // SAFETY: the slot is the caller's, and we have left the record.
    if wins { unsafe { exchange_for_sample(slot, class, limit) } } else { slot }
}

/// Passes on a medium slot, or another in its place.
///
/// # Safety
/// The caller gives up this slot of `class`.
#[inline(always)]
pub unsafe fn medium(inside: Entered, slot: Memory, class: Class, limit: Limit) -> Memory {
    let wins = inside.sampler().wins(class.size());
    drop(inside);
    // SAFETY: the slot is the caller's, and we have left the record.
    if wins { (unsafe { exchange_for_sample(slot.0, class, limit) }, false) } else { slot }
}

/// Notes a hot block that is about to be handed out.
#[inline(always)]
pub fn block(inside: Entered, addr: usize, layout: Layout) {
    let wins = inside.sampler().wins(layout.size());
    drop(inside);
    if wins {
        sample_block(addr, layout.size());
    }
}

/// Has a heap `alloc` a slot of a small class, and returns that or another in its place.
///
/// # Safety
/// As for [`thread::with_heap`]. What `alloc` returns is a slot of `class`, which it gives up.
#[inline(always)]
pub unsafe fn small_slowly(
    class: Class,
    limit: Limit,
    alloc: impl FnOnce(&mut Heap) -> Option<NonNull<u8>>,
) -> Option<NonNull<u8>> {
    let work = |heap: &mut Heap| {
        // This allocation's trial is the run's next. The rest are held again, for whatever run is left.
        let inside = following(heap);
        let (is_due, has_lost) = (inside.sampler().take_due(class), inside.run(class).bits() != 0);
        let wins = !has_lost && (is_due || inside.sampler().wins(class.size()));
        let slot = alloc(heap);
        heap.inside().try_run(class);
        Some((slot?, wins))
    };
    profiler::tick(&POOL);
    // SAFETY: the trials call nothing that allocates. The slot is ours, and we have left the record.
    unsafe {
        let (slot, wins) = thread::with_heap(work)?;
        Some(if wins { exchange_for_sample(slot, class, limit) } else { slot })
    }
}

/// Has a heap `alloc` memory for a layout that is not small, and returns that or other in its place.
///
/// # Safety
/// As for [`thread::with_heap`]. What `alloc` returns came by the layout's route, and it gives that up.
#[inline(always)]
pub unsafe fn bigger_slowly(
    layout: Layout,
    limit: Limit,
    alloc: impl FnOnce(&mut Heap) -> Option<Memory>,
) -> Option<Memory> {
    let class = Class::of(layout);
    let size = class.map_or(layout.size(), Class::size);
    let work = |heap: &mut Heap| Some((alloc(heap)?, following(heap).sampler().wins(size)));
    profiler::tick(&POOL);
    // SAFETY: the trial calls nothing that allocates.
    let (memory, wins) = unsafe { thread::with_heap(work) }?;
    match class {
        _ if !wins => {}
        Some(class) => {
            // SAFETY: the slot is ours, and we have left the record.
            return Some((unsafe { exchange_for_sample(memory.0, class, limit) }, false));
        }
        None => sample_block(memory.0.addr().get(), size),
    }
    Some(memory)
}

/// Exchanges those slots of a bulk allocation that are samples.
///
/// # Safety
/// The caller owns these slots of `class`, and has not entered its record.
#[inline]
pub unsafe fn bulk(class: Class, mut slots: &mut [*mut u8]) {
    if profiler::mean() == 0 {
        return;
    }
    while !slots.is_empty() {
        let trials = |heap: &mut Heap| {
            let inside = following(heap);
            if class.is_small() {
                inside.sampler().take_due(class);
                inside.try_run(class);
            }
            inside.sampler().first_winner(slots.len(), class.size())
        };
        // SAFETY: the trials call nothing that allocates.
        let Some(losers) = (unsafe { thread::with_heap(trials) }) else { return };
        if let Some(slot) = NonNull::new(slots[losers]) {
            // SAFETY: the slot is the caller's, and we have left the record.
            slots[losers] = unsafe { exchange_for_sample(slot, class, Limit::Ignore) }.as_ptr();
        }
        slots = &mut slots[losers + 1..];
    }
}

/// Notes a block that has been resized without a copy. It counts as a new one, as a copy would.
///
/// # Safety
/// The caller has not entered its record.
#[inline(always)]
pub unsafe fn resized_block(addr: usize, layout: Layout) {
    let trial = |heap: &mut Heap| Some(following(heap).sampler().wins(layout.size()));
    // SAFETY: the trial calls nothing that allocates.
    if profiler::mean() != 0 && unsafe { thread::with_heap(trial) } == Some(true) {
        sample_block(addr, layout.size());
    }
}

/// The heap's record, whose sampler has the present mean.
#[inline(always)]
fn following(heap: &mut Heap) -> &mut Entered {
    heap.inside().sampler().follow(profiler::mean());
    heap.inside()
}

/// Takes a sample, and returns its slot; or `slot`, if the profiler has none to give.
///
/// # Safety
/// The caller gives up this slot of `class`, and has not entered its record.
#[cold]
#[inline(never)]
unsafe extern "C" fn exchange_for_sample(
    slot: NonNull<u8>,
    class: Class,
    limit: Limit,
) -> NonNull<u8> {
    let Some(sampled) = profiler::sample_slot(&POOL, class, limit) else { return slot };
    // SAFETY: the slot is the caller's, and nothing else will hand it out.
    unsafe { free::free_flagged(slot.addr().get(), class) };
    sampled
}

#[cold]
#[inline(never)]
extern "C" fn sample_block(addr: usize, size: usize) {
    profiler::sample_block(addr, size);
}
