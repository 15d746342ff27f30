//! [`Box`]: an owned value in granule's heap.

#[cfg(feature = "serde")]
mod serde;
mod slice;
mod traits;

pub use slice::OutOfMemory;

use crate::global;
use crate::types::Limit;
use core::alloc::Layout;
use core::marker::PhantomData;
use core::mem::ManuallyDrop;
use core::ops::{Deref, DerefMut};
use core::pin::Pin;
use core::ptr::NonNull;
use std::alloc::handle_alloc_error;

/// An owned value in granule's heap, whatever the global allocator is.
///
/// It works like the standard `Box`, and its calls inline without link-time optimisation. Any
/// thread may drop it. [`unsize!`](crate::unsize) turns it into a `Box<dyn Trait>`.
/// Two things only the standard `Box` can do: call a `dyn FnOnce`, and be dropped after something
/// that its value borrows.
///
/// ```
/// let message = granule::Box::new([7u8; 48]);
/// let sum = std::thread::spawn(move || message.iter().map(|&byte| byte as u32).sum::<u32>());
/// assert_eq!(sum.join().unwrap(), 336);
/// ```
///
/// It is `Send` only if `T` is, and `Sync` only if `T` is:
///
/// ```compile_fail,E0277
/// fn send(_: impl Send) {}
/// send(granule::Box::new(std::rc::Rc::new(1)));
/// ```
/// ```compile_fail,E0277
/// fn sync(_: impl Sync) {}
/// sync(granule::Box::new(std::cell::Cell::new(1)));
/// ```
pub struct Box<T: ?Sized> {
    /// A valid `T`, in memory allocated for its layout; or dangling if that has no size.
    ptr: NonNull<T>,
    owns: PhantomData<T>,
}

// SAFETY: a box is the only path to its value, and any thread may free its memory.
unsafe impl<T: ?Sized + Send> Send for Box<T> {}
// SAFETY: a shared box gives out only `&T`.
unsafe impl<T: ?Sized + Sync> Sync for Box<T> {}

/// Memory for a value, which is freed on drop, even during a panic.
struct Memory(NonNull<u8>, Layout);

impl Memory {
    #[inline(always)]
    fn try_new(layout: Layout, limit: Limit) -> Option<Memory> {
        let ptr =
            if layout.size() == 0 { layout.dangling_ptr() } else { global::alloc(layout, limit)? };
        Some(Memory(ptr, layout))
    }

    #[inline(always)]
    fn new(layout: Layout) -> Memory {
        Memory::try_new(layout, Limit::Ignore)
            .unwrap_or_else(|| out_of_memory(layout.size(), layout.align()))
    }

    /// Unlike a drop, this is sure to be inlined, and so to see a constant layout.
    #[inline(always)]
    fn free(self) {
        let layout = self.1;
        let ptr = self.keep();
        if layout.size() != 0 {
            // SAFETY: the memory was allocated with this layout, and is ours.
            unsafe { global::dealloc(ptr.as_ptr(), layout) };
        }
    }

    #[inline(always)]
    fn keep(self) -> NonNull<u8> {
        ManuallyDrop::new(self).0
    }
}

/// Aborts. Since this cannot unwind, a value on its way into a box can stay in registers.
#[cold]
extern "C" fn out_of_memory(size: usize, align: usize) -> ! {
    Layout::from_size_align(size, align)
        .map_or_else(|_| std::process::abort(), |layout| handle_alloc_error(layout))
}

impl Drop for Memory {
    fn drop(&mut self) {
        Memory(self.0, self.1).free();
    }
}

impl<T> Box<T> {
    /// Moves `value` to the heap. It ignores the soft limit, and aborts as the standard `Box` does
    /// if the OS has no memory.
    #[inline(always)]
    pub fn new(value: T) -> Box<T> {
        // SAFETY: the memory is ours, and allocated for a `T`.
        unsafe { Box::write(Memory::new(Layout::new::<T>()).keep(), value) }
    }

    /// Moves `value` to the heap, or gives it back if that needs memory which the OS or the
    /// [soft limit](crate::set_soft_limit) refuses.
    ///
    /// ```
    /// match granule::Box::try_new([0u8; 64]) {
    ///     Ok(request) => assert_eq!(request.len(), 64),
    ///     Err(_request) => println!("shedding load"),
    /// }
    /// ```
    #[inline(always)]
    pub fn try_new(value: T) -> Result<Box<T>, T> {
        match Memory::try_new(Layout::new::<T>(), Limit::Obey) {
            // SAFETY: the memory is ours, and allocated for a `T`.
            Some(memory) => Ok(unsafe { Box::write(memory.keep(), value) }),
            None => Err(value),
        }
    }

