//! A heap that is not changing gets no upkeep, and a steady load stops faulting and purging.

use std::alloc::{self, Layout};
use std::collections::VecDeque;
use std::sync::Barrier;
use std::time::{Duration, Instant};
use std::{hint, iter, thread};

use granule::Reclaimer;

use super::calls::Calls;
use super::pages::{can_count_touches, copied_beside_a_child, touched_during, use_small_pages};
use super::{request, serve_for_ms, thinned_heap};
use crate::chain::{Chain, MIB, spread_sizes};
use crate::harness::{at_most, eventually};
use crate::scenarios::process::{Resident, bare_threads, page_faults};
use crate::support::{beside_sleepers_that_did, mib, use_every_class};

cases! {
    a_burst_that_returns_every_seven_seconds,
    an_unchanging_heap_is_left_alone if can_count_touches,
    a_reclaimer_leaves_an_unchanging_heap_alone if can_count_touches,
    mostly_idle_workers,
    waves_of_short_threads,
    a_cache_beside_a_huge_scratch_table,
    large_and_huge_buffers_in_turn,
    over_aligned_huge_buffers,
    buffers_that_grow_side_by_side,
}

/// Checks that `wait` makes no system call and stays out of a heap of 2,000 slabs, once that has settled.
/// The heap has holes, and belongs to running, sleeping and exited threads.
fn check_that_the_heap_is_left_alone(wait: fn()) {
    use_small_pages();
    let _ours = thinned_heap(64, 10);
    let _orphaned = thread::spawn(|| thinned_heap(32, 70)).join().unwrap();
    let work = |_| (use_every_class(), thinned_heap(1, 10));
    beside_sleepers_that_did(32, work, || {
        // A page of each slab would be 8 MiB. The test itself touches about a hundred pages.
        let (most_copied, most_touched) = (2.0, 400.0);
        let (mut calls, mut touched, mut copied) = (Calls::default(), 0.0, 0.0);
        eventually(Duration::ZERO, || {
            let watch = || touched = touched_during(|| calls = Calls::during(wait));
            copied = copied_beside_a_child(watch);
            calls.all == 0 && copied <= most_copied && touched <= most_touched
        });
        assert_eq!(calls.all, 0, "{calls:?}");
        at_most("MiB written to", copied, most_copied);
        at_most("pages read or written", touched, most_touched);
    });
}

fn an_unchanging_heap_is_left_alone() {
    check_that_the_heap_is_left_alone(|| serve_for_ms(2000));
}

fn a_reclaimer_leaves_an_unchanging_heap_alone() {
    let _reclaimer = Reclaimer::spawn(Duration::from_millis(20));
    check_that_the_heap_is_left_alone(|| thread::sleep(Duration::from_secs(2)));
}

/// Repeats `spell` until one takes at most `most_faults` and releases at most `most_mib`. The first
/// is not judged, since nothing may have been due yet.
#[track_caller]
fn comes_to_rest(most_faults: f64, most_mib: f64, mut spell: impl FnMut()) {
    spell();
    let (mut faults, mut released) = (0.0, 0.0);
    eventually(Duration::ZERO, || {
        released = mib(Calls::during(|| faults = page_faults(&mut spell)).released);
        faults <= most_faults && released <= most_mib
    });
    at_most("page faults", faults, most_faults);
    at_most("MiB released", released, most_mib);
}

/// The second burst shows that the memory is needed again, so the third finds it there.
fn a_burst_that_returns_every_seven_seconds() {
    use_small_pages();
    let burst = || drop([64, 8192, MIB].map(|size| Chain::filled(16 * MIB, iter::repeat(size))));
    for _ in 0..2 {
        burst();
        // The period is by the clock here, since a busy machine must not stretch it past ten seconds.
        let start = Instant::now();
        while start.elapsed() < Duration::from_secs(7) {
            serve_for_ms(10);
        }
    }
    // A call may take the faults of many pages at once, so this counts what became resident.
    let resident = Resident::start();
    let _third = [64, 8192, MIB].map(|size| Chain::filled(16 * MIB, iter::repeat(size)));
    at_most("MiB of 48 that had to be faulted in again", resident.mib(), 8.0);
}

