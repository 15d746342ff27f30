//! Whose turn it is in which part of a ring. All of this is a hint: it only picks cells.
//!
//! The cells are grouped into *sectors*. Each lane walks round the ring with a cursor of its own,
//! and steps over sectors that another lane is in the habit of using, so that cache lines stay with
//! their thread. Time is counted in *turns*, of which a lap has one for each sector. A sector
//! changes hands if its user has neglected it, or if a lane would otherwise come back to its own
//! too soon. So each lane's share follows its rate, and a lone lane uses every sector in order.

use crate::config::{NEGLECT_LAPS, REST_EIGHTHS, RING_GRANTS, SECTOR_CELLS};
use crate::sys::sync::{Relaxed, hint};
use crossbeam_utils::CachePadded;

/// The most sectors in a ring: one for each lane that can hold a run.
const SECTORS: usize = *RING_GRANTS.end();

/// A lane's position in the ring: the next cell, and the end of that cell's sector.
#[derive(Default)]
pub struct Cursor {
    next: hint::AtomicUsize,
    end: hint::AtomicUsize,
}

impl Cursor {
    /// Whether the sector has cells to come.
    #[inline(always)]
    pub fn has_more(&self) -> bool {
        self.next.load(Relaxed) < self.end.load(Relaxed)
    }

    /// Moves past a cell of the present sector.
    #[inline(always)]
    pub fn pass(&self, cell: usize) {
        self.next.store(cell + 1, Relaxed);
    }
}

/// The sectors of one ring.
pub struct Turns {
    cells: usize,
    sector_cells: usize,
    sectors: usize,
    shared: CachePadded<Shared>,
}

#[repr(C)]
struct Shared {
    turns: hint::AtomicU64,
    /// For each sector, 16 bits of the turn at which it was last begun, above the number of the
    /// lane that began it plus one. Zero if none has.
    stamps: [hint::AtomicU32; SECTORS],
}

impl Turns {
    /// Divides up `cells` cells.
    pub fn new(cells: usize) -> Turns {
        let sector_cells = cells.div_ceil(SECTORS).max(SECTOR_CELLS);
        let stamps = core::array::from_fn(|_| hint::AtomicU32::new(0));
        let shared = CachePadded::new(Shared { turns: hint::AtomicU64::new(0), stamps });
        Turns { cells, sector_cells, sectors: cells.div_ceil(sector_cells).max(1), shared }
    }

    /// Whole turns of the ring.
    pub fn laps(&self) -> u64 {
        self.shared.turns.load(Relaxed).saturating_sub(1) / self.sectors as u64
    }

    /// Whether no lane has had a turn.
    pub fn is_unused(&self) -> bool {
        self.shared.turns.load(Relaxed) == 0
    }

    /// The cell that a lane should try next.
    #[inline(always)]
    pub fn next(&self, cursor: &Cursor, lane: usize) -> usize {
        let next = cursor.next.load(Relaxed);
        if next < cursor.end.load(Relaxed) { next } else { self.next_sector(cursor, lane) }
    }

    #[inline(never)]
    fn next_sector(&self, cursor: &Cursor, lane: usize) -> usize {
        let now = self.shared.turns.fetch_add(1, Relaxed);
        let sector = self.choose(cursor.end.load(Relaxed).div_ceil(self.sector_cells), lane, now);
        self.begin(sector, cursor, lane, now);
        cursor.next.store(sector * self.sector_cells, Relaxed);
        sector * self.sector_cells
    }

    /// The first sector from `from` on that is the lane's to use, or else the longest unused.
    fn choose(&self, from: usize, lane: usize, now: u64) -> usize {
        let (mut oldest, mut its_age) = (0, 0);
        for sector in (from..self.sectors).chain(0..from) {
            let stamp = self.shared.stamps[sector].load(Relaxed);
            // Another lane may have begun it since `now`.
            let age = (now as i16).wrapping_sub((stamp >> 16) as i16).max(0) as usize;
            let is_ours = stamp as u16 == lane as u16 + 1;
            let rest = if is_ours { REST_EIGHTHS } else { 8 * NEGLECT_LAPS };
            if stamp == 0 || 8 * age >= rest * self.sectors {
                return sector;
            }
            if age > its_age {
                (oldest, its_age) = (sector, age);
            }
        }
        oldest
    }

    fn begin(&self, sector: usize, cursor: &Cursor, lane: usize, now: u64) {
        self.shared.stamps[sector].store((now as u32) << 16 | (lane as u32 + 1), Relaxed);
        cursor.end.store(self.cells.min((sector + 1) * self.sector_cells), Relaxed);
    }

    /// Moves a lane past the cell `to`, in which a search that began at `from` found room.
    pub fn leap(&self, cursor: &Cursor, lane: usize, from: usize, to: usize) {
        let (left, sector) = (from / self.sector_cells, to / self.sector_cells);
        let turns = (sector + if to < from { self.sectors } else { 0 } - left) as u64;
        if turns > 0 {
            let now = self.shared.turns.fetch_add(turns, Relaxed) + turns - 1;
            self.begin(sector, cursor, lane, now);
        }
        cursor.pass(to);
    }
}
