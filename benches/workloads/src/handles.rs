//! The two kinds of handle that most pools have: boxes and raw pointers.

use std::ops::{DerefMut, Range};

use super::{Demand, LastUse, Object, Pool};

/// An allocator whose handles free their objects when they are dropped.
pub trait Source: Send + Sized {
    /// What it allocates.
    type Object: Object;
    /// An allocated object.
    type Box: DerefMut<Target = Self::Object> + Send;
    /// See [`Pool::BULK`].
    const BULK: bool = false;

    /// Opens one for each thread.
    fn open(demand: Demand) -> Vec<Self>;

    /// Moves `object` into a new allocation.
    fn boxed(&mut self, object: Self::Object) -> Self::Box;

    /// Adds a box of each object to `batch`.
    #[inline]
    fn extend(&mut self, objects: impl Iterator<Item = Self::Object>, batch: &mut Vec<Self::Box>) {
        batch.extend(objects.map(|object| self.boxed(object)));
    }
}

/// The pool over a [`Source`].
pub struct Boxes<S>(S);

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
    fn free(&mut self, mut handle: S::Box, last_use: impl LastUse<Self>) -> u64 {
        last_use(self, &mut handle)
    }

    #[inline]
    fn fill(&mut self, stamps: Range<u64>, batch: &mut Vec<S::Box>) {
        self.0.extend(stamps.map(Object::new), batch);
    }
}

/// The only pointer to an allocation.
#[derive(Clone)]
#[repr(transparent)]
pub struct Raw(pub *mut u8);

// SAFETY: it points to an `Object`, which is `Send`, from an allocator that frees on any thread.
unsafe impl Send for Raw {}

impl Raw {
    /// Stores `object` in the result of an allocation.
    ///
    /// # Safety
    /// `ptr` is null, or a new allocation with the size and alignment of a `T`, or more.
    #[inline]
    pub unsafe fn new<T>(ptr: *mut u8, object: T) -> Self {
        assert!(!ptr.is_null(), "out of memory");
        // SAFETY: it is not null, so it has room for a `T` and no other owner.
        unsafe { ptr.cast::<T>().write(object) };
        Self(ptr)
    }

    /// The object.
    #[inline]
    pub fn get<T>(&self) -> *mut T {
        self.0.cast()
    }
}
