//! `granule::Ring`.

use std::collections::{HashSet, VecDeque};
use std::sync::{Arc, Barrier, Mutex};
use std::time::Duration;
use std::{assert_matches, iter, mem, thread};

use granule::{Box, Full, Ring, RingError};

use crate::{Tally, address};

type Message = [usize; 6];

/// Allocates until the ring is full.
fn fill<T: Clone>(ring: &Ring<T>, value: T) -> Vec<Box<T>> {
    let boxes = iter::from_fn(|| ring.try_alloc(value.clone()).ok());
    let boxes = Vec::from_iter(boxes.take(ring.stats().capacity + 1));
    assert!(boxes.len() <= ring.stats().capacity, "the ring grew");
    boxes
}

/// Makes and at once drops `count` messages, and returns their addresses.
fn pass(ring: &Ring<Message>, count: usize) -> Vec<usize> {
    let slot = |n| address(&ring.try_alloc([n; 6]).ok().unwrap());
    (0..count).map(slot).collect()
}

#[test]
fn holds_its_whole_capacity_again_and_again() {
    fn check<T: Clone + PartialEq>(value: T) {
        for wanted in [0, 1, 63, 1000, 20_000.min((8 << 20) / size_of::<T>())] {
            let ring = Ring::with_capacity(wanted);
            let capacity = ring.stats().capacity;
            assert!(capacity >= wanted);
            for _ in 0..3 {
                let boxes = fill(&ring, value.clone());
                let slots = HashSet::<_>::from_iter(boxes.iter().map(address));
                assert_eq!(slots.len(), capacity, "of {} bytes", size_of::<T>());
                assert!(slots.iter().all(|slot| slot.is_multiple_of(align_of::<T>())));
                assert!(boxes.iter().all(|boxed| **boxed == value));
            }
        }
    }
    #[derive(Clone, PartialEq)]
    #[repr(align(128))]
    struct Line(u8);
    check(1_u8);
    check([2_u64; 3]);
    check([3_u64; 8]);
    check(Line(4));
    check([5_u8; 1000]);
}

#[test]
fn a_full_ring_gives_the_value_back_or_uses_the_heap() {
    let ring = Ring::with_capacity(100);
    let mut boxes = fill(&ring, [0; 6]);
    let overflows = ring.stats().overflows;
    assert_matches!(ring.try_alloc([1; 6]), Err(Full([1, ..])));
    let spilled: Box<Message> = ring.alloc([2; 6]);
    assert_eq!(*spilled, [2; 6]);
    assert!(boxes.iter().all(|boxed| address(boxed) != address(&spilled)));
    assert_eq!((overflows, ring.stats().overflows), (1, 3));

    let freed = address(&boxes.swap_remove(50));
    assert_eq!(pass(&ring, 1), [freed]);
}

#[test]
fn slots_come_in_ring_order() {
    let ring = Ring::with_capacity(5000);
    let fresh = ring.stats();
    assert_eq!((fresh.laps, fresh.stragglers, fresh.overflows), (0, 0, 0));
    let first = pass(&ring, fresh.capacity);
    assert_eq!(HashSet::<_>::from_iter(&first).len(), fresh.capacity);
    for _ in 0..9 {
        assert!(pass(&ring, fresh.capacity) == first, "the order changed");
    }
    let used = ring.stats();
    assert!((9..=10).contains(&used.laps), "{used:?}");
    assert_eq!((used.stragglers, used.overflows), (0, 0));
}

#[test]
fn a_straggler_pins_one_slot() {
    let ring = Ring::<Message>::with_capacity(20_000);
    let capacity = ring.stats().capacity;
    let every = (0..capacity).map(|n| ring.alloc([n; 6]));
    let kept = Vec::from_iter(every.filter(|boxed| boxed[0] % 1000 == 0));
    mem::forget(ring.alloc([0; 6]));
    let pinned = kept.len() + 1;

    pass(&ring, 10 * (capacity - pinned));
    let stragglers = ring.stats().stragglers as usize;
    assert!((9 * pinned..=11 * pinned).contains(&stragglers), "{stragglers} for {pinned}");
    assert_eq!(fill(&ring, [1; 6]).len(), capacity - pinned);
    assert!(kept.iter().zip(0..).all(|(boxed, n)| **boxed == [1000 * n; 6]));
}

#[test]
fn handles_outlive_the_ring() {
    let tally = Tally::default();
    let ring = Ring::with_capacity(5000);
    let boxes = Vec::from_iter((0..3000).map(|n| ring.alloc((n, tally.clone()))));
    drop(ring);
    granule::trim();
    let later = Vec::from_iter((0..50_000).map(|_| Box::new((usize::MAX, tally.clone()))));
    assert!(boxes.iter().map(|boxed| boxed.0).eq(0..3000_usize));
    thread::spawn(|| drop(boxes)).join().unwrap();
    assert_eq!(tally.alive(), later.len());
}

#[test]
fn one_thread_uses_many_rings() {
    let rings = [(); 20].map(|()| Ring::<Message>::with_capacity(1000));
    let in_turn = rings.iter().cycle().take(20 * 500);
    let boxes = Vec::from_iter(in_turn.map(|ring| ring.try_alloc([1; 6]).ok().unwrap()));
    for ring in &rings {
        assert_eq!(fill(ring, [2; 6]).len(), ring.stats().capacity - 500);
    }
    assert!(boxes.iter().all(|boxed| **boxed == [1; 6]));
}

#[test]
fn a_new_ring_is_not_taken_for_a_dropped_one() {
    for _ in 0..50 {
        let ring = Ring::<Message>::with_capacity(1000);
        assert_eq!(fill(&ring, [0; 6]).len(), ring.stats().capacity);
        // This thread is part-way through a run when another drops the ring.
        pass(&ring, 1);
        thread::spawn(|| drop(ring)).join().unwrap();
    }
}

