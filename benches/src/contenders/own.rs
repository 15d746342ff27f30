//! granule's own interfaces: boxes from the heap or from a ring, and the bulk calls.

use std::alloc::{GlobalAlloc, Layout};
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;
use std::{ptr, slice};

use granule::Granule;
use granule_workloads::{Boxes, Demand, LastUse, Object, Pool, Raw, Source, interface};

interface!(GranuleBox, Boxes<Heap<T, false>>);
interface!(NewMany, Boxes<Heap<T, true>>);

pub(super) struct Heap<T, const MANY: bool>(PhantomData<T>);

impl<T: Object, const MANY: bool> Source for Heap<T, MANY> {
    type Object = T;
    type Box = granule::Box<T>;
    const BULK: bool = MANY;

    fn open(demand: Demand) -> Vec<Self> {
        demand.per_thread(|| Self(PhantomData))
    }

    #[inline]
    fn boxed(&mut self, object: T) -> Self::Box {
        granule::Box::new(object)
    }

    #[inline]
    fn extend(&mut self, objects: impl Iterator<Item = T>, batch: &mut Vec<Self::Box>) {
        if MANY {
            batch.extend(granule::Box::new_many(objects));
        } else {
            batch.extend(objects.map(granule::Box::new));
        }
    }
}

interface!(Ring, Boxes<SharedRing<T>>);

/// One ring for all threads, with twice the room that the live objects need.
pub(super) struct SharedRing<T>(Arc<granule::Ring<T>>);

impl<T: Object> Source for SharedRing<T> {
    type Object = T;
    type Box = granule::Box<T>;

    fn open(demand: Demand) -> Vec<Self> {
        /// Room for the slots that a thread has reserved and not used yet.
        const RESERVED: usize = 1024;
        let capacity = 2 * demand.total + RESERVED * demand.threads;
        let ring = Arc::new(granule::Ring::with_capacity(capacity));
        demand.per_thread(|| Self(ring.clone()))
    }

    #[inline]
    fn boxed(&mut self, object: T) -> Self::Box {
        self.0.alloc(object)
    }
}

impl<T> Drop for SharedRing<T> {
    fn drop(&mut self) {
        let overflows = Arc::get_mut(&mut self.0).map_or(0, |ring| ring.stats().overflows);
        if overflows > 0 {
            eprintln!("warning: {overflows} objects of a ring's run came from the heap");
        }
    }
}

interface!(Bulk, BulkPool<T>);

pub(super) struct BulkPool<T>(PhantomData<T>);

#[inline]
fn pointers(batch: &mut [Raw]) -> &mut [*mut u8] {
    // SAFETY: `Raw` is a transparent wrapper of a pointer.
    unsafe { slice::from_raw_parts_mut(batch.as_mut_ptr().cast(), batch.len()) }
}

impl<T: Object> Pool for BulkPool<T> {
    type Object = T;
    type Handle = Raw;
    const BULK: bool = true;

    fn open(demand: Demand) -> Vec<Self> {
        demand.per_thread(|| Self(PhantomData))
    }

    fn make(&mut self, object: T) -> Raw {
        // SAFETY: no object is zero-sized, and the layout is `T`'s.
        unsafe { Raw::new(Granule.alloc(Layout::new::<T>()), object) }
    }

    fn free(&mut self, raw: Raw, last_use: impl LastUse<Self>) -> u64 {
        // SAFETY: it holds a `T`, and came from granule with this layout.
        unsafe {
            let read = last_use(self, &mut *raw.get());
            Granule.dealloc(raw.0, Layout::new::<T>());
            read
        }
    }

    #[inline]
    fn fill(&mut self, stamps: Range<u64>, batch: &mut Vec<Raw>) {
        batch.resize((stamps.end - stamps.start) as usize, Raw(ptr::null_mut()));
        let made = Granule.alloc_bulk(Layout::new::<T>(), pointers(batch));
        assert_eq!(made, batch.len(), "out of memory");
        for (raw, stamp) in batch.iter().zip(stamps) {
            // SAFETY: it was just allocated for a `T`.
            unsafe { raw.get::<T>().write(T::new(stamp)) };
        }
    }

    #[inline]
    fn drain(&mut self, batch: &mut Vec<Raw>) -> u64 {
        // SAFETY: each handle is the only pointer to a `T`.
        let stamps = batch.iter().map(|raw| unsafe { *T::stamp(&mut *raw.get()) });
        let sum = stamps.fold(0, u64::wrapping_add);
        // SAFETY: they came from granule with this layout, and are forgotten next.
        unsafe { Granule.dealloc_bulk(Layout::new::<T>(), pointers(batch)) };
        batch.clear();
        sum
    }
}
