//! Shelves: the slabs that sampled slots lie in.
//!
//! The profiler holds a shelf from its formatting to its retirement, and never opens it. So it has no
//! flags: a free from any thread only sets its marker, and never goes to a heap's stack. A sample is alive
//! until then. Only a shelf's first group of slots is used.

use super::sample::{Sample, Seat};
use crate::class::{CLASSES, Class};
use crate::config::{GROUP, PROFILE_ROWS, PROFILE_SEARCHED_SHELVES};
use crate::pages::{Supply, Want};
use crate::reclaim::Pool;
use crate::slab::{HeldSlab, SlotGroup};
use crate::sys::bits::{low_bits, ones};
use crate::types::Limit;
use core::ptr::NonNull;

/// Every shelf, in no order. The first `len` places of each array are in use.
pub struct Shelves {
    len: usize,
    /// For each class, the place where its last search ended.
    searched: [usize; CLASSES],
    /// Each shelf's class again, where a search reads it quickly.
    classes: [u8; PROFILE_ROWS],
    slabs: [Option<HeldSlab>; PROFILE_ROWS],
    /// Each shelf's row of `samples`. A shelf keeps its row when it changes places.
    rows: [usize; PROFILE_ROWS],
    /// The place of each row: the inverse of `rows`.
    places: [usize; PROFILE_ROWS],
    /// The most that `len` has been. Only the places below it have been given a row.
    rows_used: usize,
    /// The last sample to be put in each slot.
    samples: [[Sample; GROUP]; PROFILE_ROWS],
}

fn slots(slab: &HeldSlab) -> SlotGroup {
    // SAFETY: every class has a first group, and this file uses it only while it borrows the slab.
    unsafe { slab.slots(slab.class(), 0) }
}

/// A bit for each slot that holds a sample.
fn occupied(slab: &HeldSlab) -> u64 {
    low_bits(slab.class().slots().min(GROUP)) & !slots(slab).free_bits()
}

impl Shelves {
    /// No shelves, which is all zeroes.
    pub const fn new() -> Shelves {
        Shelves {
            len: 0,
            searched: [0; _],
            classes: [0; _],
            slabs: [const { None }; _],
            rows: [0; _],
            places: [0; _],
            rows_used: 0,
            samples: [[Sample::NONE; _]; _],
        }
    }

    /// Hands out a slot for a sample, if there is room for one.
    pub fn place(
        &mut self,
        pool: &Pool,
        class: Class,
        limit: Limit,
        sample: Sample,
    ) -> Option<(NonNull<u8>, Seat)> {
        let place = self.search(class).or_else(|| self.add(pool, class, limit))?;
        self.searched[class.index()] = place;
        let slab = self.slabs[place].as_ref()?;
        let slot = ones(slots(slab).free_bits()).next()?;
        let row = self.rows[place];
        self.samples[row][slot] = sample;
        // SAFETY: we hold the slab, whose first group stays committed since only its holder purges pages,
        // and have just seen this slot free.
        unsafe { slots(slab).take(1 << slot) };
        let object = NonNull::new(core::ptr::with_exposed_provenance_mut(
            slab.addr() + slab.class().offset_of(slot),
        ))?;
        Some((object, Seat::Slot { row, slot }))
    }

    /// Looks at a few of the class's shelves for one with a free slot.
    fn search(&mut self, class: Class) -> Option<usize> {
        let searched = &mut self.searched[class.index()];
        let start = self.len.min(*searched);
        let places = (start..self.len).chain(0..start);
        let own = places.filter(|&place| usize::from(self.classes[place]) == class.index());
        for place in own.take(PROFILE_SEARCHED_SHELVES) {
            *searched = place;
            if slots(self.slabs[place].as_ref()?).free_bits() != 0 {
                return Some(place);
            }
        }
        None
    }

    /// Adds a shelf where the search ended, so that the next to fail goes on from there.
    fn add(&mut self, pool: &Pool, class: Class, limit: Limit) -> Option<usize> {
        let (last, searched) = (self.len, self.searched[class.index()].min(self.len));
        let room = self.slabs.get_mut(last)?;
        let span = pool.supply.take(Want::slab(class, limit))?;
        *room = Some(pool.supply.format(span, (class, class.slots().min(GROUP)), limit)?.0);
        self.classes[last] = class.index() as u8;
        self.len += 1;
        if last == self.rows_used {
            (self.rows[last], self.rows_used) = (last, last + 1);
        }
        self.swap(searched, last);
        Some(searched)
    }

    fn swap(&mut self, a: usize, b: usize) {
        self.classes.swap(a, b);
        self.slabs.swap(a, b);
        self.rows.swap(a, b);
        (self.places[self.rows[a]], self.places[self.rows[b]]) = (a, b);
    }

    /// Retires the empty shelves. It reads one cache line of each of the others.
    pub fn tidy(&mut self, supply: &Supply) {
        // Downwards, so that the shelf which fills a gap has been looked at already.
        for place in (0..self.len).rev() {
            let shelf = &mut self.slabs[place];
            if let Some(slab) = shelf.take_if(|slab| occupied(slab) == 0) {
                *shelf = supply.retire(slab).err();
            }
            if shelf.is_none() {
                self.len -= 1;
                self.swap(place, self.len);
            }
        }
    }

    /// The sample in one slot and its size, if it is alive.
    pub fn get(&self, row: usize, slot: usize) -> Option<(Sample, usize)> {
        let slab = self.slabs[self.places[row]].as_ref()?;
        (occupied(slab) >> slot & 1 == 1).then(|| (self.samples[row][slot], slab.class().size()))
    }

    /// Each sample that is alive, and its size.
    pub fn live(&self) -> impl Iterator<Item = (Sample, usize)> {
        let shelves = self.slabs[..self.len].iter().flatten().zip(&self.rows);
        shelves.flat_map(move |(slab, &row)| {
            ones(occupied(slab)).map(move |slot| (self.samples[row][slot], slab.class().size()))
        })
    }
}
