//! Records: what each heap keeps, and which thread may touch it.

mod blocks;
mod hot;
mod lease;
mod pace;
pub mod registry;
#[cfg(feature = "profile")]
mod sampler;
mod stock;
pub mod sweep;

pub use lease::Entered;

use crate::class::{CLASSES, Class};
use crate::config::{PAGE, TINY};
use crate::slab::{Home, Slot};
use crate::sys::os::ExitWatch;
use crate::sys::sync::{Array, Cell, Gauge, Relaxed, Zeroed};
use core::mem::offset_of;
use core::ptr::{self, NonNull};
use crossbeam_utils::CachePadded;

/// One heap. It is never unmapped. What every thread uses comes first, so that a light one touches a
/// single page.
#[derive(Default)]
#[repr(C)]
pub struct Record {
    homes: CachePadded<Array<Home, CLASSES>>,
    /// Written only before the record is published.
    next: Cell<Option<&'static Record>>,
    /// A number below `HEAP_NUMBERS` that no other record has, or zero if they had run out.
    pub number: Gauge,
    /// Reports a lessee that died without ending its lease.
    pub exit_watch: ExitWatch,
    lease: lease::Lease,
    /// When the heap reads the clock.
    pub pace: pace::Pace,
    stock: stock::Stock,
    /// For large blocks and for huge ones, how many more its lessees have made than freed, and their bytes.
    pub tallies: [[Gauge; 2]; 2],
}

const _: () = assert!(TINY || offset_of!(Record, stock) + stock::USUAL_BYTES <= PAGE);

// SAFETY: `next` is constant once shared, the lease guards the stock (rule 8), the exit watch has
// rules of its own, and the rest is atomic.
unsafe impl Sync for Record {}

// SAFETY: a record is integers, flags, raw pointers, a C mutex that is not used until it has been
// initialised, and options of references and of transparent wrappers
// round `NonZeroUsize`.
unsafe impl Zeroed for Record {}

impl Record {
    /// The heap's home for one class.
    #[inline(always)]
    pub fn home(&self, class: Class) -> &Home {
        &self.homes[class.index()]
    }

    /// The next record in the registry.
    pub fn next(&self) -> Option<&'static Record> {
        self.next.get()
    }

    /// The record's address, by which a slab names its owner.
    #[inline(always)]
    pub fn addr(&self) -> usize {
        ptr::from_ref(self).addr()
    }

    /// The allocation fast path. On failure the caller must pass the bits to [`Record::put_back`]
    /// before it enters, unless it finds the gate open.
    ///
    /// # Safety
    /// The class is small. The caller has the lease, or nobody ever has.
    #[inline(always)]
    pub unsafe fn pop(&self, class: Class) -> Result<NonNull<u8>, u64> {
        // SAFETY: each run is of its class, and a visitor closes the gate before it takes any slot.
        unsafe { self.stock.run(class).pop_through(&self.lease.gate, class) }
    }

    /// Undoes a failed [`Record::pop`].
    ///
    /// # Safety
    /// That has just returned `bits`, for this class and on this thread.
    #[inline(always)]
    pub unsafe fn put_back(&self, class: Class, bits: u64) {
        // SAFETY: only this thread writes the run, and it has not since.
        unsafe { self.stock.run(class).put_back(bits) }
    }

    /// Hands out the top slot of the class's hot stack, unless the gate is closed or a tick is due.
    ///
    /// # Safety
    /// The caller has the lease and has not failed to enter, or nobody has ever had the lease.
    #[inline(always)]
    pub unsafe fn pop_hot(&self, class: Class) -> Option<NonNull<u8>> {
        // SAFETY: the caller vouches for the lease, and the gate is this record's.
        unsafe {
            self.stock.hot(class).pop_through(
                &self.lease.gate,
                #[inline(always)]
                || self.pace.count(1),
            )
        }
    }

    /// Puts a slot on the hot stack, if it is worth keeping and there is room. Returns whether it did.
    ///
    /// A slot that shares cache lines is kept only from one of this heap's last few slabs. From another
    /// heap's, two threads would come to write the same line. From an older one, temporaries would end
    /// up scattered over a page each.
    ///
    /// # Safety
    /// `slot` is the one of `class` at `addr`, and is given up on success. The caller has the lease and
    /// has not failed to enter, or nobody has ever had the lease.
    #[inline(always)]
    pub unsafe fn keep_hot(&self, slot: &Slot, addr: usize, class: Class) -> bool {
        // A thread without a record must not write to the one that all such threads share.
        if !self.is_open() {
            return false;
        }
        // Another heap's slab counts as the furthest back. So there is no branch on the class, which
        // may be random.
        let state = slot.state();
        let is_foreign = state.owner.get() != self.addr();
        let since = self.stock.swept(class).wrapping_sub(state.swept_at.load(Relaxed));
        if since | u32::from(is_foreign).wrapping_neg() > class.hot_reach() {
            if !is_foreign {
                state.cool();
            }
            return false;
        }
        // SAFETY: a gate that has been open has a lessee, who is the caller. The slot is its own, and of
        // this class.
        unsafe { self.stock.hot(class).push(addr) }
    }
}
