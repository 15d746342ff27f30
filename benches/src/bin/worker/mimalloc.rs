//! The worker on mimalloc.

granule_benches::worker!(mimalloc::MiMalloc);
