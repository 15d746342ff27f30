//! The survey: finding the memory that heaps hold and do not use.
//!
//! It goes through the listed heaps. It takes the stock of those that are idle, retires their empty slabs
//! and purges the free pages of the others. A slab in which it has nothing more to find *settles*, and a
//! heap with no stock and only settled slabs is unlisted. A look at a slab writes only to its descriptor.

use super::account::{Job, age};
use super::pool::{Cursor, Pool};
use crate::class::{CLASSES, Class};
use crate::config::{GROUP, PAGE, ROUND_MS};
use crate::heap::{Heap, Registry};
use crate::pages::Use;
use crate::slab::HeldSlab;
use crate::sys::os;
use crate::sys::sync::Relaxed;

/// Why a survey is made.
#[derive(Clone, Copy)]
pub enum Purpose {
    /// Only to retire empty slabs, which takes no system call.
    Reuse,
    /// For upkeep at this time, which asks the account before it purges.
    Upkeep(u32),
    /// To give back all that it can, at this time.
    Trim(u32),
}

impl Pool {
    /// Takes one step of a survey. Returns whether it was useful, or nothing if the survey has
    /// ended, so that the next step begins another.
    pub(super) fn survey_step(&'static self, cursor: &Cursor, purpose: Purpose) -> Option<bool> {
        let from = cursor.slab.get();
        let Some((heap, slab)) = Registry::next_listed(&self.supply, from) else {
            cursor.slab.set(0);
            cursor.class.set(0);
            return None;
        };
        let progress = if slab == from { cursor.class.get() } else { 0 };
        cursor.slab.set(slab);
        let is_upkeep = matches!(purpose, Purpose::Upkeep(_));
        let mut is_useful = progress == 0 && is_upkeep && self.see_to_stock(heap, purpose);
        for index in progress.saturating_sub(1)..CLASSES {
            let home = heap.home(Class::at(index));
            if !home.has_changed() {
                continue;
            }
            // A racing step may have left the turn of another queue, which could be far ahead.
            let next = home.next_turns();
            let last_turns = [0, 1].map(|queue| {
                let noted = cursor.last_turns[queue].load(Relaxed);
                let is_behind = noted.wrapping_sub(next[queue]).cast_signed() <= 0;
                if index + 1 == progress && is_behind { noted } else { next[queue] }
            });
            if let Some(slab) = home.pop_for_upkeep(last_turns) {
                cursor.class.set(index + 1);
                cursor.last_turns.iter().zip(last_turns).for_each(|(it, to)| it.store(to, Relaxed));
                is_useful |= self.look_at(slab, purpose);
                return Some(is_useful);
            }
        }
        is_useful |= self.heaps.unlist_if_done(heap);
        cursor.slab.set(slab + 1);
        cursor.class.set(0);
        Some(is_useful)
    }

    /// Asks for a heap's stock once in each purge delay, and takes it if the last request still stands.
    /// Returns whether it did either.
    fn see_to_stock(&'static self, heap: &'static Heap, purpose: Purpose) -> bool {
        let (now, wait) = match purpose {
            Purpose::Reuse => return false,
            Purpose::Upkeep(now) => (now, self.account.delay(&self.supply.budget).max(ROUND_MS)),
            Purpose::Trim(now) => (now, 0),
        };
        let visitor = heap.gate.may_have_stock().then(|| heap.visit()).flatten();
        let Some(visitor) = visitor.filter(|it| age(it.asked_at(), now) >= wait) else {
            return false;
        };
        if visitor.ask(&self.fences, now) && wait > 0 {
            return true;
        }
        self.reap_one(heap) || visitor.take(&self.fences, &self.supply)
    }

