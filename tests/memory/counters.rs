//! Cases that rest on granule's own counters, and so run on every platform.

use std::alloc::Layout;
use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::{Barrier, mpsc};
use std::time::{Duration, Instant};
use std::{hint, iter, ptr, thread};

use granule::{Granule, Reclaimer, Ring, set_soft_limit, stats, trim};

use crate::at_most;
use crate::chain::{Chain, MIB, small_sizes};

cases! {
    thread_churn_is_flat,
    stats_and_trim_cover_every_size,
    trim_reaches_a_sleeping_thread,
    freed_memory_is_purgeable,
    reclaimer_purges_in_silence,
    class_stats_count_slots,
    soft_limit_covers_every_size,
    soft_limit_reclaims_before_it_refuses,
    phases_of_any_size_share_memory,
    dropped_rings_leave_nothing,
    a_crowd_of_threads_leaves_rings_as_they_were,
    temporaries_reuse_a_few_slots,
    objects_freed_elsewhere_use_their_whole_slab,
    a_churning_thread_fills_an_exited_ones_gaps,
    a_thread_that_has_drained_its_buffers_pins_few,
    #[cfg(target_pointer_width = "64")]
    an_absurd_request_purges_nothing,
    objects_of_no_size_take_no_memory,
    #[cfg(not(all(target_env = "musl", target_feature = "crt-static")))]
    library_is_unloaded_before_its_thread_exits,
}

/// A size for each of the small, medium, large and huge paths, and the borders between them.
const SIZES: [usize; 7] = [48, 1000, 20_000, 40_000, 300_000, 3 * MIB, 40 * MIB];

fn mib(bytes: usize) -> f64 {
    bytes as f64 / MIB as f64
}

fn committed_mib() -> f64 {
    mib(stats().committed_bytes)
}

/// Runs `then` while a thread that has made and freed `bytes` of small objects sleeps.
fn beside_a_sleeper(bytes: usize, then: impl FnOnce()) {
    beside_one_that_did(move || drop(Chain::filled(bytes, small_sizes(0))), then);
}

fn beside_one_that_did(work: impl FnOnce() + Send + 'static, then: impl FnOnce()) {
    let (step, stepped) = mpsc::sync_channel(0);
    let sleeper = thread::spawn(move || {
        work();
        step.send(()).and_then(|()| step.send(())).unwrap();
    });
    stepped.recv().unwrap();
    then();
    stepped.recv().unwrap();
    sleeper.join().unwrap();
}

fn thread_churn_is_flat() {
    struct AllocatesAtExit(Chain);
    impl Drop for AllocatesAtExit {
        fn drop(&mut self) {
            self.0.extend([16, 64, 2000]);
        }
    }
    thread_local!(static KEPT: RefCell<Option<AllocatesAtExit>> = const { RefCell::new(None) });

    let churn = |rounds| {
        for round in 0..rounds {
            let work = move || {
                let make = || small_sizes(round).take(300).chain([5000]).collect::<Chain>();
                KEPT.set(Some(AllocatesAtExit(make())));
                make()
            };
            for thread in [work; 4].map(thread::spawn) {
                assert!(thread.join().unwrap().bytes() > 5000);
            }
        }
    };
    churn(50);
    let warm = committed_mib();
    churn(400);
    at_most("MiB gained over 1,600 threads", committed_mib() - warm, 4.0);
    at_most("heaps", stats().heaps as f64, 12.0);
}

