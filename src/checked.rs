//! Checks on what callers hand in, for the `checked` feature and AddressSanitizer. In an ordinary
//! build every public function here is empty.
//!
//! A live slot's marker holds a seal made from its layout, which tells it from a reserved or free
//! one. A live large block's size is in its first descriptor, and a huge block's in a table.

use crate::class::{Class, Route};
use crate::geometry::{SEGMENT, SLAB, WIDE_SLABS};
use crate::local::POOL;
use crate::markers::{FREE, Marker, TAKEN};
use crate::poison::{self, CHECKED, fault};
use crate::slab::{self, Descriptor};
use crate::sync::Relaxed;
use core::alloc::Layout;
use core::sync::atomic::{AtomicBool, AtomicUsize};

/// Notes that memory is being handed out.
///
/// # Safety
/// The caller owns the memory at `addr`, which came by the layout's route.
#[inline(always)]
pub unsafe fn allocated(addr: usize, layout: Layout) {
    // SAFETY: the contract.
    unsafe {
        if let Some(class) = class_of(layout) {
            poison::verify(addr, class.size());
        }
        record(addr, layout, true);
    }
    poison::allow(addr, layout.size());
}

/// Checks a free, and poisons the memory.
///
/// # Safety
/// Outside checked mode, the caller owns the memory. Inside it, this aborts if it does not.
#[inline(always)]
pub unsafe fn freeing(addr: usize, layout: Layout) {
    expect_live(addr, layout);
    // SAFETY: the memory is the caller's.
    unsafe {
        record(addr, layout, false);
        match class_of(layout) {
            Some(class) => poison::fill(addr, class.size()),
            None => poison::forbid(addr, layout.size()),
        }
    }
}

/// Notes that a live allocation has been resized without a copy.
///
/// # Safety
/// The caller owns the memory at `addr`, which suits `new`.
#[inline(always)]
pub unsafe fn resized(old_addr: usize, old: Layout, addr: usize, new: Layout) {
    // SAFETY: the contract. Only a huge block moves, and its record is not in the block.
    unsafe {
        record(old_addr, old, false);
        record(addr, new, true);
    }
    if let Some(class) = class_of(new) {
        poison::forbid(addr, class.size());
    }
    poison::allow(addr, new.size());
}

/// Aborts unless `addr` is a live allocation of this layout.
#[inline(always)]
pub fn expect_live(addr: usize, layout: Layout) {
    if CHECKED && !is_live(addr, layout) {
        diagnose(addr, layout);
    }
}

#[inline(always)]
fn class_of(layout: Layout) -> Option<Class> {
    (CHECKED || cfg!(granule_asan)).then(|| Class::of(layout))?
}

/// A marker value between `TAKEN` and `FREE`. Layouts of one class rarely share one.
#[inline(always)]
fn seal(layout: Layout) -> u8 {
    ((layout.size() + 16 * layout.align().trailing_zeros() as usize) % 127) as u8 + 1
}

/// # Safety
/// The caller owns the memory at `addr`, which came by the layout's route.
#[inline(always)]
unsafe fn record(addr: usize, layout: Layout, live: bool) {
    if !CHECKED {
        return;
    }
    let size = if live { layout.size().max(1) } else { 0 };
    // SAFETY: the contract; a slot's owner is its marker's only writer.
    unsafe {
        match (class_of(layout), Route::of(layout)) {
            (Some(class), _) => (*slab::locate(addr, class).0)
                .store(if live { seal(layout) } else { TAKEN }, Relaxed),
            (_, Route::Large(_)) => Descriptor::of(addr).block_size.set(size),
            _ => record_huge(addr, size),
        }
    }
}

#[inline(always)]
fn is_live(addr: usize, layout: Layout) -> bool {
    let size = layout.size().max(1);
    match (class_of(layout), Route::of(layout)) {
        (Some(class), _) => {
            marker(addr, class).is_some_and(|marker| marker.load(Relaxed) == seal(layout))
        }
        (_, Route::Large(_)) => {
            addr.is_multiple_of(SLAB)
                && descriptor(addr).is_some_and(|first| first.block_size.get() == size)
        }
        _ => huge_size(addr).map_or(HUGE_OVERFLOWED.load(Relaxed), |live| live == size),
    }
}

