//! Contenders whose handle is a raw pointer: `std::alloc`, and granule's bulk calls.

use std::alloc::{self, GlobalAlloc, Layout};
use std::hint::black_box;
use std::marker::PhantomData;
use std::ops::Range;
use std::{ptr, slice};

use fastrand::Rng;
use granule::Granule;

use super::per_thread;
use crate::workloads::{Demand, Object, Pool, SIZES};

/// The only pointer to an allocation.
#[derive(Clone)]
#[repr(transparent)]
pub(super) struct Raw(*mut u8);

// SAFETY: it points to an `Object`, which is `Send`, from an allocator that frees on any thread.
unsafe impl Send for Raw {}

impl Raw {
    /// Stores `object` in the result of an allocation.
    ///
    /// # Safety
    /// `ptr` is null, or a new allocation with room for a `T`.
    #[inline]
    pub(super) unsafe fn new<T>(ptr: *mut u8, object: T) -> Self {
        assert!(!ptr.is_null(), "out of memory");
        // SAFETY: the caller's promise.
        unsafe { ptr.cast::<T>().write(object) };
        Self(ptr)
    }

    #[inline]
    pub(super) fn get<T>(&self) -> *mut T {
        self.0.cast()
    }
}

/// The global allocator, with a random size for each object.
pub(super) struct Mixed {
    rng: Rng,
    /// Hidden from the compiler, which would otherwise know that every size is small.
    smallest: usize,
}

impl Pool for Mixed {
    type Object = [u64; 1];
    type Handle = (Raw, usize);

    fn open(demand: Demand) -> Vec<Self> {
        let mut seeds = Rng::with_seed(SIZES.len() as u64);
        per_thread(demand, || Self { rng: seeds.fork(), smallest: black_box(16) })
    }

    #[inline]
    fn make(&mut self, object: [u64; 1]) -> Self::Handle {
        let steps = (u64::from(self.rng.u32(..)) * SIZES.len() as u64) >> 32;
        let size = self.smallest + 8 * steps as usize;
        // SAFETY: the size is a multiple of 8 from 16 to 64, so both words are in the allocation.
        unsafe {
            let layout = Layout::from_size_align_unchecked(size, 8);
            let raw = Raw::new(alloc::alloc(layout), object);
            raw.0.add(size - 8).cast::<[u64; 1]>().write(object);
            (raw, size)
        }
    }

    #[inline]
    fn free(
        &mut self,
        (raw, size): Self::Handle,
        last_use: impl FnOnce(&mut Self, &mut [u64; 1]) -> u64,
    ) -> u64 {
        // SAFETY: `make` allocated it with this layout, and wrote its first word.
        unsafe {
            let read = last_use(self, &mut *raw.get());
            alloc::dealloc(raw.0, Layout::from_size_align_unchecked(size, 8));
            read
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
        per_thread(demand, || Self(PhantomData))
    }

    fn make(&mut self, object: T) -> Raw {
        // SAFETY: no object is zero-sized, and the layout is `T`'s.
        unsafe { Raw::new(Granule.alloc(Layout::new::<T>()), object) }
    }

    fn free(&mut self, raw: Raw, last_use: impl FnOnce(&mut Self, &mut T) -> u64) -> u64 {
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
