//! Keeps the only pointers to some of `malloc`'s memory in granule's, for LeakSanitizer to find.
//! Given an argument, it also loses one for good. `.ci/asan.sh` builds and runs it.

use std::alloc::{GlobalAlloc, Layout, System};
use std::{env, hint, mem, thread};

use granule::{Granule, Ring};

fn from_malloc() -> *mut u8 {
    // SAFETY: the size is not zero.
    hint::black_box(unsafe { System.alloc(Layout::new::<[u8; 100]>()) })
}

/// Puts a pointer at the end of a block of granule's, after the block has grown to `size`.
fn keep_in_a_block(size: usize) {
    let half = Layout::from_size_align(size / 2, 8).unwrap();
    // SAFETY: no size is zero, and the last word of the grown block is aligned and in bounds.
    unsafe {
        let block = Granule.alloc(half);
        assert!(!block.is_null());
        let block = Granule.realloc(block, half, size);
        assert!(!block.is_null());
        block.add(size).cast::<*mut u8>().sub(1).write_volatile(from_malloc());
    }
}

fn main() {
    let really_leak = env::args().len() > 1;
    // The thread's stack and registers are gone by the time that the sanitizer looks.
    let work = move || {
        [48, 5000, 300_000, 20 << 20].into_iter().for_each(keep_in_a_block);
        mem::forget(hint::black_box(granule::Box::new(from_malloc())));
        let ring = Ring::with_capacity(10);
        mem::forget(hint::black_box(ring.alloc(from_malloc())));
        granule::trim();
        if really_leak {
            (0..10).for_each(|_| _ = from_malloc());
        }
    };
    thread::spawn(work).join().unwrap();
}
