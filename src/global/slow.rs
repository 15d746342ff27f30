//! Allocation that the fast path could not serve.

use super::thread::{self, pool};
use super::{checked, sampling, tick};
use crate::class::{Class, Route};
use crate::config::SLAB;
use crate::heap::{Owner, Reach, word_for};
use crate::pages::{Large, Span, Want};
use crate::types::Limit;
use core::alloc::Layout;
use core::num::NonZeroUsize;
use core::ptr::NonNull;

/// Allocates a slot. Usually its stack is empty, and the next markers of the same slab will refill it.
#[inline(never)]
pub extern "C" fn refill_and_alloc(layout: Layout, limit: Limit) -> Option<NonNull<u8>> {
    let refill = |owner: &mut Owner| {
        let (class, mut entered) = (Class::of(layout)?, owner.try_enter()?);
        entered.refill_densely(class).or_else(|| entered.refill_and_pop(class, limit))
    };
    quickly(layout, limit, refill).or_else(|| alloc_slowly(layout, limit, false))
}

/// Allocates a large or huge block. Usually the heap has cached one that suits.
#[inline(never)]
pub extern "C" fn alloc_block(layout: Layout, limit: Limit) -> Option<NonNull<u8>> {
    let take = |owner: &mut Owner| {
        let is_large = matches!(Route::of(layout), Route::Large);
        let block = is_large.then(|| owner.try_enter()?.take_block(layout, limit))??;
        tally(layout, 1);
        at(block.addr())
    };
    quickly(layout, limit, take).or_else(|| alloc_slowly(layout, limit, false))
}

/// Hands out what `take` finds for a layout, unless the thread has no heap, a tick is due or the soft
/// limit may be in the way.
#[inline(always)]
fn quickly(
    layout: Layout,
    limit: Limit,
    take: impl FnOnce(&mut Owner) -> Option<NonNull<u8>>,
) -> Option<NonNull<u8>> {
    let mut owner = thread::owner()?;
    let word = word_for(layout);
    let is_past = limit == Limit::Obey && pool().supply.budget.is_past_limit();
    if layout.size() as u64 >= owner.meter().left(word) || is_past {
        return None;
    }
    let memory = take(&mut owner)?;
    owner.meter().count(word, layout.size());
    // SAFETY: both callers take memory for the layout, by its route.
    Some(unsafe { checked::hand_out(memory, layout) })
}

/// Allocates anything, from wherever it has to.
#[inline(never)]
pub extern "C" fn alloc_slowly(layout: Layout, limit: Limit, zeroed: bool) -> Option<NonNull<u8>> {
    if limit == Limit::Obey && pool().is_over() {
        pool().supply.budget.limit_hits.add(1);
        return None;
    }
    let (memory, is_zero) = thread::with_owner(|owner| {
        tick::excuse(owner, layout.size());
        let (memory, is_zero) = match Route::of(layout) {
            Route::Slot(class) => slot(owner, class, limit)?,
            Route::Large => large(owner, layout, (limit, zeroed))?,
            Route::Huge => (at(pool().alloc_huge(owner, layout, (limit, zeroed))?)?, true),
        };
        let is_sample = if Class::of(layout).is_some() {
            tick::count(owner, layout)
        } else {
            tally(layout, 1);
            // A program may make a few big blocks and nothing else.
            tick::count_and_tick(owner, layout)
        };
        // SAFETY: the memory is ours, and came by the layout's route.
        let sample = is_sample.then(|| unsafe { sampling::take_sample(memory, layout, limit) });
        Some(sample.flatten().map_or((memory, is_zero), |other| (other, false)))
    })?;
    // SAFETY: the memory is ours, and came by the layout's route.
    unsafe {
        let memory = checked::hand_out(memory, layout);
        if zeroed && !is_zero {
            memory.write_bytes(0, layout.size());
        }
        Some(memory)
    }
}

/// Finds a slot, and says whether it is known to be zero.
#[inline(always)]
pub fn slot(owner: &mut Owner, class: Class, limit: Limit) -> Option<(NonNull<u8>, bool)> {
    let attempt = |it: &mut Owner, reach| it.enter().alloc(class, (limit, reach), &pool().heaps);
    pool().obtain(owner, (class.slabs(), limit), attempt)
}

/// Makes a large block, and says whether it is known to be zero.
fn large(
    owner: &mut Owner,
    layout: Layout,
    (limit, zeroed): (Limit, bool),
) -> Option<(NonNull<u8>, bool)> {
    let mut entered = owner.enter();
    if let Some(block) = entered.take_block(layout, limit) {
        return Some((at(block.addr())?, false));
    }
    let (series, supply) = (entered.next_in_series(layout.size()), &pool().supply);
    drop(entered);
    let block = pool().obtain(owner, (layout.size().div_ceil(SLAB), limit), |owner, reach| {
        Large::new(supply, (layout, series), (limit, zeroed), |want| span(owner, want, reach))
    })?;
    Some((at(block.addr())?, zeroed))
}

/// Takes adjacent slabs from as far as `reach` allows. The heap's cached blocks come before new memory.
pub fn span(owner: &mut Owner, want: Want, reach: Reach) -> Option<Span> {
    let supply = &pool().supply;
    match reach {
        Reach::Used => supply
            .reuse(want)
            .or_else(|| owner.enter().release_blocks().then(|| supply.reuse(want))?),
        _ => supply.take(want),
    }
}

fn at(addr: usize) -> Option<NonNull<u8>> {
    NonZeroUsize::new(addr).map(NonNull::with_exposed_provenance)
}

/// Counts a large or huge block as made, or with a `sign` of -1 as freed.
#[inline(always)]
pub fn tally(layout: Layout, sign: isize) {
    let kind = usize::from(matches!(Route::of(layout), Route::Huge));
    for (index, amount) in [1, layout.size()].into_iter().enumerate() {
        let amount = amount.wrapping_mul(sign as usize);
        match thread::owner().map(|owner| &owner.heap().tallies[kind][index]) {
            Some(tally) => tally.set(tally.get().wrapping_add(amount)),
            None => _ = pool().tallies[kind][index].add(amount),
        }
    }
}
