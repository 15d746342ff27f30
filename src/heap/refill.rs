//! Refilling a stack, by sweeping the markers of the slab that the heap holds.

use super::next_slab::Reach;
use super::owner::Entered;
use super::registry::Registry;
use crate::class::Class;
use crate::config::*;
use crate::slab::HeldSlab;
use crate::sys::bits::{low_bits, ones};
use crate::sys::prefetch;
use crate::sys::sync::Relaxed;
use crate::types::Limit;
use core::mem::ManuallyDrop;
use core::ptr::{NonNull, with_exposed_provenance_mut as pointer};

/// What one scan of a slab's markers came to.
#[must_use]
pub(super) struct Found {
    /// Bit `i` stands for the `i`th slot from `base`, which has been reserved.
    bits: u64,
    base: usize,
    pub count: usize,
    /// Whether the lowest slot is on pages that have only just been committed, and is known to be zero.
    is_zero: bool,
}

impl Found {
    /// Hands out every slot, lowest first. `take` is given each one's place in that order, and its address.
    #[inline(always)]
    pub fn hand_out(self, class: Class, mut take: impl FnMut(usize, usize)) {
        let (base, size) = (self.base, class.size());
        if self.bits == u64::MAX {
            (0..64).for_each(|index| take(index, base + index * size));
        } else {
            ones(self.bits).enumerate().for_each(|(nth, index)| take(nth, base + index * size));
        }
    }
}

