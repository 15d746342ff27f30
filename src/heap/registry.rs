//! The registry: every heap, and those of them that no thread has leased.

use super::fields::Heap;
use crate::config::{HEAP_NUMBERS, PAGE, SEGMENT_SLABS, SLAB};
use crate::pages::Supply;
use crate::slab::{Descriptor, treiber::Stack};
use crate::sys::sync::{self, Acquire, AtomicPtr, AtomicUsize, Gauge, Relaxed, Release};
use crate::sys::{os, poison};
use crate::types::Limit;
use core::mem::offset_of;
use core::ptr;

/// A shared pointer to a heap, or to none. Its orderings pass on the heap's initialisation.
#[derive(Default)]
pub struct Bookmark(AtomicPtr<Heap>);

impl Bookmark {
    /// The heap.
    pub fn get(&self) -> Option<&'static Heap> {
        // SAFETY: the pointer is null or a `&'static Heap`.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    /// Points to another.
    pub fn set(&self, heap: Option<&'static Heap>) {
        self.0.store(raw(heap), Release);
    }
}

fn raw(heap: Option<&Heap>) -> *mut Heap {
    heap.map_or(ptr::null_mut(), |heap| ptr::from_ref(heap).cast_mut())
}

/// All heaps.
#[derive(Default)]
pub struct Registry {
    /// The newest heap, which leads to the others.
    first: Bookmark,
    /// The number of heaps.
    count: AtomicUsize,
    /// The descriptors of the heaps that are not leased: those with a number, and those without. To pop
    /// one is to take the lease.
    vacant: [Stack<Descriptor>; 2],
    /// The number of heaps that are leased.
    pub leases: Gauge,
}

impl Registry {
    /// Every heap.
    pub fn iter(&self) -> impl Iterator<Item = &'static Heap> + use<> {
        core::iter::successors(self.first.get(), |heap| heap.next.get())
    }

    /// Up to `count` different heaps, from `start` on and round to the first.
    pub fn round_from(
        &self,
        start: Option<&'static Heap>,
        count: usize,
    ) -> impl Iterator<Item = &'static Heap> + use<> {
        let rest = core::iter::successors(start, |heap| heap.next.get());
        rest.chain(self.iter().take_while(move |&heap| raw(Some(heap)) != raw(start))).take(count)
    }

    /// The first listed heap at or after the slab with the number `from`, and its own slab's number.
    /// Slabs are numbered across all segments.
    pub fn next_listed(supply: &Supply, mut from: usize) -> Option<(&'static Heap, usize)> {
        loop {
            let index = supply.next_with_heaps(from / SEGMENT_SLABS)?;
            let (first, segment) = (index * SEGMENT_SLABS, supply.segment(index)?);
            if let Some(slab) = segment.header.next_listed(from.saturating_sub(first)) {
                // SAFETY: only a heap's slab is ever listed, and the listing publishes the heap.
                return Some((unsafe { Heap::at(segment.addr(slab)) }, first + slab));
            }
            from = first + SEGMENT_SLABS;
        }
    }

    /// Unlists a heap of this registry's, if it needs no upkeep. Returns whether it seemed to need none.
    pub fn unlist_if_done(&self, heap: &'static Heap) -> bool {
        let is_done = !heap.needs_upkeep();
        if is_done {
            // SAFETY: only a listed heap is found, and that lies in a segment.
            let descriptor = unsafe { heap.descriptor() };
            descriptor.unlist();
            if heap.needs_upkeep() {
                // SAFETY: the slab is the heap's.
                unsafe { descriptor.list() };
            }
        }
        is_done
    }

    /// The least that the heaps themselves have committed: their fields, and a page of their stacks.
    pub fn bytes(&self) -> usize {
        self.count.load(Relaxed) * (offset_of!(Heap, entries).next_multiple_of(PAGE) + PAGE)
    }

    /// Whether any heap was vacant a moment ago.
    pub fn has_vacant(&self) -> bool {
        !self.vacant.iter().all(Stack::is_empty)
    }

    /// Leases a vacant heap: one with a number if there is any, since only those get lanes in rings.
    pub fn lease(&self) -> Option<&'static Heap> {
        let descriptor = self.vacant.iter().find_map(Stack::pop)?;
        // SAFETY: only `end_lease` pushes, and it pushes the descriptors of heaps.
        Some(self.leased(unsafe { Heap::at(descriptor.slab()) }))
    }

    fn leased(&self, heap: &'static Heap) -> &'static Heap {
        heap.is_leased.store(true, Relaxed);
        self.leases.add(1);
        heap
    }

    /// Ends a lease.
    ///
    /// # Safety
    /// The caller has the lease on this heap of the registry's, and gives it up. It is not inside.
    pub unsafe fn end_lease(&self, heap: &'static Heap) {
        heap.is_leased.store(false, Relaxed);
        self.leases.sub(1);
        // SAFETY: the heap's slab has no class, so its node goes with the lease.
        unsafe { self.vacant[usize::from(heap.number() == 0)].push(heap.descriptor()) };
    }

    /// Makes a heap and leases it, if there is memory for one.
    pub fn lease_new(&self, supply: &'static Supply) -> Option<&'static Heap> {
        let span = supply.take_for_heap()?;
        let fields = span.addr()..span.addr() + offset_of!(Heap, entries) + size_of::<usize>();
        poison::allow(span.addr(), SLAB);
        // SAFETY: the slab is ours, and becomes the heap's for good. Its entries may hold anything, but for
        // the first.
        let heap: &'static Heap = unsafe {
            if supply.budget.commit_zeroed(fields, Limit::Ignore).is_none() {
                supply.release(span);
                return None;
            }
            sync::settle(span.addr())
        };
        heap.gate.close();
        let number = 1 + self.count.fetch_add(1, Relaxed);
        if number == 1 {
            os::prepare_heavy_fence();
        }
        heap.number.set(if number < HEAP_NUMBERS { number } else { 0 });
        loop {
            let next = self.first.get();
            heap.next.set(next);
            if self.first.0.compare_exchange(raw(next), raw(Some(heap)), Release, Relaxed).is_ok() {
                return Some(self.leased(heap));
            }
        }
    }
}
