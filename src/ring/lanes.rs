//! Lanes: what a ring keeps for each heap.
//!
//! A lane belongs to the owner of the heap with its number (rule 8). Only a few lanes have a
//! *grant*, which lets them hold a run back, since the ring needs spare slots for each. A lane that
//! finds none left takes over the grant of a heap whose thread has exited, under that heap's lease.

use super::run::Run;
use super::turns::Cursor;
use crate::class::Class;
use crate::config::HEAP_NUMBERS;
use crate::heap::{Bookmark, Heap, Registry};
use crate::sys::prefetch;
use crate::sys::sync::{AtomicUsize, Cell, Relaxed, hint};
use core::hint::cold_path;
use core::ptr::NonNull;

/// One heap's part of a ring. Lane zero stands for every heap without a number, and has no grant.
#[derive(Default)]
#[repr(align(64))]
pub struct Lane {
    /// The slots that it holds back.
    left: Cell<u64>,
    base: Cell<*mut u8>,
    /// How far past each of those to prefetch. Zero saves a branch, and asks for the slot itself.
    ahead: Cell<usize>,
    /// How far round the ring it has come.
    pub cursor: Cursor,
    /// Live slots that it has passed.
    pub stragglers: hint::AtomicU64,
    /// Its allocations that found no slot.
    pub overflows: hint::AtomicU64,
    /// Its index in [`Lanes::holders`], if it has a grant.
    grant: Cell<Option<u8>>,
    /// The single slots that it has yet to take before it asks for a grant again.
    ask_in: Cell<u16>,
}

impl Lane {
    /// Hands out the lowest slot that the lane holds back. It writes nothing if there is none.
    ///
    /// # Safety
    /// `class` is the ring's. The caller has the lane's lease, or the lane has never had a grant.
    #[inline(always)]
    pub unsafe fn pop(&self, class: Class) -> Option<NonNull<u8>> {
        if self.left.get() == 0 {
            cold_path();
            return None;
        }
        let mut run = self.take_run();
        // SAFETY: the lane owned the run's slots, which are of the ring's class.
        let slot = unsafe { run.pop(class) }?;
        self.left.set(run.bits);
        prefetch::for_write(slot.addr().get(), self.ahead.get());
        Some(slot)
    }

    /// Takes all the slots that the lane holds back.
    #[inline(always)]
    pub fn take_run(&self) -> Run {
        Run { bits: self.left.replace(0), base: self.base.get() }
    }

    /// Has an empty lane hold a run back, and prefetch so many bytes past each of its slots.
    ///
    /// # Safety
    /// The run owns its slots.
    #[inline(always)]
    pub unsafe fn hold(&self, run: Run, ahead: usize) {
        self.left.set(run.bits);
        self.base.set(run.base);
        self.ahead.set(ahead);
    }
}

// SAFETY: the slots that a lane holds back are tied to no thread.
unsafe impl Send for Lane {}

/// The lanes of one ring.
pub struct Lanes {
    lanes: Box<[Lane; HEAP_NUMBERS]>,
    /// For each grant, the heap that has it.
    holders: Vec<Bookmark>,
    /// How many of them have been given out.
    granted: AtomicUsize,
}

impl Lanes {
    /// Makes lanes with up to 256 grants, unless memory runs out.
    pub fn new(grants: usize) -> Option<Lanes> {
        let (mut lanes, mut holders) = (Vec::new(), Vec::new());
        lanes.try_reserve_exact(HEAP_NUMBERS).ok()?;
        lanes.resize_with(HEAP_NUMBERS, Lane::default);
        holders.try_reserve_exact(grants).ok()?;
        holders.resize_with(grants, Bookmark::default);
        Some(Lanes { lanes: lanes.try_into().ok()?, holders, granted: AtomicUsize::new(0) })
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
    /// The caller has the lease on `heap`.
    #[inline(always)]
    pub unsafe fn has_grant(&self, heap: &Heap) -> bool {
        self.at(heap.number()).grant.get().is_some()
    }

    /// Tries to get the heap's lane a grant. Returns the run that was held back under it.
    ///
    /// # Safety
    /// The caller has the lease on `heap`. Every heap that uses these lanes is one of `heaps`.
    pub unsafe fn ask(&self, heap: &'static Heap, heaps: &Registry) -> Option<Run> {
        if heap.number() == 0 {
            return None;
        }
        let lane = self.at(heap.number());
        if let Some(left) = lane.ask_in.get().checked_sub(1) {
            lane.ask_in.set(left);
            return None;
        }
        let one_more = |granted| (granted < self.holders.len()).then_some(granted + 1);
        let fresh = self.granted.try_update(Relaxed, Relaxed, one_more).ok();
        let fresh = fresh.map(|grant| (grant as u8, Run::default()));
        let Some((grant, run)) = fresh.or_else(|| self.revoke(heaps)) else {
            // Asking may look at every numbered heap. This pause spreads that to one for each slot.
            lane.ask_in.set(HEAP_NUMBERS as u16);
            return None;
        };
        self.holders[usize::from(grant)].set(Some(heap));
        lane.grant.set(Some(grant));
        Some(run)
    }

    /// Takes the grant and the run of a heap that no thread has.
    #[cold]
    fn revoke(&self, heaps: &Registry) -> Option<(u8, Run)> {
        if self.holders.iter().filter_map(Bookmark::get).all(Heap::is_leased) {
            return None;
        }
        // The registry picks the heap, so the wrong ones stay leased until the right one comes.
        let (mut leased, mut revoked) = ([None; HEAP_NUMBERS], None);
        for entry in &mut leased {
            *entry = heaps.lease();
            let Some(heap) = entry.filter(|heap| heap.number() != 0) else { break };
            let lane = self.at(heap.number());
            if let Some(grant) = lane.grant.take() {
                revoked = Some((grant, lane.take_run()));
                break;
            }
        }
        for heap in leased.into_iter().flatten() {
            // SAFETY: we have just leased the heap, and have not entered it.
            unsafe { heaps.end_lease(heap) };
        }
        revoked
    }
}
