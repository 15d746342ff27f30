//! `over_limit` and `excess_bytes`: when a server is told to shed load, and when to stop.

use std::sync::Barrier;
use std::time::Duration;
use std::{hint, iter, thread};

use granule::{allocated_bytes, excess_bytes, over_limit, set_soft_limit, stats, trim};

use crate::chain::{Chain, MIB};
use crate::harness::{at_most, eventually, page_size};
use crate::support::{beside_sleepers_that_did, committed_mib, keep_free_memory, mib};

cases! {
    light_threads_are_charged_for_what_they_cover if has_small_pages,
    large_blocks_are_charged_for_what_they_cover if has_small_pages,
    live_objects_count_in_full_though_untouched,
    a_spike_of_threads_does_not_raise_the_limit if has_room_for_many_threads,
    a_fragmented_process_is_not_over,
    a_fragmented_process_gets_an_exited_threads_free_slots,
    a_fragmented_process_is_over_once_its_live_data_is,
    the_excess_is_zero_unless_the_process_is_over,
    a_cache_that_evicts_the_excess_keeps_most_entries,
    it_clears_in_a_process_that_only_asks,
}

fn has_small_pages() -> bool {
    page_size() == 4096
}

fn has_room_for_many_threads() -> bool {
    has_small_pages() && usize::BITS == 64
}

/// Whether `over_limit` turns false within a second's worth of asking. A busy machine only gives it longer.
fn clears_within_a_second() -> bool {
    (0..100).any(|_| {
        thread::sleep(Duration::from_millis(10));
        !over_limit()
    })
}

/// Each thread holds one object of each of 40 sizes. Whole slabs for those would be over 2 MiB a thread.
fn light_threads_are_charged_for_what_they_cover() {
    const THREADS: usize = 64;
    let sizes = || iter::successors(Some(16), |size| Some(size + size / 5)).take(40);
    let pages_each: usize = sizes().map(|size: usize| size.div_ceil(4096) + 1).sum();
    keep_free_memory();
    set_soft_limit(Some(128 * MIB));
    // Once they all exist, each replaces its objects a few times, so that none has been idle for long.
    let all = Barrier::new(THREADS);
    let hold = |_| {
        for _ in 0..3 {
            drop(Chain::from_iter(sizes()));
            all.wait();
        }
        Chain::from_iter(sizes())
    };
    beside_sleepers_that_did(THREADS, hold, || {
        // A thread may set a few more objects aside, and need not reuse the very same slots.
        let peak = mib(stats().peak_committed_bytes);
        at_most("peak MiB committed", peak, 3.0 * mib(THREADS * pages_each * 4096));
        assert!(!over_limit() && granule::Box::try_zeroed(16 * MIB).is_ok());
    });
}

/// Each takes two slabs, which would be 32 MiB for them all.
fn large_blocks_are_charged_for_what_they_cover() {
    let before = committed_mib();
    let _blocks = Chain::from_iter([68 << 10; 256]);
    at_most("MiB committed for 17", committed_mib() - before, 21.0);
}

fn live_objects_count_in_full_though_untouched() {
    set_soft_limit(Some(24 * MIB));
    for size in [1000, 3000, 60_000, 100_000, 3 * MIB, 32 * MIB] {
        let reserve = || hint::black_box(Vec::<u8>::with_capacity(size));
        let buffers = Vec::from_iter(iter::repeat_with(reserve).take((32 * MIB).div_ceil(size)));
        assert!(stats().committed_bytes >= 32 * MIB, "size {size}: {:?}", stats());
        assert!(eventually(Duration::from_millis(1), over_limit), "size {size}");
        drop(buffers);
        trim();
    }
}

/// Makes objects as fast as it can until the process is over its limit, and returns them.
fn grow_until_over(size: usize, limit: usize) -> Chain {
    let mut objects = Chain::default();
    while !over_limit() {
        assert!(objects.bytes() < 4 * limit, "it is never over");
        objects.extend([size]);
    }
    objects
}

fn a_spike_of_threads_does_not_raise_the_limit() {
    const LIMIT: usize = 64 * MIB;
    set_soft_limit(Some(LIMIT));
    let spike = Chain::filled(LIMIT, iter::repeat(256));
    beside_sleepers_that_did(1250, |_| Chain::from_iter([48]), || ());
    drop(spike);
    trim();
    let objects = grow_until_over(4096, LIMIT);
    // It may notice a twentieth late.
    at_most("MiB committed when it is over", committed_mib(), 1.05 * mib(LIMIT));
    assert!(objects.bytes() >= LIMIT / 4 * 3, "over at {} MiB", mib(objects.bytes()));
}

/// The limit for a process with the heap that [`fragments`] leaves.
const FRAGMENTED_LIMIT: usize = 32 * MIB;

/// Leaves 8 MiB live, with an object in every page of 64 MiB, so that no purge can help.
fn fragments() -> Chain {
    let mut places = (0..8).cycle();
    Chain::survivors(64 * MIB, iter::repeat(256), |_| places.next() == Some(0))
}

