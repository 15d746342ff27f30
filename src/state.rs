//! Who holds a slab: one atomic byte.
//!
//! | State    | Meaning                                                    |
//! |----------|------------------------------------------------------------|
//! | `HELD`   | in a queue or a ring; or in hand, with frees unswept       |
//! | `OPEN`   | in hand, and no free has been reported since it was opened |
//! | `PARKED` | nobody holds it; the next free takes it                    |
//!
//! Only a holder leaves `HELD`, and only a read-modify-write leaves `PARKED`, so a slab never has
//! two holders (rule 1). Parking is Release and leaving `PARKED` is Acquire, which hands the slab
//! over. The other changes publish nothing. They are swaps because loom does not order a plain
//! store against a racing read-modify-write, and so could not check one.

use crate::sync::{Acquire, AtomicU8, Relaxed, Release};

const HELD: u8 = 0;
const OPEN: u8 = 1;
const PARKED: u8 = 2;

/// A slab's state.
#[derive(Default)]
pub struct State(AtomicU8);

impl State {
    /// Starts a new slab's state, which nobody else can reach yet, as `HELD`.
    pub fn format(&self) {
        self.0.store(HELD, Relaxed);
    }
    /// Whether a free has to call [`State::report`]. A stale "no" delays the reuse of one slot
    /// until the next free or the lap, and harms nothing (rule 4).
    #[inline(always)]
    pub fn wants_report(&self) -> bool {
        self.0.load(Relaxed) != HELD
    }

    /// Reports a free. Returns whether the caller now holds the slab.
    pub fn report(&self) -> bool {
        self.0.swap(HELD, Acquire) == PARKED
    }

    /// The holder asks to hear of frees from now on.
    pub fn open(&self) {
        self.0.swap(OPEN, Relaxed);
    }

    /// The holder no longer needs to hear of frees.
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
