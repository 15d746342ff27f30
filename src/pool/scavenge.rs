//! Finding memory that its heap is not using. No free notices that a slab or a page has become empty,
//! so somebody has to look: a heap about to grow the process, upkeep, or `trim`.

use super::Pool;
use crate::backend::purge::age;
use crate::backend::supply::Supply;
use crate::class::{CLASSES, Class};
use crate::config::{EXIT_SLABS, IDLE_GROWTH, IDLE_MS, IDLE_WHILE_GROWING_MS};
use crate::config::{PURGE_GROWTH, SCAVENGE_HEAPS, SCAVENGE_SLABS, SEGMENT_SLABS};
use crate::record::Record;
use crate::record::registry::{Bookmark, Registry};
use crate::slab::HeldSlab;
use crate::sys::sync::Gauge;
use core::ops::Range;

/// Why a pass is made, and so what it does besides retiring empty slabs.
#[derive(Clone, Copy)]
pub enum Urgency {
    /// Nothing.
    Collect,
    /// At this time, it empties idle heaps, and purges pages that have been free for long enough.
    Upkeep(u32),
    /// At this time, it empties heaps that have just gone idle, and purges the pages of idle classes.
    Growth(u32),
    /// It purges the free pages of every slab that has seen a free.
    Limit,
    /// It purges every free page.
    Now,
}

/// What one step of some work came to.
#[derive(Clone, Copy, Default)]
pub struct Step {
    /// Whether it ended the work, so that the next begins afresh.
    pub is_last: bool,
    /// Whether it found any memory.
    pub is_useful: bool,
}

/// A pass over every heap's queues, made in steps. Threads that step at the same time can only make it
/// repeat or skip some.
#[derive(Default)]
pub struct Pass {
    /// The heap being visited; none before the first step.
    record: Bookmark,
    class: Gauge,
    /// Whether the pass has begun on that class, and with which turn of its queue it ends there.
    is_in_queue: Gauge,
    last_turn: Gauge,
}

impl Pass {
    /// Whether the pass is under way.
    pub fn has_begun(&self) -> bool {
        self.record.get().is_some()
    }

    /// Inspects about `slabs` slabs.
    pub fn step(&self, pool: &Pool, urgency: Urgency, mut slabs: usize) -> Step {
        let mut record = self.record.get().or_else(|| pool.heaps.iter().next());
        let mut class = self.class.get();
        let mut last_turn = (self.is_in_queue.get() != 0).then(|| self.last_turn.get() as u32);
        let mut is_useful = false;
        while let Some(heap) = record.filter(|_| slabs > 0) {
            if class >= CLASSES {
                (record, class, last_turn) = (heap.next(), 0, None);
                slabs = slabs.saturating_sub(SCAVENGE_SLABS / SCAVENGE_HEAPS / 2);
                continue;
            }
            if class == 0 && last_turn.is_none() {
                is_useful |= empty_if_idle(pool, heap, urgency);
            }
            let home = heap.home(Class::at(class));
            // A racing step may have left the turn of another queue, which could be far ahead.
            let next = home.turn().wrapping_add(1);
            let last = last_turn.filter(|last| last.wrapping_sub(next).cast_signed() <= 0);
            let last = *last_turn.insert(last.unwrap_or(next));
            if let Some(slab) = home.pop_until(last) {
                is_useful |= inspect(&pool.supply, heap, slab, urgency);
                slabs -= 1;
            } else {
                (class, last_turn) = (class + 1, None);
            }
        }
        self.record.set(record);
        self.class.set(class);
        self.is_in_queue.set(last_turn.is_some().into());
        self.last_turn.set(last_turn.unwrap_or(0) as usize);
        Step { is_last: record.is_none(), is_useful }
    }
}

