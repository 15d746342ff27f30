//! Making room for a request: before the process grows, and once the OS or the soft limit has refused.

use super::pool::Pool;
use super::survey::Purpose;
use crate::config::{GROWTH_STEPS, PURGE_DELAY_MS, SLAB};
use crate::heap::{Owner, Reach};
use crate::pages::{Mapping, Use};
use crate::sys::os;
use crate::types::Limit;
use core::alloc::Layout;

impl Pool {
    /// Calls `attempt`, which needs up to this many slabs, until it succeeds. Each time it may reach
    /// further, or more has been freed.
    #[inline]
    pub fn obtain<T>(
        &'static self,
        owner: &mut Owner,
        (slabs, limit): (usize, Limit),
        mut attempt: impl FnMut(&mut Owner, Reach) -> Option<T>,
    ) -> Option<T> {
        let mut found = attempt(owner, Reach::Used);
        if found.is_none() && self.supply.budget.has_room(SLAB / 16, limit) {
            self.collect(slabs);
            let before = self.supply.budget.committed();
            found = attempt(owner, Reach::New);
            // Other threads' growth is for them to pay for.
            let added = self.supply.budget.committed().saturating_sub(before);
            self.make_way_for_slabs(added.min((slabs + 1) * SLAB));
        }
        found.or_else(|| attempt(owner, Reach::Anything)).or_else(|| {
            self.free_more(owner, (slabs * SLAB, limit), &mut |it| attempt(it, Reach::Anything))
        })
    }

    /// Makes a huge block, and returns its address.
    pub fn alloc_huge(
        &'static self,
        owner: &mut Owner,
        layout: Layout,
        (limit, zeroed): (Limit, bool),
    ) -> Option<usize> {
        let (budget, len) = (&self.supply.budget, Mapping::len_for(layout));
        let mut attempt = |_: &mut Owner| self.huge.alloc(layout, (limit, zeroed), budget);
        let (addr, added) = attempt(owner).or_else(|| {
            // Nothing is purged for a request that would fail even if granule gave up all its memory.
            if len > budget.ceiling(limit) {
                budget.limit_hits.add(1);
                return None;
            }
            let beyond = len.saturating_add(layout.align()).saturating_sub(budget.mapped.get());
            let is_hopeless = beyond > 0 && !os::could_commit(beyond);
            (!is_hopeless).then(|| self.free_more(owner, (len, limit), &mut attempt))?
        })?;
        self.make_way_for_huge(added);
        Some(addr)
    }

    /// Retires empty slabs, with an effort in proportion to the `slabs` that are needed.
    fn collect(&'static self, slabs: usize) {
        // A survey that is under way may have passed what it needs, so a second may begin.
        let mut surveys =
            1 + usize::from(self.growth_survey.slab.get() + self.growth_survey.class.get() > 0);
        for _ in 0..GROWTH_STEPS + 2 * slabs {
            surveys -= usize::from(self.survey_step(&self.growth_survey, Purpose::Reuse).is_none());
            if surveys == 0 {
                break;
            }
        }
    }

    /// Gives back as much free memory as a huge block has just added, so that the peak does not double.
    pub fn make_way_for_huge(&'static self, added: usize) {
        if added == 0 {
            return;
        }
        self.collect(added / SLAB);
        let now = os::now_ms() as u32;
        let wanted = added.min(self.unspared(self.supply.dirty_bytes.get(), now));
        let kept = self.purge_kept(wanted);
        self.account.note_purge(Use::Huge, kept, now);
        self.account.note_purge(Use::Slabs, self.purge_slabs(wanted.saturating_sub(kept)), now);
    }

    /// Unmaps as much of the kept mappings as slabs have just added, unless the program has asked for
    /// free memory to stay longer, or for its threads to be left in peace.
    fn make_way_for_slabs(&self, added: usize) {
        if added == 0 || self.huge.kept_bytes() == 0 {
            return;
        }
        let now = os::now_ms();
        if self.account.delay(&self.supply.budget) <= PURGE_DELAY_MS && !self.is_attended(now) {
            let wanted = added.min(self.unspared(0, now as u32));
            self.account.note_purge(Use::Huge, self.purge_kept(wanted), now as u32);
        }
    }

    /// How much of the kept mappings and of `more` free bytes the account does not spare.
    fn unspared(&self, more: usize, now: u32) -> usize {
        self.account.catch_up(&self.supply.budget, now);
        (self.huge.kept_bytes() + more).saturating_sub(self.account.spared_from_growth())
    }

    /// After a request for `bytes` has been refused, frees more and more, and tries again each time.
    #[cold]
    fn free_more<T>(
        &'static self,
        owner: &mut Owner,
        (bytes, limit): (usize, Limit),
        attempt: &mut dyn FnMut(&mut Owner) -> Option<T>,
    ) -> Option<T> {
        let budget = &self.supply.budget;
        let steps: [fn(&'static Pool); 4] =
            [Pool::collect_all, Pool::purge_all, Pool::empty_all, Pool::purge_all];
        let mut retry = |steps: &[fn(&'static Pool)]| {
            owner.empty();
            steps.iter().find_map(|step| {
                step(self);
                attempt(owner)
            })
        };
        let has_room = || budget.has_room(bytes.saturating_add(SLAB), limit);
        let had_room = has_room();
        if had_room && let Some(found) = retry(&steps) {
            return Some(found);
        }
        // The soft limit is the cause if it left no room at the start, or if other threads have taken the
        // room since. Otherwise it is the OS that refuses.
        if !had_room || !has_room() {
            return self.relieve(|| retry(&steps));
        }
        budget.exhaustions.add(1);
        retry(&[Pool::trim_thoroughly])
    }

    /// Gives every free slab and kept mapping back to the OS.
    pub fn purge_all(&'static self) {
        self.purge_kept(usize::MAX);
        self.purge_slabs(usize::MAX);
    }

    /// Gives all that can be freed back to the OS, with its addresses where that is possible.
    pub fn trim(&'static self) {
        self.empty_all();
        // Unmapping first spares those segments a purge.
        self.supply.vacate();
        self.purge_all();
        self.account.reset();
    }

    /// Like [`Pool::trim`], but it also looks at the slabs and heaps that are not known to have changed.
    pub fn trim_thoroughly(&'static self) {
        self.heaps.iter().for_each(|heap| _ = self.reap_one(heap));
        self.look_everywhere();
        self.trim();
    }
}
