//! Allocation by layout, which every interface goes through. The small paths are inlined.

use crate::checked;
use crate::class::{Class, Route};
use crate::geometry::{SLAB, TICK_OBJECTS};
use crate::huge::{self, Mapping};
use crate::ledger::Limit;
use crate::local::{self, POOL};
use crate::slab;
use crate::supply::Want;
use crate::sync::unlikely;
use core::alloc::Layout;
use core::num::NonZeroUsize;
use core::ptr::NonNull;

/// The pointer that a caller gets for memory that has just been allocated for `layout`.
///
/// # Safety
/// The caller owns that memory.
#[inline(always)]
pub unsafe fn hand_out(addr: NonZeroUsize, layout: Layout) -> NonNull<u8> {
    // SAFETY: the same contract.
    unsafe { checked::allocated(addr.get(), layout) };
    NonNull::with_exposed_provenance(addr)
}

/// Allocates.
#[inline(always)]
pub fn alloc(layout: Layout, limit: Limit) -> Option<NonNull<u8>> {
    let Some(class) = Class::small(layout) else {
        unlikely();
        return alloc_bigger(layout, limit, false);
    };
    let slot = local::private().run(class).pop(class).or_else(|| {
        unlikely();
        refill(class, limit)
    });
    // SAFETY: the slot is ours, and of the layout's class.
    slot.map(|addr| unsafe { hand_out(addr, layout) })
}

#[inline(never)]
fn refill(class: Class, limit: Limit) -> Option<NonZeroUsize> {
    // SAFETY: the caller got the class from `Class::small`.
    unsafe { core::hint::assert_unchecked(class.is_small()) };
    let slot = local::if_leased(#[inline(always)] |heap| heap.sweep_on(class));
    slot.flatten().or_else(|| refill_slowly(class, limit))
}

#[cold]
#[inline(never)]
fn refill_slowly(class: Class, limit: Limit) -> Option<NonZeroUsize> {
    local::with_heap(move |heap| heap.alloc_small(class, limit))
}

/// Allocates zeroes.
#[inline(always)]
pub fn alloc_zeroed(layout: Layout) -> Option<NonNull<u8>> {
    if Class::small(layout).is_none() {
        return alloc_bigger(layout, Limit::Ignore, true);
    }
    // SAFETY: the memory is ours, and of this size.
    alloc(layout, Limit::Ignore).inspect(|ptr| unsafe { ptr.write_bytes(0, layout.size()) })
}

#[inline(never)]
fn alloc_bigger(layout: Layout, limit: Limit, zeroed: bool) -> Option<NonNull<u8>> {
    let Some(class) = Class::of(layout) else {
        return alloc_whole(layout, limit, zeroed);
    };
    let (addr, is_zero) =
        local::private().pop_medium(class).or_else(|| refill_medium(class, limit))?;
    // SAFETY: the slot is ours, and of the layout's class.
    unsafe {
        let ptr = hand_out(addr, layout);
        if zeroed && !is_zero {
            ptr.write_bytes(0, layout.size());
        }
        Some(ptr)
    }
}

#[inline(never)]
fn refill_medium(class: Class, limit: Limit) -> Option<(NonZeroUsize, bool)> {
    local::with_heap(move |heap| heap.alloc_medium(class, limit))
}

/// Allocates a large or huge block.
#[inline(never)]
fn alloc_whole(layout: Layout, limit: Limit, zeroed: bool) -> Option<NonNull<u8>> {
    let addr = local::with_heap(|heap| {
        if let Route::Large(slabs) = Route::of(layout) {
            let align = layout.align().div_ceil(SLAB);
            let block = heap.alloc_block(Want { slabs, align, limit, eager: false })?;
            block.zero(if zeroed { layout.size() } else { 0 });
            return Some(block.addr);
        }
        heap.burn(TICK_OBJECTS);
        let map = || POOL.map_huge(layout, zeroed, limit);
        Some(map().or_else(|| heap.retry(huge::length(layout.size()), limit, |_| map()))?.addr)
    })?;
    // SAFETY: the block is ours, and came by the layout's route.
    Some(unsafe { hand_out(NonZeroUsize::new(addr)?, layout) })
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
            Some(class) => {
                core::hint::assert_unchecked(class.is_small());
                slab::free(ptr.addr(), class);
            }
            None => dealloc_bigger(ptr.addr(), layout),
        }
    }
}

