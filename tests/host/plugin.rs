//! A shared library with granule inside, for the tests that load one.

mod migration;

#[global_allocator]
static ALLOC: granule::Granule = granule::Granule::new();

/// Adds up the numbers below `count`, by way of a box for each.
#[unsafe(no_mangle)]
pub extern "C" fn boxed_sum(count: u64) -> u64 {
    let boxes: Vec<_> = (0..count).map(Box::new).collect();
    std::hint::black_box(boxes).into_iter().map(|n| *n).sum()
}

/// How many threads have a heap in this library.
#[unsafe(no_mangle)]
pub extern "C" fn heaps() -> usize {
    granule::stats().heaps
}

/// What this library has taken from the OS.
#[unsafe(no_mangle)]
pub extern "C" fn committed_bytes() -> usize {
    granule::stats().committed_bytes
}

/// Runs inside `dlopen`. If `GRANULE_TEST_ON_LOAD` holds the address of a function, it calls that
/// with [`boxed_sum`]. It does not allocate.
#[cfg(target_os = "linux")]
#[used]
// SAFETY: the loader calls each entry of this section as a C function, which this is.
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = {
    type Callback = extern "C" fn(extern "C" fn(u64) -> u64);

    extern "C" fn construct() {
        // SAFETY: no thread changes the environment during a load, and the test that sets this
        // variable gives the exposed address of a `Callback`.
        unsafe {
            let text = libc::getenv(c"GRANULE_TEST_ON_LOAD".as_ptr());
            if !text.is_null() {
                let address = std::ffi::CStr::from_ptr(text).to_str().unwrap().parse().unwrap();
                let callback = std::ptr::with_exposed_provenance::<()>(address);
                std::mem::transmute::<*const (), Callback>(callback)(boxed_sum);
            }
        }
    }
    construct
};
