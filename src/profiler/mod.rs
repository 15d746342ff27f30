//! The heap profiler's books: the stack of each sample, and which samples are still alive.
//!
//! All of it is in static tables, so a sample allocates nothing from the program's allocator and the
//! profiler's memory is bounded. One lock guards them. Nothing under it unwinds, allocates or waits for
//! another, and no free takes it: a sampled slot lies on a shelf, whose markers show that it was freed,
//! and a sampled block's free clears one word.

mod blocks;
mod bucket;
mod forks;
mod pprof;
mod shelves;
mod stacks;
mod symbols;

pub use blocks::forget_block;

use crate::class::Class;
use crate::config::{PROFILE_DEPTH, PROFILE_TIDIED_SHELVES};
use crate::pool::Pool;
use crate::sys::os;
use crate::sys::sync::{Relaxed, hint::AtomicUsize};
use crate::types::Limit;
use core::cell::Cell;
use core::ptr::NonNull;
use std::io;
use std::sync::{Mutex, PoisonError};

/// The mean bytes between samples, or zero if none are taken.
static MEAN: AtomicUsize = AtomicUsize::new(0);
/// The last such mean that was not zero.
static LAST_MEAN: AtomicUsize = AtomicUsize::new(0);
/// The round of upkeep in which the shelves were last tidied.
static TIDIED: AtomicUsize = AtomicUsize::new(0);

static TABLES: Mutex<Tables> = Mutex::new(Tables {
    stacks: stacks::Stacks::new(),
    shelves: shelves::Shelves::new(),
    blocks: blocks::Blocks::new(),
    unfollowed: 0,
});

struct Tables {
    stacks: stacks::Stacks,
    shelves: shelves::Shelves,
    blocks: blocks::Blocks,
    /// Samples for which there was no room, and which therefore never count as in use.
    unfollowed: u64,
}

/// One sampled allocation.
#[derive(Clone, Copy)]
struct Sample {
    /// The number of its stack.
    stack: u32,
    /// How many objects it stands for.
    objects: f32,
}

impl Sample {
    const NONE: Sample = Sample { stack: 0, objects: 0.0 };
}

/// Sets the mean bytes between samples, or zero for none. The heaps have yet to follow it.
pub fn set_mean(mean: usize) {
    if mean != 0 {
        forks::watch();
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

/// Calls `work`, unless this thread is in the profiler already: the unwinder and the symbolizer allocate.
#[inline(always)]
#[allow(
    clippy::missing_const_for_thread_local,
    reason = "it is const, which clippy misses on Android"
)]
fn once_per_thread<T>(work: impl FnOnce() -> Option<T>) -> Option<T> {
    thread_local!(static IS_INSIDE: Cell<bool> = const { Cell::new(false) });
    struct Inside;
    impl Drop for Inside {
        fn drop(&mut self) {
            let _ = IS_INSIDE.try_with(|is_inside| is_inside.set(false));
        }
    }

    if IS_INSIDE.try_with(|is_inside| is_inside.replace(true)) != Ok(false) {
        return None;
    }
    let _inside = Inside;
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

/// The caller has entered [`forks::SAMPLES`].
fn with_tables<T>(work: impl FnOnce(&mut Tables) -> T) -> T {
    work(&mut TABLES.lock().unwrap_or_else(PoisonError::into_inner))
}

/// Books an allocation of `size` bytes to the present stack, and has `follow` keep track of it.
///
/// It is inlined since each frame costs the unwinder more than all the rest does.
#[inline(always)]
fn sample<T>(size: usize, follow: impl FnOnce(&mut Tables, Sample) -> Option<T>) -> Option<T> {
    let mean = Some(mean()).filter(|&mean| mean != 0)?;
    at_work(
        #[inline(always)]
        || {
            let chance = -(-(size as f64) / mean as f64).exp_m1();
            let mut frames = [0; PROFILE_DEPTH];
            let frames = stacks::capture(&mut frames);
            with_tables(|tables| {
                let sample = tables.stacks.book(frames, size, chance.recip());
                let followed = follow(tables, sample);
                tables.unfollowed += u64::from(followed.is_none());
                followed
            })
        },
    )
}

/// Books a sample of this class, and returns the slot that is to hold it. `pool` is always the same.
#[inline(always)]
pub fn sample_slot(pool: &Pool, class: Class, limit: Limit) -> Option<NonNull<u8>> {
    sample(class.size(), |tables, sample| tables.shelves.place(pool, class, limit, sample))
}

/// Books the large or huge block at `addr` as a sample, until [`forget_block`].
#[inline(always)]
pub fn sample_block(addr: usize, size: usize) {
    sample(size, |tables, sample| tables.blocks.insert(addr, size, sample));
}

/// Gives back every empty shelf.
pub fn tidy(pool: &Pool) {
    tidy_some(pool, usize::MAX);
}

/// Looks for empty shelves, once in a round of upkeep.
#[inline]
pub fn tick(pool: &Pool) {
    let round = pool.upkeep.rounds.get();
    if TIDIED.load(Relaxed) != round && TIDIED.swap(round, Relaxed) != round {
        tidy_some(pool, PROFILE_TIDIED_SHELVES);
    }
}

#[cold]
fn tidy_some(pool: &Pool, most: usize) {
    if has_started() {
        at_work(|| {
            with_tables(|tables| tables.shelves.tidy(&pool.supply, most));
            Some(())
        });
    }
}

/// The profile, as gzipped pprof.
pub fn dump() -> io::Result<Vec<u8>> {
    forks::watch();
    let _pass = forks::DUMPS.enter()?;
    let dumped = once_per_thread(|| Some(snapshot().and_then(|it| pprof::encode(&it))));
    dumped.unwrap_or_else(|| Err(io::Error::other("this thread is in the profiler already")))
}

/// A copy of the books.
struct Snapshot {
    sites: Vec<stacks::Site>,
    /// The return addresses of all the sites.
    frames: Vec<usize>,
    mean: usize,
    unfollowed: u64,
}

fn snapshot() -> io::Result<Snapshot> {
    let _pass = forks::SAMPLES.enter()?;
    // The room is made outside the lock. Stacks that are new by the second look are left out.
    let (stacks, frames) = with_tables(|tables| tables.stacks.counts());
    let (mut sites, mut frames) = (vec![stacks::Site::default(); stacks], vec![0; frames]);
    let unfollowed = with_tables(|tables| {
        tables.stacks.copy_to(&mut sites, &mut frames);
        for (sample, size) in tables.shelves.live().chain(tables.blocks.live()) {
            if let Some(site) = sites.get_mut(sample.stack as usize) {
                site.in_use.add(sample, size);
            }
        }
        tables.unfollowed
    });
    Ok(Snapshot { sites, frames, mean: LAST_MEAN.load(Relaxed), unfollowed })
}
