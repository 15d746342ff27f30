//! The heap profiler's books: the stack of each sample, and which samples are still alive.
//!
//! All of it is in static tables, so a sample allocates nothing from the program's allocator and the
//! profiler's memory is bounded. One lock guards them. Nothing under it unwinds, allocates or waits for
//! another, and no free takes it: a sampled slot lies on a shelf, whose markers show that it was freed,
//! and a sampled block's free clears one word.
//!
//! The module `platform` walks the stack, and later names its frames. To the rest, a frame is a number.

mod blocks;
mod bucket;
mod dump;
mod forks;
mod labels;
mod lists;
mod pprof;
mod sample;
mod shelves;
mod stacks;
mod symbols;
mod tables;

cfg_select! {
    all(
        target_os = "linux",
        target_pointer_width = "64",
        any(target_arch = "x86_64", target_arch = "aarch64")
    ) => {
        #[path = "linux/mod.rs"]
        mod platform;
    }
    _ => {
        #[path = "portable.rs"]
        mod platform;
    }
}

pub use labels::{Label, set_current_label};
pub use symbols::Names;

use crate::class::Class;
use crate::config::PROFILE_DEPTH;
use crate::reclaim::Pool;
use crate::sys::os;
use crate::sys::sync::{Relaxed, hint::AtomicUsize};
use crate::types::Limit;
use core::cell::Cell;
use core::mem::DropGuard;
use core::ptr::NonNull;
use sample::{Sample, Seat};
use std::io;
use tables::{Tables, with_tables};

/// The mean bytes between samples, or zero if none are taken.
static MEAN: AtomicUsize = AtomicUsize::new(0);
/// The last such mean that was not zero.
static LAST_MEAN: AtomicUsize = AtomicUsize::new(0);
/// The round of upkeep in which the shelves were last tidied.
static TIDIED: AtomicUsize = AtomicUsize::new(0);

/// Sets the mean bytes between samples, or zero for none. The heaps have yet to follow it.
pub fn set_mean(mean: usize) {
    if mean != 0 {
        forks::watch();
        if let Ok(_pass) = forks::SAMPLES.enter() {
            platform::prepare();
        }
        // Some systems' locks allocate when they are first used.
        at_work(|| with_tables(|_| Some(())));
        LAST_MEAN.store(mean, Relaxed);
    }
    MEAN.store(mean, Relaxed);
}

/// The mean bytes between samples, or zero.
#[inline]
pub fn mean() -> usize {
    MEAN.load(Relaxed)
}

/// Whether there may ever have been a sample.
#[inline]
fn has_started() -> bool {
    LAST_MEAN.load(Relaxed) != 0
}

/// Calls `work`, unless this thread is in the profiler already: a dump allocates, and so
/// may the portable unwinder or a signal handler.
#[inline(always)]
#[allow(
    clippy::missing_const_for_thread_local,
    reason = "it is const, which clippy misses on Android"
)]
fn once_per_thread<T>(work: impl FnOnce() -> Option<T>) -> Option<T> {
    thread_local!(static IS_INSIDE: Cell<bool> = const { Cell::new(false) });
    if IS_INSIDE.try_with(|is_inside| is_inside.replace(true)) != Ok(false) {
        return None;
    }
    let _inside = DropGuard::new((), |()| _ = IS_INSIDE.try_with(|is_inside| is_inside.set(false)));
    work()
}

/// Calls `work`, which may unwind the stack and use the tables, unless the process is forking or this
/// thread is in the profiler already.
#[inline(always)]
fn at_work<T>(work: impl FnOnce() -> Option<T>) -> Option<T> {
    os::keeping_errno(
        #[inline(always)]
        || {
            let _pass = forks::SAMPLES.try_enter()?;
            once_per_thread(work)
        },
    )
}

/// Books a request for `asked` bytes, which takes up `size`, to the present stack. It has `follow` keep
/// track of the allocation.
///
/// It is inlined so that the unwinder has fewer frames to pass.
#[inline(always)]
fn sample<T>(
    (asked, size): (usize, usize),
    follow: impl FnOnce(&mut Tables, Sample) -> Option<(T, Seat)>,
) -> Option<T> {
    let mean = Some(mean()).filter(|&mean| mean != 0)?;
    at_work(
        #[inline(always)]
        || {
            let chance = -(-(asked as f64) / mean as f64).exp_m1();
            let mut frames = [0; PROFILE_DEPTH];
            let frames = platform::capture(&mut frames);
            with_tables(|tables| {
                let sample = tables.stacks.book(frames, size, chance.recip(), labels::current());
                let followed = follow(tables, sample);
                tables.unfollowed += u64::from(followed.is_none());
                let (result, seat) = followed?;
                tables.lists.assign(seat, sample.label);
                Some(result)
            })
        },
    )
}

/// Books a sample of this class and size, and returns the slot that is to hold it. `pool` is always the same.
#[inline(always)]
pub fn sample_slot(
    pool: &Pool,
    (class, size): (Class, usize),
    limit: Limit,
) -> Option<NonNull<u8>> {
    sample((size, class.size()), |tables, sample| tables.shelves.place(pool, class, limit, sample))
}

/// Books the large or huge block at `addr` as a sample, until [`forget_block`].
#[inline(always)]
pub fn sample_block(addr: usize, size: usize) {
    sample((size, size), |tables, sample| Some(((), tables.blocks.insert(addr, size, sample)?)));
}

/// Ends the sample at `addr`, if there is one. The caller still owns that block.
#[inline]
pub fn forget_block(addr: usize) {
    if has_started() {
        blocks::forget(addr);
    }
}

/// Looks for empty shelves, once in a round of upkeep.
#[inline]
pub fn tick(pool: &Pool) {
    let round = pool.rounds();
    if TIDIED.load(Relaxed) != round && TIDIED.swap(round, Relaxed) != round {
        tidy(pool);
    }
}

/// Gives back every empty shelf.
#[cold]
pub fn tidy(pool: &Pool) {
    if has_started() {
        at_work(|| {
            with_tables(|tables| tables.shelves.tidy(&pool.supply));
            Some(())
        });
    }
}

/// Calls `work`, which may [`dump`], and keeps forks away meanwhile.
pub fn without_forks<T>(work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    forks::watch();
    let _pass = forks::DUMPS.enter()?;
    work()
}

/// The profile, as gzipped pprof. The caller is inside [`without_forks`].
pub fn dump(names: Names, comments: Vec<String>) -> io::Result<Vec<u8>> {
    let dumped = once_per_thread(|| Some(dump::profile(names, LAST_MEAN.load(Relaxed), comments)));
    dumped.unwrap_or_else(|| Err(io::Error::other("this thread is in the profiler already")))
}
