//! Checks on what callers hand in, for the `checked` feature and AddressSanitizer. In an ordinary
//! build every check here is empty.
//!
//! A live slot's marker holds a seal made from its layout, which tells it from a reserved or free
//! one. A live large block's layout is in its first descriptor, and a huge block's in a table.

use super::thread::pool;
use crate::class::{Class, Route};
use crate::config::{SEGMENT, SLAB};
use crate::slab::markers::{FREE, Marker, TAKEN};
use crate::slab::{Descriptor, Header, Slot};
use crate::sys::poison::{self, CHECKED, fault};
use crate::sys::sync::{Acquire, Relaxed, Release};
use core::alloc::Layout;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

/// Whether the checks do anything.
pub const WATCHING: bool = CHECKED || cfg!(granule_asan);

/// Passes on memory that has just been allocated for `layout`.
///
/// # Safety
/// The caller owns that memory, which came by the layout's route.
#[inline(always)]
pub unsafe fn hand_out(memory: NonNull<u8>, layout: Layout) -> NonNull<u8> {
    // SAFETY: the caller makes the same promise.
    unsafe { allocated(memory.addr().get(), layout) };
    memory
}

/// Notes that memory is being handed out.
///
/// # Safety
/// The caller owns the memory at `addr`, which came by the layout's route.
#[inline(always)]
pub unsafe fn allocated(addr: usize, layout: Layout) {
    if !WATCHING {
        return;
    }
    // SAFETY: the memory is the caller's, and a slot is still as it was poisoned.
    unsafe {
        Class::of(layout).inspect(|class| poison::verify(addr, class.size()));
        record(addr, Route::of(layout), Some(layout));
    }
    poison::allow(addr, layout.size());
}