/// The descriptor for `addr`, if it lies in a segment.
#[inline(always)]
fn descriptor(addr: usize) -> Option<&'static Descriptor> {
    /// The last addresses of segments that have been looked up before.
    static KNOWN: [AtomicUsize; 1024] = [const { AtomicUsize::new(0) }; 1024];

    #[cold]
    fn learn(known: &AtomicUsize, last: usize) -> bool {
        let ours = POOL.supply.segments().any(|segment| segment.addr(0) | (SEGMENT - 1) == last);
        ours.then(|| known.store(last, Relaxed)).is_some()
    }

    let (known, last) = (&KNOWN[addr / SEGMENT % KNOWN.len()], addr | (SEGMENT - 1));
    // SAFETY: the address lies in a segment.
    (known.load(Relaxed) == last || learn(known, last)).then(|| unsafe { Descriptor::of(addr) })
}

/// The marker for `addr`, if it is the start of a slot of `class`.
#[inline(always)]
fn marker(addr: usize, class: Class) -> Option<&'static Marker> {
    let offset = addr & (class.slabs() * SLAB - 1);
    let slot = class.slot_at(offset);
    let valid = descriptor(addr - offset)?.class()?.index() == class.index()
        && slot < class.slots()
        && class.offset_of(slot) == offset;
    // SAFETY: it is such a slot. If the caller is at fault its slab may be retiring just now, and
    // the program is about to be stopped one way or another.
    valid.then(|| unsafe { &*slab::locate(addr, class).0 })
}

#[cold]
fn diagnose(addr: usize, layout: Layout) -> ! {
    let claimed = class_of(layout).map_or(layout.size(), Class::size);
    let Some(slab) = descriptor(addr).filter(|_| addr % SEGMENT >= SLAB) else {
        match huge_size(addr) {
            None => fault("foreign pointer", addr, claimed),
            Some(0) => fault("double free", addr, claimed),
            Some(size) => fault("wrong layout", addr, size),
        }
    };
    let wide = descriptor(addr & !(WIDE_SLABS * SLAB - 1)).and_then(Descriptor::class);
    if let Some(class) = wide.filter(|class| class.slabs() > 1).or(slab.class()) {
        match marker(addr, class).map(|marker| marker.load(Relaxed)) {
            None => fault("misaligned pointer", addr, class.size()),
            Some(FREE | TAKEN) => fault("double free", addr, class.size()),
            Some(_) => fault("wrong layout", addr, class.size()),
        }
    }
    // The live large block that covers the address, if any.
    let starts = (addr & !(SEGMENT - 1)..=addr).step_by(SLAB);
    let mut blocks = starts.filter_map(|start| Some((start, descriptor(start)?.block_size.get())));
    match blocks.find(|&(start, size)| addr < start + size) {
        None => fault("double free", addr, claimed),
        Some((start, size)) if start == addr => fault("wrong layout", addr, size),
        Some((_, size)) => fault("misaligned pointer", addr, size),
    }
}

/// Huge blocks, as an address and a size. A freed block stays, with a size of zero, until its
/// entry is needed again.
static HUGE: [(AtomicUsize, AtomicUsize); 1024] =
    [const { (AtomicUsize::new(0), AtomicUsize::new(0)) }; 1024];
/// Set once a block did not fit in the table; from then on an unknown one is given the benefit.
static HUGE_OVERFLOWED: AtomicBool = AtomicBool::new(false);

fn huge_size(addr: usize) -> Option<usize> {
    let entries = HUGE.iter().filter(|(at, _)| addr != 0 && at.load(Relaxed) == addr);
    entries.map(|(_, size)| size.load(Relaxed)).max()
}

fn record_huge(addr: usize, size: usize) {
    if size == 0 {
        let entries = HUGE.iter().filter(|(at, _)| at.load(Relaxed) == addr);
        return entries.for_each(|(_, size)| size.store(0, Relaxed));
    }
    match HUGE.iter().find(|(_, old)| old.compare_exchange(0, size, Relaxed, Relaxed).is_ok()) {
        Some((at, _)) => at.store(addr, Relaxed),
        None => HUGE_OVERFLOWED.store(true, Relaxed),
    }
}
