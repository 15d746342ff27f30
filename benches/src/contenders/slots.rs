//! The preallocated memory under the classic designs.

use std::alloc::{self, Layout};
use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::ops::Deref;
use std::ptr::NonNull;

/// Room for one object, with the header that a design needs beside it.
pub(super) struct Slot<H, T> {
    pub header: H,
    pub object: UnsafeCell<MaybeUninit<T>>,
}

// SAFETY: only `Held` touches the object, and it is exclusive; the limit uses atomics where not.
unsafe impl<H: Sync, T: Send> Sync for Slot<H, T> {}

/// A fixed array of slots that starts on a cache line.
pub(super) struct Slots<H, T> {
    slots: NonNull<[Slot<H, T>]>,
    layout: Layout,
}

// SAFETY: it owns its slots and only lends them, like an `Arc<[Slot]>`.
unsafe impl<H: Send + Sync, T: Send> Send for Slots<H, T> {}
// SAFETY: a shared reference lends only `&Slot`, which is `Sync` under these bounds.
unsafe impl<H: Send + Sync, T: Send> Sync for Slots<H, T> {}

impl<H, T> Slots<H, T> {
    pub fn new(len: usize, header: impl Fn(usize) -> H) -> Self {
        let layout = Layout::array::<Slot<H, T>>(len).and_then(|layout| layout.align_to(128));
        let layout = layout.expect("the demand fits in memory");
        assert_ne!(layout.size(), 0);
        // SAFETY: the layout is not empty.
        let first = NonNull::new(unsafe { alloc::alloc(layout) }).expect("out of memory");
        let first = first.cast::<Slot<H, T>>();
        for index in 0..len {
            // SAFETY: the slot is within the allocation.
            unsafe { (&raw mut (*first.add(index).as_ptr()).header).write(header(index)) };
        }
        let slots = NonNull::slice_from_raw_parts(first, len);
        Self { slots, layout }
    }
}

impl<H, T> Deref for Slots<H, T> {
    type Target = [Slot<H, T>];

    #[inline]
    fn deref(&self) -> &Self::Target {
        // SAFETY: `new` wrote every header, and an object may be uninitialised.
        unsafe { self.slots.as_ref() }
    }
}

impl<H, T> Drop for Slots<H, T> {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it with this layout.
        unsafe { alloc::dealloc(self.slots.as_ptr().cast(), self.layout) };
    }
}

/// A slot that holds an object.
pub(super) struct Held<H, T>(pub NonNull<Slot<H, T>>);

// SAFETY: it acts as a `&H` and a `&mut T`.
unsafe impl<H: Sync, T: Send> Send for Held<H, T> {}

impl<H, T> Held<H, T> {
    /// # Safety
    /// Nothing else touches the slot's object while the result lives, and the slot outlives it.
    #[inline]
    pub unsafe fn new(slot: &Slot<H, T>, object: T) -> Self {
        // SAFETY: nothing else touches the slot's object, so the write races with nothing.
        unsafe { slot.object.get().write(MaybeUninit::new(object)) };
        Self(slot.into())
    }

    #[inline]
    pub fn slot(&self) -> &Slot<H, T> {
        // SAFETY: the slot outlives its handle.
        unsafe { self.0.as_ref() }
    }

    #[inline]
    pub fn object(&mut self) -> &mut T {
        // SAFETY: `new` wrote it, and nothing else touches it.
        unsafe { (*self.slot().object.get()).assume_init_mut() }
    }
}