/// Checks a free, and poisons the memory.
///
/// # Safety
/// Outside checked mode, the caller owns the memory. Inside it, this aborts if it does not.
#[inline(always)]
pub unsafe fn freeing(addr: usize, layout: Layout) {
    if !WATCHING {
        return;
    }
    expect_live(addr, layout);
    // SAFETY: the memory is the caller's.
    unsafe {
        record(addr, Route::of(layout), None);
        match Class::of(layout) {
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
pub unsafe fn resized(addr: usize, new: Layout) {
    // SAFETY: the memory is the caller's, and came by this route.
    unsafe { record(addr, Route::of(new), Some(new)) };
    Class::of(new).inspect(|class| poison::forbid(addr, class.size()));
    poison::allow(addr, new.size());
}

/// Notes that a huge block may be about to move. [`resized`] says where it ends up.
#[inline(always)]
pub fn moving(addr: usize) {
    if CHECKED {
        record_huge(addr, None);
    }
}

/// Aborts unless `addr` is a live huge block.
#[cfg(feature = "c")]
#[inline(always)]
pub fn expect_huge(addr: usize) {
    if CHECKED && live_huge(addr).is_none() && !HUGE_OVERFLOWED.load(Relaxed) {
        diagnose(addr, Layout::new::<()>());
    }
}

/// A marker value between `TAKEN` and `FREE`. Layouts of one class rarely share one.
#[inline(always)]
fn seal(layout: Layout) -> u8 {
    (layout.size() + 5 * layout.align().trailing_zeros() as usize) as u8 % 64 + 64
}

/// A block's layout as one word.
fn pack(layout: Layout) -> u64 {
    (layout.size().max(1) as u64) << 6 | u64::from(layout.align().trailing_zeros())
}

/// A large block's layout, and where in its slab it starts.
pub fn pack_large(addr: usize, layout: Layout) -> u64 {
    ((addr % SLAB) as u64) << 32 | pack(layout)
}

/// The layout that [`pack_large`] was given. Zero gives an empty one, which no live block has.
#[cfg(feature = "c")]
pub fn unpack_large(packed: u64) -> Layout {
    let layout = Layout::from_size_align(size_in(packed % (1 << 32)), 1 << (packed % 64));
    layout.unwrap_or(Layout::new::<()>())
}

fn size_in(packed: u64) -> usize {
    (packed >> 6) as usize
}

/// Records the layout of a live allocation, or that it is no longer live.
///
/// # Safety
/// The caller owns the memory at `addr`, which came by this route.
#[inline(always)]
unsafe fn record(addr: usize, route: Route, live: Option<Layout>) {
    // SAFETY: the memory is the caller's, and a slot's owner is its marker's only writer.
    unsafe {
        match route {
            _ if !CHECKED => {}
            Route::Slot(class) => {
                (*Slot::at(addr, class).marker()).store(live.map_or(TAKEN, seal), Relaxed)
            }
            Route::Large => {
                Descriptor::of(addr).block.store(live.map_or(0, |it| pack_large(addr, it)), Relaxed)
            }
            Route::Huge => record_huge(addr, live),
        }
    }
}

/// Aborts unless `addr` is a live allocation of this layout.
#[inline(always)]
pub fn expect_live(addr: usize, layout: Layout) {
    let live = match Route::of(layout) {
        _ if !CHECKED => true,
        Route::Slot(class) => {
            marker(addr, class).is_some_and(|marker| marker.load(Relaxed) == seal(layout))
        }
        Route::Large => {
            descriptor(addr).is_some_and(|it| it.block.load(Relaxed) == pack_large(addr, layout))
        }
        Route::Huge => {
            live_huge(addr).map_or(HUGE_OVERFLOWED.load(Relaxed), |live| live == pack(layout))
        }
    };
    if !live {
        diagnose(addr, layout);
    }
}

/// The descriptor for `addr`, if it lies in a segment.
#[inline(always)]
fn descriptor(addr: usize) -> Option<&'static Descriptor> {
    /// The last addresses of segments that have been looked up before.
    static KNOWN: [AtomicUsize; 1024] = [const { AtomicUsize::new(0) }; 1024];

    #[cold]
    extern "C" fn learn(known: &AtomicUsize, last: usize) -> bool {
        let ours = pool().supply.segments().any(|segment| segment.addr(0) | (SEGMENT - 1) == last);
        ours.then(|| known.store(last, Relaxed)).is_some()
    }

    let (known, last) = (&KNOWN[addr / SEGMENT % KNOWN.len()], addr | (SEGMENT - 1));
    // SAFETY: the address lies in a segment.
    (known.load(Relaxed) == last || learn(known, last)).then(|| unsafe { Descriptor::of(addr) })
}

/// The marker for `addr`, if it is the start of a slot of `class`.
#[inline(always)]
fn marker(addr: usize, class: Class) -> Option<&'static Marker> {
    let (slab, slot) = class.locate(addr);
    let valid = descriptor(slab)?.class()? == class
        && slot < class.slots()
        && slab + class.offset_of(slot) == addr;
    // SAFETY: it is such a slot. If the caller is at fault its slab may be retiring just now, and
    // the program is about to be stopped one way or another.
    valid.then(|| unsafe { &*Slot::at(addr, class).marker() })
}

#[cold]
extern "C" fn diagnose(addr: usize, layout: Layout) -> ! {
    let claimed = Class::of(layout).map_or(layout.size(), Class::size);
    if descriptor(addr).is_none() || addr % SEGMENT < SLAB {
        match live_huge(addr) {
            Some(packed) => fault("wrong layout", addr, size_in(packed)),
            None if huge_entry(addr | FREED).is_some() => fault("double free", addr, claimed),
            None => fault("foreign pointer", addr, claimed),
        }
    }
    // SAFETY: the address has a descriptor, and so lies in a segment.
    if let Some(class) = unsafe { Header::class_at(addr) } {
        match marker(addr, class).map(|marker| marker.load(Relaxed)) {
            None => fault("misaligned pointer", addr, class.size()),
            Some(FREE | TAKEN) => fault("double free", addr, class.size()),
            Some(_) => fault("wrong layout", addr, class.size()),
        }
    }
    // The live large block that covers the address, if any.
    let starts = (addr & !(SEGMENT - 1)..=addr).step_by(SLAB);
    let mut blocks = starts.filter_map(|slab| {
        let packed = descriptor(slab)?.block.load(Relaxed);
        (packed != 0).then(|| (slab + (packed >> 32) as usize, size_in(packed % (1 << 32))))
    });
    match blocks.find(|&(start, size)| addr < start + size) {
        None => fault("double free", addr, claimed),
        Some((start, size)) if start == addr => fault("wrong layout", addr, size),
        Some((_, size)) => fault("misaligned pointer", addr, size),
    }
}

/// Huge blocks, as an address and a packed layout. Writing the address claims an entry. A freed
/// block stays, marked [`FREED`], until its entry is needed again.
static HUGE: [(AtomicUsize, AtomicU64); 1024] =
    [const { (AtomicUsize::new(FREED), AtomicU64::new(0)) }; 1024];
const FREED: usize = 1;
/// Set once a block did not fit in the table. From then on, an unknown huge block passes.
static HUGE_OVERFLOWED: AtomicBool = AtomicBool::new(false);

fn huge_entry(addr: usize) -> Option<&'static (AtomicUsize, AtomicU64)> {
    HUGE.iter().find(|(at, _)| at.load(Relaxed) == addr)
}

fn live_huge(addr: usize) -> Option<u64> {
    huge_entry(addr).filter(|_| addr & FREED == 0).map(|(_, layout)| layout.load(Relaxed))
}

#[inline(never)]
fn record_huge(addr: usize, live: Option<Layout>) {
    let claim = |at: &AtomicUsize| {
        at.try_update(Acquire, Relaxed, |old| (old & FREED != 0).then_some(addr)).is_ok()
    };
    match (huge_entry(addr), live) {
        (Some((at, _)), None) => at.store(addr | FREED, Release),
        (None, None) => {}
        (entry, Some(layout)) => match entry.or_else(|| HUGE.iter().find(|(at, _)| claim(at))) {
            Some((_, packed)) => packed.store(pack(layout), Relaxed),
            None => HUGE_OVERFLOWED.store(true, Relaxed),
        },
    }
}
