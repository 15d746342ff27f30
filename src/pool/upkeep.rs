//! Clock-driven work, done in short steps by whichever threads are allocating.
//!
//! A round retires the empty slabs, laps a few parked ones, and then purges what has stayed free
//! since the round before. A thread earns the right to take a step by moving the deadline. That is
//! no lock: if it never comes back, as in a forked child, the deadline passes and another goes on.

use crate::backend::bitmap::Kind;
use crate::config::*;
use crate::heap::Private;
use crate::pool::Pool;
use crate::pool::scavenge::{self, Pass};
use crate::sys::sync::{Gauge, Relaxed, hint::AtomicU64};
use crate::types::Limit;

/// The progress of the current round. All of it is hints.
#[derive(Default)]
pub struct Upkeep {
    /// When the next step is due, in milliseconds.
    due: AtomicU64,
    /// Rounds finished.
    pub rounds: Gauge,
    pass: Pass<Private>,
    /// Zero during the pass, and then one more than the next chunk to purge.
    chunk: Gauge,
    /// The next slab to lap.
    lap: Gauge,
}

/// A round that is running late takes a further step for each of these many milliseconds,
const CATCH_UP_MS: u64 = 4;
/// up to this many in one call.
const MOST_STEPS: u64 = 8;
/// The most chunks that one step looks at.
const STEP_CHUNKS: usize = 256;

impl Upkeep {
    /// Does a bounded amount of work if any is due at `now`. Returns whether more is.
    #[inline]
    pub fn tick(&self, pool: &'static Pool, now: u64) -> bool {
        let due = self.due.load(Relaxed);
        if now < due || self.due.compare_exchange(due, now + ROUND_MS, Relaxed, Relaxed).is_err() {
            return false;
        }
        let steps = (1 + (now - due) / CATCH_UP_MS).min(MOST_STEPS);
        let unfinished = (0..steps).all(|_| self.step(pool));
        if unfinished {
            self.due.store(now, Relaxed);
        }
        unfinished
    }

    /// Returns whether the round has steps left.
    #[cold]
    fn step(&self, pool: &'static Pool) -> bool {
        let supply = &pool.supply;
        let over_limit = !supply.budget.has_room(0, Limit::Obey);
        let Some(first) = self.chunk.get().checked_sub(1) else {
            if self.pass.step(&pool.heaps, supply, 2 * SCAVENGE_SLABS) {
                let slabs = supply.places() * SEGMENT_SLABS;
                let start = Some(self.lap.get()).filter(|&start| start < slabs).unwrap_or(0);
                self.lap.set(start + SCAVENGE_SLABS);
                scavenge::lap(supply, start..slabs.min(start + SCAVENGE_SLABS));
                pool.reap(SCAVENGE_HEAPS);
                pool.kept.purge(over_limit, &supply.budget);
                self.chunk.set(1);
            }
            return true;
        };

        let mut released = 0;
        for number in first..supply.places() * SEGMENT_CHUNKS {
            if released >= PURGE_STEP || number - first == STEP_CHUNKS {
                self.chunk.set(number + 1);
                return true;
            }
            if let Some(segment) = supply.segment(number / SEGMENT_CHUNKS) {
                let chunk = &segment.chunks[number % SEGMENT_CHUNKS];
                let slabs = if over_limit { chunk.get(Kind::Dirty) } else { chunk.age() };
                released += supply.purge(segment, number % SEGMENT_CHUNKS, slabs);
            }
        }
        self.chunk.set(0);
        self.rounds.add(1);
        false
    }
}
