//! Variations on the scenarios, and other cases that need Linux's view of the process.

use std::sync::mpsc;
use std::time::Duration;
use std::{fs, hint, iter, thread};

use granule::{Reclaimer, Ring, stats, trim};

use crate::chain::{Chain, MIB, small_sizes};
use crate::harness::{at_most, eventually};
use crate::scenarios::process::{Resident, page_faults, succeeds_after_fork};
use crate::scenarios::{load, threads};
use crate::support::{keep_free_memory, light_use_until};

cases! {
    reclaimer_ends_a_silence,
    exited_owner,
    exited_owners_memory_returns_under_a_trickle,
    thread_that_only_frees,
    short_threads_that_only_free,
    first_allocation_in_the_last_destructor_pass,
    five_thousand_live_threads,
    every_small_size_in_turn,
    small_and_large_sizes_in_turn,
    large_working_set_does_not_fault_again,
    trim_returns_what_the_os_got,
    only_a_reclaimer_starts_a_thread,
    reclaimer_is_replaced_in_a_forked_child,
    mappings_stay_few,
    zeroed_memory_stays_untouched,
    ring_takes_no_page_fault,
}

/// The most for a process that makes 256 MiB again and again. Markers and rounding add up to 6 %,
/// and a segment may be left over. Memory that was not reused would add 256.
const MOST_FOR_256_MIB: f64 = 304.0;

fn reclaimer_ends_a_silence() {
    let _reclaimer = Reclaimer::spawn(Duration::from_millis(100));
    let resident = Resident::start();
    drop(Chain::filled(256 * MIB, small_sizes(0)));
    // The gauge does not allocate.
    eventually(Duration::from_millis(50), || resident.mib() <= 8.0);
    at_most("MiB left of 256", resident.mib(), 8.0);
}

fn made_by_an_exited_thread(bytes: usize) -> Chain {
    let owner = thread::spawn(move || Chain::filled(bytes, small_sizes(0)));
    owner.join().unwrap()
}

fn exited_owner() {
    let resident = Resident::start();
    drop(made_by_an_exited_thread(256 * MIB));
    let _second = Chain::filled(256 * MIB, small_sizes(1));
    at_most("peak MiB", resident.peak_mib(), MOST_FOR_256_MIB);
}

fn exited_owners_memory_returns_under_a_trickle() {
    let resident = Resident::start();
    drop(made_by_an_exited_thread(256 * MIB));
    light_use_until(|| resident.mib() <= 8.0);
    at_most("MiB left of 256", resident.mib(), 8.0);
}

fn thread_that_only_frees() {
    let resident = Resident::start();
    let (send, receive) = mpsc::sync_channel(2);
    let consumer = thread::spawn(|| receive.into_iter().for_each(drop));
    for seed in 0..512 {
        send.send(Chain::filled(MIB, small_sizes(seed))).unwrap();
    }
    drop(send);
    consumer.join().unwrap();
    at_most("peak MiB, with 4 in flight", resident.peak_mib(), 12.0);
}

fn short_threads_that_only_free() {
    let resident = Resident::start();
    for seed in 0..3000 {
        let objects = Chain::from_iter(small_sizes(seed).take(500));
        thread::spawn(|| drop(objects)).join().unwrap();
    }
    at_most("MiB leaked", resident.mib(), 2.0);
}

fn first_allocation_in_the_last_destructor_pass() {
    at_most("MiB leaked", threads::allocating_at_exit(4), 2.0);
}

fn five_thousand_live_threads() {
    // Each has a page for each of seven sizes, and a few for its heap. One whole slab is 64 KiB.
    at_most("KiB a thread", threads::light::<5000>(), 48.0);
}

fn every_small_size_in_turn() {
    // On x86-64, 56 bytes are rounded up to 64: see `docs/platforms.md`.
    let second = if cfg!(target_arch = "x86_64") { 64 } else { 56 };
    at_most("peak MiB", load::size_shift(&[64, second, 48, 40, 32, 24, 16]), MOST_FOR_256_MIB);
}

fn small_and_large_sizes_in_turn() {
    at_most("peak MiB", load::size_shift(&[48, MIB / 4, 8192, MIB, 64]), MOST_FOR_256_MIB);
}

