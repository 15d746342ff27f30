//! Finding memory that its heap is not using. No free notices that a slab has become empty, so
//! somebody has to look: a heap about to grow the process, upkeep, or `trim`.

use crate::backend::supply::Supply;
use crate::class::{CLASSES, Class};
use crate::config::{IDLE_GROWTH, PATIENCE, SCAVENGE_HEAPS, SCAVENGE_SLABS, SEGMENT_SLABS};
use crate::record::registry::{Bookmark, Record, Registry};
use crate::slab::HeldSlab;
use crate::sys::sync::Gauge;
use core::ops::Range;

/// A pass over every heap's queues that retires the empty slabs, made in steps. Threads that step
/// at the same time can only make it repeat or skip some.
pub struct Pass<P: 'static> {
    /// The heap being visited; none before the first step.
    record: Bookmark<P>,
    class: Gauge,
    /// The most slabs still to see in that class, or zero on arrival. It ends a visit that would
    /// otherwise go on for as long as a busy owner keeps requeueing.
    left: Gauge,
}

impl<P> Default for Pass<P> {
    fn default() -> Self {
        Pass { record: Bookmark::default(), class: Gauge::default(), left: Gauge::default() }
    }
}

impl<P> Pass<P> {
    /// Whether the pass is under way.
    pub fn has_begun(&self) -> bool {
        self.record.get().is_some()
    }

    /// Inspects up to `budget` slabs. Returns whether the pass ended; the next step begins another.
    pub fn step(&self, heaps: &Registry<P>, supply: &Supply, mut budget: usize) -> bool {
        let mut record = self.record.get().or_else(|| heaps.iter().next());
        let (mut class, mut left) = (self.class.get(), self.left.get());
        while let Some(heap) = record.filter(|_| budget > 0) {
            if class >= CLASSES {
                (record, class, left) = (heap.next(), 0, 0);
                budget = budget.saturating_sub(SCAVENGE_SLABS / SCAVENGE_HEAPS / 2);
                continue;
            }
            let home = heap.home(Class::at(class));
            if home.is_empty() {
                left = 0;
            } else {
                home.visitors.add(1);
                if left == 0 {
                    home.gather();
                    left = home.slabs.get();
                }
                while left > 0 && budget > 0 {
                    left =
                        home.pop_gathered().map(|slab| supply.retire(slab)).map_or(0, |_| left - 1);
                    budget -= 1;
                }
                home.visitors.sub(1);
            }
            class += usize::from(left == 0);
        }
        self.record.set(record);
        self.class.set(class);
        self.left.set(left);
        record.is_none()
    }
}

/// Gives other threads' passes time to leave the queues, but not for ever, since in a forked child
/// they never do. Returns whether there were any.
pub fn wait_for_passes<P>(heaps: &Registry<P>) -> bool {
    let is_visited =
        |heap: &Record<P>| Class::all().any(|class| heap.home(class).visitors.get() > 0);
    let mut waits = 0;
    for heap in heaps.iter() {
        while waits < PATIENCE && is_visited(heap) {
            std::thread::yield_now();
            waits += 1;
        }
    }
    waits > 0
}

/// Looks for frees that went unnoticed (rule 4) in these slabs, numbered across all segments.
pub fn lap(supply: &Supply, slabs: Range<usize>) {
    let descriptor =
        |slab| Some(&supply.segment(slab / SEGMENT_SLABS)?.descriptors[slab % SEGMENT_SLABS]);
    for slab in slabs.filter_map(|slab| descriptor(slab)?.unpark()) {
        if slab.is_full() {
            slab.close();
        } else {
            supply.retire(slab.shut());
        }
    }
}

/// Takes a queued slab of `class` from one of the next few heaps, starting at `donor`.
///
/// The slab may have live objects, which would then share cache lines with the adopter's. So the
/// donor's thread has to be gone, or long idle in this class.
pub fn adopt<P>(
    heaps: &Registry<P>,
    supply: &Supply,
    class: Class,
    donor: &mut Option<&'static Record<P>>,
) -> Option<HeldSlab> {
    let growth = supply.budget.growth.get();
    heaps.round_from(*donor, 2 * SCAVENGE_HEAPS).find_map(|record| {
        *donor = Some(record);
        let home = record.home(class);
        let idle = growth.wrapping_sub(home.needed_at.get()) as isize >= IDLE_GROWTH as isize;
        (idle || !record.is_leased()).then(|| home.pop())?
    })
}

/// Takes a queued slab of `class` from any heap, as a last resort.
///
/// A pass hides a queue while it works on it. Since the alternative is to fail, this gives passes
/// time to move on; but not for ever, since in a forked child one never does.
pub fn commandeer<P>(heaps: &Registry<P>, class: Class) -> Option<HeldSlab> {
    for _ in 0..PATIENCE {
        let mut hidden = false;
        for home in heaps.iter().map(|record| record.home(class)) {
            hidden |= home.visitors.get() > 0;
            if let Some(slab) = home.pop() {
                return Some(slab);
            }
            hidden |= home.visitors.get() > 0;
        }
        if !hidden {
            break;
        }
        std::thread::yield_now();
    }
    None
}
