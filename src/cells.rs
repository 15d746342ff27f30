//! The untyped ring: slabs that stay held for its life, cut into cells that threads take in turn.
//!
//! The cursor only picks a cell. A flag claims it, for just as long as it takes to reserve the free
//! slots in it, and stands in for holding the slab (rule 2). Setting the flag is Acquire and
//! clearing it Release, so each claim sees the markers that the last one cleared.

use crate::class::Class;
use crate::geometry::{GROUP, RING_LANES, RING_RUN_BYTES};
use crate::heap::HeapRecord;
use crate::markers::low_bits;
use crate::run::{Run, RunCell};
use crate::slab::{HeldSlab, Home, Slots};
use crate::sync::{Acquire, AtomicBool, Relaxed, Release, hint};
use core::num::NonZeroUsize;
use crossbeam_utils::CachePadded;

/// Adjacent slots that are reserved together.
struct Cell {
    slots: Slots,
    mask: u64,
    len: u32,
    claimed: AtomicBool,
}

/// One heap's run. The first heap to use a lane keeps it, and its lease guards the run (rule 8).
#[derive(Default)]
struct Lane {
    /// The address of that heap's record, or zero.
    owner: hint::AtomicUsize,
    run: RunCell,
}

/// The counts behind a ring's statistics.
#[derive(Default)]
pub struct Counts {
    /// Cells passed.
    cursor: hint::AtomicU64,
    /// Live slots passed.
    pub stragglers: hint::AtomicU64,
    /// Allocations that found no slot.
    pub overflows: hint::AtomicU64,
}

/// A fixed set of slots of one class.
pub struct Cells {
    class: Class,
    capacity: usize,
    cells: Vec<Cell>,
    lanes: Box<[CachePadded<Lane>; RING_LANES]>,
    slabs: Vec<HeldSlab>,
    /// Where the slabs go when the ring is dropped.
    heir: &'static Home,
    /// The statistics.
    pub counts: CachePadded<Counts>,
}

// SAFETY: a lane's run is used only under its owner's lease, and all else that changes is atomic.
unsafe impl Sync for Cells {}

impl core::panic::UnwindSafe for Cells {}
impl core::panic::RefUnwindSafe for Cells {}

/// The cell length for a ring that must hold `objects`, and the slots that it then needs: so many
/// that `objects` are left when every lane holds back all that it can.
pub fn plan(class: Class, objects: usize) -> Option<(usize, usize)> {
    let run =
        1 << (objects / RING_LANES).min(RING_RUN_BYTES / class.size()).clamp(1, GROUP).ilog2();
    Some((run, objects.checked_add(RING_LANES * (run - 1))?))
}

impl Cells {
    /// Builds a ring for `objects`, unless memory runs out.
    ///
    /// # Safety
    /// `heir` is a home for `class`, and `slab` returns slabs of `class` that have no home.
    pub unsafe fn new(
        class: Class,
        objects: usize,
        heir: &'static Home,
        mut slab: impl FnMut() -> Option<HeldSlab>,
    ) -> Option<Cells> {
        let (run, capacity) = plan(class, objects)?;
        let slab_count = capacity.div_ceil(class.slots());
        let (mut cells, mut slabs, mut lanes) = (Vec::new(), Vec::new(), Vec::new());
        cells.try_reserve_exact(capacity / run + slab_count).ok()?;
        slabs.try_reserve_exact(slab_count).ok()?;
        lanes.try_reserve_exact(RING_LANES).ok()?;
        lanes.resize_with(RING_LANES, CachePadded::default);
        let lanes = lanes.try_into().ok()?;

        let mut ring =
            Cells { class, capacity, cells, lanes, slabs, heir, counts: CachePadded::default() };
        for before in (0..capacity).step_by(class.slots()) {
            let (slab, used) = (slab()?, class.slots().min(capacity - before));
            ring.cells.extend((0..used).step_by(run).map(|first| {
                let len = run.min(used - first);
                // SAFETY: the slab has this group, and is held until the ring is dropped.
                let slots = unsafe { slab.slots(class, first / GROUP) };
                Cell {
                    slots,
                    mask: low_bits(len) << (first % GROUP),
                    len: len as u32,
                    claimed: AtomicBool::new(false),
                }
            }));
            ring.slabs.push(slab);
        }
        Some(ring)
    }