fn empty_if_idle(pool: &Pool, record: &'static Record, urgency: Urgency) -> bool {
    let is_idle = match urgency {
        Urgency::Upkeep(now) => record.pace.idle_ms(now) >= IDLE_MS,
        Urgency::Growth(now) => record.pace.idle_ms(now) >= IDLE_WHILE_GROWING_MS,
        Urgency::Collect | Urgency::Limit | Urgency::Now => false,
    };
    is_idle && record.is_leased() && (pool.reap_one(record) || record.visit(&pool.supply))
}

/// Whether the heap has not needed a slab of this class while the process grew by `bytes`.
fn is_idle(record: &Record, class: Class, supply: &Supply, bytes: usize) -> bool {
    let growth = supply.budget.growth.get().wrapping_sub(record.home(class).needed_at.get());
    growth.cast_signed() >= bytes as isize
}

/// Retires one of the record's slabs, or sees to its free pages and sends it home again. Returns
/// whether it found any memory.
fn inspect(supply: &Supply, record: &Record, slab: HeldSlab, urgency: Urgency) -> bool {
    let Err(slab) = supply.retire(slab, false) else { return true };
    let (free, since) = slab.free_pages();
    let found = match urgency {
        Urgency::Upkeep(now) if free > 0 => {
            let is_due = supply.page_retention.is_due(free, age(since, now));
            if is_due {
                supply.purge_pages(&slab);
            }
            is_due
        }
        Urgency::Upkeep(now) => slab.has_changed() && slab.look_for_free_pages(now) > 0,
        Urgency::Collect => false,
        Urgency::Growth(_) if !is_idle(record, slab.class(), supply, PURGE_GROWTH) => false,
        Urgency::Growth(_) | Urgency::Limit | Urgency::Now => {
            if slab.has_changed() || matches!(urgency, Urgency::Now) {
                slab.look_for_free_pages(since);
            }
            let found = slab.free_pages().0 > 0;
            supply.purge_pages(&slab);
            found
        }
    };
    slab.go_home();
    found
}

/// Purges what is free in a few of a heap's slabs of each class.
pub fn purge_some(supply: &Supply, record: &Record) {
    for home in Class::all().map(|class| record.home(class)) {
        let last = home.turn().wrapping_add(1);
        for slab in core::iter::from_fn(|| home.pop_until(last)).take(EXIT_SLABS) {
            if let Err(slab) = supply.retire(slab, true) {
                slab.look_for_free_pages(0);
                supply.purge_pages(&slab);
                slab.go_home();
            }
        }
    }
}

/// Looks for frees that went unnoticed (rule 4) in these slabs, numbered across all segments.
pub fn lap(supply: &Supply, slabs: Range<usize>) {
    let descriptor =
        |slab| Some(&supply.segment(slab / SEGMENT_SLABS)?.descriptors[slab % SEGMENT_SLABS]);
    for slab in slabs.filter_map(|slab| descriptor(slab)?.unpark()) {
        if slab.is_full() {
            let hot = slab.is_hot();
            slab.close(hot);
        } else if let Err(slab) = supply.retire(slab.shut(), false) {
            slab.go_home();
        }
    }
}

/// Takes a queued slab of `class` from one of the next few heaps, starting at `donor`.
///
/// The slab may have live objects, which would then share cache lines with the adopter's. So the
/// donor's thread has to be gone, or long idle in this class.
pub fn adopt(pool: &Pool, class: Class, donor: &mut Option<&'static Record>) -> Option<HeldSlab> {
    for record in pool.heaps.round_from(*donor, 2 * SCAVENGE_HEAPS) {
        *donor = Some(record);
        let home = record.home(class);
        // A class that lives off its hot stack needs no slab, but is not idle.
        let is_unused =
            || is_idle(record, class, &pool.supply, IDLE_GROWTH) && record.hot_slots(class) == 0;
        if !home.is_empty()
            && (is_unused() || !record.is_leased())
            && let Some(slab) = home.pop()
        {
            return Some(slab);
        }
    }
    None
}

/// Takes a queued slab of `class` from any heap, as a last resort.
pub fn commandeer(heaps: &Registry, class: Class) -> Option<HeldSlab> {
    heaps.iter().find_map(|record| record.home(class).pop())
}