    /// Boxes each value as it is asked for.
    ///
    /// ```
    /// let boxes: Vec<_> = granule::Box::new_many(0..100u64).collect();
    /// assert_eq!(*boxes[99], 99);
    /// ```
    #[inline]
    pub fn new_many(values: impl IntoIterator<Item = T>) -> impl Iterator<Item = Box<T>> {
        values.into_iter().map(Box::new)
    }

    /// Moves `value` to the heap and pins it there.
    #[inline]
    pub fn pin(value: T) -> Pin<Box<T>> {
        Box::into_pin(Box::new(value))
    }

    /// Takes the value out, and frees the memory.
    #[inline]
    pub fn into_inner(this: Box<T>) -> T {
        let ptr = ManuallyDrop::new(this).ptr;
        // SAFETY: the value is valid, and the box that would drop it is gone.
        let value = unsafe { ptr.read() };
        Memory(ptr.cast(), Layout::new::<T>()).free();
        value
    }

    /// # Safety
    /// The caller gives up `memory`, which is allocated for a `T` or dangling for one of no size.
    #[inline(always)]
    pub(crate) unsafe fn write(memory: NonNull<u8>, value: T) -> Box<T> {
        // SAFETY: the memory is ours, and has the size and alignment of a `T`.
        unsafe { memory.cast().write(value) };
        Box { ptr: memory.cast(), owns: PhantomData }
    }
}

impl<T: ?Sized> Box<T> {
    /// Gives up the box without dropping its value. [`Box::from_raw`] undoes this.
    #[inline]
    #[must_use = "losing the pointer leaks the value"]
    pub fn into_raw(this: Box<T>) -> *mut T {
        ManuallyDrop::new(this).ptr.as_ptr()
    }

    /// Takes ownership of a value in granule's heap.
    ///
    /// # Safety
    /// `ptr` came from [`Box::into_raw`], or from [`Granule`](crate::Granule) with the value's
    /// layout. It points to a valid `T`, and nothing else owns it.
    #[inline]
    pub unsafe fn from_raw(ptr: *mut T) -> Box<T> {
        // SAFETY: a pointer to a valid value is not null.
        Box { ptr: unsafe { NonNull::new_unchecked(ptr) }, owns: PhantomData }
    }

    /// Keeps the value for the rest of the program.
    #[inline]
    pub fn leak<'a>(this: Box<T>) -> &'a mut T {
        // SAFETY: the value is valid, nothing else owns it, and it is never freed.
        unsafe { &mut *Box::into_raw(this) }
    }

    /// Pins the value where it is.
    #[inline]
    pub fn into_pin(this: Box<T>) -> Pin<Box<T>> {
        // SAFETY: a box never moves its value, and frees its memory only after dropping it.
        unsafe { Pin::new_unchecked(this) }
    }
}

impl<T: ?Sized> Drop for Box<T> {
    #[inline(always)]
    fn drop(&mut self) {
        let memory = Memory(self.ptr.cast(), Layout::for_value::<T>(self));
        // SAFETY: the value is valid, and is not used again.
        unsafe { self.ptr.drop_in_place() };
        memory.free();
    }
}

impl<T: ?Sized> Deref for Box<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: the value is valid, and borrowed with the box.
        unsafe { self.ptr.as_ref() }
    }
}

impl<T: ?Sized> DerefMut for Box<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the value is valid, and borrowed with the box.
        unsafe { self.ptr.as_mut() }
    }
}

/// Turns a `Box<T>` into a box of a trait object or a slice, as the standard `Box` does by itself.
///
/// ```
/// use granule::{Box, unsize};
///
/// let shown: Box<dyn std::fmt::Display> = unsize!(Box::new(42), dyn std::fmt::Display);
/// assert_eq!(shown.to_string(), "42");
///
/// let task = Box::into_pin(unsize!(Box::new(async { 42 }), dyn Future<Output = i32> + Send));
/// let runtime = tokio::runtime::Runtime::new().unwrap();
/// assert_eq!(runtime.block_on(runtime.spawn(task)).unwrap(), 42);
/// ```
///
/// It allows only the compiler's own coercions:
///
/// ```compile_fail,E0308
/// granule::unsize!(granule::Box::new(1u8), u64);
/// ```
#[macro_export]
macro_rules! unsize {
    ($boxed:expr, $target:ty $(,)?) => {
        match $crate::Box::into_raw($boxed) {
            ptr => {
                let ptr: *mut $target = ptr;
                // SAFETY: a coercion keeps the address, the value and its layout.
                unsafe { $crate::Box::from_raw(ptr) }
            }
        }
    };
}