    /// The number of slots.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// Whole turns of the cursor.
    pub fn laps(&self) -> u64 {
        self.counts.cursor.load(Relaxed).checked_div(self.cells.len() as u64).unwrap_or(0)
    }

    #[inline(always)]
    fn lane(&self, record: &HeapRecord) -> (&Lane, usize) {
        (&self.lanes[record.number.get() % RING_LANES], core::ptr::from_ref(record).addr())
    }

    /// Hands out a slot that this heap has already reserved.
    ///
    /// # Safety
    /// `class` is the ring's. The caller has the lease on `record`, or nobody ever has.
    #[inline(always)]
    pub unsafe fn pop(&self, record: &HeapRecord, class: Class) -> Option<NonZeroUsize> {
        let (lane, me) = self.lane(record);
        (lane.owner.load(Relaxed) == me).then(|| lane.run.pop(class))?
    }

    /// Hands out a slot, reserving more if this heap has a lane.
    ///
    /// # Safety
    /// The caller has the lease on `record`.
    #[inline]
    pub unsafe fn alloc(&self, record: Option<&HeapRecord>) -> Option<NonZeroUsize> {
        let lane = record.map(|record| self.lane(record)).filter(|&(lane, me)| {
            match lane.owner.load(Relaxed) {
                0 => lane.owner.compare_exchange(0, me, Relaxed, Relaxed).is_ok(),
                owner => owner == me,
            }
        });
        let Some((lane, _)) = lane else { return self.reserve(true)?.pop(self.class) };
        lane.run.pop(self.class).or_else(|| {
            let mut run = self.reserve(false)?;
            let slot = run.pop(self.class);
            lane.run.fill(run);
            slot
        })
    }

    /// Reserves the free slots, or just one, of the next cell that has any. It looks at each cell
    /// at most once.
    #[inline(always)]
    fn reserve(&self, just_one: bool) -> Option<Run> {
        let Counts { cursor, stragglers, overflows } = &*self.counts;
        let start = cursor.fetch_add(1, Relaxed);
        let (behind, ahead) =
            self.cells.split_at(start.checked_rem(self.cells.len() as u64).unwrap_or(0) as usize);
        let mut live = 0;
        for (distance, cell) in ahead.iter().chain(behind).enumerate() {
            if distance > 0 && cell.slots.free() & cell.mask == 0 {
                live += u64::from(cell.len);
                continue;
            }
            if cell.claimed.compare_exchange(false, true, Acquire, Relaxed).is_err() {
                continue;
            }
            let free = cell.slots.free() & cell.mask;
            // SAFETY: the flag gives us this cell's markers, and we have seen these free since.
            let run = unsafe {
                cell.slots.take(if just_one { free & free.wrapping_neg() } else { free })
            };
            cell.claimed.store(false, Release);
            if free != cell.mask {
                live += u64::from(cell.len - free.count_ones());
            }
            if !run.is_empty() {
                if distance > 0 {
                    cursor.fetch_max(start + distance as u64 + 1, Relaxed);
                }
                if live > 0 {
                    stragglers.fetch_add(live, Relaxed);
                }
                return Some(run);
            }
        }
        // A refusal is no progress round the ring.
        let _ = cursor.compare_exchange(start + 1, start, Relaxed, Relaxed);
        overflows.fetch_add(1, Relaxed);
        None
    }
}

impl Drop for Cells {
    /// Hands the slabs to a heap. Live objects stay where they are.
    fn drop(&mut self) {
        for lane in self.lanes.iter() {
            // SAFETY: the run is of the ring's class, and no thread is using the ring.
            unsafe { lane.run.replace(Run::default()).release(self.class) };
        }
        for slab in self.slabs.drain(..) {
            slab.move_to(Some(self.heir));
            slab.go_home();
        }
    }
}
