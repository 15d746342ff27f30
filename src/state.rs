//! Who holds a slab: one atomic byte.
//!
//! | State    | Meaning                                                                  |
//! |----------|--------------------------------------------------------------------------|
//! | `HELD`   | in the supply, a block, a queue or a ring; or in hand, with frees unswept |
//! | `OPEN`   | in hand, and no free has been reported since it was opened               |
//! | `PARKED` | nobody holds it; the next free takes it                                  |
//!
//! Only a holder leaves `HELD`, and only one thread can win the exit from `PARKED`, so a slab never
//! has two holders (rule 1). Every change is a read-modify-write, so a freer that arrives after the
//! slab was retired and reused does just what a timely one would (rule 3).
//!
//! Parking is Release and leaving `PARKED` is Acquire, which hands the slab over. A report is
//! Release and opening is Acquire, so a sweep sees the marker of each free reported before it.

use crate::sync::{AcqRel, Acquire, AtomicU8, Relaxed, Release};

const HELD: u8 = 0;
const OPEN: u8 = 1;
const PARKED: u8 = 2;

/// A slab's state. Zero bytes are `HELD`.
#[derive(Default)]
pub struct State(AtomicU8);

impl State {
    /// Whether a free has to call [`State::report`]. A stale "no" delays the reuse of one slot
    /// until the next free or the lap, and harms nothing (rule 4).
    #[inline(always)]
    pub fn wants_report(&self) -> bool {
        self.0.load(Relaxed) != HELD
    }

    /// Reports a free. Returns whether the caller now holds the slab.
    pub fn report(&self) -> bool {
        self.0.swap(HELD, AcqRel) == PARKED
    }

    /// The holder asks to hear of frees from now on.
    pub fn open(&self) {
        self.0.swap(OPEN, Acquire);
    }

    /// The holder no longer needs to hear of frees. A swap passes earlier reports on to the next
    /// opening, whatever its own ordering.
    pub fn shut(&self) {
        self.0.swap(HELD, Relaxed);
    }

    /// The holder lets go, unless a free was reported since it opened the slab.
    pub fn park(&self) -> bool {
        self.0.compare_exchange(OPEN, PARKED, Release, Relaxed).is_ok()
    }

    /// Takes a parked slab and opens it. Returns whether the caller now holds the slab.
    pub fn unpark(&self) -> bool {
        self.0.load(Relaxed) == PARKED
            && self.0.compare_exchange(PARKED, OPEN, Acquire, Relaxed).is_ok()
    }
}