#[test]
fn impossible_rings_are_errors() {
    let error = Ring::<u64>::try_with_capacity(usize::MAX).err().unwrap();
    assert_matches!(error, RingError::CapacityOverflow);
    assert!(error.to_string().contains("capacity"), "{error}");
    let error = Ring::<[u8; 1 << 20]>::try_with_capacity(1).err().unwrap();
    assert_matches!(error, RingError::TypeTooLarge);
}

#[test]
#[should_panic = "capacity"]
fn an_absurd_capacity_panics() {
    Ring::<u64>::with_capacity(usize::MAX);
}

#[test]
fn zero_sized_values() {
    let ring = Ring::with_capacity(100);
    assert!(ring.stats().capacity >= 100);
    let boxes = Vec::from_iter((0..100).map(|_| ring.try_alloc([0_u64; 0]).ok().unwrap()));
    assert!(boxes.iter().all(|boxed| address(boxed).is_multiple_of(align_of::<u64>())));
}

const THREADS: usize = 64;

/// The ring's capacity, and how many objects fit once 64 threads have each used it: while they are
/// idle, and after they have exited.
fn room_beside_other_threads(wanted: usize) -> [usize; 3] {
    let ring = Arc::new(Ring::with_capacity(wanted));
    let step = Arc::new(Barrier::new(THREADS + 1));
    let threads = [(); THREADS].map(|()| {
        let (ring, step) = (Arc::clone(&ring), Arc::clone(&step));
        thread::spawn(move || {
            let served = ring.try_alloc([0_usize; 6]).is_ok();
            step.wait();
            step.wait();
            served
        })
    });
    step.wait();
    let beside_idle = fill(&ring, [1; 6]).len();
    step.wait();
    assert!(threads.map(|thread| thread.join().unwrap()) == [true; THREADS]);
    [ring.stats().capacity, beside_idle, fill(&ring, [2; 6]).len()]
}

#[test]
fn idle_and_exited_threads_leave_room_for_what_was_asked() {
    for wanted in [100, 3000, 4096, 50_000] {
        let [capacity, idle, exited] = room_beside_other_threads(wanted);
        assert!(idle >= wanted && exited >= wanted, "{idle} and {exited} of {wanted}");
        assert!(capacity <= wanted + wanted.min(4032), "{capacity} slots for {wanted}");
    }
}

#[test]
fn a_nearly_empty_ring_is_never_full_under_contention() {
    for wanted in [100, 10_000] {
        let ring = Ring::<Message>::with_capacity(wanted);
        let work = |thread: usize| {
            for n in 0..20_000 {
                let stamps = [thread, n, 0, 0, !n, !thread];
                let held = [(); 4].map(|()| ring.try_alloc(stamps));
                assert!(held.iter().flatten().all(|boxed| **boxed == stamps));
            }
        };
        thread::scope(|scope| (0..8).for_each(|thread| _ = scope.spawn(move || work(thread))));
        assert_eq!(ring.stats().overflows, 0, "{:?}", ring.stats());
    }
}

/// A lane without a grant passes a whole cell for each object, so it laps 64 times as often.
#[test]
fn exited_threads_do_not_slow_the_ring_down() {
    let (ring, all) = (Ring::with_capacity(1024), Barrier::new(THREADS));
    let user = || (drop(ring.alloc([0; 6])), all.wait());
    thread::scope(|scope| {
        for user in [(); THREADS].map(|()| scope.spawn(user)) {
            user.join().unwrap();
        }
    });
    // Other tests' threads may have the heaps of those that exited, for a time.
    let is_fast = |_| {
        let before = ring.stats();
        pass(&ring, 10 * before.capacity);
        thread::sleep(Duration::from_millis(10));
        ring.stats().laps - before.laps <= 30
    };
    assert!((0..6000).any(is_fast));
}

#[test]
fn a_big_full_ring_refuses_and_still_finds_every_free() {
    let ring = Ring::<Message>::with_capacity(300_000);
    let mut boxes = fill(&ring, [0; 6]);
    assert!((0..3000).all(|_| ring.try_alloc([1; 6]).is_err()));

    let mut rng = fastrand::Rng::with_seed(0);
    for count in (1..4).cycle().take(300) {
        let freed = Vec::from_iter((0..count).map(|_| boxes.swap_remove(rng.usize(..boxes.len()))));
        thread::spawn(|| drop(freed)).join().unwrap();
        let found = fill(&ring, [2; 6]);
        assert_eq!(found.len(), count);
        boxes.extend(found);
    }
    // The ring goes while it is waiting to hear of these frees.
    let dropper = thread::spawn(|| drop(boxes));
    drop(ring);
    dropper.join().unwrap();
}

#[test]
fn threads_that_take_turns_give_each_object_most_of_a_lap() {
    const WANTED: usize = 20_000;
    let ring = Ring::<Message>::with_capacity(WANTED);
    let (live, step) = (Mutex::new(VecDeque::new()), Barrier::new(2));
    let work = |share: usize| {
        for _ in 0..2000 {
            let mut live = live.lock().unwrap();
            live.extend((0..share).map(|n| ring.try_alloc([n; 6]).ok().unwrap()));
            let old = live.len().saturating_sub(WANTED * 3 / 4);
            live.drain(..old);
            drop(live);
            step.wait();
        }
    };
    thread::scope(|scope| [200, 50].map(|share| _ = scope.spawn(move || work(share))));
    let stats = ring.stats();
    assert!((19..=25).contains(&stats.laps) && stats.stragglers < 5000, "{stats:?}");
}
