//! Contenders whose handle is a box: std's, and granule's from the heap or from a ring.

use std::marker::PhantomData;
use std::ops::{DerefMut, Range};
use std::sync::Arc;

use super::per_thread;
use crate::workloads::{Demand, Object, Pool};

/// An allocator whose handles free their objects when they are dropped.
pub(super) trait Source: Send + Sized {
    type Object: Object;
    type Box: DerefMut<Target = Self::Object> + Send;
    const BULK: bool = false;

    fn open(demand: Demand) -> Vec<Self>;
    fn boxed(&mut self, object: Self::Object) -> Self::Box;

    #[inline]
    fn extend(&mut self, objects: impl Iterator<Item = Self::Object>, batch: &mut Vec<Self::Box>) {
        batch.extend(objects.map(|object| self.boxed(object)));
    }
}

/// The pool over a [`Source`].
pub(super) struct Boxes<S>(S);

impl<S: Source> Pool for Boxes<S> {
    type Object = S::Object;
    type Handle = S::Box;
    const BULK: bool = S::BULK;

    fn open(demand: Demand) -> Vec<Self> {
        S::open(demand).into_iter().map(Self).collect()
    }

    #[inline]
    fn make(&mut self, object: S::Object) -> S::Box {
        self.0.boxed(object)
    }

    #[inline]
    fn free(
        &mut self,
        mut handle: S::Box,
        last_use: impl FnOnce(&mut Self, &mut S::Object) -> u64,
    ) -> u64 {
        last_use(self, &mut handle)
    }

    #[inline]
    fn fill(&mut self, stamps: Range<u64>, batch: &mut Vec<S::Box>) {
        self.0.extend(stamps.map(Object::new), batch);
    }
}

interface!(StdBox, Boxes<Global<T>>);

pub(super) struct Global<T>(PhantomData<T>);

impl<T: Object> Source for Global<T> {
    type Object = T;
    type Box = Box<T>;

    fn open(demand: Demand) -> Vec<Self> {
        per_thread(demand, || Self(PhantomData))
    }

    #[inline]
    fn boxed(&mut self, object: T) -> Box<T> {
        Box::new(object)
    }
}

interface!(GranuleBox, Boxes<Heap<T, false>>);
interface!(NewMany, Boxes<Heap<T, true>>);

pub(super) struct Heap<T, const MANY: bool>(PhantomData<T>);

impl<T: Object, const MANY: bool> Source for Heap<T, MANY> {
    type Object = T;
    type Box = granule::Box<T>;
    const BULK: bool = MANY;

    fn open(demand: Demand) -> Vec<Self> {
        per_thread(demand, || Self(PhantomData))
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
        per_thread(demand, || Self(ring.clone()))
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
