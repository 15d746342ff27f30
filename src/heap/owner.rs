//! A thread's use of its own heap: entering it, keeping freed memory there, and letting memory go.

use super::fields::{Heap, Sweep};
use super::meter::Meter;
use crate::class::{CLASSES, Class};
use crate::pages::{Large, Series, Supply};
use crate::slab::HeldSlab;
use crate::sys::sync::Relaxed;
use crate::types::Limit;
use core::alloc::Layout;
use core::marker::PhantomData;

/// Shows that the calling thread has the lease on a heap.
pub struct Owner {
    heap: &'static Heap,
    supply: &'static Supply,
    on_this_thread: PhantomData<*const ()>,
}

/// The right to use all of a heap's stock (rule 8). While it lasts, the thread calls neither the
/// allocator, nor the program's code, nor anything that the program may have interposed.
pub struct Entered<'a> {
    pub(super) heap: &'static Heap,
    pub(super) supply: &'static Supply,
    owner: PhantomData<&'a mut Owner>,
}

impl Drop for Entered<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.heap.gate.leave();
    }
}

impl Owner {
    /// # Safety
    /// The caller has the lease on this heap, which belongs with this supply, and has not entered it. It
    /// keeps the lease for as long as it uses the result.
    #[inline(always)]
    pub unsafe fn new(heap: &'static Heap, supply: &'static Supply) -> Owner {
        Owner { heap, supply, on_this_thread: PhantomData }
    }

    /// The heap.
    #[inline(always)]
    pub fn heap(&self) -> &'static Heap {
        self.heap
    }

    /// The heap's meter.
    #[inline(always)]
    pub fn meter(&self) -> Meter<'_> {
        // SAFETY: we have the lease.
        unsafe { self.heap.meter() }
    }

    /// Enters the heap, if its gate is open.
    #[inline(always)]
    pub fn try_enter(&mut self) -> Option<Entered<'_>> {
        let entered = Entered { heap: self.heap, supply: self.supply, owner: PhantomData };
        self.heap.gate.step_inside().then_some(entered)
    }

    /// Enters the heap, and opens its gate.
    #[inline(always)]
    pub fn enter(&mut self) -> Entered<'_> {
        let mut entered = Entered { heap: self.heap, supply: self.supply, owner: PhantomData };
        if !self.heap.gate.step_inside() {
            entered.reopen();
        }
        entered
    }

    /// Lets go of all the stock.
    pub fn empty(&mut self) {
        // There is work if the heap may have stock, or if a visitor has taken parts that we have yet to
        // forget. A visitor that was turned away may also have given a stack room for a moment, so a push
        // may have put slots there.
        let has_slots = || Class::all().any(|class| self.heap.stack(class).len() > 0);
        if self.heap.gate.may_have_stock() || self.heap.gate.is_taken(0) || has_slots() {
            let mut entered = self.enter();
            Class::all().for_each(|class| entered.release(class, 0));
            entered.release_blocks();
            entered.heap.gate.note_emptied();
        }
    }

    /// Puts a slot on its class's stack, after making room there. Returns false, and leaves the slot with
    /// the caller, if the stack keeps overflowing or the heap is not using the class.
    ///
    /// # Safety
    /// The caller owns the slot of `class` at `addr`, and gives it up on success.
    #[inline(never)]
    pub unsafe fn keep(&mut self, addr: usize, class: Class) -> bool {
        let (stack, sweep) = (self.heap.stack(class), &self.heap.sweeps[class.index()]);
        if sweep.overflows_left.get() == 0 {
            return false;
        }
        let mut entered = self.enter();
        let is_full = stack.len() == class.stack_slots();
        let left = sweep.overflows_left.get().saturating_sub(is_full.into());
        if left == 0 {
            entered.close_stack(class, 0);
            return false;
        }
        sweep.overflows_left.set(left);
        sweep.is_unused.set(false);
        // SAFETY: we are inside. `overflows_left` was not zero, so there has been a refill, and the stack has
        // been laid. If it is full we first free half of it, so there is an entry for the caller's slot.
        unsafe {
            if is_full {
                stack.release(0..class.stack_slots().div_ceil(2));
            }
            stack.set_room(class.stack_slots());
            stack.entry(stack.len()).store(addr, Relaxed);
            stack.set_len(stack.len() + 1);
        }
        true
    }
}

