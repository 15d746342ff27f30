//! Benchmarks of granule beside other allocators.
//!
//! [`workloads`] holds each speed workload once, and [`contenders`] everything that they run
//! through. A process has one global allocator, so each allocator gets a [`worker`] binary of its
//! own, which the `compare` binary and the criterion benchmarks drive.

pub mod contenders;
pub mod record;
pub mod worker;
pub mod workloads;
