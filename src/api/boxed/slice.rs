//! Boxed slices, whose length is known only at run time.

use super::{Box, Memory};
use crate::global;
use crate::types::Limit;
use core::alloc::Layout;
use core::fmt;
use core::marker::PhantomData;
use core::mem::DropGuard;
use core::ptr::NonNull;

/// The [soft limit](crate::set_soft_limit) or the OS refused the memory for a boxed slice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutOfMemory;

impl fmt::Display for OutOfMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("out of memory: the soft limit or the OS refused the allocation")
    }
}

impl core::error::Error for OutOfMemory {}

impl<T> Box<[T]> {
    /// Clones `values` to the heap, unless the OS or the [soft limit](crate::set_soft_limit) refuses
    /// the memory. Whatever `T::clone` itself allocates is not refused.
    ///
    /// `Vec::try_reserve` does not obey the soft limit, so use this or [`Box::try_zeroed`] for data
    /// whose size a client chooses.
    ///
    /// ```
    /// let path = granule::Box::try_from_slice(b"/index.html")?;
    /// assert_eq!(&*path, b"/index.html");
    /// # Ok::<(), granule::OutOfMemory>(())
    /// ```
    pub fn try_from_slice(values: &[T]) -> Result<Box<[T]>, OutOfMemory>
    where
        T: Clone,
    {
        let memory = Memory::try_new(Layout::for_value(values), Limit::Obey).ok_or(OutOfMemory)?;
        // SAFETY: the memory has the layout of this many values.
        Ok(unsafe { Box::fill(memory, values.len(), values.iter().cloned()) })
    }

    /// Boxes the first `len` of `values`, and panics if there are fewer.
    pub(super) fn from_values(len: usize, values: impl Iterator<Item = T>) -> Box<[T]> {
        let memory = Memory::new(Layout::array::<T>(len).expect("the length is a slice's"));
        // SAFETY: the memory has the layout of this many values.
        unsafe { Box::fill(memory, len, values) }
    }

    /// Moves the first `len` of `values` to `memory`, and panics if there are fewer.
    ///
    /// # Safety
    /// The memory has the layout of `len` values.
    unsafe fn fill(memory: Memory, len: usize, mut values: impl Iterator<Item = T>) -> Box<[T]> {
        let first = memory.0.cast::<T>();
        // If the iterator panics, the values that have been written are dropped.
        let mut written = DropGuard::new(0, |written| {
            // SAFETY: these values are initialised, and nothing else owns them.
            unsafe { NonNull::slice_from_raw_parts(first, written).drop_in_place() }
        });
        while *written < len {
            let value = values.next().expect("the length is the iterator's");
            // SAFETY: the memory holds `len` values.
            unsafe { first.add(*written).write(value) };
            *written += 1;
        }
        DropGuard::dismiss(written);
        Box { ptr: NonNull::slice_from_raw_parts(memory.keep().cast(), len), owns: PhantomData }
    }
}

impl Box<[u8]> {
    /// Makes `len` zero bytes, unless the OS or the [soft limit](crate::set_soft_limit) refuses the
    /// memory. A length that no allocation could have is refused too.
    ///
    /// ```
    /// granule::set_soft_limit(Some(16 << 20));
    /// assert_eq!(*granule::Box::try_zeroed(1500)?, [0; 1500]);
    /// assert!(granule::Box::try_zeroed(64 << 20).is_err());
    /// # Ok::<(), granule::OutOfMemory>(())
    /// ```
    pub fn try_zeroed(len: usize) -> Result<Box<[u8]>, OutOfMemory> {
        let layout = Layout::array::<u8>(len).map_err(|_| OutOfMemory)?;
        let zeroes = match len {
            0 => NonNull::dangling(),
            _ => global::alloc_zeroed(layout, Limit::Obey).ok_or(OutOfMemory)?,
        };
        Ok(Box { ptr: NonNull::slice_from_raw_parts(zeroes, len), owns: PhantomData })
    }
}
