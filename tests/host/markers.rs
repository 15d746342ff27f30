//! A store to a row of markers that is interrupted half-way must not be repeated from its start:
//! by then the first slots may be in use again.
//!
//! This knows that slabs are 64 KiB and aligned, and that the markers of 8-byte slots run in order
//! from a slab's first page into its second. It finds out by itself where they cross.

use std::alloc::{GlobalAlloc, Layout};
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;
use std::{ptr, thread};

use crate::ALLOC;
use crate::harness::{eventually, page_size};

cases! {
    bulk_free_across_a_write_fault if has_small_pages,
}

const PAGE: usize = 4096;
const SLAB: usize = 64 << 10;
const ROW: usize = 16;
const LAYOUT: Layout = Layout::new::<u64>();

/// The page that is read-only, as any is after a `fork`, or zero once it has taken its fault.
static GUARDED: AtomicUsize = AtomicUsize::new(0);
/// While this is set, the thread that took the fault does not go on.
static HOLD: AtomicBool = AtomicBool::new(false);

/// With larger pages, a slab's markers are all on one.
fn has_small_pages() -> bool {
    page_size() == PAGE
}

fn protect(page: usize, access: c_int) {
    // SAFETY: this changes no contents, and `on_fault` lets any write through.
    assert_eq!(unsafe { libc::mprotect(ptr::without_provenance_mut(page), PAGE, access) }, 0);
}

extern "C" fn on_fault(_: c_int) {
    protect(GUARDED.load(SeqCst), libc::PROT_READ | libc::PROT_WRITE);
    GUARDED.store(0, SeqCst);
    while HOLD.load(SeqCst) {
        thread::yield_now();
    }
}

fn guard_the_second_page(slot: usize) {
    let page = slot / SLAB * SLAB + PAGE;
    GUARDED.store(page, SeqCst);
    protect(page, libc::PROT_READ);
}

fn has_faulted() -> bool {
    GUARDED.load(SeqCst) == 0
}

fn make() -> usize {
    // SAFETY: the size is not zero.
    let slot = unsafe { ALLOC.alloc(LAYOUT) };
    assert!(!slot.is_null());
    slot.expose_provenance()
}

/// The slots of some slabs of which this has every one, in order.
fn whole_slabs(count: usize) -> Vec<Vec<usize>> {
    let mut slabs = BTreeMap::<_, Vec<_>>::new();
    for slot in (0..(count + 2) * SLAB / LAYOUT.size()).map(|_| make()) {
        slabs.entry(slot / SLAB).or_default().push(slot);
    }
    let most = slabs.values().map(Vec::len).max().unwrap();
    let mut whole = Vec::from_iter(slabs.into_values().filter(|slots| slots.len() == most));
    whole.iter_mut().for_each(|slots| slots.sort_unstable());
    assert!(whole.len() >= count);
    whole
}

/// # Safety
/// The slots are from `make`, and are not used again.
unsafe fn free<const N: usize>(slots: [usize; N]) {
    // SAFETY: the caller gives up these slots, which have this layout.
    unsafe { ALLOC.dealloc_bulk(LAYOUT, &slots.map(ptr::with_exposed_provenance_mut)) };
}

fn bulk_free_across_a_write_fault() {
    // SAFETY: the handler makes only system calls and atomic accesses.
    unsafe { libc::signal(libc::SIGSEGV, on_fault as *const () as libc::sighandler_t) };
    let slabs = whole_slabs(ROW);

    guard_the_second_page(slabs[0][0]);
    let faults = |&slot: &usize| {
        // SAFETY: each slot of this slab is freed once, here.
        unsafe { free([slot]) };
        has_faulted()
    };
    let crossing = slabs[0].iter().position(faults).expect("no marker is on the second page");

    let mut live = Vec::new();
    let mut use_up_the_free_slots = || live.extend((0..2 * slabs[0].len()).map(|_| make()));
    use_up_the_free_slots();
    for (on_first_page, slots) in (1..ROW).zip(&slabs[1..]) {
        let row: [usize; ROW] = *slots[crossing - on_first_page..].first_chunk().unwrap();
        // SAFETY: this slot is not in the row. Its free tells the heap to come back to the slab.
        unsafe { free([slots[0]]) };
        HOLD.store(true, SeqCst);
        guard_the_second_page(slots[0]);
        // SAFETY: nothing else frees the row.
        let freer = thread::spawn(move || unsafe { free(row) });
        assert!(eventually(Duration::from_millis(1), has_faulted));
        use_up_the_free_slots();
        HOLD.store(false, SeqCst);
        freer.join().unwrap();
        granule::trim();
        use_up_the_free_slots();
    }
    live.sort_unstable();
    let twice = live.windows(2).filter(|pair| pair[0] == pair[1]).count();
    assert_eq!(twice, 0, "slots were handed out twice");
}
