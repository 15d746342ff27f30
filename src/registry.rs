//! The registry: every heap's record, in a list that only grows.
//!
//! A thread leases a record by a compare-and-swap on its flag. Taking the lease is Acquire and
//! ending it is Release, which hands over the record's private part (rule 8).

use crate::class::{CLASSES, Class};
use crate::geometry::{RECORDS_PER_SLAB, SLAB};
use crate::os::Witness;
use crate::slab::Home;
use crate::supply::Block;
use crate::sync::{self, Acquire, AtomicBool, AtomicPtr, Cell, Gauge, Relaxed, Release, Zeroed};
use core::ptr;
use crossbeam_utils::CachePadded;

/// What any thread may touch of one heap, followed by a part `P` for its lessee. Never unmapped.
#[repr(C)]
#[cfg_attr(loom, derive(Default))]
pub struct Record<P: 'static> {
    homes: [Home; CLASSES],
    leased: AtomicBool,
    /// Written only before the record is published.
    next: Cell<Option<&'static Record<P>>>,
    /// Records are numbered from zero in the order they were made.
    pub number: Gauge,
    /// Reports a lessee that died without ending its lease.
    pub witness: Witness,
    private: CachePadded<P>,
}

// SAFETY: `next` is constant once shared, the private part is reached only under the contract of
// `private`, the witness has its own contracts, and the rest is atomic.
unsafe impl<P> Sync for Record<P> {}

// SAFETY: the shared part is integers, flags and optional pointers.
#[cfg(not(loom))]
unsafe impl<P: Zeroed> Zeroed for Record<P> {}

impl<P> Record<P> {
    /// The heap's home for one class.
    #[inline(always)]
    pub fn home(&self, class: Class) -> &Home {
        &self.homes[class.index()]
    }

    /// The next record in the registry.
    pub fn next(&self) -> Option<&'static Record<P>> {
        self.next.get()
    }

    /// Whether a thread had the lease a moment ago.
    pub fn is_leased(&self) -> bool {
        self.leased.load(Relaxed)
    }

    /// The private part.
    ///
    /// # Safety
    /// The caller has the lease while it uses the result, or races with no write but atomic ones.
    #[inline(always)]
    pub unsafe fn private(&self) -> &P {
        &self.private
    }
}

/// A shared pointer to a record, or to none. Its orderings pass on the record's initialisation.
pub struct Bookmark<P: 'static>(AtomicPtr<Record<P>>);

impl<P> Default for Bookmark<P> {
    fn default() -> Self {
        Bookmark(AtomicPtr::new(ptr::null_mut()))
    }
}

impl<P> Bookmark<P> {
    /// The record.
    pub fn get(&self) -> Option<&'static Record<P>> {
        // SAFETY: the pointer is null or a `&'static Record`.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    /// Points to another.
    pub fn set(&self, record: Option<&'static Record<P>>) {
        self.0.store(raw(record), Release);
    }
}

fn raw<T>(record: Option<&T>) -> *mut T {
    record.map_or(ptr::null_mut(), |record| ptr::from_ref(record).cast_mut())
}

/// All records.
#[derive(Default)]
pub struct Registry<P: 'static> {
    first: Bookmark<P>,
    /// The record whose lease ended last: the likeliest to be free, and to have warm slabs.
    latest: Bookmark<P>,
    records: Gauge,
    /// The number of records that are leased.
    pub leases: Gauge,
}

impl<P> Registry<P> {
    /// Every record.
    pub fn iter(&self) -> impl Iterator<Item = &'static Record<P>> + use<P> {
        core::iter::successors(self.first.get(), |record| record.next())
    }

    /// Up to `count` different records, from `start` on and round to the first.
    pub fn round_from(
        &self,
        start: Option<&'static Record<P>>,
        count: usize,
    ) -> impl Iterator<Item = &'static Record<P>> + use<P> {
        let rest = core::iter::successors(start, |record| record.next());
        let before = self.iter().take_while(move |&record| raw(Some(record)) != raw(start));
        rest.chain(before).take(count)
    }

    /// Leases a free record.
    pub fn lease(&self) -> Option<&'static Record<P>> {
        (self.leases.get() < self.records.get()).then_some(())?;
        let take = |record: &&Record<P>| {
            !record.is_leased()
                && record.leased.compare_exchange(false, true, Acquire, Relaxed).is_ok()
        };
        let record = self.latest.get().into_iter().chain(self.iter()).find(take)?;
        self.leases.add(1);
        Some(record)
    }

    /// Ends a lease.
    ///
    /// # Safety
    /// The caller has the lease, and gives it up.
    pub unsafe fn end_lease(&self, record: &'static Record<P>) {
        self.leases.sub(1);
        record.leased.store(false, Release);
        self.latest.set(Some(record));
    }

    /// Turns one slab into free records, for good.
    pub fn add(&self, slab: Block)
    where
        Record<P>: Zeroed,
    {
        const STRIDE: usize = SLAB / RECORDS_PER_SLAB;
        const { assert!(size_of::<Record<P>>() <= STRIDE) };
        slab.zero(SLAB);
        let records: [&'static Record<P>; RECORDS_PER_SLAB] =
            // SAFETY: the slab is ours and zeroed, and each record has an aligned part of its own.
            core::array::from_fn(|i| unsafe { sync::settle(slab.addr + i * STRIDE) });
        let number = self.records.add(RECORDS_PER_SLAB);
        for (i, record) in records.iter().enumerate() {
            record.number.set(number + i);
            record.next.set(records.get(i + 1).copied());
        }
        loop {
            let old = self.first.get();
            records[RECORDS_PER_SLAB - 1].next.set(old);
            if self
                .first
                .0
                .compare_exchange(raw(old), raw(Some(records[0])), Release, Relaxed)
                .is_ok()
            {
                return;
            }
        }
    }
}
