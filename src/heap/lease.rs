//! Who may touch a record's stock (rule 8): its lessee, or a *visitor* that empties an idle heap.
//!
//! The lessee pays nothing but plain loads and stores. It says that it is `inside`, and then looks at
//! the `gate`. A visitor closes the gate, has every thread pass a fence, and then looks at `inside`.
//! One of the two is sure to see the other. Neither ever waits.
//!
//! | Flag      | Set by  | Cleared by        | Meaning                                            |
//! |-----------|---------|-------------------|----------------------------------------------------|
//! | `LEASED`  | lessee  | lessee            | a thread has the record                            |
//! | `VISITED` | visitor | visitor           | a visitor is at work; no other may come, or lease  |
//! | `ASKED`   | visitor | whichever is first| the visitor may still win the stock                |
//! | `TAKEN`   | visitor | lessee            | it won, and has noted which slots it took          |
//!
//! A lessee that finds the gate closed clears `ASKED`, which turns the visitor away. If it is too
//! late, it carries on with an empty stock; or, if the visitor is still at work, with another record.
//!
//! The small runs and the hot stacks are used without being inside: the lessee takes a slot, and then
//! looks at the gate. So a visitor never writes to those. It notes the slots that it saw there, and the
//! lessee keeps any other: one that it had just taken and has put back, or has just pushed. Such a
//! slot stays reserved until the lessee next enters.
//!
//! Every change of the flags is a read-modify-write. Those that gain the stock are Acquire and those
//! that give it up Release, as are the two uses of `inside`.

use super::Record;
use crate::backend::supply::Supply;
use crate::class::{CLASSES, Class, SMALL_CLASSES};
use crate::sys::os;
use crate::sys::sync::{AcqRel, Acquire, AtomicBool, AtomicU8, AtomicU64};
use crate::sys::sync::{Relaxed, Release, light_fence};
use core::marker::PhantomData;

const LEASED: u8 = 1;
const VISITED: u8 = 2;
const ASKED: u8 = 4;
const TAKEN: u8 = 8;

/// The state of one record's lease.
#[derive(Default)]
#[repr(C)]
pub struct Lease {
    /// All ones if open, or zero. Anyone may close it, which costs the lessee one slow call.
    pub(super) gate: AtomicU64,
    inside: AtomicBool,
    flags: AtomicU8,
}

/// The right to use one record's stock. At most one per record is ever returned or used.
pub struct Entered {
    pub(super) record: &'static Record,
    is_lessee: bool,
    on_this_thread: PhantomData<*const ()>,
}

impl Drop for Entered {
    #[inline(always)]
    fn drop(&mut self) {
        if self.is_lessee {
            self.record.lease.inside.store(false, Release);
        }
    }
}

impl Record {
    /// Whether a thread had the lease a moment ago.
    pub fn is_leased(&self) -> bool {
        self.lease.flags.load(Relaxed) & LEASED != 0
    }

    /// Takes the lease, if nobody is using the record.
    pub(super) fn try_lease(&self) -> bool {
        let take = |flags| (flags & (LEASED | VISITED) == 0).then_some(flags | LEASED);
        self.lease.flags.try_update(Acquire, Relaxed, take).is_ok()
    }

    /// # Safety
    /// The caller has the lease and gives it up. It is not inside.
    pub(super) unsafe fn end_lease(&self) {
        self.lease.flags.fetch_and(!LEASED, Release);
    }

