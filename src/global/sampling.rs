//! Which allocations the profiler samples.
//!
//! Points fall at random among the bytes that a thread asks for, one in `mean` on average, and an
//! allocation is a sample if a point falls in it. The thread's meter makes that allocation tick, so the
//! fast path knows nothing of it. The heap provides the memory first, so that the soft limit judges a
//! sample like any request. A sampled slot is then exchanged for one that the profiler can watch.

use super::thread::pool;
use crate::class::Class;
use crate::heap::{Meter, NextSample};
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

/// Whether a point has fallen in the `size` bytes that the meter has just counted. If so, or if the mean
/// has changed, this draws the next point.
pub fn is_sample(meter: &Meter, size: usize) -> bool {
    let (mut next, total) = (meter.next_sample.get(), meter.total());
    let draw = |from: u64, next: &mut NextSample| {
        let mut random = fastrand::Rng::with_seed(next.seed);
        next.at = from.saturating_add((-(1.0 - random.f64()).ln() * next.mean as f64) as u64);
        next.seed = random.get_seed();
    };
    if next.mean != profiler::mean() {
        let place = core::ptr::from_ref(meter).addr() as u64;
        (next.mean, next.seed) = (profiler::mean(), fastrand::Rng::with_seed(place).u64(..));
        next.seed ^= os::now_us();
        draw(total - size as u64, &mut next);
    }
    let is_sample = next.mean != 0 && total > next.at;
    if is_sample {
        draw(total, &mut next);
    }
    meter.next_sample.set(next);
    is_sample
}

/// Has the meter tick again by the next point, and looks for the profiler's empty slabs now and then.
pub fn tick(meter: &Meter) {
    let next = meter.next_sample.get();
    if next.mean != 0 {
        meter.tick_within(next.at.saturating_sub(meter.total()).try_into().unwrap_or(usize::MAX));
    }
    if !pool().is_attended(os::now_ms()) {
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
