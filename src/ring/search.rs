//! Finding a ring's next free slots.

use super::RawRing;
use super::cell::Miss;
use super::lanes::Lane;
use super::run::Run;
use super::watch::Watch;
use crate::sys::sync::{Arc, Relaxed};
use core::ops::Range;

/// Slots that a search has reserved.
struct Found {
    cell: usize,
    run: Run,
    /// A bit for each live slot of the cell.
    live: u64,
}

impl RawRing {
    /// Reserves, for the lane with this number, the first free slot of the next cell that has one,
    /// and those of the cell's other free slots that are in `more`.
    #[inline(always)]
    pub(super) fn reserve(&self, number: usize, more: u64) -> Option<Run> {
        let lane = self.lanes.at(number);
        let index = self.turns.next(&lane.cursor, number);
        let Some(Ok((run, live))) = self.cells.get(index).map(|cell| cell.take(more)) else {
            return self.search(number, index, more);
        };
        lane.cursor.pass(index);
        if live != 0 {
            lane.stragglers.fetch_add(live.count_ones().into(), Relaxed);
        }
        Some(run)
    }

    /// Steps round live slots, whoever's turn it is there, and counts them.
    #[inline(never)]
    fn search(&self, number: usize, from: usize, more: u64) -> Option<Run> {
        let lane = self.lanes.at(number);
        let found = match &self.watch {
            None => {
                self.scan(from..self.cells.len(), more).or_else(|_| self.scan(0..from, more)).ok()
            }
            Some(watch) => {
                self.search_awake(watch, from, more).or_else(|| self.patrol(watch, lane, more))
            }
        };
        let Some(Found { cell, run, live }) = found else {
            lane.overflows.fetch_add(1, Relaxed);
            return None;
        };
        let wrapped = if cell < from { self.plan.capacity } else { 0 };
        let passed = self.slots_before(cell) + wrapped - self.slots_before(from);
        lane.stragglers.fetch_add(passed as u64 + u64::from(live.count_ones()), Relaxed);
        self.turns.leap(&lane.cursor, number, from, cell);
        Some(run)
    }

    fn scan(&self, cells: Range<usize>, more: u64) -> Result<Found, Miss> {
        let mut miss = Miss::Full;
        for (cell, each) in cells.clone().zip(&self.cells[cells]) {
            match each.take(more) {
                Ok((run, live)) => return Ok(Found { cell, run, live }),
                Err(Miss::Busy) => miss = Miss::Busy,
                Err(Miss::Full) => {}
            }
        }
        Err(miss)
    }

    /// Searches the slabs that are awake, and puts the full ones to sleep.
    fn search_awake(&self, watch: &Arc<Watch>, from: usize, more: u64) -> Option<Found> {
        if watch.is_asleep() {
            return None;
        }
        // The slab that the search begins in comes first for its later cells, and last for the rest.
        let first = from / self.plan.slab_cells;
        if watch.is_awake(first)
            && let Ok(found) = self.scan(from..self.cells_of(first).end, more)
        {
            return Some(found);
        }
        for slab in watch.awake_from((first + 1) % self.slabs.held.len()) {
            let cells = self.cells_of(slab);
            let miss = match self.scan(cells.clone(), more) {
                Ok(found) => return Some(found),
                Err(miss) => miss,
            };
            if miss == Miss::Full {
                // SAFETY: the ring pointed its slabs to the watch, and releases each as it
                // gives the slab up.
                unsafe { Watch::put_to_sleep(watch, slab, self.slabs.state(slab)) };
                let again = self.scan(cells, more);
                if !matches!(again, Err(Miss::Full)) {
                    watch.wake(slab);
                }
                if let Ok(found) = again {
                    return Some(found);
                }
            }
        }
        None
    }

    /// Looks at one cell in case a free has gone unnoticed, and at the next after the lane's next refusal.
    fn patrol(&self, watch: &Watch, lane: &Lane, more: u64) -> Option<Found> {
        // In a model this would hide a free that fails to wake its slab.
        if cfg!(loom) {
            return None;
        }
        let cell = lane.overflows.load(Relaxed) as usize % self.cells.len();
        let found = self.scan(cell..cell + 1, more).ok()?;
        watch.wake(found.cell / self.plan.slab_cells);
        Some(found)
    }

    /// The cells of the slab with this index.
    pub(super) fn cells_of(&self, slab: usize) -> Range<usize> {
        slab * self.plan.slab_cells..self.cells.len().min((slab + 1) * self.plan.slab_cells)
    }

    fn slots_before(&self, cell: usize) -> usize {
        let slab_cells = self.plan.slab_cells;
        cell / slab_cells * self.class.slots() + cell % slab_cells * self.plan.run
    }
}
