//! The worker on the system's allocator.

granule_benches::worker!(std::alloc::System);
