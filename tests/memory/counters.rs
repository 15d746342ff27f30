//! What `stats`, `class_stats` and `trim` report.

use std::alloc::Layout;
use std::time::Duration;
use std::{hint, iter, mem, ptr, thread};

use granule::{Granule, Reclaimer, stats, trim};

use crate::chain::{Chain, MIB};
use crate::harness::{at_most, eventually};
use crate::support::{
    beside_a_sleeper, committed_mib, keep_free_memory, light_use_until_committed, mib,
};

cases! {
    stats_and_trim_cover_every_size,
    gauges_follow_every_size,
    the_purge_delay_can_be_set,
    freed_memory_is_purgeable,
    reclaimer_purges_in_silence,
    class_stats_count_slots,
    random_replacement_loses_no_slot,
    #[cfg(target_pointer_width = "64")]
    an_absurd_request_purges_nothing,
    objects_of_no_size_take_no_memory,
    #[cfg(target_os = "linux")]
    a_threads_counter_starts_at_zero,
}

/// A size for each of the small, medium, large and huge paths, and the borders between them.
const SIZES: [usize; 7] = [48, 1000, 20_000, 40_000, 300_000, 3 * MIB, 40 * MIB];

fn stats_and_trim_cover_every_size() {
    keep_free_memory();
    for size in SIZES {
        let start = committed_mib();
        let objects = Chain::filled(80 * MIB, iter::repeat(size));
        let full = stats();
        assert!(full.committed_bytes >= objects.bytes(), "{size}: {full:?}");
        assert!(full.peak_committed_bytes >= full.committed_bytes, "{full:?}");
        assert!(full.mapped_bytes >= full.committed_bytes, "{full:?}");
        assert!(full.heaps >= 1, "{full:?}");
        drop(objects);

        let before = committed_mib();
        let released = mib(trim());
        assert_eq!(stats().purgeable_bytes, 0);
        assert_eq!(trim(), 0, "the first trim left something");
        at_most("trim's error in MiB", (before - committed_mib() - released).abs(), 0.5);
        at_most(&format!("MiB left of size {size}"), committed_mib() - start, 2.0);
        assert!(stats().peak_committed_bytes >= full.committed_bytes);
    }
}

fn freed_memory_is_purgeable() {
    keep_free_memory();
    drop(Chain::filled(16 * MIB, iter::repeat(MIB)));
    let freed = stats();
    assert!((8 * MIB..=freed.committed_bytes).contains(&freed.purgeable_bytes), "{freed:?}");
    assert!(trim() >= freed.purgeable_bytes);
}

fn reclaimer_purges_in_silence() {
    let _reclaimer = Reclaimer::spawn(Duration::from_millis(50));
    beside_a_sleeper(64 * MIB, || {
        eventually(Duration::from_millis(50), || committed_mib() <= 4.0);
        at_most("MiB committed", committed_mib(), 4.0);
    });
    // Dropping one must wake it, or this never returns.
    drop(Reclaimer::spawn(Duration::MAX));
}

/// Long-lived objects are replaced among temporaries, so slots are reused by every route.
fn random_replacement_loses_no_slot() {
    const SESSIONS: usize = 100_000;
    let live = || granule::class_stats().iter().find(|it| it.size == 40).map_or(0, |it| it.live);
    let before = live();
    let serve = move || {
        let mut random = fastrand::Rng::with_seed(1);
        let mut sessions = Vec::from_iter((0..SESSIONS).map(|id| Box::new([id as u64; 5])));
        for _ in 0..SESSIONS {
            let temporaries = [u64::MAX; 10].map(|stamp| Box::new([stamp; 5]));
            for id in [(); 4].map(|()| random.usize(..SESSIONS)) {
                drop(mem::replace(&mut sessions[id], Box::new([id as u64; 5])));
            }
            assert!(hint::black_box(temporaries).iter().all(|it| **it == [u64::MAX; 5]));
        }
        assert!(iter::zip(&sessions, 0..).all(|(session, id)| **session == [id; 5]));
        at_most("slots miscounted", live().abs_diff(before + SESSIONS) as f64, 8.0);
    };
    thread::spawn(serve).join().unwrap();
    at_most("slots left by the thread", live().abs_diff(before) as f64, 8.0);
}

