//! Who holds a slab, and what a free into it has to do: one atomic byte of flags.
//!
//! | Flag     | Meaning                                                               |
//! |----------|-----------------------------------------------------------------------|
//! | none     | somebody holds it, and a free only sets its marker                    |
//! | `OPEN`   | somebody holds it, and no free has been reported since it was opened  |
//! | `PARKED` | nobody holds it; the next free takes it                               |
//! | `HOT`    | its frees may go to the freer's hot stack                             |
//! | `TICKS`  | its frees read the clock                                              |
//! | a [`Hook`] | a ring holds it, and its frees are for the ring to make             |
//!
//! Only a holder sets `OPEN` or `PARKED`, and only a read-modify-write clears `PARKED`, so a slab
//! never has two holders (rule 1). Parking is Release and clearing `PARKED` is Acquire, which hands
//! the slab over. The other changes publish nothing, and `HOT` and `TICKS` are only hints.

use crate::config::TINY;
use crate::sys::sync::{AcqRel, Acquire, AtomicU8, Existence, Gauge, Relaxed, Release, hint};

const OPEN: u8 = 1;
const PARKED: u8 = 2;
const HOT: u8 = 4;
const TICKS: u8 = 8;

/// The flags by which a ring hears of frees. The slab's owner is then what the ring says.
#[derive(Clone, Copy)]
pub enum Hook {
    /// `COUNTED`: every free gives up a place in a bounded ring.
    Counted = 16,
    /// `WATCHED`: the next free tells a ring that the slab is no longer full.
    Watched = 32,
}

/// A slab's flags at one moment.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Flags(u8);

impl Flags {
    /// Whether a free has only to set its marker.
    #[inline(always)]
    pub fn are_plain(self) -> bool {
        self.0 == 0
    }

    /// Whether a free has to call [`State::report`]. Either way the holder may miss the marker
    /// that follows, which only delays the reuse of that slot (rule 4).
    #[inline(always)]
    pub fn want_report(self) -> bool {
        self.0 & (OPEN | PARKED) != 0
    }

    /// Whether a freer may keep its slot.
    #[inline(always)]
    pub fn are_hot(self) -> bool {
        self.0 & HOT != 0
    }

    /// Whether this hook is set.
    #[inline(always)]
    pub fn have(self, hook: Hook) -> bool {
        self.0 & hook as u8 != 0
    }

    /// Whether a ring wants to make the free.
    #[inline(always)]
    pub fn are_hooked(self) -> bool {
        self.have(Hook::Counted) || self.have(Hook::Watched)
    }

    /// Whether a free should read the clock.
    #[inline(always)]
    pub fn want_tick(self) -> bool {
        self.0 & TICKS != 0
    }
}

/// A slab's state. It exists only while the slab is formatted, since a small slab contains it.
#[derive(Default)]
#[repr(C)]
pub struct State {
    flags: AtomicU8,
    /// Whether the last free to be reported came from another thread than the owner.
    freed_elsewhere: hint::AtomicU8,
    /// How far the owner's sweep had come when it last had the slab in hand.
    pub swept_at: hint::AtomicU32,
    /// The address of the record whose heap last began to sweep the slab, or zero. While a [`Hook`] is
    /// set, it is a pointer that only the ring may change, and that frees follow.
    pub owner: Gauge,
    existence: Existence,
}

impl State {
    /// Starts a new slab's state, with no flags and no owner.
    ///
    /// # Safety
    /// Nobody else can reach the state, which may hold any bytes.
    pub unsafe fn format(state: *const State) {
        // SAFETY: nobody else sees these writes. Any bytes are integers; loom's have to be made.
        let state = unsafe {
            if TINY {
                return state.cast_mut().write(State::default());
            }
            &*state
        };
        state.flags.store(0, Relaxed);
        state.freed_elsewhere.store(0, Relaxed);
        state.owner.set(0);
    }

    /// Ends the state, as the slab retires.
    pub fn retire(&self) {
        self.existence.end();
    }

    #[inline(always)]
    fn byte(&self) -> &AtomicU8 {
        self.existence.check();
        &self.flags
    }

    /// The flags, a moment ago.
    #[inline(always)]
    pub fn flags(&self) -> Flags {
        Flags(self.byte().load(Relaxed))
    }

    /// Whether the slab's objects seem to be freed by other threads.
    #[inline(always)]
    pub fn is_freed_elsewhere(&self) -> bool {
        self.freed_elsewhere.load(Relaxed) != 0
    }

    /// Notes which record's thread is about to report a free.
    pub fn note_freer(&self, record: usize) {
        self.freed_elsewhere.store(u8::from(self.owner.get() != record), Relaxed);
    }

    /// Reports a free. Returns whether the caller now holds the slab.
    pub fn report(&self) -> bool {
        self.byte().fetch_and(!(OPEN | PARKED), Acquire) & PARKED != 0
    }

    /// The holder asks to hear of frees from now on, and says whether the slab is hot. This is a swap
    /// because loom does not order a plain store against a racing read-modify-write.
    pub fn open(&self, hot: bool) {
        self.byte().swap(if hot { OPEN | HOT } else { OPEN }, Relaxed);
    }

    /// The holder asks to hear of frees. Returns whether it had not asked, or has heard of one since.
    pub fn reopen(&self) -> bool {
        self.flags().0 & OPEN == 0 && self.byte().fetch_or(OPEN, Relaxed) & OPEN == 0
    }

    /// The holder no longer needs to hear of frees.
    pub fn shut(&self) {
        self.byte().fetch_and(!OPEN, Relaxed);
    }

    /// Sets a hook, and returns whether it was clear. What the caller has done so far is seen by
    /// whoever clears it.
    pub fn hook(&self, hook: Hook) -> bool {
        self.byte().fetch_or(hook as u8, Release) & hook as u8 == 0
    }

    /// Clears a hook, and returns whether it was set. A look at the owner before this is not
    /// disturbed by a change that follows a later call.
    pub fn unhook(&self, hook: Hook) -> bool {
        self.byte().fetch_and(!(hook as u8), AcqRel) & hook as u8 != 0
    }

    /// A freer says that the slab is no longer hot.
    pub fn cool(&self) {
        self.byte().fetch_and(!HOT, Relaxed);
    }

    /// The holder has every free read the clock, until the slab is next opened.
    pub fn start_ticking(&self) {
        self.byte().fetch_or(TICKS, Relaxed);
    }

    /// The holder says whether the slab is hot, and lets go unless a free was reported since it
    /// opened the slab. Returns whether it let go.
    pub fn park(&self, hot: bool) -> bool {
        let hot = if hot { HOT } else { 0 };
        let next = |flags| match flags & OPEN {
            0 => (flags != hot).then_some(hot),
            _ => Some(PARKED | hot),
        };
        self.byte().fetch_update(Release, Relaxed, next).is_ok_and(|flags| flags & OPEN != 0)
    }

    /// Takes a parked slab and opens it. Returns whether the caller now holds the slab.
    pub fn unpark(&self) -> bool {
        let next = |flags| (flags & PARKED != 0).then_some(flags & HOT | OPEN);
        self.byte().fetch_update(Acquire, Relaxed, next).is_ok()
    }
}
