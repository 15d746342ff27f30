//! [`Ring`]: a fixed budget of slots for objects of bounded lifetime.

use crate::Box;
use crate::backend::budget::Limit;
use crate::backend::supply::Want;
use crate::class::Class;
use crate::config::{MAX_SEGMENTS, MEDIUM_MAX, SEGMENT, SLAB};
use crate::process::{route, thread};
use crate::ring::{Plan, RawRing};
use crate::slab::HeldSlab;
use crate::sys::os;
use crate::sys::sync::Relaxed;
use core::alloc::Layout;
use core::fmt;
use core::marker::PhantomData;
use core::ptr::NonNull;

/// A fixed set of resident slots, handed out in ring order to any thread.
///
/// It suits objects that die soon after they are made. One that lives longer, or is forgotten, is
/// stepped round and costs its own slot only. Handles are ordinary [`Box`]es: any thread drops
/// them, and they may outlive the ring.
///
/// Once built, a ring takes no lock, makes no system call, takes no page fault and never grows.
/// (A thread's first allocation from granule, of any kind, sets up that thread's heap record.)
///
/// ```
/// let ring = granule::Ring::<[u64; 4]>::with_capacity(100);
/// let mut held = Vec::new();
/// let refused = loop {
///     match ring.try_alloc([7; 4]) {
///         Ok(object) => held.push(object),
///         Err(granule::Full(value)) => break value,
///     }
/// };
/// assert!(held.len() >= 100 && refused == [7; 4]);
/// held.pop();
/// assert!(ring.try_alloc(refused).is_ok());
/// ```
pub struct Ring<T> {
    /// None if `T` has no size, and so needs no slots.
    cells: Option<RawRing>,
    /// A ring owns no `T`, and gives each one back on the thread that it came from.
    makes: PhantomData<fn(T) -> T>,
}

impl<T> Ring<T> {
    const CLASS: Option<Class> = Class::of(Layout::new::<T>());

    /// Makes a ring with room for `objects`, however many idle or exited threads have used it.
    /// To that end it may have up to twice as many slots, but never more than 4,032 extra. (A thread
    /// that is suspended in the middle of an allocation can hide up to 63 more until it resumes.)
    /// It ignores the soft limit.
    ///
    /// # Panics
    /// If the ring cannot be made: see [`RingError`].
    #[track_caller]
    pub fn with_capacity(objects: usize) -> Ring<T> {
        match Ring::build(objects, Limit::Ignore) {
            Ok(ring) => ring,
            Err(error) => panic!("cannot make a ring of {objects} objects: {error}"),
        }
    }

    /// Like [`Ring::with_capacity`], but returns errors, and respects the
    /// [soft limit](crate::set_soft_limit).
    pub fn try_with_capacity(objects: usize) -> Result<Ring<T>, RingError> {
        Ring::build(objects, Limit::Obey)
    }

    fn build(objects: usize, limit: Limit) -> Result<Ring<T>, RingError> {
        let cells = match Self::CLASS {
            _ if size_of::<T>() == 0 => None,
            Some(class) => Some(resident_cells(class, objects, limit)?),
            None => return Err(RingError::TypeTooLarge),
        };
        Ok(Ring { cells, makes: PhantomData })
    }

    /// Moves `value` to the next free slot, or gives it back if there is none.
    ///
    /// The work is bounded by one look at each slot's marker, which is what a refusal costs.
    #[inline(always)]
    pub fn try_alloc(&self, value: T) -> Result<Box<T>, Full<T>> {
        match self.slot() {
            // SAFETY: the memory is ours, and for a `T`.
            Some(memory) => Ok(unsafe { Box::write(memory, value) }),
            None => Err(Full(value)),
        }
    }

    /// Moves `value` to the next free slot, or to the heap if there is none.
    #[inline(always)]
    pub fn alloc(&self, value: T) -> Box<T> {
        match self.slot() {
            // SAFETY: the memory is ours, and for a `T`.
            Some(memory) => unsafe { Box::write(memory, value) },
            None => Box::new(value),
        }
    }

    #[inline(always)]
    fn slot(&self) -> Option<NonNull<u8>> {
        let layout = Layout::new::<T>();
        let Some(class) = Self::CLASS else { return Some(route::dangling(layout)) };
        // SAFETY: a ring exists only if its type has no size, or has cells of its class. The record
        // is this thread's, or one that is never leased. The slot is then ours.
        unsafe {
            let cells = self.cells.as_ref().unwrap_unchecked();
            let slot = cells.pop(thread::record(), class).or_else(|| refill(cells));
            Some(route::hand_out(slot?, layout))
        }
    }

