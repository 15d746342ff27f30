//! The worker on snmalloc.

granule_benches::worker!(snmalloc_rs::SnMalloc);
