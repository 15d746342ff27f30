//! The untyped ring: slabs that stay held for its life, cut into cells that threads take in turn.
//!
//! The cursor only picks a cell. A flag claims it, for just as long as it takes to reserve the free
//! slots in it, and stands in for holding the slab (rule 2). Setting the flag is Acquire and
//! clearing it Release, so each claim sees the markers that the last one cleared.

mod turns;

use crate::class::Class;
use crate::config::{GROUP, HEAP_NUMBERS, PATIENCE, RING_GRANTS, RING_RUN_BYTES};
use crate::record::Record;
use crate::slab::run::{Run, Runs};
use crate::slab::{HeldSlab, Home, SlotGroup};
use crate::sys::bits::low_bits;
use crate::sys::sync::{self, Acquire, AtomicBool, Relaxed, Release, hint};
use crate::types::RingStats;
use core::ptr::NonNull;
use turns::{Cursor, Turns};

/// Adjacent slots that are reserved together.
struct Cell {
    slots: SlotGroup,
    mask: u64,
    /// Whether a run of the whole cell may prefetch.
    may_prefetch: bool,
    claimed: AtomicBool,
}

impl Cell {
    /// Reserves the first free slot and those of the rest that are in `more`, if there are any.
    /// Also returns a bit for each live slot. Returns nothing if another thread keeps the claim.
    #[inline(always)]
    fn take(&self, more: u64) -> Option<(Run, u64)> {
        if self.slots.free() & self.mask == 0 {
            return Some((Run::default(), self.mask));
        }
        let claim = || self.claimed.compare_exchange(false, true, Acquire, Relaxed).is_ok();
        // A claim lasts nanoseconds, and in a nearly full ring this may be the only cell with room.
        let claim_soon = |_| {
            core::hint::spin_loop();
            !self.claimed.load(Relaxed) && claim()
        };
        (claim() || (1..PATIENCE).any(claim_soon)).then_some(())?;
        let free = self.slots.free() & self.mask;
        // SAFETY: the flag gives us this cell's markers, and we have seen these free since.
        let run = unsafe { self.slots.take(free & (more | free.wrapping_neg())) };
        self.claimed.store(false, Release);
        Some((run.prefetching(self.may_prefetch && free == u64::MAX), self.mask & !free))
    }
}

/// The run of the heap with this lane's number, whose lease guards it (rule 8). Lane zero stands
/// for every heap without a number, and stays empty.
#[derive(Default)]
#[repr(align(64))]
struct Lane {
    run: Runs<1>,
    /// Whether this is one of the few lanes that may hold slots back.
    granted: sync::Cell<bool>,
    cursor: Cursor,
    stragglers: hint::AtomicU64,
    overflows: hint::AtomicU64,
}

/// A fixed set of slots of one class.
pub struct RawRing {
    class: Class,
    capacity: usize,
    cells: Vec<Cell>,
    lanes: Box<[Lane; HEAP_NUMBERS]>,
    /// How many lanes may hold slots back, and how many do.
    grants: usize,
    granted: hint::AtomicUsize,
    slabs: Vec<HeldSlab>,
    /// Where the slabs go when the ring is dropped.
    heir: &'static Home,
    turns: Turns,
}

// SAFETY: a lane's run is used only under its owner's lease, and all else that changes is atomic.
unsafe impl Sync for RawRing {}

impl core::panic::UnwindSafe for RawRing {}
impl core::panic::RefUnwindSafe for RawRing {}

/// The shape of a ring.
pub struct Plan {
    /// Slots in a cell: a power of two.
    run: usize,
    /// How many lanes may hold slots back.
    grants: usize,
    /// So many slots that the number asked for are left when those lanes hold all that they can.
    pub capacity: usize,
}

impl Plan {
    /// The shape of a ring for `objects`, unless its size overflows.
    pub fn new(class: Class, objects: usize) -> Option<Plan> {
        let longest = (objects / RING_GRANTS.start()).min(RING_RUN_BYTES / class.size());
        let run = 1 << longest.clamp(1, GROUP).ilog2();
        let grants = (objects / run).min(*RING_GRANTS.end());
        Some(Plan { run, grants, capacity: objects.checked_add(grants * (run - 1))? })
    }
}

impl RawRing {
    /// Builds a ring, unless memory runs out.
    ///
    /// # Safety
    /// `heir` is a home for `class`, and `slab` returns slabs of `class` that have no home.
    pub unsafe fn new(
        class: Class,
        plan: Plan,
        heir: &'static Home,
        mut slab: impl FnMut() -> Option<HeldSlab>,
    ) -> Option<RawRing> {
        let Plan { run, grants, capacity } = plan;
        let slab_count = capacity.div_ceil(class.slots());
        let (mut cells, mut slabs, mut lanes) = (Vec::new(), Vec::new(), Vec::new());
        cells.try_reserve_exact(capacity / run + slab_count).ok()?;
        slabs.try_reserve_exact(slab_count).ok()?;
        lanes.try_reserve_exact(HEAP_NUMBERS).ok()?;
        lanes.resize_with(HEAP_NUMBERS, Lane::default);
        let lanes = lanes.try_into().ok()?;

        let mut ring = RawRing {
            class,
            capacity,
            cells,
            lanes,
            grants,
            granted: hint::AtomicUsize::new(0),
            slabs,
            heir,
            turns: Turns::new(0),
        };
        for before in (0..capacity).step_by(class.slots()) {
            let (slab, used) = (slab()?, class.slots().min(capacity - before));
            ring.cells.extend((0..used).step_by(run).map(|first| {
                let len = run.min(used - first);
                // SAFETY: the slab has this group, and is held until the ring is dropped.
                let slots = unsafe { slab.slots(class, first / GROUP) };
                Cell {
                    slots,
                    mask: low_bits(len) << (first % GROUP),
                    may_prefetch: class.may_prefetch(first / GROUP),
                    claimed: AtomicBool::new(false),
                }
            }));
            ring.slabs.push(slab);
        }
        ring.turns = Turns::new(ring.cells.len());
        Some(ring)
    }

