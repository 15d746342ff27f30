//! The untyped ring: slabs that stay held for its life, cut into cells that threads take in turn.

mod bounded;
mod cell;
mod lanes;
mod run;
mod search;
pub mod semaphore;
mod turns;
mod wakers;
mod watch;

pub use bounded::RawBounded;

use crate::class::Class;
use crate::config::{
    GROUP, PREFETCH_BYTES, RING_GRANTS, RING_RUN_BYTES, SEARCH_CELLS, SLACK_DIVISOR,
};
use crate::heap::{Heap, Registry};
use crate::slab::{HeldSlab, Home, Hook, Slot, State};
use crate::sys::sync::{Arc, Relaxed};
use crate::types::RingStats;
use cell::Cell;
use core::ptr::NonNull;
use lanes::Lanes;
use turns::Turns;
use watch::Watch;

/// The shape of a ring.
pub struct Plan {
    /// Slots in a cell: a power of two.
    run: usize,
    /// Cells in a whole slab.
    slab_cells: usize,
    /// How many lanes may hold slots back.
    grants: usize,
    /// So many slots that the number asked for are left when those lanes hold all that they can.
    pub capacity: usize,
    /// Whether it keeps track of its full slabs.
    pub is_watched: bool,
}

impl Plan {
    /// The shape of a ring for `objects`, unless its size overflows.
    pub fn new(class: Class, objects: usize) -> Option<Plan> {
        let longest = (objects / RING_GRANTS.start()).min(RING_RUN_BYTES / class.size());
        let run = 1 << longest.clamp(1, GROUP).ilog2();
        let grants = (objects / run).min(*RING_GRANTS.end());
        let capacity = objects.checked_add(grants * (run - 1))?;
        let (slab_cells, is_watched) = (class.slots().div_ceil(run), capacity / run > SEARCH_CELLS);
        Some(Plan { run, slab_cells, grants, capacity, is_watched })
    }

    /// The shape of a ring that never holds more than `objects`, and so is never full.
    pub fn bounded(class: Class, objects: usize) -> Option<Plan> {
        let plan = Plan::new(class, objects)?;
        let capacity = plan.capacity.checked_add(objects / SLACK_DIVISOR)?;
        Some(Plan { capacity, is_watched: false, ..plan })
    }
}

/// A ring's slabs, which go to a heap when this is dropped. Live objects stay where they are.
pub struct Slabs {
    held: Vec<HeldSlab>,
    /// A home for their class.
    heir: &'static Home,
}

impl Slabs {
    fn state(&self, index: usize) -> &State {
        self.held[index].state()
    }

    fn states(&self) -> impl Iterator<Item = &'static State> {
        self.held.iter().map(HeldSlab::state)
    }

    fn give_up(heir: &'static Home, slab: HeldSlab) {
        drop(Watch::release(slab.state()));
        slab.state().unhook(Hook::Counted);
        // SAFETY: the heir is a home for the class of its slabs.
        unsafe { slab.move_to(Some(heir)) };
        slab.go_home();
    }
}

impl Drop for Slabs {
    fn drop(&mut self) {
        for slab in self.held.drain(..) {
            Slabs::give_up(self.heir, slab);
        }
    }
}

/// A fixed set of slots of one class.
pub struct RawRing {
    class: Class,
    plan: Plan,
    cells: Vec<Cell>,
    lanes: Lanes,
    turns: Turns,
    watch: Option<Arc<Watch>>,
    /// In the order of their addresses, and of the cells.
    slabs: Slabs,
}

// SAFETY: a lane's run and grant are used only under its heap's lease. Lane zero is shared, but is
// never granted, so those are never written. All else that changes is atomic.
unsafe impl Sync for RawRing {}

impl core::panic::UnwindSafe for RawRing {}
impl core::panic::RefUnwindSafe for RawRing {}

impl RawRing {
    /// Builds a ring, unless memory runs out.
    ///
    /// # Safety
    /// The plan is for `class`, `heir` is a home for it, and `slab` returns new slabs of it.
    pub unsafe fn new(
        class: Class,
        plan: Plan,
        heir: &'static Home,
        mut slab: impl FnMut() -> Option<HeldSlab>,
    ) -> Option<RawRing> {
        let count = plan.capacity.div_ceil(class.slots());
        let (mut cells, mut slabs) = (Vec::new(), Slabs { held: Vec::new(), heir });
        cells.try_reserve_exact(plan.capacity / plan.run + count).ok()?;
        slabs.held.try_reserve_exact(count).ok()?;
        let lanes = Lanes::new(plan.grants)?;
        for _ in 0..count {
            slabs.held.push(slab()?);
        }
        slabs.held.sort_unstable_by_key(HeldSlab::addr);

        for (index, slab) in slabs.held.iter().enumerate() {
            let used = class.slots().min(plan.capacity - index * class.slots());
            // SAFETY: a cell's length divides a group's, and no two cells overlap. The ring holds the
            // slab for as long as it has cells.
            let cell = |first| unsafe { Cell::new(slab, class, first, plan.run.min(used - first)) };
            cells.extend((0..used).step_by(plan.run).map(cell));
        }
        let mut watch = None;
        if plan.is_watched {
            let watch = watch.insert(Arc::new(Watch::new(slabs.held.iter().map(HeldSlab::addr))?));
            for state in slabs.states() {
                state.ring.store(Arc::as_ptr(watch).cast_mut().cast(), Relaxed);
            }
        }
        Some(RawRing { class, plan, turns: Turns::new(cells.len()), cells, lanes, watch, slabs })
    }

