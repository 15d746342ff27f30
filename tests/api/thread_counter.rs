//! `granule::thread_allocated_bytes`.

use std::alloc::{GlobalAlloc, Layout};
use std::hint::black_box;
use std::sync::Barrier;
use std::{ptr, thread};

use granule::{BoundedRing, Box, Ring, thread_allocated_bytes};

use crate::ALLOC;

/// Sizes from every range, most of which the allocator has to round up.
const SIZES: [usize; 10] = [1, 13, 48, 56, 1001, 5003, 65_536, 100_001, (3 << 20) + 1, 9 << 20];

/// What `work` adds to this thread's counter, including the drop of its result.
fn counted<R>(work: impl FnOnce() -> R) -> usize {
    let before = thread_allocated_bytes();
    drop(black_box(work()));
    (thread_allocated_bytes() - before).try_into().unwrap()
}

#[test]
fn raw_calls_count_the_size_that_was_asked_for() {
    for (size, align) in SIZES.into_iter().flat_map(|size| [(size, 1), (size, 64), (size, 8192)]) {
        let layout = Layout::from_size_align(size, align).unwrap();
        let mut objects = [ptr::null_mut(); 5];
        // SAFETY: no size is zero, and each object is freed once, with its layout.
        let counts = unsafe {
            [
                counted(|| ALLOC.dealloc(black_box(ALLOC.alloc(layout)), layout)),
                counted(|| ALLOC.dealloc(black_box(ALLOC.alloc_zeroed(layout)), layout)),
                counted(|| assert_eq!(ALLOC.alloc_bulk(layout, &mut objects), 5)),
                counted(|| ALLOC.dealloc_bulk(layout, &objects)),
            ]
        };
        assert_eq!(counts, [size, size, 5 * size, 0], "{layout:?}");
    }
}

#[test]
fn boxes_count_their_values() {
    assert_eq!(counted(|| Box::new([1_u8; 13])), 13);
    assert_eq!(counted(|| Box::try_new([1_u8; 5003]).is_ok()), 5003);
    assert_eq!(counted(|| Box::new_many([[1_u8; 13]; 100]).map(black_box).count()), 1300);
    assert_eq!(counted(|| Box::new(())), 0);
    for size in SIZES {
        let bytes = vec![1_u8; size];
        assert_eq!(counted(|| Box::<[u8]>::from(&bytes[..])), size);
        assert_eq!(counted(|| Box::try_from_slice(&bytes)), size);
        assert_eq!(counted(|| Box::try_zeroed(size)), size);
    }
}

#[test]
fn collections_count_what_they_reserve() {
    for size in SIZES {
        let mut bytes = Vec::<u8, _>::new_in(ALLOC);
        assert_eq!(counted(|| bytes.reserve_exact(size)), size);
        let doubled = 2 * bytes.capacity();
        assert_eq!(counted(|| bytes.reserve_exact(doubled)), doubled);
    }
}

#[test]
fn realloc_counts_its_new_size_whether_or_not_it_moves() {
    for old in SIZES {
        for new in SIZES.into_iter().chain([old + 1]).filter(|&new| new != old) {
            let mut bytes = black_box(Vec::<u8>::with_capacity(old));
            let resize = || if new > old { bytes.reserve_exact(new) } else { bytes.shrink_to(new) };
            assert_eq!(counted(resize), new, "from {old}");
            black_box(bytes);
        }
    }
}

/// So many objects take the slow paths too, with their upkeep.
#[test]
fn it_stays_exact_through_a_long_churn() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut held = vec![Vec::<u8>::new(); 5000];
    let mut expected = thread_allocated_bytes();
    for step in 0..300_000 {
        let most = 1 << random.u32(3..18);
        let size = random.usize(1..most);
        held[random.usize(..5000)] = black_box(Vec::with_capacity(size));
        expected += size as u64;
        if step % 50_000 == 0 {
            granule::trim();
        }
        assert_eq!(thread_allocated_bytes(), expected, "step {step}, of size {size}");
    }
}

#[test]
#[cfg(target_pointer_width = "64")]
fn it_passes_four_gib() {
    let reserve = |_| drop(black_box(Vec::<u8>::with_capacity(1 << 20)));
    assert_eq!(counted(|| (0..5000).for_each(reserve)), 5000 << 20);
}

#[test]
#[cfg(target_pointer_width = "64")]
fn failed_requests_do_not_count() {
    const ABSURD: usize = isize::MAX as usize / 2;
    let (mut empty, mut used) = (Vec::<u8>::new(), vec![1_u8; 48]);
    assert_eq!(counted(|| empty.try_reserve_exact(ABSURD).unwrap_err()), 0);
    assert_eq!(counted(|| used.try_reserve_exact(ABSURD).unwrap_err()), 0);
    assert_eq!(counted(|| assert!(black_box(Box::try_zeroed(ABSURD)).is_err())), 0);
    assert_eq!(counted(|| used.reserve_exact(52)), 100);
    black_box((empty, used));
}

#[test]
fn the_slots_of_rings_do_not_count() {
    let (ring, bounded) = (Ring::with_capacity(1), BoundedRing::new(1000));
    assert_eq!(counted(|| (0..5000).for_each(|n| drop(bounded.blocking_alloc([n; 6])))), 0);
    let mut only_slot = None;
    assert_eq!(counted(|| only_slot = ring.try_alloc([1_u8; 13]).ok()), 0);
    assert_eq!(counted(|| ring.alloc([1_u8; 13])), 13, "a full ring uses the heap");
    assert!(only_slot.is_some());
}

#[test]
fn other_threads_and_their_trims_leave_it_alone() {
    let (step, mut gift) = (Barrier::new(2), Vec::new());
    thread::scope(|scope| {
        scope.spawn(|| {
            step.wait(); // The first thread has its count running.
            gift.extend(SIZES.map(|size| vec![1_u8; size]));
            granule::trim();
            step.wait(); // The other thread is done.
        });
        // Some systems allocate for a barrier at its first wait, so that is left out.
        step.wait();
        let across_the_trim = || {
            drop(black_box(Box::new([1_u8; 13])));
            step.wait();
            Box::new([1_u8; 13])
        };
        assert_eq!(counted(across_the_trim), 26);
    });
    assert_eq!(counted(|| drop(gift)), 0);
}

/// A new thread is given the heap of one that has exited.
#[test]
fn a_new_thread_inherits_no_count() {
    for _ in 0..20 {
        let life = || (thread_allocated_bytes(), counted(|| vec![1_u8; 100_001]));
        let (at_the_start, added) = thread::spawn(life).join().unwrap();
        // The standard library allocates a little as it starts a thread.
        assert!(at_the_start < 10_000, "{at_the_start}");
        assert_eq!(added, 100_001);
    }
}