    /// Retires a slab, or sees to its free pages and queues it again. Returns whether that was useful: it
    /// found memory, or it settled a slab that need not be looked at again.
    fn look_at(&self, slab: HeldSlab, purpose: Purpose) -> bool {
        if slab.state().get().is_settled() {
            slab.settle();
            return false;
        }
        let (Purpose::Upkeep(now) | Purpose::Trim(now)) = purpose else {
            return self.supply.retire(slab).map_err(HeldSlab::go_home).is_ok();
        };
        let has_changed = slab.has_changed();
        let Err(slab) = self.supply.retire(slab) else { return true };

        let (descriptor, budget) = (slab.descriptor(), &self.supply.budget);
        let is_trim = matches!(purpose, Purpose::Trim(_));
        // A slab that is in steady use seldom has a free page, so the search waits until its frees pause.
        if has_changed && !is_trim && !descriptor.has_free_pages.load(Relaxed) {
            descriptor.since.store(now, Relaxed);
            slab.go_home();
            return false;
        }
        let free = slab.free_pages().count_ones() as usize * PAGE;
        // Once free pages have been seen, further frees do not restart the wait for their purge. Allocating
        // from the slab does.
        let is_waiting = descriptor.has_free_pages.swap(free > 0, Relaxed) && free > 0;
        if !is_waiting && has_changed {
            descriptor.since.store(now, Relaxed);
        }
        let age = age(descriptor.since.load(Relaxed), now);
        if free > 0 && (is_trim || self.account.decide((free, age), Job::Survey, budget)) {
            let released = budget.purge_free_pages(&slab);
            self.account.note_purge(Use::Pages, released, now);
            descriptor.has_free_pages.store(false, Relaxed);
            descriptor.since.store(now, Relaxed);
            // If the OS refuses, as it does for locked memory, there is no use in asking again.
            if released > 0 {
                slab.go_home()
            } else {
                slab.settle()
            }
            return released > 0;
        }
        // A free sets its marker a moment after it looks at the state, so this look may have missed the
        // last few (rule 10). The slab settles once that moment is long past. `trim` need not wait if the
        // slab has so many live slots that further frees are sure to come.
        let live = || descriptor.census().map_or(0, |(class, free)| class.slots() - free);
        let may_settle =
            free == 0 && if age >= 2 * ROUND_MS { live() > 0 } else { is_trim && live() > GROUP };
        if may_settle {
            slab.settle()
        } else {
            slab.go_home()
        }
        may_settle || free > 0 && !is_waiting
    }

    /// Retires every empty slab that has changed.
    pub fn collect_all(&'static self) {
        self.survey(Purpose::Reuse);
    }

    /// Makes a whole survey.
    fn survey(&'static self, purpose: Purpose) {
        let cursor = Cursor::default();
        while self.survey_step(&cursor, purpose).is_some() {}
    }

    /// Empties every heap that is not in use just now, retires every empty slab that has changed, and
    /// purges the free pages of the others.
    pub fn empty_all(&'static self) {
        let now = os::now_ms() as u32;
        self.reap();
        // All the requests come first, so that one fence serves them. All the stock is taken before any
        // slab is looked at, since a stack may hold slots of another heap's slabs.
        self.listed().filter_map(Heap::visit).for_each(|it| _ = it.ask(&self.fences, now));
        self.listed().for_each(|heap| _ = self.see_to_stock(heap, Purpose::Trim(now)));
        self.survey(Purpose::Trim(now));
    }

    /// Every listed heap.
    pub(super) fn listed(&self) -> impl Iterator<Item = &'static Heap> {
        let next = |from| Registry::next_listed(&self.supply, from);
        core::iter::successors(next(0), move |&(_, slab)| next(slab + 1)).map(|(heap, _)| heap)
    }

    /// Sends every slab home that has a free slot, in case a free has gone unnoticed (rule 10).
    pub fn look_everywhere(&self) {
        let descriptors = self.supply.segments().flat_map(|it| it.header.descriptors.iter());
        for slab in descriptors.filter_map(|descriptor| descriptor.unpark()) {
            let is_full = slab.descriptor().census().is_some_and(|(_, free)| free == 0);
            if is_full { slab.close() } else { slab.give_up() }
        }
        for home in self.heaps.iter().flat_map(|heap| Class::all().map(|class| heap.home(class))) {
            core::iter::from_fn(|| home.pop_settled())
                .take(home.slabs())
                .for_each(HeldSlab::give_up);
        }
    }
}
