//! Reclaiming: every decision about the clock, about purging, and about the soft limit.
//!
//! No free notices that a slab or a page has become empty, so somebody has to look. That is *upkeep*, and
//! three principles govern it:
//!
//! - **Every purge asks one account**, which knows how much purged memory was soon needed again.
//! - **Work follows change.** Upkeep looks only at listed heaps, and there only at changed slabs.
//! - **There is one allowance of time.** Upkeep is small steps, in slices with a rest between them.
//!
//! Nothing here is called from inside a heap. The cursors and clocks are hints: threads that race on them
//! can only repeat or put off some work.

mod account;
mod audit;
mod census;
mod limit;
mod pool;
mod purge;
mod room;
mod survey;
mod upkeep;

pub use pool::Pool;
