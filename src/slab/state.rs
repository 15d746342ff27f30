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

use crate::sys::sync::{Acquire, AtomicU8, Existence, Relaxed, Release};

const HELD: u8 = 0;
const OPEN: u8 = 1;
const PARKED: u8 = 2;

/// A slab's state. It exists only while the slab is formatted, since a small slab contains it.
#[derive(Default)]
pub struct State(AtomicU8, Existence);

impl State {
    /// Starts a new slab's state, which nobody else can reach yet, as `HELD`.
    pub fn format(&self) {
        self.1.set(true);
        self.0.store(HELD, Relaxed);
    }

    /// Ends the state, as the slab retires.
    pub fn retire(&self) {
        self.1.set(false);
    }

    #[inline(always)]
    fn byte(&self) -> &AtomicU8 {
        self.1.check();
        &self.0
    }

    /// Whether a free has to call [`State::report`]. Either way the holder may miss the marker
    /// that follows, which only delays the reuse of that slot (rule 4).
    #[inline(always)]
    pub fn wants_report(&self) -> bool {
        self.byte().load(Relaxed) != HELD
    }

    /// Reports a free. Returns whether the caller now holds the slab.
    pub fn report(&self) -> bool {
        self.byte().swap(HELD, Acquire) == PARKED
    }

    /// The holder asks to hear of frees from now on.
    pub fn open(&self) {
        self.byte().swap(OPEN, Relaxed);
    }

    /// The holder no longer needs to hear of frees.
    pub fn shut(&self) {
        self.byte().swap(HELD, Relaxed);
    }

    /// The holder lets go, unless a free was reported since it opened the slab.
    pub fn park(&self) -> bool {
        self.byte().compare_exchange(OPEN, PARKED, Release, Relaxed).is_ok()
    }

    /// Takes a parked slab and opens it. Returns whether the caller now holds the slab.
    pub fn unpark(&self) -> bool {
        self.byte().load(Relaxed) == PARKED
            && self.byte().compare_exchange(PARKED, OPEN, Acquire, Relaxed).is_ok()
    }
}