fn class_stats_count_slots() {
    const OBJECTS: usize = 50_000;
    /// The runtime has a few objects of its own, and a thread may have set some slots aside.
    const SLACK: usize = 600;
    let class = || granule::class_stats().iter().find(|class| class.size == 40);
    // The two kinds alternate, so that upkeep finds no empty slab to take from the class.
    let pairs = iter::repeat_with(|| (Box::new([0_u8; 40]), Box::new([0_u8; 40])));
    let (kept, freed): (Vec<_>, Vec<_>) = pairs.take(OBJECTS).unzip();
    let full = class().unwrap();
    assert!(full.live.abs_diff(2 * OBJECTS) <= SLACK, "{} live", full.live);
    assert!(full.slabs > 0 && full.free < OBJECTS / 10);

    let table = granule::class_stats().to_string();
    let is_its_row = |row: &str| row.split_whitespace().next() == Some("40");
    assert!(table.lines().any(is_its_row), "{table}");

    drop(freed);
    let half = class().unwrap();
    assert!(half.live.abs_diff(OBJECTS) <= SLACK, "{} live", half.live);
    assert!(half.free >= OBJECTS - SLACK, "{} free", half.free);
    drop(kept);
    trim();
    assert!(class().is_none_or(|class| class.live <= SLACK && class.slabs <= 1));
}

#[cfg(target_pointer_width = "64")]
fn an_absurd_request_purges_nothing() {
    keep_free_memory();
    drop(std::hint::black_box(Vec::<u8>::with_capacity(4 * MIB)));
    let mut vector = Vec::<u8>::new();
    assert!(vector.try_reserve(isize::MAX as usize).is_err());
    std::hint::black_box(vector);
    assert!(stats().purgeable_bytes >= 4 * MIB);
}

fn objects_of_no_size_take_no_memory() {
    let (layout, mut objects) = (Layout::new::<[u64; 0]>(), [ptr::null_mut(); 1000]);
    let before = stats().committed_bytes;
    assert_eq!(Granule.alloc_bulk(layout, &mut objects), objects.len());
    assert!(objects.iter().all(|ptr| !ptr.is_null() && ptr.cast::<u64>().is_aligned()));
    // SAFETY: they were just allocated with this layout.
    unsafe { Granule.dealloc_bulk(layout, &objects) };
    assert_eq!(stats().committed_bytes, before);
}

fn gauges_follow_every_size() {
    keep_free_memory();
    let start = granule::allocated_bytes();
    let held = || granule::allocated_bytes() - start;
    // Sizes that are classes, and blocks, are counted exactly.
    for size in [48, 1024, 20 << 10, 300_000, MIB, 20 * MIB + 8] {
        let mut objects = Vec::from_iter((0..4).map(|_| vec![1_u8; size]));
        let table = size_of_val(&*objects);
        assert_eq!(held(), 4 * size + table, "size {size}");
        let classes = granule::class_stats();
        let blocks = [classes.large().blocks, classes.huge().blocks];
        assert_eq!(
            blocks,
            [(64 << 10..8 * MIB).contains(&size), size > 8 * MIB].map(|is| 4 * usize::from(is))
        );
        assert_eq!(classes.to_string().contains("huge"), size > 8 * MIB);

        objects[0].reserve_exact(size);
        objects.pop();
        assert_eq!(held(), 4 * size + table, "size {size}, one doubled and one freed");
        let purged = stats().purged_bytes;
        drop(objects);
        assert_eq!(held(), 0, "size {size}");
        assert_eq!(trim(), stats().purged_bytes - purged);
    }
    let elsewhere = vec![1_u8; MIB];
    std::thread::spawn(|| drop(elsewhere)).join().unwrap();
    assert_eq!(granule::class_stats().large().bytes, 0);
}

fn the_purge_delay_can_be_set() {
    granule::set_purge_delay(Duration::MAX);
    drop(Chain::filled(32 * MIB, iter::repeat(48)));
    for _ in 0..150 {
        drop(Chain::from_iter([32; 100]));
        std::thread::sleep(Duration::from_millis(10));
    }
    assert!(stats().committed_bytes >= 32 * MIB);
    granule::set_purge_delay(Duration::ZERO);
    light_use_until_committed(4.0);
    at_most("MiB committed", committed_mib(), 4.0);
}

/// Unlike the standard library's threads, these allocate nothing as they start. Later ones are given
/// the heaps of earlier ones.
#[cfg(target_os = "linux")]
fn a_threads_counter_starts_at_zero() {
    let life = || {
        assert_eq!(granule::thread_allocated_bytes(), 0);
        drop(Chain::from_iter([17, 5001, 100_001]));
        assert_eq!(granule::thread_allocated_bytes(), 105_019);
    };
    (0..10).for_each(|_| crate::scenarios::process::bare_threads::<4, _, _>(life, || ()));
}
