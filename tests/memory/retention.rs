//! What stays resident and for how long, by Linux's view of the process.

use std::time::Duration;
use std::{hint, iter};

use granule::{stats, trim};

use crate::chain::{Chain, MIB, small_sizes};
use crate::harness::{at_most, eventually};
use crate::scenarios::process::{Resident, page_faults, with_data_limit};
use crate::scenarios::{load, release, threads};
use crate::support::{committed_mib, use_every_class};

cases! {
    zeroed_huge_blocks_follow_their_use,
    committed_bytes_follow_purged_pages,
    quiet_process_of_one_size_catches_up,
    thread_that_only_frees_in_random_order,
    trim_leaves_sleeping_threads_little_of_a_burst,
    waves_of_threads_do_not_ratchet,
    sparse_large_buffers_stay_untouched,
    sparse_zeroed_table_stays_untouched,
    single_burst_goes_back_soon,
    trim_makes_room_for_malloc_under_a_data_limit,
    slabs_and_a_huge_buffer_in_one_loop_stop_faulting,
    kept_huge_block_does_not_double_the_peak,
}

fn committed_bytes_follow_purged_pages() {
    let (resident, mut rng) = (Resident::start(), fastrand::Rng::with_seed(1));
    let _kept = Chain::survivors(64 * MIB, small_sizes(0), |_| rng.usize(..1000) == 0);
    trim();
    at_most("MiB left of 64", resident.mib(), 16.0);
    at_most("stats' error in MiB, purged", (committed_mib() - resident.mib()).abs(), 2.0);
    let _refill = Chain::filled(48 * MIB, small_sizes(1));
    at_most("stats' error in MiB, refilled", (committed_mib() - resident.mib()).abs(), 2.0);
}

/// The few objects come from a class that was busy a moment ago, and has slots at hand.
fn quiet_process_of_one_size_catches_up() {
    let resident = Resident::start();
    drop(Chain::filled(64 * MIB, iter::repeat(48)));
    eventually(Duration::from_millis(100), || {
        drop(Chain::from_iter([48]));
        resident.mib() <= 4.0
    });
    at_most("MiB left of 64", resident.mib(), 4.0);
}

/// In random order hardly a page is free until nearly every object is, so those go first. All the frees
/// that follow are into slabs that are queued already.
fn thread_that_only_frees_in_random_order() {
    let left = release::only_frees(|queue| {
        fastrand::Rng::with_seed(1).shuffle(queue);
        queue.len() / 100 * 99
    });
    at_most("MiB left of 128", left, 32.5);
}

/// The threads are given slabs that the burst has made resident.
fn trim_leaves_sleeping_threads_little_of_a_burst() {
    const THREADS: usize = 32;
    let burst = std::sync::Once::new();
    let work = |_| {
        burst.call_once(|| drop(Chain::filled(256 * MIB, iter::repeat(256))));
        use_every_class();
    };
    let each = threads::while_asleep::<THREADS, _>(work, |resident| {
        trim();
        resident.bytes() / 1024.0 / THREADS as f64
    });
    at_most("KiB a thread", each, 256.0);
}

fn waves_of_threads_do_not_ratchet() {
    let [first, later @ ..] = threads::waves();
    let most = later.into_iter().fold(0.0, f64::max);
    at_most(&format!("MiB gained on the first wave's {first:.1}"), most - first, 3.0);
}

fn sparse_large_buffers_stay_untouched() {
    for size in [100_000, MIB, 4 * MIB] {
        at_most(&format!("MiB for 128 of size {size}"), release::sparse(128, size), 2.0);
    }
}

fn sparse_zeroed_table_stays_untouched() {
    let resident = Resident::start();
    let mut table = hint::black_box(vec![0_u8; 256 * MIB]);
    table.iter_mut().step_by(MIB).for_each(|byte| *byte = 1);
    hint::black_box(&table);
    at_most("MiB for 256 pages", resident.mib(), 2.0);
}

/// Only what keeps being taken back is kept for longer.
fn single_burst_goes_back_soon() {
    let resident = Resident::start();
    drop([48, MIB, 16 * MIB].map(|size| Chain::filled(32 * MIB, iter::repeat(size))));
    // In short spells, so that time for which the process is not scheduled does not count.
    (0..20).for_each(|_| load::light_use_for(Duration::from_millis(100)));
    at_most("MiB left of 96 after 2 s", resident.mib(), 4.0);
}

fn trim_makes_room_for_malloc_under_a_data_limit() {
    const LIMIT: usize = 256 * MIB;
    let block = with_data_limit(LIMIT, || {
        drop(Chain::filled(LIMIT / 10 * 6, iter::repeat(256)));
        trim();
        // SAFETY: `malloc` has no preconditions.
        hint::black_box(unsafe { libc::malloc(LIMIT / 2) })
    });
    assert!(!block.is_null(), "malloc was refused: {:?}", stats());
}

fn slabs_and_a_huge_buffer_in_one_loop_stop_faulting() {
    let round = |_| {
        drop(Chain::filled(64 * MIB, iter::repeat(MIB)));
        drop(Chain::from_iter([30 * MIB]));
    };
    (0..4).for_each(round);
    at_most("page faults a round", page_faults(|| (0..8).for_each(round)) / 8.0, 100.0);
}

fn kept_huge_block_does_not_double_the_peak() {
    let resident = Resident::start();
    drop(Chain::filled(256 * MIB, iter::repeat(256)));
    drop(Chain::from_iter([9 * MIB]));
    let _block = Chain::from_iter([256 * MIB]);
    at_most("peak MiB", resident.peak_mib(), 288.0);
}

/// A zeroed block that is filled is reused. One that stops being filled goes back to lazy zeroes.
fn zeroed_huge_blocks_follow_their_use() {
    let resident = Resident::start();
    let round = |size: usize, stride| {
        let mut block = hint::black_box(vec![0_u8; size]);
        assert!(block.iter().step_by(stride).all(|&byte| byte == 0) && block[size - 1] == 0);
        block.iter_mut().step_by(stride).for_each(|byte| *byte = 1);
        block[size - 1] = 1;
        hint::black_box(block);
    };
    (0..4).for_each(|_| round(12 * MIB, 512));
    at_most("page faults", page_faults(|| (0..32).for_each(|_| round(12 * MIB, 512))), 600.0);
    (0..100).for_each(|n| round((9 + n % 7) * MIB + n, 512));
    (0..200).for_each(|_| round(12 * MIB, 4 * MIB));
    let _sparse = hint::black_box(vec![0_u8; 12 * MIB]);
    at_most("MiB", resident.mib(), 3.0);
}
