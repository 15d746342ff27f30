//! The worker on rusty_alloc.

granule_benches::worker!(rusty_alloc_api::RustyAlloc);