    /// The ring's size and history.
    pub fn stats(&self) -> RingStats {
        let unbounded = RingStats { capacity: usize::MAX, laps: 0, stragglers: 0, overflows: 0 };
        self.cells.as_ref().map_or(unbounded, |cells| RingStats {
            capacity: cells.capacity(),
            laps: cells.laps(),
            stragglers: cells.counts.stragglers.load(Relaxed),
            overflows: cells.counts.overflows.load(Relaxed),
        })
    }
}

#[inline(never)]
extern "C" fn refill(cells: &RawRing) -> Option<NonNull<u8>> {
    // SAFETY: a `Heap` shows that we have the lease on its record.
    let slot = thread::with_heap(
        #[inline(always)]
        |heap| Some(unsafe { cells.alloc(heap.record()) }),
    );
    slot.unwrap_or_else(|| cells.alloc_singly())
}

fn resident_cells(class: Class, objects: usize, limit: Limit) -> Result<RawRing, RingError> {
    let plan = Plan::new(class, objects).ok_or(RingError::CapacityOverflow)?;
    let bytes = (plan.capacity.div_ceil(class.slots()).checked_mul(class.slabs() * SLAB))
        .filter(|&bytes| bytes / SEGMENT < MAX_SEGMENTS / 2)
        .ok_or(RingError::CapacityOverflow)?;

    // Asked slab by slab, an OS that overcommits would grant a ring that it cannot back, and kill
    // the process as it is touched. Asked for the whole, it refuses.
    if bytes > SEGMENT {
        let probe = os::reserve(bytes, SLAB).ok_or(RingError::OutOfMemory)?;
        // SAFETY: nobody else knows of this mapping.
        unsafe { os::unmap(probe, bytes) };
    }

    let want = Want { eager: bytes >= SEGMENT / 4, ..Want::slab(class, limit) };
    let slab = || {
        let block = thread::with_heap(|heap| heap.alloc_block(want))?;
        // SAFETY: the block is ours, and of the class's size and alignment.
        unsafe {
            for page in (0..want.slabs * SLAB).step_by(os::PAGE) {
                core::ptr::with_exposed_provenance_mut::<u8>(block.addr + page).write_volatile(0);
            }
            Some(HeldSlab::format(block.addr, class))
        }
    };
    let heir = thread::with_heap(|heap| Some(heap.record().home(class)));
    // SAFETY: the home and the slabs are of this class, and a new slab has no home.
    heir.and_then(|heir| unsafe { RawRing::new(class, plan, heir, slab) })
        .ok_or(RingError::OutOfMemory)
}

impl<T> fmt::Debug for Ring<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Ring").field(&self.stats()).finish()
    }
}

/// A ring's size and history, from [`Ring::stats`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RingStats {
    /// The number of slots: the most objects that can be alive at once.
    pub capacity: usize,
    /// Whole turns of the ring.
    pub laps: u64,
    /// Slots that were still in use when their turn came again, counted once for each lap.
    pub stragglers: u64,
    /// Allocations that found the ring full.
    pub overflows: u64,
}

/// The value that a full ring gives back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Full<T>(pub T);

impl<T> Full<T> {
    /// Takes the value.
    pub fn into_inner(self) -> T {
        self.0
    }
}

impl<T> fmt::Debug for Full<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Full(..)")
    }
}

impl<T> fmt::Display for Full<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the ring is full")
    }
}

impl<T> core::error::Error for Full<T> {}

/// Why a ring could not be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RingError {
    /// The type is larger than 64 KiB.
    TypeTooLarge,
    /// The ring would take half of the most that granule can manage, or more.
    CapacityOverflow,
    /// The OS or the soft limit refused the memory.
    OutOfMemory,
}

impl fmt::Display for RingError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            RingError::TypeTooLarge => {
                write!(f, "the type is too large: a ring's slots hold at most {MEDIUM_MAX} bytes")
            }
            RingError::CapacityOverflow => {
                f.write_str("the capacity is too large for the address space")
            }
            RingError::OutOfMemory => f.write_str("out of memory, or past the soft limit"),
        }
    }
}

impl core::error::Error for RingError {}
