//! What a heap is made of, and who may touch each field.

use super::blocks::CachedBlocks;
use super::gate::Gate;
use super::meter::{Meter, Notes};
use super::stack::{Entries, Heads, Stack};
use crate::class::{CLASSES, Class};
use crate::config::SLAB;
use crate::slab::{Descriptor, Home};
use crate::sys::os::ExitWatch;
use crate::sys::sync::{Array, AtomicBool, AtomicUsize, Cell, Gauge, Zeroed, hint};
use core::ptr;
use crossbeam_utils::CachePadded;

/// One heap. It has a slab to itself for good, of which it commits only the pages that it uses.
#[derive(Default)]
#[repr(C)]
pub struct Heap {
    /// Any thread may close the gate.
    pub gate: Gate,
    pub(super) heads: Heads,
    meter: Notes,
    pub(super) sweeps: Array<Sweep, CLASSES>,
    pub(super) blocks: CachedBlocks,
    /// The heap at which the next search for a slab to adopt begins. Only the owner uses this.
    pub(super) donor: Cell<Option<&'static Heap>>,
    /// For large blocks and for huge ones: how many more the owners have made than freed, and their bytes.
    pub tallies: [[Gauge; 2]; 2],
    /// The next heap in the registry. It is written before this heap is published.
    pub(super) next: Cell<Option<&'static Heap>>,
    /// A number below `HEAP_NUMBERS` that no other heap has, or zero if they had run out. It is
    /// written before this heap is published.
    pub(super) number: Cell<usize>,
    pub(super) is_leased: hint::AtomicBool,
    /// Reports an owner that died without ending its lease.
    pub exit_watch: ExitWatch,
    /// Whether some thread is the visitor. Setting it is Acquire and clearing it is Release.
    pub(super) has_visitor: AtomicBool,
    /// The time of the latest request. Only the visitor uses this.
    pub(super) asked_at: Cell<u32>,
    /// That request's ticket for a fence. Only the visitor uses this.
    pub(super) ticket: Cell<u64>,
    /// Any thread pushes to a home, and pops from it.
    pub(super) homes: CachePadded<Array<Home, CLASSES>>,
    /// These come last, since most threads use few of them.
    pub(super) entries: Entries,
}

const _: () = assert!(size_of::<Heap>() <= SLAB);

// SAFETY: only the owner uses `meter`, `donor`, and the cells in `heads`, `sweeps` and `blocks`. Only the visitor
// uses `asked_at` and `ticket`. `next` and `number` do not change once the heap is published. The rest is atomic, or
// is the exit watch, whose methods say who may call them.
unsafe impl Sync for Heap {}

// SAFETY: a heap is integers, flags, options of references, and a C mutex that is not used until it
// has been initialised.
unsafe impl Zeroed for Heap {}

/// How a heap is getting on with one class. The cells are the owner's.
#[derive(Default)]
pub(super) struct Sweep {
    /// The address of the slab that the heap holds and is sweeping, or zero. The owner changes it only
    /// while it is inside, and a visitor reads it.
    pub slab: AtomicUsize,
    /// By how many slots recent sweeps have fallen short of a worthwhile yield.
    pub debt: Cell<u32>,
    /// The slots found in the slab so far.
    pub found: Cell<u16>,
    /// The next group of markers to scan.
    pub next: Cell<u8>,
    /// Whether the pages of all the slab's slots are committed.
    pub is_committed: Cell<bool>,
    /// How many more overflows it takes to close the stack to frees. It is zero once that has happened.
    pub overflows_left: Cell<u8>,
    /// Whether the class has seen neither a refill nor a push since a visitor last asked for the stock.
    pub is_unused: Cell<bool>,
    /// Whether the heap is using the class. Other heaps adopt its slabs only if it is not.
    pub is_active: hint::AtomicBool,
}

impl Heap {
    /// The heap that a slab contains.
    ///
    /// # Safety
    /// The registry has made a heap in the slab at `addr`, and the caller has seen that published.
    pub(super) unsafe fn at(addr: usize) -> &'static Heap {
        // SAFETY: a heap stays where it is for good.
        unsafe { &*ptr::with_exposed_provenance(addr) }
    }

    /// The heap's address, by which a slab names its keeper.
    #[inline(always)]
    pub fn addr(&self) -> usize {
        ptr::from_ref(self).addr()
    }

    /// The descriptor of the slab that contains the heap.
    ///
    /// # Safety
    /// The heap is one of a registry's.
    pub(super) unsafe fn descriptor(&self) -> &'static Descriptor {
        // SAFETY: such a heap lies in a segment.
        unsafe { Descriptor::of(self.addr()) }
    }

    /// The heap's number, which picks its lane in each ring. Heaps without one have zero.
    #[inline(always)]
    pub fn number(&self) -> usize {
        self.number.get()
    }

    /// The heap's stack for one class.
    #[inline(always)]
    pub fn stack(&self, class: Class) -> Stack<'_> {
        Stack { class, heads: &self.heads, entries: &self.entries }
    }

    /// The heap's meter.
    ///
    /// # Safety
    /// The caller has the lease.
    #[inline(always)]
    pub unsafe fn meter(&self) -> Meter<'_> {
        Meter { notes: &self.meter, words: &self.heads.words, gate: &self.gate }
    }

    /// The heap's home for one class.
    #[inline(always)]
    pub fn home(&self, class: Class) -> &Home {
        &self.homes[class.index()]
    }
}
