//! The gate: how a heap's owner and a *visitor*, which empties an idle heap, keep out of each other's way.
//!
//! The owner pays only for plain loads and stores. It takes a slot, or says that it is `inside`, and then
//! looks at the gate. A visitor makes a `request` and closes the gate, has every thread pass a fence, and
//! then looks at `inside` and at the stacks. One of the two is sure to see the other (rule 8).
//!
//! The visitor takes the stock in *parts*: one for each class, and a last one for the large blocks. It
//! copies a part, and then claims it by advancing the request. An owner that finds the gate closed withdraws
//! the request. That makes the visitor's next claim fail, so that it drops its copy, and it tells the
//! owner which parts to forget. Neither thread ever waits.
//!
//! Every change of the request is a read-modify-write. Claiming a part is Release and withdrawing is
//! Acquire, which tells the owner what was taken. Withdrawing is Release and asking is Acquire, so that a
//! new request closes the gate after the owner has opened it. Leaving is Release and the visitor's look at
//! `inside` is Acquire, which hands over what the owner did in there.

use super::word::Word;
use crate::class::CLASSES;
use crate::sys::sync::{AcqRel, Acquire, Relaxed, Release};
use crate::sys::sync::{AtomicBool, AtomicI64, AtomicUsize, light_fence};

/// The request, while no part has been taken. It grows by one for each part.
const ASKED: usize = 1;
/// The request once the visitor has taken every part.
const ALL_TAKEN: usize = ASKED + CLASSES + 1;
/// Stands in for a request once the owner has emptied the heap itself.
const EMPTIED: usize = ALL_TAKEN + 1;

/// The bar of a closed gate, which no word is below.
const CLOSED: i64 = i64::MIN;

/// One heap's gate. The registry closes it before it publishes the heap.
#[derive(Default)]
#[repr(C)]
pub struct Gate {
    /// [`CLOSED`], or else a [`Word`] whose level is the meter's interval.
    bar: AtomicI64,
    request: AtomicUsize,
    inside: AtomicBool,
}

impl Gate {
    /// An allocation may take the fast path only if it leaves its word below this one. So one comparison
    /// asks both whether the gate is open and whether a tick is due.
    #[inline(always)]
    pub fn bar(&self) -> Word {
        Word(self.bar.load(Relaxed))
    }

    /// Whether the gate was open a moment ago.
    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.bar.load(Relaxed) != CLOSED
    }

    /// The owner changes the bar's level, unless the gate is closed.
    pub(super) fn set_level(&self, level: i64) {
        let new = Word::new(level, 0).0;
        let next = |old| (old != CLOSED && old != new).then_some(new);
        let _ = self.bar.try_update(Relaxed, Relaxed, next);
    }

    /// Sends the owner's next allocation the slow way. Any thread may do so.
    pub fn close(&self) {
        // A swap, since loom does not order plain stores from different threads as processors do.
        self.bar.swap(CLOSED, Relaxed);
    }

    /// The owner steps inside. Returns whether the gate was open; if not, it must reopen or leave.
    #[inline(always)]
    pub(super) fn step_inside(&self) -> bool {
        self.inside.store(true, Relaxed);
        light_fence();
        self.is_open()
    }

    /// The owner steps out.
    #[inline(always)]
    pub(super) fn leave(&self) {
        self.inside.store(false, Release);
    }

    /// The owner opens the gate, with a tick due. If a visitor had asked, this returns how many parts it has
    /// taken.
    pub(super) fn reopen(&self) -> Option<usize> {
        // In the other order, a visitor could ask and close the gate in between, and we would open it.
        self.bar.swap(0, Relaxed);
        parts_in(self.request.swap(0, AcqRel))
    }

    /// The owner, which is inside, says that it has no stock and needs no visitor.
    pub(super) fn note_emptied(&self) {
        self.request.swap(EMPTIED, Relaxed);
        self.close();
    }

    /// A visitor asks for the stock, unless one has already or there is none. Returns whether it did.
    pub(super) fn ask(&self) -> bool {
        let is_new = self.request.compare_exchange(0, ASKED, Acquire, Relaxed).is_ok();
        if is_new {
            self.close();
        }
        is_new
    }

    /// Whether a visitor has asked, and the owner has not been back since.
    pub(super) fn is_asked(&self) -> bool {
        self.request.load(Relaxed) == ASKED
    }

    /// Whether the owner is inside. The visitor may rely on a no, once it has asked and had its fence.
    pub(super) fn is_owner_inside(&self) -> bool {
        self.inside.load(Acquire)
    }

    /// The visitor takes every part up to this one, unless the owner has been back. Returns whether it did.
    pub(super) fn take_through(&self, part: usize) -> bool {
        let count = |request| parts_in(request).map(|_| ASKED + part + 1);
        self.request.try_update(Release, Relaxed, count).is_ok()
    }

    /// Whether a visitor had taken this part a moment ago.
    pub(super) fn is_taken(&self, part: usize) -> bool {
        parts_in(self.request.load(Relaxed)) > Some(part)
    }

    /// Whether the heap may have had any stock a moment ago.
    pub fn may_have_stock(&self) -> bool {
        self.request.load(Relaxed) < ALL_TAKEN
    }
}

/// The parts that have been taken, if this is a visitor's request.
fn parts_in(request: usize) -> Option<usize> {
    (ASKED..=ALL_TAKEN).contains(&request).then(|| request - ASKED)
}
