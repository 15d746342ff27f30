//! Choosing the slab that a class sweeps next: one from its home, or else one from outside the heap.

use super::owner::Entered;
use super::registry::Registry;
use crate::class::Class;
use crate::config::{BIG_CLASS_SLABS, PAGE, SEARCHED_HEAPS, SLAB, YIELD_DIVISORS};
use crate::pages::{Span, Want};
use crate::slab::HeldSlab;
use crate::sys::os;
use crate::sys::sync::Relaxed;
use crate::types::Limit;

/// How far a search for memory may go.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Reach {
    /// To slabs that the process has used before.
    Used,
    /// To new memory too.
    New,
    /// To any free slot at all, even one that shares a cache line with another thread's objects.
    Anything,
}

impl Entered<'_> {
    /// Replaces a slab that has been swept to its end. Returns whether the next one is new, and its first
    /// slot known to be zero.
    #[inline(never)]
    pub(super) fn change_slab(
        &mut self,
        class: Class,
        limit: Limit,
        reach: Reach,
        heaps: &Registry,
    ) -> Option<bool> {
        let (sweep, home) = (self.sweep(class), self.heap.home(class));
        let is_big = home.slabs() * class.slabs() >= BIG_CLASS_SLABS;
        let worthwhile = class.slots().div_ceil(YIELD_DIVISORS[usize::from(is_big)]);
        if let Some(slab) = self.take_slab(class) {
            let found = sweep.found.get();
            let debt = sweep.debt.get().saturating_add(worthwhile as u32);
            sweep.debt.set(debt.saturating_sub(found.into()));
            // If the sweep reserved nothing although every slot is free, no page could be committed. No free
            // would ever wake such a slab, so we retire it or queue it, and do not park it.
            if found > 0 || !slab.are_free(0..class.slots()) {
                slab.close();
            } else if let Err(slab) = self.supply.retire(slab) {
                slab.give_up();
                return None;
            }
        } else {
            // The class has no slab, so its stack may never have been used.
            let stack = self.heap.stack(class);
            // SAFETY: the entries lie in the heap's slab, whose pages only the owner commits. Only a class
            // whose stack is empty changes its slab.
            unsafe {
                self.supply.budget.commit(stack.bytes(), Limit::Ignore).map(|_| stack.lay())
            }?;
        }
        sweep.is_active.store(true, Relaxed);

        // With any debt we try a settled slab first. That has had longer to gather free slots, but some of its
        // pages may be purged. With a large debt we pass over the changed slabs, and look outside the heap.
        let debt = sweep.debt.get() as usize;
        let is_starved = debt > home.slabs() * worthwhile && reach < Reach::Anything;
        let queued = (debt > 0).then(|| home.pop_settled()).flatten();
        let queued = queued.or_else(|| (!is_starved).then(|| home.pop())?);
        let (slab, is_zero) = match queued {
            Some(slab) => (slab, false),
            None => self.find_slab(class, limit, reach, is_big, heaps)?,
        };
        slab.open(self.heap.addr());
        sweep.is_committed.set(slab.are_committed(0..class.slots()));
        sweep.found.set(0);
        sweep.next.set(0);
        sweep.slab.store(slab.addr(), Relaxed);
        Some(is_zero)
    }

    /// Finds a slab outside the heap, and gives it a home here. Also returns whether its first slot is
    /// known to be zero.
    fn find_slab(
        &self,
        class: Class,
        limit: Limit,
        reach: Reach,
        is_big: bool,
        heaps: &Registry,
    ) -> Option<(HeldSlab, bool)> {
        let (supply, want) = (self.supply, Want::slab(class, limit));
        let format = |span: Span| {
            // Every page of such a slab is about to be touched, and one call is quicker than the faults.
            let is_whole = is_big && class.size() < PAGE && supply.budget.has_room(SLAB, limit);
            let slots = if is_whole { class.slots() } else { 1 };
            let (slab, is_zero) = supply.format(span, (class, slots), limit)?;
            if is_whole && is_zero {
                os::populate(slab.addr(), SLAB);
            }
            Some((slab, is_zero))
        };
        // An adopted slab's live objects share lines with ours, so its heap must not be using the class.
        let adopt = || {
            let searched = if reach == Reach::Anything { usize::MAX } else { SEARCHED_HEAPS };
            heaps.round_from(self.heap.donor.get(), searched).find_map(|donor| {
                self.heap.donor.set(Some(donor));
                let is_active = || donor.sweeps[class.index()].is_active.load(Relaxed);
                let may_adopt = reach == Reach::Anything || !is_active();
                Some((may_adopt.then(|| donor.home(class).pop_for_adoption())??, false))
            })
        };
        let new = || (reach > Reach::Used).then(|| supply.take(want))?.and_then(format);
        let (slab, is_zero) = supply.reuse(want).and_then(format).or_else(adopt).or_else(new)?;
        // SAFETY: this is our home for the slab's own class.
        unsafe { slab.move_to(Some(self.heap.home(class))) };
        Some((slab, is_zero))
    }
}
