//! What stays resident and for how long, by Linux's view of the process.

use std::sync::{Barrier, Mutex};
use std::time::Duration;
use std::{hint, iter};

use granule::{stats, trim};

use crate::chain::{Chain, MIB, small_sizes};
use crate::harness::{at_most, eventually};
use crate::scenarios::process::{Resident, bare_threads, page_faults, with_data_limit};
use crate::scenarios::{release, threads};
use crate::support::{committed_mib, keep_free_memory, light_use_until, use_every_class};

cases! {
    zeroed_huge_blocks_that_are_filled_stop_faulting,
    zeroed_huge_blocks_that_stop_being_filled_stop_being_resident,
    committed_bytes_follow_purged_pages,
    quiet_process_of_one_size_catches_up,
    thread_that_only_frees_in_random_order,
    trim_leaves_sleeping_threads_little_of_a_burst,
    waves_of_threads_do_not_ratchet_and_their_memory_returns,
    sparse_large_buffers_stay_untouched,
    sparse_zeroed_table_stays_untouched,
    single_burst_goes_back_soon,
    trim_makes_room_for_malloc_under_a_data_limit,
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

/// The few objects come from a class that was busy a moment ago, and so has free slots ready.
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
    // The objects that went in the last second or two, or half of them, may still have their pages.
    at_most("MiB left of 128", left, 48.0);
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

/// Each thread holds 160 KiB in 200 sizes until all of its wave do, and leaves a small object behind.
fn waves_of_threads_do_not_ratchet_and_their_memory_returns() {
    const THREADS: usize = 64;
    let (all, left_behind) = (Barrier::new(THREADS), Mutex::new(Chain::default()));
    // The C library keeps these stacks for the threads to come.
    bare_threads::<THREADS, _, _>(|| _ = all.wait(), || ());
    let resident = Resident::start();
    let thread = || {
        let _scratch = Chain::from_iter((16..=1600).step_by(8));
        all.wait();
        left_behind.lock().unwrap().extend([48]);
    };
    let [first, .., last] = [(); 30].map(|()| {
        bare_threads::<THREADS, _, _>(thread, || ());
        resident.peak_mib()
    });
    // Slabs change sizes between waves, and so more of their pages get touched. Without reuse, each
    // wave would add as much as the first.
    at_most("the last wave's peak over the first's", last / first, 4.0);
    light_use_until(|| resident.mib() <= first / 2.0);
    at_most("MiB left", resident.mib(), first / 2.0);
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

/// Memory that keeps being needed again stays for 10 s. This should go in under 2 s.
fn single_burst_goes_back_soon() {
    let resident = Resident::start();
    drop([48, MIB, 16 * MIB].map(|size| Chain::filled(32 * MIB, iter::repeat(size))));
    // Time is counted in spells of a millisecond, so a busy machine only gives it longer.
    let mut spells = 0..5000;
    light_use_until(|| resident.mib() <= 4.0 || spells.next().is_none());
    at_most("MiB left of 96", resident.mib(), 4.0);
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

fn kept_huge_block_does_not_double_the_peak() {
    keep_free_memory();
    let resident = Resident::start();
    drop(Chain::filled(256 * MIB, iter::repeat(256)));
    drop(Chain::from_iter([9 * MIB]));
    let _block = Chain::from_iter([256 * MIB]);
    // Some free slabs may be spared. All of them would make it 512.
    at_most("peak MiB", resident.peak_mib(), 320.0);
}

/// Checks that a block of zeroes is one at every `stride` bytes, and writes there.
fn use_zeroed(size: usize, stride: usize) {
    let mut block = hint::black_box(vec![0_u8; size]);
    assert!(block.iter().step_by(stride).all(|&byte| byte == 0) && block[size - 1] == 0);
    block.iter_mut().step_by(stride).for_each(|byte| *byte = 1);
    block[size - 1] = 1;
    hint::black_box(block);
}

/// One such block has 3,072 pages.
fn zeroed_huge_blocks_that_are_filled_stop_faulting() {
    let mut faults = 0.0;
    eventually(Duration::ZERO, || {
        faults = page_faults(|| (0..32).for_each(|_| use_zeroed(12 * MIB, 512)));
        faults <= 600.0
    });
    at_most("page faults for 32 blocks", faults, 600.0);
}

fn zeroed_huge_blocks_that_stop_being_filled_stop_being_resident() {
    let resident = Resident::start();
    (0..100).for_each(|n| use_zeroed((9 + n % 7) * MIB + n, 512));
    let mut with_a_sparse_one = 0.0;
    light_use_until(|| {
        use_zeroed(12 * MIB, 4 * MIB);
        let _sparse = hint::black_box(vec![0_u8; 12 * MIB]);
        with_a_sparse_one = resident.mib();
        with_a_sparse_one <= 3.0
    });
    at_most("MiB with 12 untouched", with_a_sparse_one, 3.0);
}
