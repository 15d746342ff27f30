//! loom models over the shipped code, with slabs of two or four slots and segments of eight slabs.
//!
//! Every model checks that no memory has two owners, that each hand-over is ordered, and that none
//! is lost. `LOOM_MAX_PREEMPTIONS` deepens the search.

mod bucket;
mod heaps;
mod pages;
mod ring;
mod semaphore;
mod slabs;
mod supply;
mod treiber;
mod visits;
mod world;
