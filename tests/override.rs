//! With the `override` feature, C's allocations and the C library's own are granule's.

#![cfg(granule_override)]

use std::hint::black_box;

#[global_allocator]
static ALLOC: granule::Granule = granule::Granule::new();

const SIZE: usize = 20 << 20;

/// Checks that the block which `allocate` makes counts, until C frees it.
fn expect_counted(allocate: impl FnOnce() -> *mut libc::c_void) {
    let before = granule::class_stats().huge().bytes;
    let block = black_box(allocate());
    assert_eq!(granule::class_stats().huge().bytes, before + SIZE);
    // SAFETY: the block came from `malloc`, and is not used again.
    unsafe { libc::free(block) };
    assert_eq!(granule::class_stats().huge().bytes, before);
}

// The figures are the whole process's, so one test reads them all.
#[test]
fn the_gauges_see_c_and_its_library() {
    // SAFETY: `malloc` has no preconditions.
    expect_counted(|| unsafe { libc::malloc(SIZE) });

    let text = std::ffi::CString::new(vec![b'x'; SIZE - 1]).unwrap();
    // SAFETY: it is a C string.
    expect_counted(|| unsafe { libc::strdup(black_box(text.as_ptr())) }.cast());

    #[cfg(target_env = "gnu")]
    expect_glibcs_own_names();
}

#[cfg(target_env = "gnu")]
fn expect_glibcs_own_names() {
    unsafe extern "C" {
        safe fn __libc_memalign(align: usize, size: usize) -> *mut libc::c_void;
    }
    expect_counted(|| __libc_memalign(64, SIZE));

    let _held = black_box(vec![1_u8; SIZE]);
    // SAFETY: the call has no preconditions.
    assert!(unsafe { libc::mallinfo2() }.uordblks >= SIZE);
}
