//! Which allocations the profiler samples.
//!
//! Points fall at random among the bytes that a thread asks for in each class, one in `mean` on average.
//! An allocation is a sample if a point falls in it. The thread's meter makes that allocation tick, so the
//! fast path knows nothing of it. The heap provides the memory first, so that the soft limit judges a
//! sample like any request. A sampled slot is then exchanged for one that the profiler can watch.

use super::thread::pool;
use crate::class::Class;
use crate::config::TICK_BYTES;
use crate::heap::{Meter, WORDS};
use crate::profiler;
use crate::slab;
use crate::sys::os;
use crate::types::Limit;
use core::alloc::Layout;
use core::ptr::NonNull;

pub use profiler::forget_block;

/// Sets the mean bytes between samples, or zero for none.
pub fn set_sampling(mean: usize) {
    profiler::set_mean(mean);
    pool().heaps.iter().for_each(|heap| heap.gate.close());
}

/// Gives back the profiler's empty slabs.
pub fn tidy() {
    profiler::tidy(pool());
}

/// Returns whether a point falls in an allocation of `size` bytes, which the word with this index has not
/// counted. Then it sets that word's level so that the next point is sure to bring a tick.
pub fn restart(meter: Meter, word: usize, size: usize) -> bool {
    let (notes, mean) = (meter.notes, profiler::mean());
    let draw = || {
        let mut random = fastrand::Rng::with_seed(notes.sample_seed.get());
        let bytes = (-(1.0 - random.f64()).ln() * mean as f64).min(2f64.powi(62)) as i64;
        notes.sample_seed.set(random.get_seed());
        bytes
    };
    let place_point = |word: usize, bytes: i64| {
        meter.set_level(word, meter.level(word).max(TICK_BYTES - bytes));
        notes.sample_at[word].set(meter.level(word) + bytes);
    };
    if notes.sample_mean.replace(mean) != mean && mean != 0 {
        let place = core::ptr::from_ref(notes).addr() as u64;
        notes.sample_seed.set(fastrand::Rng::with_seed(place).u64(..) ^ os::now_us());
        (0..WORDS).for_each(|word| place_point(word, draw()));
    }
    meter.restart(word, size);
    if mean == 0 {
        return false;
    }
    let left = notes.sample_at[word].get() - meter.level(word) - size as i64;
    place_point(word, if left < 0 { draw() } else { left });
    left < 0
}

/// Looks for the profiler's empty slabs now and then.
pub fn tick(now: u64) {
    if !pool().is_attended(now) {
        profiler::tick(pool());
    }
}

/// Takes a sample. For a slot it returns the one that is to be used instead, if the profiler has any.
///
/// # Safety
/// The caller owns the memory, which came by the layout's route, and gives it up if it gets another.
#[cold]
#[inline(never)]
pub unsafe extern "C" fn take_sample(
    memory: NonNull<u8>,
    layout: Layout,
    limit: Limit,
) -> Option<NonNull<u8>> {
    let Some(class) = Class::of(layout) else {
        profiler::sample_block(memory.addr().get(), layout.size());
        return None;
    };
    let sampled = profiler::sample_slot(pool(), (class, layout.size()), limit)?;
    // SAFETY: the slot is the caller's, and nothing else will hand it out.
    unsafe { slab::free(memory.addr().get(), class) };
    Some(sampled)
}
