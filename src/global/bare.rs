//! Bare blocks: those that are freed by their address alone, as C's are.
//!
//! Each has a layout that can be found again, and with that takes the same routes as any other block.
//!
//! | Block | Its layout                            | Found                                   |
//! |-------|---------------------------------------|-----------------------------------------|
//! | slot  | the whole slot, at [`MALLOC_ALIGN`]   | from the class in its segment's header  |
//! | large | as asked for                          | in its first descriptor                 |
//! | huge  | as asked for                          | in its mapping, before the block        |
//!
//! Only this file writes those notes, so a block that was made by layout cannot be freed here.

use super::{checked, fast, free, resize};
use crate::class::{Class, Route};
use crate::config::{MALLOC_ALIGN, MEDIUM_MAX};
use crate::pages::{Mapping, atlas};
use crate::slab::{Descriptor, Header};
use crate::sys::sync::Relaxed;
use crate::types::Limit;
use core::alloc::Layout;
use core::hint::cold_path;
use core::ptr::NonNull;

/// A request that can be made of the allocator: not empty, and aligned for any C type.
#[derive(Clone, Copy)]
pub struct Request(Layout);

impl Request {
    /// Any request, unless it is too large or `align` is no power of two. No bytes count as one.
    #[inline(always)]
    pub fn new(size: usize, align: usize) -> Option<Request> {
        let layout = Layout::from_size_align(size.max(1), align).ok()?;
        let layout = layout.align_to(MALLOC_ALIGN).ok()?;
        // Only the checks tell one layout of a class from another.
        Some(Request(Class::of(layout).filter(|_| checked::WATCHING).map_or(layout, whole_slot)))
    }

    /// A request of the usual alignment, if one comparison shows that it is for a slot.
    #[inline(always)]
    pub fn for_slot(size: usize) -> Option<Request> {
        if size.wrapping_sub(1) >= MEDIUM_MAX {
            cold_path();
            return None;
        }
        Request::new(size, MALLOC_ALIGN)
    }

    /// Allocates.
    #[inline(always)]
    pub fn alloc(self, limit: Limit) -> Option<NonNull<u8>> {
        // SAFETY: the block has just been made for this request.
        fast::alloc(self.0, limit).inspect(|&block| unsafe { self.note(block) })
    }

    /// Allocates zeroes.
    #[inline(always)]
    pub fn alloc_zeroed(self) -> Option<NonNull<u8>> {
        // SAFETY: the block has just been made for this request.
        fast::alloc_zeroed(self.0, Limit::Ignore).inspect(|&block| unsafe { self.note(block) })
    }

    /// Moves a block's contents into one for this request. On failure the old one is intact.
    ///
    /// # Safety
    /// The caller owns the bare block, and gives it up on success.
    #[inline(always)]
    pub unsafe fn realloc(self, block: NonNull<u8>) -> Option<NonNull<u8>> {
        // SAFETY: the block is the caller's and has that layout. The result is one for this request.
        unsafe {
            let old = layout_of(block.addr().get());
            resize::realloc(block.as_ptr(), old, self.0).inspect(|&block| self.note(block))
        }
    }

    /// Frees a block without looking its layout up.
    ///
    /// # Safety
    /// The caller gives up the block, which was made for an equal request.
    #[inline(always)]
    pub unsafe fn dealloc(self, block: NonNull<u8>) {
        // SAFETY: the block is the caller's, and equal requests have equal layouts.
        unsafe { fast::dealloc(block.as_ptr(), self.0) }
    }

    /// Leaves the layout where [`layout_of`] will look.
    ///
    /// # Safety
    /// The caller owns the block, which was made for this request.
    #[inline(always)]
    unsafe fn note(self, block: NonNull<u8>) {
        let addr = block.addr().get();
        // SAFETY: a large block lies in a segment, and a huge one's note is its owner's to write.
        unsafe {
            match Route::of(self.0) {
                Route::Slot(_) => {}
                Route::Large => {
                    Descriptor::of(addr).block.store(checked::pack_large(addr, self.0), Relaxed)
                }
                Route::Huge => Mapping::note_of(addr).write(self.0),
            }
        }
    }
}

#[inline(always)]
fn whole_slot(class: Class) -> Layout {
    // SAFETY: the alignment is a power of two, and no class is larger than a slab.
    unsafe { Layout::from_size_align_unchecked(class.size(), MALLOC_ALIGN) }
}

/// The layout of a block. In checked mode a bad address aborts, here or where the layout is checked.
///
/// # Safety
/// The caller owns the bare block at `addr`.
#[inline(always)]
unsafe fn layout_of(addr: usize) -> Layout {
    // SAFETY: the atlas says which kind of block it is, and each kind has its note.
    unsafe {
        if let Some(class) = class_of(addr) {
            return whole_slot(class);
        }
        cold_path();
        if atlas::has(addr) {
            return checked::unpack_large(Descriptor::of(addr).block.load(Relaxed));
        }
        checked::expect_huge(addr);
        Mapping::note_of(addr).read()
    }
}

/// The class of a block, if it is a slot. Null is none.
///
/// # Safety
/// The caller owns the bare block at `addr`, unless that is zero.
#[inline(always)]
unsafe fn class_of(addr: usize) -> Option<Class> {
    // SAFETY: the atlas says that the address lies in a segment. A live block keeps the classes of the slabs
    // that it lies in from changing.
    if atlas::has(addr) { unsafe { Header::class_at(addr) } } else { None }
}

/// The bytes of a block that may be used.
///
/// # Safety
/// The caller owns the bare block.
#[inline]
pub unsafe fn usable_size(block: NonNull<u8>) -> usize {
    // SAFETY: the block is the caller's.
    let layout = unsafe { layout_of(block.addr().get()) };
    checked::expect_live(block.addr().get(), layout);
    layout.size()
}

/// Frees a block, or does nothing with null.
///
/// # Safety
/// The caller gives up the bare block.
#[inline(always)]
pub unsafe fn free(block: *mut u8) {
    let addr = block.addr();
    // SAFETY: the block is the caller's. If it lies in a slab with a class, it is a slot of that.
    unsafe {
        if checked::WATCHING || !class_of(addr).is_some_and(|class| fast::try_free(addr, class)) {
            cold_path();
            free_slowly(addr);
        }
    }
}

/// # Safety
/// As for [`free`].
#[inline(never)]
unsafe extern "C" fn free_slowly(addr: usize) {
    // SAFETY: the block is the caller's, and is a slot of that class or else has that layout.
    unsafe {
        if let Some(class) = class_of(addr) {
            checked::freeing(addr, whole_slot(class));
            free::slot(addr, class);
        } else if addr != 0 {
            fast::dealloc(core::ptr::with_exposed_provenance_mut(addr), layout_of(addr));
        }
    }
}