    /// The ring's size and history.
    pub fn stats(&self) -> RingStats {
        RingStats {
            capacity: self.plan.capacity,
            laps: self.turns.laps(),
            stragglers: self.lanes.iter().map(|lane| lane.stragglers.load(Relaxed)).sum(),
            overflows: self.lanes.iter().map(|lane| lane.overflows.load(Relaxed)).sum(),
        }
    }

    /// Hands out a slot that this heap has already reserved.
    ///
    /// # Safety
    /// `class` is the ring's. The caller has the lease on `heap`, or nobody ever has. If the
    /// ring is a bounded one's, the caller has taken a place for the slot.
    #[inline(always)]
    pub unsafe fn pop(&self, heap: &Heap, class: Class) -> Option<NonNull<u8>> {
        // SAFETY: a lane's run is of the ring's class, and only its heap's owner writes to it.
        unsafe { self.lanes.at(heap.number()).pop(class) }
    }

    /// Hands out a slot, and reserves the rest of its cell if this heap's lane may hold it.
    ///
    /// # Safety
    /// The caller has the lease on `heap`. Every heap that uses the ring is one of `heaps`. If the
    /// ring is a bounded one's, the caller has taken a place for the slot.
    #[inline(always)]
    pub unsafe fn alloc(&self, heap: &'static Heap, heaps: &Registry) -> Option<NonNull<u8>> {
        let (number, class) = (heap.number(), self.class);
        let lane = self.lanes.at(number);
        // SAFETY: the lease makes the lane ours, or it is lane zero and stays empty. Every
        // run here owns its slots, which are of the ring's class.
        unsafe {
            if !self.lanes.has_grant(heap) {
                match self.lanes.ask(heap, heaps) {
                    Some(inherited) => lane.hold(inherited, 0),
                    None => return self.alloc_singly(number),
                }
            }
            lane.pop(class).or_else(|| {
                let next = self.reserve(number, u64::MAX)?;
                // The next sector may be another lane's.
                let owns_next = lane.cursor.has_more() || self.lanes.has_one_grant();
                let ahead = if owns_next && next.bits == u64::MAX { PREFETCH_BYTES } else { 0 };
                lane.hold(next, ahead);
                lane.pop(class)
            })
        }
    }

    /// Hands out a slot at the cursor of the lane with this number, and holds none back.
    ///
    /// # Safety
    /// If the ring is a bounded one's, the caller has taken a place for the slot.
    #[inline(never)]
    pub unsafe fn alloc_singly(&self, number: usize) -> Option<NonNull<u8>> {
        // SAFETY: the run is of the ring's class.
        unsafe { self.reserve(number, 0)?.pop(self.class) }
    }

    /// Frees the slots that the lanes hold back.
    fn empty_lanes(&mut self) {
        for lane in self.lanes.iter() {
            // SAFETY: the run is of the ring's class, and no other thread is using the ring.
            unsafe { lane.take_run().release(self.class) };
        }
    }

    /// Ends the ring. Returns the slabs that have a live slot, and gives up the others.
    fn take_used_slabs(&mut self) -> Slabs {
        self.empty_lanes();
        let (mut held, heir) = (core::mem::take(&mut self.slabs.held), self.slabs.heir);
        let mut indices = 0..;
        let is_unused = |index| self.cells[self.cells_of(index)].iter().all(Cell::is_unused);
        for slab in held.extract_if(.., |_| indices.next().is_some_and(is_unused)) {
            Slabs::give_up(heir, slab);
        }
        self.cells.clear();
        Slabs { held, heir }
    }
}

impl Drop for RawRing {
    fn drop(&mut self) {
        self.empty_lanes();
    }
}

/// Frees a slot whose slab had a ring's hook a moment ago.
#[inline(always)]
pub fn free(slot: Slot) {
    if slot.state().get().has(Hook::Counted) {
        // SAFETY: we have just seen the flag, and it stays while the slot is live.
        unsafe { RawBounded::free(slot) }
    } else {
        Watch::free(slot);
    }
}