    /// Whether the gate was open a moment ago. That of a record which was never leased is not.
    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.lease.gate.load(Relaxed) != 0
    }

    /// Sends the lessee's next allocation the slow way.
    pub fn close_gate(&self) {
        // A swap, since loom does not order plain stores from different threads as processors do.
        self.lease.gate.swap(0, Relaxed);
    }

    #[inline(always)]
    fn step_inside(&'static self) -> Entered {
        self.lease.inside.store(true, Relaxed);
        light_fence();
        Entered { record: self, is_lessee: true, on_this_thread: PhantomData }
    }

    /// Enters, if the gate is open.
    ///
    /// # Safety
    /// The caller has the lease and is not inside already; or nobody has ever had the lease.
    #[inline(always)]
    pub unsafe fn try_enter(&'static self) -> Option<Entered> {
        let entered = self.step_inside();
        self.is_open().then_some(entered)
    }

    /// Enters, and opens the gate. If a visitor is in the way this fails, and the caller must then end
    /// its lease without using the record again. The visitor leaves the stock empty.
    ///
    /// # Safety
    /// The caller has the lease, and is not inside already.
    #[inline(always)]
    pub unsafe fn enter(&'static self) -> Option<Entered> {
        let entered = self.step_inside();
        (self.is_open() || self.open_gate()).then_some(entered)
    }

    /// Returns whether the stock is the lessee's.
    #[cold]
    fn open_gate(&self) -> bool {
        self.pace.expire();
        // In this order, a visitor that has not been turned away closes the gate after we open it.
        self.lease.gate.swap(u64::MAX, Relaxed);
        let flags = self.lease.flags.fetch_and(!ASKED, AcqRel);
        if flags & TAKEN == 0 {
            return true;
        }
        for class in Class::all().take(SMALL_CLASSES) {
            let run = self.stock.run(class);
            let ours = run.bits() & !self.stock.taken[class.index()].load(Relaxed);
            run.forget();
            // SAFETY: the visitor did not take these slots of the class, and the run has forgotten them.
            unsafe { run.part(ours).release(class) };
        }
        for class in Class::all() {
            let taken = self.stock.taken_hot[class.index()].load(Relaxed);
            // SAFETY: we are the lessee and inside, and the visitor took just so many slots.
            unsafe { self.stock.hot(class).empty(taken) };
        }
        self.lease.flags.fetch_and(!TAKEN, Release);
        flags & VISITED == 0
    }

    /// The slots of a small class's run that a visitor has taken. Any thread may ask.
    pub(super) fn taken(&self, class: Class) -> u64 {
        let taken = self.stock.taken.get(class.index());
        taken.filter(|_| self.is_taken()).map_or(0, |it| it.load(Relaxed))
    }

    /// How many of the slots on a class's hot stack it has taken. Any thread may ask.
    pub(super) fn taken_hot(&self, class: Class) -> u8 {
        if self.is_taken() { self.stock.taken_hot[class.index()].load(Relaxed) } else { 0 }
    }

    fn is_taken(&self) -> bool {
        self.lease.flags.load(Relaxed) & TAKEN != 0
    }

    /// Empties the stock of another thread's heap, unless that thread is using it.
    /// Returns whether it did.
    pub fn visit(&'static self, supply: &Supply) -> bool {
        let (lease, stock) = (&self.lease, &self.stock);
        let ask = |flags| (flags == LEASED).then_some(LEASED | VISITED | ASKED);
        if lease.inside.load(Relaxed) || lease.flags.try_update(Acquire, Relaxed, ask).is_err() {
            return false;
        }
        self.close_gate();
        let mut won = false;
        if os::heavy_fence() && !lease.inside.load(Acquire) {
            let taken: [u64; SMALL_CLASSES] = core::array::from_fn(|index| {
                let bits = stock.run(Class::at(index)).bits();
                stock.taken[index].store(bits, Relaxed);
                bits
            });
            let taken_hot: [u8; CLASSES] = core::array::from_fn(|index| {
                let len = stock.hot(Class::at(index)).seen_len();
                stock.taken_hot[index].store(len, Relaxed);
                len
            });
            let take = |flags| (flags & ASKED != 0).then_some(flags & !ASKED | TAKEN);
            won = lease.flags.try_update(Release, Relaxed, take).is_ok();
            if won {
                let mut visitor =
                    Entered { record: self, is_lessee: false, on_this_thread: PhantomData };
                for (class, bits) in Class::all().zip(taken) {
                    // SAFETY: the lessee will find these slots of the class in `taken`, and forget them.
                    unsafe { stock.run(class).part(bits).release(class) };
                }
                for (class, len) in Class::all().zip(taken_hot) {
                    // SAFETY: the lessee will find this length in `taken_hot`, and forget these slots.
                    unsafe { stock.hot(class).release(0..len) };
                }
                visitor.empty_guarded(supply);
            }
        }
        lease.flags.fetch_and(!(VISITED | ASKED), Release);
        won
    }
}
