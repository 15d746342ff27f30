//! Memory straight from the kernel, for the replayer itself and for the textbook arena.

use std::alloc::{GlobalAlloc, Layout};
use std::ptr::null_mut;

/// Makes each allocation a mapping of its own, with these extra `mmap` flags.
pub struct Pages(libc::c_int);

impl Pages {
    /// Every page is resident from the start.
    pub const EAGER: Self = Self(libc::MAP_POPULATE);
    /// A page costs nothing until it is touched.
    pub const LAZY: Self = Self(libc::MAP_NORESERVE);
}

// SAFETY: mappings are disjoint and aligned to a page, and a larger alignment is refused.
unsafe impl GlobalAlloc for Pages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.align() > 4096 {
            return null_mut();
        }
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | self.0;
        // SAFETY: a new anonymous mapping disturbs no other memory.
        match unsafe { libc::mmap(null_mut(), layout.size(), access, flags, -1, 0) } {
            libc::MAP_FAILED => null_mut(),
            pages => pages.cast(),
        }
    }

    unsafe fn dealloc(&self, ptr: *mut u8, layout: Layout) {
        // SAFETY: the caller gives up a whole mapping that `alloc` made.
        unsafe { libc::munmap(ptr.cast(), layout.size()) };
    }
}