/// Checks that `try_` calls get the free slots, up to half the limit, and no new memory.
fn check_that_free_slots_are_granted(mut boxes: Vec<granule::Box<[u8; 256]>>) {
    assert!(stats().committed_bytes > FRAGMENTED_LIMIT && !over_limit());
    let before = stats().committed_bytes;
    while boxes.len() < boxes.capacity() {
        let granted = granule::Box::try_new([1; 256]);
        boxes.push(granted.unwrap_or_else(|_| panic!("refused after {}", boxes.len())));
    }
    assert!(stats().committed_bytes <= before);
    // A smaller block could fit in what the runtime used as it started, but must commit nothing.
    let smaller = granule::Box::try_zeroed(MIB);
    assert!(smaller.is_err() || stats().committed_bytes <= before);
    assert!(granule::Box::try_zeroed(8 * MIB).is_err());
    assert_eq!((over_limit(), excess_bytes()), (false, 0));
}

fn a_fragmented_process_is_not_over() {
    let boxes = Vec::with_capacity(6 * MIB / 256);
    set_soft_limit(Some(FRAGMENTED_LIMIT));
    let _fragments = fragments();
    assert!(clears_within_a_second());
    check_that_free_slots_are_granted(boxes);
}

fn a_fragmented_process_gets_an_exited_threads_free_slots() {
    let boxes = Vec::with_capacity(6 * MIB / 256);
    let _fragments = thread::spawn(fragments).join().unwrap();
    set_soft_limit(Some(FRAGMENTED_LIMIT));
    check_that_free_slots_are_granted(boxes);
}

fn a_fragmented_process_is_over_once_its_live_data_is() {
    let fragments = fragments();
    set_soft_limit(Some(FRAGMENTED_LIMIT));
    assert!(clears_within_a_second());
    // These need new memory, and so cannot go unnoticed for long.
    let growth = grow_until_over(4096, FRAGMENTED_LIMIT);
    let live = mib(fragments.bytes() + growth.bytes());
    at_most("MiB live when it is over", live, 1.05 * mib(FRAGMENTED_LIMIT));
    drop(growth);
    assert!(clears_within_a_second());
    // These fill the holes, and so change no count of memory.
    let _refill = Chain::filled(FRAGMENTED_LIMIT, iter::repeat(256));
    assert!(eventually(Duration::from_millis(10), over_limit));
}

fn the_excess_is_zero_unless_the_process_is_over() {
    let _live = Chain::filled(40 * MIB, iter::repeat(1024));
    assert_eq!(excess_bytes(), 0, "with no limit");
    // The live data is over four fifths of this limit, but it all fits.
    set_soft_limit(Some(46 * MIB));
    assert_eq!((over_limit(), excess_bytes()), (false, 0));
    set_soft_limit(Some(32 * MIB));
    assert!(eventually(Duration::from_millis(10), over_limit));
    // It is what lies above three quarters of the limit.
    let expected = allocated_bytes() - 24 * MIB;
    at_most("the error in MiB", mib(excess_bytes().abs_diff(expected)), 1.0);
    set_soft_limit(None);
    assert_eq!((over_limit(), excess_bytes()), (false, 0));
}

/// Going from 110 % of the limit to 75 % leaves 68 % of the entries.
fn a_cache_that_evicts_the_excess_keeps_most_entries() {
    type Cache = Vec<Box<[u8]>>;
    type Arrange = fn(&mut Cache);
    let orders: [(&str, Arrange); 3] = [
        ("newest first", |_| ()),
        ("oldest first", |cache| cache.reverse()),
        ("at random", |cache| fastrand::Rng::with_seed(1).shuffle(cache)),
    ];
    for (size, (order, arrange)) in [512, 20 << 10].into_iter().flat_map(|s| orders.map(|o| (s, o)))
    {
        let entries = 32 * MIB / size;
        let mut cache = Cache::from_iter((0..entries).map(|_| vec![1; size].into()));
        arrange(&mut cache);
        set_soft_limit(Some(allocated_bytes() / 11 * 10));
        assert!(eventually(Duration::from_millis(10), over_limit));
        // The count of live data may be some tens of milliseconds old.
        thread::sleep(Duration::from_millis(100));
        cache.truncate(entries.saturating_sub(excess_bytes().div_ceil(size)));
        let kept = cache.len() * 100 / entries;
        assert!(kept >= 60, "size {size}, {order}: {kept} % are kept");
        assert!(clears_within_a_second(), "size {size}, {order}: {kept} % are kept");
        assert_eq!(excess_bytes(), 0);
        set_soft_limit(None);
    }
}

fn it_clears_in_a_process_that_only_asks() {
    keep_free_memory();
    set_soft_limit(Some(16 * MIB));
    for size in [48, 8192, MIB, 32 * MIB] {
        let objects = Chain::filled(32 * MIB, iter::repeat(size));
        assert!(eventually(Duration::from_millis(10), over_limit), "size {size}");
        drop(objects);
        assert!(clears_within_a_second(), "size {size}");
    }
}