/// # Safety
/// As for [`dealloc`].
#[inline(never)]
unsafe fn dealloc_bigger(addr: usize, layout: Layout) {
    // SAFETY: the contract, and the layout takes the same route as when it was allocated.
    unsafe {
        match Route::of(layout) {
            Route::Slot(class) => {
                // Another heap's buffer goes back to it, and a ring's to the ring.
                let ours = slab::locate(addr, class).1.lives_at(local::record().home(class));
                match local::private().recent(class) {
                    Some(recent) if ours => recent.push(addr, class),
                    _ => slab::free(addr, class),
                }
            }
            route => dealloc_whole(addr, layout.size(), route),
        }
    }
}

/// # Safety
/// As for [`dealloc`].
#[inline(never)]
unsafe fn dealloc_whole(addr: usize, size: usize, route: Route) {
    // SAFETY: the contract.
    unsafe {
        match route {
            Route::Large(slabs) => POOL.supply.release(addr, slabs),
            _ => POOL.kept.put(Mapping::of(addr, size), &POOL.supply.ledger),
        }
    }
}

/// Changes an allocation's layout, in place if it can. On failure the old one is intact.
///
/// # Safety
/// As for [`dealloc`] with `old`, except that the caller keeps the memory if this fails.
#[inline]
pub unsafe fn realloc(ptr: *mut u8, old: Layout, new: Layout) -> Option<NonNull<u8>> {
    // SAFETY: the contract. A new allocation cannot overlap the old one, and both hold the bytes
    // that are copied.
    unsafe {
        checked::expect_live(ptr.addr(), old);
        let addr = match (Route::of(old), Route::of(new)) {
            (Route::Slot(from), Route::Slot(to)) => {
                (from.index() == to.index()).then_some(ptr.addr())
            }
            (Route::Slot(_), _) | (_, Route::Slot(_)) => None,
            _ => resize_whole(ptr.addr(), old, new),
        };
        if let Some(addr) = addr {
            checked::resized(ptr.addr(), old, addr, new);
            // The caller's pointer may carry permission for the old size only.
            return NonNull::new(core::ptr::with_exposed_provenance_mut(addr));
        }
        let moved = alloc(new, Limit::Ignore)?;
        moved.as_ptr().copy_from_nonoverlapping(ptr, old.size().min(new.size()));
        dealloc(ptr, old);
        Some(moved)
    }
}

/// Resizes a large or huge block without copying, and returns its address.
///
/// # Safety
/// As for [`realloc`].
#[inline(never)]
unsafe fn resize_whole(addr: usize, old: Layout, new: Layout) -> Option<usize> {
    // SAFETY: the caller owns the block, and after a success only what the new layout covers.
    unsafe {
        match (Route::of(old), Route::of(new)) {
            (Route::Large(from), Route::Large(to)) if addr & (new.align() - 1) == 0 => {
                if to < from {
                    POOL.supply.release(addr + to * SLAB, from - to);
                }
                (to <= from || POOL.supply.extend(addr, from, to - from)).then_some(addr)
            }
            (Route::Huge, Route::Huge) => {
                let mut mapping = Mapping::of(addr, old.size());
                mapping.resize(new, &POOL.supply.ledger, Limit::Ignore).then_some(())?;
                let added = huge::length(new.size()).saturating_sub(huge::length(old.size()));
                if added > 0 {
                    POOL.make_room(added);
                }
                Some(mapping.addr)
            }
            _ => None,
        }
    }
}

/// An aligned pointer for a layout of size zero.
#[inline(always)]
pub fn dangling(layout: Layout) -> NonNull<u8> {
    NonNull::without_provenance(NonZeroUsize::new(layout.align()).unwrap_or(NonZeroUsize::MIN))
}
