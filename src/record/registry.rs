//! The registry: every record, in a list that only grows.

use super::Record;
use crate::backend::supply::Block;
use crate::config::{HEAP_NUMBERS, PROCESSOR_HINTS, RECORDS_PER_SLAB, SLAB};
use crate::sys::os;
use crate::sys::sync::{self, Acquire, AtomicPtr, AtomicU64, Gauge, Relaxed, Release};
use core::ptr;

/// A shared pointer to a record, or to none. Its orderings pass on the record's initialisation.
#[derive(Default)]
pub struct Bookmark(AtomicPtr<Record>);

impl Bookmark {
    /// The record.
    pub fn get(&self) -> Option<&'static Record> {
        // SAFETY: the pointer is null or a `&'static Record`.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    /// Points to another.
    pub fn set(&self, record: Option<&'static Record>) {
        self.0.store(raw(record), Release);
    }
}

fn raw(record: Option<&Record>) -> *mut Record {
    record.map_or(ptr::null_mut(), |record| ptr::from_ref(record).cast_mut())
}

/// The distance between records in a slab.
const STRIDE: usize = SLAB / RECORDS_PER_SLAB;
const _: () = assert!(size_of::<Record>() <= STRIDE);

/// All records.
#[derive(Default)]
pub struct Registry {
    first: Bookmark,
    /// By processor, the record whose lease ended there last. It is likely to be free, with its
    /// slabs in that processor's cache, and its live objects in use by no other processor.
    latest: [Bookmark; PROCESSOR_HINTS],
    /// Zeroed memory for records, from here to the end of its slab; or zero.
    spare: AtomicU64,
    records: Gauge,
    /// The number of records that are leased.
    pub leases: Gauge,
    /// How many more leases have ended than begun, in this round of upkeep.
    pub exits: Gauge,
}

impl Registry {
    /// Every record.
    pub fn iter(&self) -> impl Iterator<Item = &'static Record> + use<> {
        core::iter::successors(self.first.get(), |record| record.next())
    }

    /// Up to `count` different records, from `start` on and round to the first.
    pub fn round_from(
        &self,
        start: Option<&'static Record>,
        count: usize,
    ) -> impl Iterator<Item = &'static Record> + use<> {
        let rest = core::iter::successors(start, |record| record.next());
        let before = self.iter().take_while(move |&record| raw(Some(record)) != raw(start));
        rest.chain(before).take(count)
    }

    fn latest(&self) -> &Bookmark {
        &self.latest[os::processor() % PROCESSOR_HINTS]
    }

    /// Leases a free record: one with a number if there is any, since only those get lanes in rings.
    pub fn lease(&self) -> Option<&'static Record> {
        if self.leases.get() >= self.records.get() {
            return None;
        }
        let likely = self.latest().get().into_iter().chain(self.iter());
        let numbered = likely.filter(|record| record.number.get() != 0);
        let record = numbered.chain(self.iter()).find(|record| record.try_lease())?;
        self.leases.add(1);
        self.exits.take(1);
        Some(record)
    }

    /// Ends a lease.
    ///
    /// # Safety
    /// The caller has the lease and gives it up. It has not entered the record, or has left it.
    pub unsafe fn end_lease(&self, record: &'static Record) {
        self.leases.sub(1);
        self.exits.add(1);
        // SAFETY: the caller's lease is ours to end.
        unsafe { record.end_lease() };
        self.latest().set(Some(record));
    }

    /// Makes a record from the spare memory, if there is any, and leases it. Records are made one
    /// at a time, so that no fresh page is touched before a thread needs it.
    pub fn lease_new(&self) -> Option<&'static Record> {
        let next = |spare: u64| match spare + STRIDE as u64 {
            _ if spare == 0 => None,
            end if end.is_multiple_of(SLAB as u64) => Some(0),
            next => Some(next),
        };
        let addr = self.spare.fetch_update(Acquire, Relaxed, next).ok()?;
        // SAFETY: spare memory is zeroed, and this aligned part of it is now ours for good.
        let record: &'static Record = unsafe { sync::settle(addr as usize) };
        let number = 1 + self.records.add(1);
        if number == 1 {
            os::prepare_heavy_fence();
        }
        record.number.set(if number < HEAP_NUMBERS { number } else { 0 });
        record.try_lease();
        self.leases.add(1);
        loop {
            let old = self.first.get();
            record.next.set(old);
            if self.first.0.compare_exchange(raw(old), raw(Some(record)), Release, Relaxed).is_ok()
            {
                return Some(record);
            }
        }
    }

    /// Makes one slab the spare memory for good, or gives it back if there is some already.
    ///
    /// # Safety
    /// The caller gives up the block, which is one whole slab.
    pub unsafe fn stock(&self, slab: Block) -> Result<(), Block> {
        // Most of a record is never touched, and would stay resident if it were zeroed by hand.
        // SAFETY: the slab is ours, and is purged only where that leaves it usable.
        unsafe {
            let (addr, is_dirty) = (slab.addr, !slab.is_zero());
            if is_dirty && !(!os::NEEDS_COMMIT && os::purge_zeroes() && os::purge(addr, SLAB)) {
                slab.zero(addr..addr + SLAB);
            }
        }
        let stocked = self.spare.compare_exchange(0, slab.addr as u64, Release, Relaxed);
        stocked.map(drop).map_err(|_| slab)
    }
}