/// In a spell the workers make and drop 200 MiB, which is 50,000 pages. The pages that they need
/// for the first time grow fewer only slowly, so a few thousand faults are allowed.
fn mostly_idle_workers() {
    let worker = |seed: usize| {
        let (mut random, mut kept) = (fastrand::Rng::with_seed(seed as u64), VecDeque::new());
        let mut sizes = spread_sizes(16..=16 << 10, seed);
        loop {
            thread::sleep(Duration::from_millis(random.u64(20..60)));
            drop(Chain::filled(64 << 10, &mut sizes));
            kept.push_back(Chain::from_iter(sizes.next()));
            kept.drain(..kept.len().saturating_sub(30));
        }
    };
    // They end with the process.
    (0..64).for_each(|seed| _ = thread::spawn(move || worker(seed)));
    comes_to_rest(3000.0, 4.0, || thread::sleep(Duration::from_secs(2)));
}

/// In a spell 640 threads make and drop 160 MiB. That is 64 pages each, and a thread's stack and the
/// pages that it is the first to need take up to 8 faults.
fn waves_of_short_threads() {
    const THREADS: usize = 64;
    let all = Barrier::new(THREADS);
    let work = || {
        let _scratch = Chain::filled(256 << 10, spread_sizes(16..=16 << 10, 1));
        all.wait();
    };
    let wave = |_| {
        bare_threads::<THREADS, _, _>(work, || ());
        thread::sleep(Duration::from_millis(100));
    };
    comes_to_rest(640.0 * 16.0, 4.0, || (0..10).for_each(wave));
}

/// In a spell the cache replaces 64 MiB, or 16,000 pages, of which a tenth may fault. Ten tables are
/// made meanwhile.
fn a_cache_beside_a_huge_scratch_table() {
    let (mut random, mut sizes) = (fastrand::Rng::with_seed(1), spread_sizes(1024..=64 << 10, 1));
    let mut cache = Vec::from_iter(sizes.by_ref().take(4000).map(|size| vec![1_u8; size]));
    comes_to_rest(1600.0, 4.0, || {
        for step in 0..100 {
            sizes.by_ref().take(40).for_each(|size| cache[random.usize(..4000)] = vec![1; size]);
            if step % 10 == 0 {
                let mut table = hint::black_box(vec![0_u8; 32 * MIB]);
                table.iter_mut().step_by(4 * MIB).for_each(|byte| *byte = 1);
                hint::black_box(table);
            }
            serve_for_ms(10);
        }
    });
}

/// Each kind could make way for the other. A spell would then release 120 MiB or more.
fn large_and_huge_buffers_in_turn() {
    let round = |_| {
        drop(Chain::filled(64 * MIB, iter::repeat(MIB)));
        drop(Chain::from_iter([30 * MIB]));
        request();
    };
    comes_to_rest(400.0, 4.0, || (0..4).for_each(round));
}

/// Mapping each afresh would release 256 MiB in a spell.
fn over_aligned_huge_buffers() {
    for align in [8, 64 << 10, 2 * MIB, 16 * MIB] {
        let layout = Layout::from_size_align(16 * MIB, align).unwrap();
        // SAFETY: the size is not zero, and the buffer is written within it and then freed.
        let use_one = |_| unsafe {
            let buffer = hint::black_box(alloc::alloc(layout));
            assert!(!buffer.is_null() && buffer.addr().is_multiple_of(align));
            (0..layout.size()).step_by(4096).for_each(|at| buffer.add(at).write_volatile(1));
            alloc::dealloc(buffer, layout);
        };
        comes_to_rest(100.0, 1.0, || (0..16).for_each(use_one));
    }
}

/// A round ends with 12,800 pages live. What the buffers leave behind as they move is needed in the next.
fn buffers_that_grow_side_by_side() {
    comes_to_rest(3000.0, 8.0, || {
        let mut buffers = vec![Vec::<u8>::new(); 200];
        for _ in 0..128 {
            for buffer in &mut buffers {
                buffer.reserve_exact(2048);
                buffer.extend([1; 2048]);
            }
        }
        hint::black_box(buffers);
    });
}