fn large_working_set_does_not_fault_again() {
    for size in [4096, 20_000, 300_000, 2 * MIB] {
        let round = |_| drop(Chain::filled(8 * MIB, iter::repeat(size)));
        (0..10).for_each(round);
        // A process that is held up for longer than the purge delay rightly faults, so it tries again.
        let mut faults = 0.0;
        eventually(Duration::ZERO, || {
            faults = page_faults(|| (0..100).for_each(round));
            faults <= 100.0
        });
        at_most(&format!("page faults of size {size}"), faults, 100.0);
    }
}

fn trim_returns_what_the_os_got() {
    keep_free_memory();
    let resident = Resident::start();
    let _kept = Chain::filled(16 * MIB, small_sizes(0));
    drop(Chain::filled(128 * MIB, small_sizes(1)));
    let before = resident.mib();
    let released = trim() as f64 / MIB as f64;
    at_most("trim's error in MiB", (before - resident.mib() - released).abs(), 4.0);
    let committed = stats().committed_bytes as f64 / MIB as f64;
    at_most("stats' error in MiB", (committed - resident.mib()).abs(), 4.0);
    at_most("MiB, with 16 live", resident.mib(), 22.0);
}

fn only_a_reclaimer_starts_a_thread() {
    let threads = || fs::read_dir("/proc/self/task").unwrap().count();
    drop(Chain::filled(32 * MIB, small_sizes(0)));
    trim();
    assert_eq!(threads(), 1);
    let reclaimer = Reclaimer::spawn(Duration::from_secs(3600));
    assert_eq!(threads(), 2);
    drop(reclaimer);
    // The kernel lists a joined thread for a moment longer.
    let gone = |_| {
        thread::sleep(Duration::from_millis(10));
        threads() == 1
    };
    assert!((0..1000).any(gone));
}

fn reclaimer_is_replaced_in_a_forked_child() {
    // With so short a period, some forks catch the thread at work.
    let mut reclaimer = Some(Reclaimer::spawn(Duration::from_micros(20)));
    for seed in 0..100 {
        drop(Chain::filled(MIB, small_sizes(seed)));
        assert!(succeeds_after_fork(|| {
            reclaimer = None;
            let _own = Reclaimer::spawn(Duration::from_millis(1));
            drop(Chain::filled(MIB, small_sizes(seed)));
        }));
    }
}

fn mappings_stay_few() {
    let mappings = || fs::read_to_string("/proc/self/maps").unwrap().lines().count() as f64;
    let start = mappings();
    let mut pieces = Vec::from_iter((0..256).map(|n| Chain::filled(2 * MIB, small_sizes(n))));
    pieces.iter_mut().step_by(2).for_each(|piece| *piece = Chain::default());
    assert!(trim() >= 64 * MIB);
    at_most("mappings for 512 MiB full of holes", mappings() - start, 128.0);
}

fn zeroed_memory_stays_untouched() {
    let resident = Resident::start();
    // The second pass gets memory that was written, freed and purged.
    for pass in ["fresh", "purged"] {
        for size in [MIB / 8, MIB, 64 * MIB] {
            let blocks = Vec::from_iter((0..128 * MIB / size).map(|_| vec![0_u8; size]));
            hint::black_box(&blocks);
            at_most(&format!("MiB for 128 {pass} of size {size}"), resident.mib(), 8.0);
            drop(blocks);
            trim();
        }
        drop(Chain::filled(128 * MIB, iter::repeat(MIB)));
        trim();
    }
}

fn ring_takes_no_page_fault() {
    #[inline(never)]
    fn go_round(ring: &Ring<[u64; 8]>, objects: u64) {
        for n in 0..objects {
            assert_eq!(hint::black_box(ring.try_alloc([n; 8]).ok().unwrap())[7], n);
        }
    }

    // Another ring brings the code into memory.
    let warm_up = Ring::with_capacity(1);
    go_round(&warm_up, 100_000);
    let ring = Ring::with_capacity(500_000);
    trim();
    let mapped = stats().mapped_bytes;
    at_most("page faults", page_faults(|| go_round(&ring, 2_000_000)), 0.0);
    assert_eq!(stats().mapped_bytes, mapped);
    assert!(ring.stats().laps >= 2);
}
