//! A shared library with granule inside, for the test that loads and unloads one.

#[global_allocator]
static ALLOC: granule::Granule = granule::Granule::new();

/// Adds up the numbers below `count`, by way of a box for each.
#[unsafe(no_mangle)]
pub extern "C" fn boxed_sum(count: u64) -> u64 {
    let boxes: Vec<_> = (0..count).map(Box::new).collect();
    std::hint::black_box(boxes).into_iter().map(|n| *n).sum()
}