impl Entered<'_> {
    #[inline(always)]
    pub(super) fn sweep(&self, class: Class) -> &'static Sweep {
        &self.heap.sweeps[class.index()]
    }

    /// Opens the gate, and forgets whatever a visitor has taken.
    ///
    /// A visitor asks once in each purge delay, which also makes that a good time to let go of the classes
    /// that are no longer in use. Zeroing a stack's room sends its next push the slow way, which clears
    /// `is_unused`.
    #[cold]
    fn reopen(&mut self) {
        let taken = self.heap.gate.reopen();
        // SAFETY: we have the lease, and a heap that can be leased is one of a registry's.
        unsafe {
            self.heap.meter().cancel_credit();
            self.heap.descriptor().list();
        }
        let Some(taken) = taken else { return };
        for class in Class::all() {
            let (stack, sweep) = (self.heap.stack(class), self.sweep(class));
            if class.index() < taken {
                // The visitor left the number of slots that it took as the stack's room.
                sweep.slab.store(0, Relaxed);
                self.release(class, stack.room());
            } else if sweep.is_unused.replace(true) {
                self.release(class, 0);
            }
            // Poor sweeps that come this slowly cost too little time to be worth more memory.
            sweep.debt.set(0);
            // SAFETY: any stack may have a room of zero.
            unsafe { stack.set_room(0) };
        }
        if taken > CLASSES {
            self.heap.blocks.forget();
        }
        self.release_blocks();
    }

    /// Gives up the class's slab and empties its stack. A visitor has already freed the lowest `taken` slots,
    /// so those are forgotten and the rest are freed.
    fn release(&mut self, class: Class, taken: usize) {
        self.close_stack(class, taken);
        let sweep = self.sweep(class);
        sweep.debt.set(0);
        sweep.is_active.store(false, Relaxed);
        if let Some(slab) = self.take_slab(class) {
            slab.give_up();
        }
    }

    /// Empties a stack, and has it take no frees until its next refill.
    fn close_stack(&mut self, class: Class, taken: usize) {
        let stack = self.heap.stack(class);
        self.sweep(class).overflows_left.set(0);
        // SAFETY: we are inside, and the callers' `taken` is what a visitor has taken, if anything.
        unsafe {
            stack.set_room(0);
            stack.release(taken..stack.len());
        }
    }

    /// Takes the slab that the class is sweeping out of the heap.
    pub(super) fn take_slab(&mut self, class: Class) -> Option<HeldSlab> {
        let slab = &self.sweep(class).slab;
        let addr = slab.load(Relaxed);
        slab.store(0, Relaxed);
        // SAFETY: the heap held this slab, and has forgotten it (rule 1).
        (addr != 0).then(|| unsafe { HeldSlab::at(addr) })
    }

    /// Takes a cached block that suits `layout`.
    #[inline(always)]
    pub fn take_block(&mut self, layout: Layout, limit: Limit) -> Option<Large> {
        // SAFETY: we are the owner, and are inside.
        unsafe { self.heap.blocks.take(self.supply, layout, limit) }
    }

    /// Counts a block of this size that has to come from the supply, and returns its place among those.
    pub fn next_in_series(&mut self, size: usize) -> Series {
        self.heap.blocks.next_in_series(size)
    }

    /// Caches a block, or gives it back if the heap has no use for it.
    #[inline(always)]
    pub fn keep_block(&mut self, block: Large) -> Option<Large> {
        // SAFETY: we are the owner, and are inside.
        unsafe { self.heap.blocks.keep(self.supply, block) }
    }

    /// Gives the cached blocks back to the supply. Returns whether there were any.
    pub fn release_blocks(&mut self) -> bool {
        let mut had_any = false;
        // SAFETY: we are the owner, and are inside.
        while unsafe { self.heap.blocks.release_oldest(self.supply) } {
            had_any = true;
        }
        had_any
    }
}
