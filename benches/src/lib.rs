//! Benchmarks of granule beside other allocators.
