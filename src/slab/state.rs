//! A slab's state: one atomic word that tells a free what to do.
//!
//! If the word is zero, a free only sets its marker. Otherwise its high bits may name a *keeper*, which
//! is the heap whose thread may put the freed slot on its own stack instead; or they let any heap do so.
//! Such a free ignores the flags, since the slot stays reserved. They are the low bits, and this table
//! describes every other free:
//!
//! | Flag        | Where the slab is   | What the next free does besides setting its marker      |
//! |-------------|---------------------|---------------------------------------------------------|
//! | `UNCHANGED` | held, or queued     | clears the flag, so that the holder sees a change       |
//! | `PARKED`    | nowhere: used up    | clears the flag, and so holds the slab; sends it home   |
//! | `SETTLED`   | in a settled queue  | clears the flag, and tells the home to look there again |
//! | `TICKS`     | anywhere            | reads the clock, and leaves the flag set                |
//! | a [`Hook`]  | in a ring           | whatever the ring needs                                 |
//!
//! The holder sets `UNCHANGED` before it looks at the markers. A slab whose flag a free has cleared since
//! cannot be parked or settled until a holder sets the flag again.
//!
//! To clear one of the first three is to *report* the free. Only the holder sets them, and only a
//! read-modify-write clears `PARKED`, so a slab never has two holders (rule 1). Parking is Release and
//! a report is Acquire, which hands the slab over. The keeper is no part of that: a live slot belongs
//! to the thread that frees it, so any keeper would be sound.

use crate::sys::sync::{AcqRel, Acquire, AtomicPtr, AtomicUsize, Relaxed, Release};

const UNCHANGED: usize = 1;
const PARKED: usize = 2;
const SETTLED: usize = 4;
const TICKS: usize = 8;
const WANTS_REPORT: usize = UNCHANGED | PARKED | SETTLED;
/// All the flags.
const FLAGS: usize = 63;
/// Stands for every heap as the keeper. It is the sign bit, so one comparison finds either kind of keeper.
pub(super) const ANY_KEEPER: usize = isize::MIN.cast_unsigned();

/// The keeper that stands for the heap at this address. A heap that can be leased starts a slab, so its address
/// leaves the flags clear. Where an address may have the sign bit, halving it clears that too.
#[inline(always)]
pub(super) fn keeper(heap: usize) -> usize {
    // These systems give a program no address with the sign bit.
    let is_usual = cfg!(any(target_arch = "x86_64", target_arch = "aarch64")) && usize::BITS == 64;
    if is_usual && cfg!(target_os = "linux") { heap } else { heap / 2 }
}

/// The flags by which a ring hears of frees.
#[derive(Clone, Copy)]
pub enum Hook {
    /// Every free gives up a place in a bounded ring.
    Counted = 16,
    /// The next free tells a ring that the slab is no longer full.
    Watched = 32,
}

/// A slab's state at one moment.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Seen(usize);

impl Seen {
    /// Whether there is no flag and no keeper.
    #[inline(always)]
    pub fn is_plain(self) -> bool {
        self.0 == 0
    }

    /// Whether the heap at this address may put a freed slot on its stack.
    #[inline(always)]
    pub fn may_keep(self, heap: usize) -> bool {
        // This leaves only flags if the heap is the keeper, and is negative if any heap may keep.
        (self.0 ^ keeper(heap)).cast_signed() <= FLAGS.cast_signed()
    }

    /// Whether a free has to call [`State::report`].
    #[inline(always)]
    pub fn wants_report(self) -> bool {
        self.0 & WANTS_REPORT != 0
    }

    /// Whether the slab is parked, which means that it has no holder and is in no queue.
    pub fn is_parked(self) -> bool {
        self.0 & PARKED != 0
    }

    /// Whether the slab has seen no free since it settled.
    pub fn is_settled(self) -> bool {
        self.0 & SETTLED != 0
    }

    /// Whether this hook is set.
    #[inline(always)]
    pub fn has(self, hook: Hook) -> bool {
        self.0 & hook as usize != 0
    }

    /// Whether a ring wants to make the free.
    #[inline(always)]
    pub fn is_hooked(self) -> bool {
        self.has(Hook::Counted) || self.has(Hook::Watched)
    }
}

/// A slab's state. Every change is a read-modify-write, since loom does not order a plain store
/// against one that races with it.
#[derive(Default)]
#[repr(C)]
pub struct State {
    word: AtomicUsize,
    /// What a ring's hook leads to. The ring stores it before it sets the hook.
    pub ring: AtomicPtr<()>,
}

impl State {
    /// The state, a moment ago.
    #[inline(always)]
    pub fn get(&self) -> Seen {
        Seen(self.word.load(Relaxed))
    }

    /// Reports a free, and removes the keeper if told to. Returns the state from before. If that was
    /// parked, the caller now holds the slab.
    pub(super) fn report(&self, ends_keeping: bool) -> Seen {
        let kept = if ends_keeping { FLAGS } else { usize::MAX };
        Seen(self.word.fetch_and(kept & !WANTS_REPORT, Acquire))
    }

    /// The holder removes the keeper and every flag.
    pub(super) fn reset(&self) {
        self.word.swap(0, Relaxed);
    }

    /// The holder names the keeper, or none by zero, and asks to hear of frees.
    pub(super) fn open(&self, keeper: usize) {
        self.word.swap(keeper | UNCHANGED, Relaxed);
    }

    /// The holder sets `UNCHANGED`. Returns whether it was clear, as it is after a reported free.
    pub(super) fn watch(&self) -> bool {
        self.get().0 & UNCHANGED == 0 && self.word.fetch_or(UNCHANGED, Relaxed) & UNCHANGED == 0
    }

    /// The holder stops asking, so that the slab counts as changed.
    pub(super) fn mark_changed(&self) {
        self.word.fetch_and(!(UNCHANGED | SETTLED), Relaxed);
    }

    /// The holder lets go, unless a free has been reported. Returns whether it let go.
    pub(super) fn park(&self) -> bool {
        self.replace(UNCHANGED, PARKED)
    }

    /// Takes a parked slab, and asks to hear of frees. Returns whether the caller now holds the slab.
    pub(super) fn unpark(&self) -> bool {
        self.replace(PARKED, UNCHANGED)
    }

    /// The holder has the next free tell the home, unless one has been reported already.
    pub(super) fn settle(&self) -> bool {
        self.replace(UNCHANGED, SETTLED)
    }

    fn replace(&self, old: usize, new: usize) -> bool {
        let next = |word| (word & old != 0).then_some(word & !old | new);
        self.word.try_update(AcqRel, Relaxed, next).is_ok()
    }

    /// Reads the latest state, by a write that changes nothing. So a later report sees all that the caller
    /// has done so far.
    pub(super) fn publish(&self) -> Seen {
        Seen(self.word.fetch_add(0, Release))
    }

    /// The holder has every free read the clock, until the slab is next swept.
    pub(super) fn start_ticking(&self) {
        self.word.fetch_or(TICKS, Relaxed);
    }

    /// Sets a hook, and returns whether it was clear. Whoever clears the hook sees all that the
    /// caller has done so far.
    pub fn hook(&self, hook: Hook) -> bool {
        !Seen(self.word.fetch_or(hook as usize, Release)).has(hook)
    }

    /// Clears a hook, and returns whether it was set. Read `ring` first: once the hook is clear, the
    /// slab may pass to another ring.
    pub fn unhook(&self, hook: Hook) -> bool {
        Seen(self.word.fetch_and(!(hook as usize), AcqRel)).has(hook)
    }
}
