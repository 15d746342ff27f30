//! The registry: every heap's record, in a list that only grows.
//!
//! A thread leases a record by a compare-and-swap on its flag. Taking the lease is Acquire and
//! ending it is Release, which hands over the record's private part (rule 8).

use crate::backend::supply::Block;
use crate::class::{CLASSES, Class};
use crate::config::{HEAP_NUMBERS, PROCESSOR_HINTS, RECORDS_PER_SLAB, SLAB};
use crate::slab::Home;
use crate::sys::os::{self, ExitWatch};
use crate::sys::sync::{
    self, Acquire, AtomicBool, AtomicPtr, AtomicU64, Cell, Gauge, Relaxed, Release, Zeroed,
};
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
    /// A number below [`HEAP_NUMBERS`] that no other record has, or zero if they had run out.
    pub number: Gauge,
    /// Reports a lessee that died without ending its lease.
    pub exit_watch: ExitWatch,
    private: CachePadded<P>,
}

// SAFETY: `next` is constant once shared, the private part is reached only under the contract of
// `private`, the exit_watch has its own contracts, and the rest is atomic.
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

/// The distance between records in a slab.
const STRIDE: usize = SLAB / RECORDS_PER_SLAB;

/// All records.
#[derive(Default)]
pub struct Registry<P: 'static> {
    first: Bookmark<P>,
    /// By processor, the record whose lease ended there last. It is likely to be free, with its
    /// slabs in that processor's cache, and its live objects in use by no other processor.
    latest: [Bookmark<P>; PROCESSOR_HINTS],
    /// Zeroed memory for records, from here to the end of its slab; or zero.
    spare: AtomicU64,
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

    fn latest(&self) -> &Bookmark<P> {
        &self.latest[os::processor() % PROCESSOR_HINTS]
    }

    /// Leases a free record: one with a number if there is any, since only those get lanes in rings.
    pub fn lease(&self) -> Option<&'static Record<P>> {
        (self.leases.get() < self.records.get()).then_some(())?;
        let take = |record: &&Record<P>| {
            !record.is_leased()
                && record.leased.compare_exchange(false, true, Acquire, Relaxed).is_ok()
        };
        let likely = self.latest().get().into_iter().chain(self.iter());
        let record =
            likely.filter(|record| record.number.get() != 0).chain(self.iter()).find(take)?;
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
        self.latest().set(Some(record));
    }

    /// Makes a record from the spare memory, if there is any, and leases it. Records are made one
    /// at a time, so that no fresh page is touched before a thread needs it.
    pub fn lease_new(&self) -> Option<&'static Record<P>>
    where
        Record<P>: Zeroed,
    {
        const { assert!(size_of::<Record<P>>() <= STRIDE) };
        let next = |spare: u64| {
            (spare != 0).then(|| {
                if (spare + STRIDE as u64).is_multiple_of(SLAB as u64) {
                    0
                } else {
                    spare + STRIDE as u64
                }
            })
        };
        let addr = self.spare.fetch_update(Acquire, Relaxed, next).ok()?;
        // SAFETY: spare memory is zeroed, and this aligned part of it is now ours for good.
        let record: &'static Record<P> = unsafe { sync::settle(addr as usize) };
        let number = 1 + self.records.add(1);
        record.number.set(if number < HEAP_NUMBERS { number } else { 0 });
        record.leased.store(true, Relaxed);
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
    pub fn stock(&self, slab: Block) -> Result<(), Block> {
        slab.zero(SLAB);
        let stocked = self.spare.compare_exchange(0, slab.addr as u64, Release, Relaxed);
        stocked.map(drop).map_err(|_| slab)
    }
}