impl Entered<'_> {
    /// Hands out the top slot of the class's stack.
    #[inline(always)]
    pub fn pop(&mut self, class: Class) -> Option<NonNull<u8>> {
        let stack = self.heap.stack(class);
        let top = stack.len().checked_sub(1)?;
        // SAFETY: no visitor takes slots while we are inside. The entry is a slot, and so is not null.
        unsafe {
            stack.set_len(top);
            Some(NonNull::new_unchecked(pointer(stack.entry(top).load(Relaxed))))
        }
    }

    /// Hands out a slot, from wherever `reach` allows. Also returns whether it is known to be zero.
    pub fn alloc(
        &mut self,
        class: Class,
        (limit, reach): (Limit, Reach),
        heaps: &Registry,
    ) -> Option<(NonNull<u8>, bool)> {
        let mut is_new_and_zero = false;
        loop {
            if let Some(slot) = self.pop(class).or_else(|| self.refill_densely(class)) {
                return Some((slot, false));
            }
            if let Some(is_zero) = self.refill(class, limit) {
                // A new medium slab's first refill puts its first slot, which may be known to be zero,
                // on top. A small slab's need not.
                return Some((self.pop(class)?, is_zero || is_new_and_zero && !class.is_small()));
            }
            is_new_and_zero = self.change_slab(class, limit, reach, heaps)?;
        }
    }

    /// Fills an empty stack from the slab that the class is sweeping, unless that has come to its end.
    /// Returns whether the top slot is known to be zero.
    #[inline(always)]
    pub fn refill(&mut self, class: Class, limit: Limit) -> Option<bool> {
        let (stack, sweep) = (self.heap.stack(class), self.sweep(class));
        let (mut len, mut is_zero) = (stack.len(), false);
        while len < REFILL_SLOTS.min(class.refill_slots())
            && let Some(found) = self.scan(class, class.refill_slots() - len, limit)
        {
            let top = len + found.count - 1;
            (len, is_zero) = (top + 1, found.is_zero);
            found.hand_out(class, |nth, addr| {
                // SAFETY: no more slots were found than the stack has entries left, and `change_slab` laid it
                // with the class's first slab. The lowest slot goes on top.
                unsafe { stack.entry(top - nth) }.store(addr, Relaxed);
                prefetch::for_write(addr, 0);
            });
            // A thread that needs a few slots should not commit pages for many.
            if !sweep.is_committed.get() {
                break;
            }
        }
        if len == 0 {
            return None;
        }
        // SAFETY: we are the owner. These entries have just been filled, and the stack has been laid.
        unsafe {
            stack.ahead().set(0);
            self.open_stack(class, len, SPILLS);
        }
        Some(is_zero)
    }

    /// Fills an empty stack with the next groups of the slab that the class is sweeping, if those are wholly
    /// free, and hands out the first slot. This is the usual refill wherever objects die in order.
    #[inline(always)]
    pub fn refill_densely(&mut self, class: Class) -> Option<NonNull<u8>> {
        let (stack, sweep) = (self.heap.stack(class), self.sweep(class));
        let (addr, first) = (sweep.slab.load(Relaxed), usize::from(sweep.next.get()));
        if addr == 0 || !sweep.is_committed.get() || stack.len() > 0 {
            return None;
        }
        // SAFETY: the heap holds this slab, and goes on doing so. It is of this class (rule 6).
        let slab = ManuallyDrop::new(unsafe { HeldSlab::at(addr) });
        let (mut next, end) = (first, class.groups().min(first + class.refill_slots() / GROUP));
        // SAFETY: the class has these groups, and all their pages are committed. The stack has an entry for
        // each slot that is taken, and the slots of adjacent groups are adjacent.
        unsafe {
            while next < end && slab.slots(class, next).take_all() {
                next += 1;
            }
            let top = ((next - first) * GROUP).checked_sub(1)?;
            let (base, size) = (slab.slots(class, first).base(), class.size());
            // Each pop prefetches a later slot, so none would prefetch a slab's first ones.
            if first == 0 {
                (0..PREFETCH_BYTES).step_by(LINE).for_each(|it| prefetch::for_write(base, it));
            }
            // The lowest slot is written on top but left out of the length, since we return it. The inner loop
            // has a fixed count so that the compiler unrolls it.
            for row in (0..top).step_by(ROW) {
                let start = base + row * size;
                for nth in 0..ROW {
                    stack.entry(top - row - nth).store(start + nth * size, Relaxed);
                }
            }
            // The slots to come are likely to be free too, and in the cache of the thread that freed them.
            stack.ahead().set(PREFETCH_BYTES as u16);
            // A small slab starts with its markers, so these are the next refill's.
            prefetch::for_write(addr, next * GROUP);
            prefetch::for_write(addr, (next + 1) * GROUP);
            sweep.next.set(next as u8);
            sweep.found.set(sweep.found.get().saturating_add(top as u16 + 1));
            // Objects that have died in order are likely to do so again, and spilling would not help them.
            self.open_stack(class, top, 0);
            Some(NonNull::new_unchecked(pointer(base)))
        }
    }

    /// Has a stack that has just been refilled take frees, and spill so many times if it overflows.
    ///
    /// # Safety
    /// The first `len` entries are slots that the stack owns, and it has been laid.
    #[inline(always)]
    unsafe fn open_stack(&self, class: Class, len: usize, spills: u8) {
        self.sweep(class).overflows_left.set(spills + 1);
        self.sweep(class).is_unused.set(false);
        // SAFETY: we are the owner, and the caller vouches for the entries.
        unsafe {
            self.heap.stack(class).set_len(len);
            self.heap.stack(class).set_room(class.stack_slots());
        }
    }

    /// [`Entered::refill`] and then [`Entered::pop`], out of line.
    #[inline(never)]
    pub fn refill_and_pop(&mut self, class: Class, limit: Limit) -> Option<NonNull<u8>> {
        self.refill(class, limit).and_then(|_| self.pop(class))
    }

    /// Reserves up to `most` free slots, from the next group of the present slab that has any.
    #[inline(always)]
    pub(super) fn scan(&mut self, class: Class, most: usize, limit: Limit) -> Option<Found> {
        let sweep = self.sweep(class);
        let addr = Some(sweep.slab.load(Relaxed)).filter(|&addr| addr != 0)?;
        // SAFETY: the heap holds this slab, and goes on doing so.
        let slab = ManuallyDrop::new(unsafe { HeldSlab::at(addr) });
        for group in usize::from(sweep.next.get())..class.groups() {
            // SAFETY: a heap sweeps only slabs of the class (rule 6), and this one has this group.
            let slots = unsafe { slab.slots(class, group) };
            let free = slots.free_bits();
            let (mut bits, is_zero) = match free {
                0 => continue,
                _ if sweep.is_committed.get() => (free, false),
                _ => self.commit_some(&slab, group, free, limit),
            };
            let mut count = if bits == u64::MAX { 64 } else { bits.count_ones() as usize };
            if count > most {
                (bits, count) = (bits & low_bits(ones(bits).nth(most).unwrap_or(64)), most);
            } else if count == 0 {
                continue;
            }
            sweep.next.set(group as u8 + u8::from(bits == free));
            sweep.found.set(sweep.found.get().saturating_add(count as u16));
            // SAFETY: we hold the slab, and have just seen these slots free and committed.
            unsafe { slots.take(bits) };
            return Some(Found { bits, base: slots.base(), count, is_zero });
        }
        sweep.next.set(class.groups() as u8);
        None
    }

    /// Picks those of a group's `free` slots whose pages are committed. If there are none, it first tries
    /// to commit the lowest slot's, and also returns whether that slot is then known to be zero.
    #[inline(never)]
    fn commit_some(&self, slab: &HeldSlab, group: usize, free: u64, limit: Limit) -> (u64, bool) {
        let class = slab.class();
        let lowest = group * GROUP + free.trailing_zeros() as usize;
        let committed = || free & slab.committed_slots(group);
        let start = slab.addr() + class.offset_of(lowest);
        match committed() {
            // SAFETY: we hold the slab that the slot lies in.
            0 => match unsafe { self.supply.budget.commit(start..start + class.size(), limit) } {
                Some(is_zero) => (committed(), is_zero),
                None => (0, false),
            },
            bits => (bits, false),
        }
    }
}