fn stats_and_trim_cover_every_size() {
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

fn trim_reaches_a_sleeping_thread() {
    beside_a_sleeper(64 * MIB, || {
        assert!(trim() >= 60 * MIB);
        at_most("MiB committed", committed_mib(), 4.0);
    });
}

fn freed_memory_is_purgeable() {
    drop(Chain::filled(16 * MIB, iter::repeat(MIB)));
    let freed = stats();
    assert!((8 * MIB..=freed.committed_bytes).contains(&freed.purgeable_bytes), "{freed:?}");
    assert!(trim() >= freed.purgeable_bytes);
}

fn reclaimer_purges_in_silence() {
    let _reclaimer = Reclaimer::spawn(Duration::from_millis(50));
    beside_a_sleeper(64 * MIB, || {
        let patience = Instant::now() + Duration::from_secs(30);
        while committed_mib() > 4.0 && Instant::now() < patience {
            thread::sleep(Duration::from_millis(50));
        }
        at_most("MiB committed", committed_mib(), 4.0);
    });
    // Dropping one must wake it, or this never returns.
    drop(Reclaimer::spawn(Duration::MAX));
}

fn class_stats_count_slots() {
    const OBJECTS: usize = 50_000;
    /// A thread's reserved run counts as live, and the runtime has a few objects of its own.
    const SLACK: usize = 600;
    let class = || granule::class_stats().iter().find(|class| class.size == 40);
    let [kept, freed] = [(); 2].map(|()| Chain::from_iter(iter::repeat_n(40, OBJECTS)));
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

/// Boxes `N`-byte values until one is refused and given back.
fn fill_to_the_limit<const N: usize>(boxes: &mut Vec<granule::Box<[u8; N]>>) {
    loop {
        assert!(boxes.len() < boxes.capacity(), "size {N} passes the limit");
        match granule::Box::try_new([7; N]) {
            Ok(boxed) => boxes.push(boxed),
            Err(value) => return assert_eq!(value[N - 1], 7),
        }
    }
}

fn soft_limit_covers_every_size() {
    fn check<const N: usize>() {
        const ROOM: usize = 32 * MIB;
        let mut boxes = Vec::with_capacity(2 * ROOM / N);
        trim();
        let before = stats();
        let limit = before.committed_bytes + ROOM;
        set_soft_limit(Some(limit));
        fill_to_the_limit::<N>(&mut boxes);
        assert!(boxes.len() * N >= ROOM / 2, "only {} of size {N}", boxes.len());
        at_most("MiB over the limit", committed_mib() - mib(limit), 1.0);
        assert!(stats().limit_hits > before.limit_hits);

        // The calls that cannot report failure go past the limit.
        let global = Chain::filled(8 * MIB, iter::repeat(N));
        let infallible = Vec::from_iter((0..=8 * MIB / N).map(|_| granule::Box::new([1_u8; N])));
        assert!(stats().committed_bytes > limit);
        drop((global, infallible));

        let first = boxes.len();
        boxes.clear();
        fill_to_the_limit::<N>(&mut boxes);
        assert!(boxes.len() >= first * 3 / 4, "{} after {first}", boxes.len());
        set_soft_limit(None);
        assert!(granule::Box::try_new([0_u8; N]).is_ok());
    }

    let checks = [check::<64>, check::<8192>, check::<{ MIB / 4 }>, check::<{ 6 * MIB }>];
    let roomy = thread::Builder::new().stack_size(128 * MIB);
    let thread = roomy.spawn(move || checks.map(|check| check()));
    thread.unwrap().join().unwrap();
}

fn soft_limit_reclaims_before_it_refuses() {
    let mut boxes = Vec::with_capacity(64 * MIB / 512);
    beside_a_sleeper(32 * MIB, || {
        set_soft_limit(Some(stats().committed_bytes));
        fill_to_the_limit::<512>(&mut boxes);
    });
    assert!(boxes.len() * 512 >= 30 * MIB, "only {}", boxes.len());
}

fn phases_of_any_size_share_memory() {
    for size in [48, MIB / 4, 64, 8192, MIB, 1024, 32] {
        drop(Chain::filled(64 * MIB, iter::repeat(size)));
        let peak = mib(stats().peak_committed_bytes);
        at_most(&format!("peak MiB after size {size}"), peak, 80.0);
    }
}

/// Only so many heaps have a lane in each ring. A thread without one takes a cell for each object.
fn a_crowd_of_threads_leaves_rings_as_they_were() {
    const CROWD: usize = 300;
    let laps = || {
        let ring = Ring::with_capacity(4096);
        (0..100_000u64).for_each(|value| drop(ring.alloc(value)));
        ring.stats().laps
    };
    let before = thread::spawn(laps).join().unwrap();
    let barrier = Barrier::new(CROWD);
    thread::scope(|scope| {
        let gather = || (hint::black_box(Box::new(0u8)), barrier.wait());
        let spawn = |_| thread::Builder::new().stack_size(1 << 17).spawn_scoped(scope, gather);
        for thread in Vec::from_iter((0..CROWD).map(spawn)) {
            thread.unwrap().join().unwrap();
        }
    });
    assert_eq!(thread::spawn(laps).join().unwrap(), before);
}

/// A slab has 290 of these, and the rest of the test makes nothing of their size.
type Message = Box<[u8; 224]>;

/// How many different slots some messages take, when each is given to `free` at once.
fn slots_taken(mut free: impl FnMut(Message)) -> usize {
    let mut slots = HashSet::with_capacity(2000);
    for _ in 0..2000 {
        let message = Message::new([0; 224]);
        slots.insert(hint::black_box(message.as_ptr()));
        free(message);
    }
    slots.len()
}

fn temporaries_reuse_a_few_slots() {
    at_most("slots", slots_taken(drop) as f64, 128.0);
}

fn objects_freed_elsewhere_use_their_whole_slab() {
    let (send, receive) = mpsc::sync_channel(0);
    let freer = thread::spawn(move || receive.into_iter().for_each(drop));
    let slots = slots_taken(move |message| send.send(message).unwrap());
    freer.join().unwrap();
    assert!(slots >= 256, "{slots} slots");
}

fn dropped_rings_leave_nothing() {
    let start = committed_mib();
    for _ in 0..50 {
        let ring = granule::Ring::with_capacity(100_000);
        assert!(stats().committed_bytes >= 100_000 * 32);
        let survivors = Vec::from_iter((0..5000).map(|n| ring.alloc([n; 8])));
        drop(ring);
        assert_eq!(survivors[4999][7], 4999_u32);
    }
    at_most("peak MiB", mib(stats().peak_committed_bytes), 16.0);
    trim();
    at_most("MiB left", committed_mib() - start, 1.0);
}

#[cfg(not(all(target_env = "musl", target_feature = "crt-static")))]
fn library_is_unloaded_before_its_thread_exits() {
    let file = libloading::library_filename("plugin");
    let path = std::env::current_exe().unwrap();
    let path = path.ancestors().nth(2).unwrap().join("examples").join(file);
    assert!(path.exists(), "run `cargo build --profile test --example plugin` first");
    for _ in 0..20 {
        let path = path.clone();
        // SAFETY: the library is `plugin.rs`, which exports a function of this type.
        let user = thread::spawn(move || unsafe {
            let library = libloading::Library::new(path).unwrap();
            let sum = library.get::<extern "C" fn(u64) -> u64>(b"boxed_sum").unwrap()(1000);
            library.close().unwrap();
            sum
        });
        assert_eq!(user.join().unwrap(), 499_500);
    }
}

fn a_churning_thread_fills_an_exited_ones_gaps() {
    const OBJECTS: usize = 64 * MIB / 256;
    let object = || Box::new([1_u8; 256]);
    let mut kept = vec![object()];
    let sparse = thread::spawn(move || {
        let all = Vec::from_iter(iter::repeat_with(object).take(OBJECTS));
        Vec::from_iter(all.into_iter().step_by(20))
    });
    let _left = sparse.join().unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..OBJECTS * 3 / 4 {
        kept.push(object());
        let index = random.usize(..kept.len());
        kept[index] = object();
    }
    at_most("MiB committed", committed_mib(), 80.0);
}

fn a_thread_that_has_drained_its_buffers_pins_few() {
    let drain = || {
        let mut random = fastrand::Rng::with_seed(1);
        let mut buffer = || Vec::<u8>::with_capacity(random.usize(1025..=64 << 10));
        let mut buffers = Vec::from_iter(iter::repeat_with(&mut buffer).take(4000));
        fastrand::Rng::with_seed(2).shuffle(&mut buffers);
        for _freed in buffers {
            hint::black_box(buffer());
        }
    };
    beside_one_that_did(drain, || {
        trim();
        at_most("MiB committed", committed_mib(), 6.0);
    });
}

#[cfg(target_pointer_width = "64")]
fn an_absurd_request_purges_nothing() {
    drop(hint::black_box(Vec::<u8>::with_capacity(4 * MIB)));
    let mut vector = Vec::<u8>::new();
    assert!(vector.try_reserve(isize::MAX as usize).is_err());
    hint::black_box(vector);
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
