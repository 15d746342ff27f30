//! The worker on jemalloc.

granule_benches::worker!(tikv_jemallocator::Jemalloc);
