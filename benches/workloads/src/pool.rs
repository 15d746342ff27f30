//! What a workload needs from an allocator.

use std::iter;
use std::ops::Range;

use super::{Job, Outcome, run_typed};

/// A value that carries a stamp. It owns nothing by the time it is freed.
pub trait Object: Send + Sync + 'static {
    /// Makes one that carries `stamp`.
    fn new(stamp: u64) -> Self;
    /// Where it keeps the stamp.
    fn stamp(&mut self) -> &mut u64;
}

impl<const WORDS: usize> Object for [u64; WORDS] {
    #[inline]
    fn new(stamp: u64) -> Self {
        [stamp; WORDS]
    }

    #[inline]
    fn stamp(&mut self) -> &mut u64 {
        &mut self[0]
    }
}

/// What a run will ask of its pools, for those that cannot grow.
#[derive(Clone, Copy, Debug)]
pub struct Demand {
    /// How many pools it needs.
    pub threads: usize,
    /// The most objects from one pool that are live at once.
    pub each: usize,
    /// The most objects from all the pools that are live at once.
    pub total: usize,
    /// Whether every object is freed before its pool makes `each` more.
    pub short_lived: bool,
}

impl Demand {
    /// One pool for each thread.
    pub fn per_thread<P>(self, open: impl FnMut() -> P) -> Vec<P> {
        iter::repeat_with(open).take(self.threads).collect()
    }
}

/// One thread's access to an allocator.
///
/// The workloads keep to their [`Demand`], give each handle back to one of the pools that were
/// opened together with its maker, and drop none of those pools before the last such free.
pub trait Pool: Send + Sized {
    /// What it allocates.
    type Object: Object;
    /// An allocated object.
    type Handle: Send;

    /// Whether its point is [`fill`](Self::fill) and [`drain`](Self::drain), so that workloads
    /// which allocate one at a time are left out.
    const BULK: bool = false;
    /// Whether it overwrites live objects unless they are [`Demand::short_lived`].
    const OVERWRITES: bool = false;

    /// Opens one pool for each thread.
    fn open(demand: Demand) -> Vec<Self>;

    /// Moves `object` into a new allocation.
    fn make(&mut self, object: Self::Object) -> Self::Handle;

    /// Calls `last_use` on the object, then frees it.
    fn free(&mut self, handle: Self::Handle, last_use: impl LastUse<Self>) -> u64;

    /// Frees an object and returns its stamp.
    #[inline]
    fn read_and_free(&mut self, handle: Self::Handle) -> u64 {
        self.free(handle, |_, object| *object.stamp())
    }

    /// Makes an object for each stamp. `batch` is empty, with room for them all.
    #[inline]
    fn fill(&mut self, stamps: Range<u64>, batch: &mut Vec<Self::Handle>) {
        batch.extend(stamps.map(|stamp| self.make(Object::new(stamp))));
    }

    /// Frees the whole batch in order, and returns the wrapping sum of its stamps.
    #[inline]
    fn drain(&mut self, batch: &mut Vec<Self::Handle>) -> u64 {
        let stamps = batch.drain(..).map(|handle| self.read_and_free(handle));
        stamps.fold(0, u64::wrapping_add)
    }
}

/// What is done with an object of pool `P` just before it is freed.
pub trait LastUse<P: Pool>: FnOnce(&mut P, &mut P::Object) -> u64 {}

impl<P: Pool, F: FnOnce(&mut P, &mut P::Object) -> u64> LastUse<P> for F {}

/// A way to allocate objects of any one type.
pub trait Interface: 'static {
    /// Its pool for objects of type `T`.
    type Pool<T: Object>: Pool<Object = T> + 'static;
}

/// Declares `$name`, the interface whose pool for objects of type `T` is `$pool`.
#[macro_export]
macro_rules! interface {
    ($name:ident, $pool:ty) => {
        pub(super) struct $name;

        impl $crate::Interface for $name {
            type Pool<T: $crate::Object> = $pool;
        }
    };
}

/// A named way to allocate.
#[derive(Clone, Copy)]
pub struct Contender {
    /// Its name on a worker's command line.
    pub name: &'static str,
    /// Runs a job, unless the workload does not suit it.
    pub run: fn(&Job) -> Option<Outcome>,
}

impl Contender {
    /// The contender that runs jobs through `I`.
    pub const fn typed<I: Interface>(name: &'static str) -> Self {
        let run = run_typed::<I>;
        Self { name, run }
    }
}
