//! Benchmarks of granule beside other allocators.
//!
//! [`granule_workloads`] holds each speed workload once, and [`contenders`] what they run through.
//! A process has one global allocator, so each allocator gets a [`worker`](mod@worker) binary of its
//! own, which the `compare` binary and the criterion benchmarks drive.

pub mod contenders;
pub mod record;
pub mod worker;
