//! Lanes: what a ring keeps for each heap.
//!
//! A lane belongs to the lessee of the heap with its number (rule 8). Only a few lanes have a
//! *grant*, which lets them hold a run back, since the ring needs spare slots for each. A lane that
//! finds none left takes over the grant of a heap whose thread has exited, under that heap's lease.

use super::turns::Cursor;
use crate::config::{ASK_EVERY, HEAP_NUMBERS};
use crate::record::Record;
use crate::record::registry::{Bookmark, Registry};
use crate::slab::run::{Run, Runs};
use crate::sys::sync::{Cell, Relaxed, hint};

/// One heap's part of a ring. Lane zero stands for every heap without a number, and has no grant.
#[derive(Default)]
#[repr(align(64))]
pub struct Lane {
    /// The slots that it holds back.
    pub run: Runs<1>,
    /// Its place in the ring.
    pub cursor: Cursor,
    /// Live slots that it has passed.
    pub stragglers: hint::AtomicU64,
    /// Its allocations that found no slot.
    pub overflows: hint::AtomicU64,
    /// Its index in [`Lanes::holders`], if it has a grant.
    grant: Cell<Option<u8>>,
    ask_in: Cell<u16>,
}

/// The lanes of one ring.
pub struct Lanes {
    lanes: Box<[Lane; HEAP_NUMBERS]>,
    /// For each grant, the heap that has it.
    holders: Vec<Bookmark>,
    /// How many of them have been given out.
    granted: hint::AtomicUsize,
}

impl Lanes {
    /// Makes lanes with up to 256 grants, unless memory runs out.
    pub fn new(grants: usize) -> Option<Lanes> {
        let (mut lanes, mut holders) = (Vec::new(), Vec::new());
        lanes.try_reserve_exact(HEAP_NUMBERS).ok()?;
        lanes.resize_with(HEAP_NUMBERS, Lane::default);
        holders.try_reserve_exact(grants).ok()?;
        holders.resize_with(grants, Bookmark::default);
        Some(Lanes { lanes: lanes.try_into().ok()?, holders, granted: hint::AtomicUsize::new(0) })
    }

    /// The lane with this number.
    #[inline(always)]
    pub fn at(&self, number: usize) -> &Lane {
        &self.lanes[number % HEAP_NUMBERS]
    }

    /// Every lane.
    pub fn iter(&self) -> impl Iterator<Item = &Lane> {
        self.lanes.iter()
    }

    /// Whether just one lane has a grant.
    #[inline(always)]
    pub fn has_one_grant(&self) -> bool {
        self.granted.load(Relaxed) == 1
    }

    /// Whether the heap's lane has a grant.
    ///
    /// # Safety
    /// The caller has the lease on `record`.
    #[inline(always)]
    pub unsafe fn has_grant(&self, record: &Record) -> bool {
        self.at(record.number.get()).grant.get().is_some()
    }

    /// Tries to get the heap's lane a grant. Returns the run that was held back under it.
    ///
    /// # Safety
    /// The caller has the lease on `record`. Every heap that uses these lanes is one of `heaps`.
    pub unsafe fn ask(&self, record: &'static Record, heaps: &Registry) -> Option<Run> {
        if record.number.get() == 0 {
            return None;
        }
        let lane = self.at(record.number.get());
        if let Some(left) = lane.ask_in.get().checked_sub(1) {
            lane.ask_in.set(left);
            return None;
        }
        let one_more = |granted| (granted < self.holders.len()).then_some(granted + 1);
        let fresh = self.granted.fetch_update(Relaxed, Relaxed, one_more).ok();
        let fresh = fresh.map(|grant| (grant as u8, Run::default()));
        let Some((grant, run)) = fresh.or_else(|| self.revoke(heaps)) else {
            lane.ask_in.set(ASK_EVERY);
            return None;
        };
        self.holders[usize::from(grant)].set(Some(record));
        lane.grant.set(Some(grant));
        Some(run)
    }

    /// Takes the grant and the run of a heap that no thread has.
    #[cold]
    fn revoke(&self, heaps: &Registry) -> Option<(u8, Run)> {
        if self.holders.iter().filter_map(Bookmark::get).all(Record::is_leased) {
            return None;
        }
        // The registry picks the record, so the wrong ones stay leased until the right one comes.
        let (mut leased, mut revoked) = ([None; HEAP_NUMBERS], None);
        for place in &mut leased {
            *place = heaps.lease();
            let Some(record) = place.filter(|record| record.number.get() != 0) else { break };
            let lane = self.at(record.number.get());
            if let Some(grant) = lane.grant.take() {
                revoked = Some((grant, lane.run.at(0).take()));
                break;
            }
        }
        for record in leased.into_iter().flatten() {
            // SAFETY: we have just leased the record, and have not entered it.
            unsafe { heaps.end_lease(record) };
        }
        revoked
    }
}