    /// The ring's size and history.
    pub fn stats(&self) -> RingStats {
        RingStats {
            capacity: self.capacity,
            laps: self.turns.laps(),
            stragglers: self.lanes.iter().map(|lane| lane.stragglers.load(Relaxed)).sum(),
            overflows: self.lanes.iter().map(|lane| lane.overflows.load(Relaxed)).sum(),
        }
    }

    #[inline(always)]
    fn lane(&self, record: &Record) -> &Lane {
        &self.lanes[record.number.get() % HEAP_NUMBERS]
    }

    /// Hands out a slot that this heap has already reserved.
    ///
    /// # Safety
    /// `class` is the ring's. The caller has the lease on `record`, or nobody ever has.
    #[inline(always)]
    pub unsafe fn pop(&self, record: &Record, class: Class) -> Option<NonNull<u8>> {
        // SAFETY: a lane's run is of the ring's class, and only its heap's lessee uses it.
        unsafe { self.lane(record).run.at(0).pop(class) }
    }

    /// Hands out a slot, and reserves the rest of its cell if this heap's lane may hold it.
    ///
    /// # Safety
    /// The caller has the lease on `record`.
    #[inline(always)]
    pub unsafe fn alloc(&self, record: &Record) -> Option<NonNull<u8>> {
        let lane = self.lane(record);
        if !lane.granted.get() {
            let one_more = |granted| (granted < self.grants).then_some(granted + 1);
            let grant = || self.granted.fetch_update(Relaxed, Relaxed, one_more).is_ok();
            if record.number.get() == 0 || !grant() {
                return self.alloc_singly();
            }
            lane.granted.set(true);
        }
        let run = lane.run.at(0);
        // SAFETY: a lane's run is of the ring's class, and only its heap's lessee uses it.
        unsafe {
            run.pop(self.class).or_else(|| {
                let next = self.reserve(record.number.get(), u64::MAX)?;
                // The next cell is this lane's only if there is no other.
                let is_alone = lane.cursor.has_more() || self.granted.load(Relaxed) == 1;
                run.fill_and_pop(if is_alone { next } else { next.prefetching(false) }, self.class)
            })
        }
    }

    /// Hands out a slot without holding any back.
    #[inline(never)]
    pub fn alloc_singly(&self) -> Option<NonNull<u8>> {
        // SAFETY: the run is of the ring's class.
        unsafe { self.reserve(0, 0)?.pop(self.class) }
    }

    /// Reserves the first free slot of the next cell that has one, and those of its other free
    /// slots that are in `more`. It looks at each cell at most once.
    #[inline(always)]
    fn reserve(&self, number: usize, more: u64) -> Option<Run> {
        let lane = &self.lanes[number % HEAP_NUMBERS];
        let index = self.turns.next(&lane.cursor, number);
        match self.cells.get(index).and_then(|cell| cell.take(more)) {
            Some((run, live)) if !run.is_empty() => {
                lane.cursor.pass(index);
                if live != 0 {
                    lane.stragglers.fetch_add(live.count_ones().into(), Relaxed);
                }
                Some(run)
            }
            _ => self.search(number, index, more),
        }
    }

    /// Steps round live slots, and counts them.
    #[inline(never)]
    fn search(&self, number: usize, from: usize, more: u64) -> Option<Run> {
        let lane = &self.lanes[number % HEAP_NUMBERS];
        let mut live = 0;
        for index in (from..self.cells.len()).chain(0..from) {
            let Some((run, passed)) = self.cells[index].take(more) else { continue };
            live += u64::from(passed.count_ones());
            if !run.is_empty() {
                self.turns.leap(&lane.cursor, number, from, index);
                lane.stragglers.fetch_add(live, Relaxed);
                return Some(run);
            }
        }
        lane.overflows.fetch_add(1, Relaxed);
        None
    }
}

impl Drop for RawRing {
    /// Hands the slabs to a heap. Live objects stay where they are.
    fn drop(&mut self) {
        for lane in self.lanes.iter() {
            // SAFETY: the run is of the ring's class, and no thread is using the ring.
            unsafe { lane.run.at(0).take().release(self.class) };
        }
        for slab in self.slabs.drain(..) {
            // SAFETY: the heir is a home for the ring's class.
            unsafe { slab.move_to(Some(self.heir)) };
            slab.go_home();
        }
    }
}
