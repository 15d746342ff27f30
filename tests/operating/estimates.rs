//! The profiler finds every kind of allocation, and sizes it truly.
//!
//! Each estimate rests on over 3,000 samples, so a tenth is more than five standard deviations.

use std::alloc::Layout;
use std::hint::black_box;
use std::{ptr, thread};

use granule::profile;

use crate::pprof::{Profile, has_go};

cases! {
    a_leak_is_told_from_a_harmless_site_of_its_class if has_go,
    so_it_is_in_an_aged_heap if has_go,
    every_size_is_counted if has_go,
    a_heap_that_is_emptied_often_is_not_oversampled if has_go,
    a_resized_allocation_is_its_resizers if has_go,
    boxes_and_bulk_calls_are_counted if has_go,
    samples_outlive_their_thread_and_die_on_another if has_go,
    stopping_keeps_the_samples_and_a_new_rate_weighs_its_own if has_go,
}

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// Defines functions that each allocate a buffer, and differ enough that they are not merged.
macro_rules! sites {
    ($($name:ident)*) => {$(
        #[inline(never)]
        fn $name(size: usize) -> Vec<u8> {
            let buffer = black_box(Vec::with_capacity(size));
            black_box(stringify!($name));
            buffer
        }
    )*};
}
sites!(leaky harmless tiny small medium wide large huge);

/// Keeps `bytes` in buffers of one size.
fn keep(site: fn(usize) -> Vec<u8>, size: usize, bytes: usize) -> Vec<Vec<u8>> {
    (0..bytes / size).map(|_| site(size)).collect()
}

fn alternate(size: usize) {
    profile::start(32 * KIB);
    for _ in 0..100 * MIB / size {
        leaky(size).leak();
        drop(harmless(size));
    }
    let profile = Profile::dump();
    let in_use = profile.top("inuse_space");
    in_use.expect("leaky", 100 * MIB);
    in_use.expect("harmless", 0);
    assert_eq!(in_use.flat("leaky"), in_use.cumulative("leaky"));
    profile.top("inuse_objects").expect("leaky", 100 * MIB / size);
    profile.top("alloc_space").expect("harmless", 100 * MIB);
    profile.top("alloc_objects").expect("harmless", 100 * MIB / size);
}

fn a_leak_is_told_from_a_harmless_site_of_its_class() {
    alternate(64);
}

/// There the harmless site's slots come from the hot stack, and the leak's from the holes.
fn so_it_is_in_an_aged_heap() {
    let mut old = keep(small, 256, 400 * MIB);
    let mut random = fastrand::Rng::with_seed(1);
    old.retain(|_| random.u8(..4) != 0);
    alternate(256);
}

fn every_size_is_counted() {
    profile::start(4 * KIB);
    let sizes = [
        ("tiny", tiny as fn(usize) -> Vec<u8>, 8, 16 * MIB),
        ("small", small, KIB, 16 * MIB),
        ("medium", medium, 2 * KIB, 16 * MIB),
        ("wide", wide, 64 * KIB, 16 * MIB),
        ("large", large, 100 * KIB, 100 * 100 * KIB),
        ("huge", huge, 10 * MIB, 50 * MIB),
    ];
    // The second round takes what the first has left hot.
    for round in 1..=2 {
        let kept = sizes.map(|(_, site, size, bytes)| keep(site, size, bytes));
        let in_use = Profile::dump().top("inuse_space");
        drop(kept);
        let after = Profile::dump();
        let (left, allocated) = (after.top("inuse_space"), after.top("alloc_space"));
        for (name, _, _, bytes) in sizes {
            in_use.expect(name, bytes);
            left.expect(name, 0);
            allocated.expect(name, round * bytes);
        }
    }
}

/// Each exit releases a run of which one slot was used.
fn a_heap_that_is_emptied_often_is_not_oversampled() {
    profile::start(2 * KIB);
    for _ in 0..10_000 {
        thread::spawn(|| drop(small(KIB))).join().unwrap();
    }
    Profile::dump().top("alloc_space").expect("small", 10_000 * KIB);
}

fn a_resized_allocation_is_its_resizers() {
    #[inline(never)]
    fn grow(buffer: &mut Vec<u8>) {
        buffer.reserve_exact(2 * buffer.capacity());
        black_box(buffer);
    }

    profile::start(4 * KIB);
    let mut buffers = Vec::new();
    for size in [256, 4 * KIB, 128 * KIB, 16 * MIB] {
        buffers.extend(keep(small, size, 16 * MIB));
    }
    buffers.iter_mut().for_each(grow);
    let in_use = Profile::dump().top("inuse_space");
    in_use.expect("grow", 128 * MIB);
    in_use.expect("small", 0);
}

fn boxes_and_bulk_calls_are_counted() {
    #[inline(never)]
    fn boxed() -> granule::Box<[u8; 128]> {
        black_box(granule::Box::try_new([1; 128]).unwrap())
    }

    #[inline(never)]
    fn in_bulk(layout: Layout) -> Vec<*mut u8> {
        let mut objects = vec![ptr::null_mut(); 16 * MIB / layout.size()];
        for batch in objects.chunks_mut(100) {
            assert_eq!(crate::ALLOC.alloc_bulk(layout, batch), batch.len());
        }
        objects
    }

    profile::start(4 * KIB);
    let boxes: Vec<_> = (0..16 * MIB / 128).map(|_| boxed()).collect();
    let layouts = [512, 2 * KIB, 128 * KIB].map(|size| Layout::from_size_align(size, 8).unwrap());
    let batches = layouts.map(in_bulk);
    let in_use = Profile::dump().top("inuse_space");
    in_use.expect("boxed", 16 * MIB);
    in_use.expect("in_bulk", 48 * MIB);

    drop(boxes);
    for (layout, objects) in layouts.into_iter().zip(batches) {
        // SAFETY: each was allocated with this layout, and is freed once.
        unsafe { crate::ALLOC.dealloc_bulk(layout, &objects) };
    }
    let in_use = Profile::dump().top("inuse_space");
    in_use.expect("boxed", 0);
    in_use.expect("in_bulk", 0);
}

fn samples_outlive_their_thread_and_die_on_another() {
    profile::start(4 * KIB);
    let maker = |size| thread::spawn(move || keep(leaky, size, 16 * MIB));
    let kept = [96, 8 * KIB, 256 * KIB].map(maker).map(|thread| thread.join().unwrap());
    granule::trim();
    Profile::dump().top("inuse_space").expect("leaky", 48 * MIB);
    thread::spawn(|| drop(kept)).join().unwrap();
    Profile::dump().top("inuse_space").expect("leaky", 0);
}

fn stopping_keeps_the_samples_and_a_new_rate_weighs_its_own() {
    let _unseen = keep(harmless, 64, 16 * MIB);
    profile::start(4 * KIB);
    let first = keep(leaky, 64, 16 * MIB);
    profile::start(KIB);
    let _second = keep(leaky, 64, 4 * MIB);
    profile::stop();
    let _unseen = keep(harmless, 64, 16 * MIB);
    let profile = Profile::dump();
    profile.top("inuse_space").expect("leaky", 20 * MIB);
    profile.top("alloc_space").expect("harmless", 0);
    drop(first);
    Profile::dump().top("inuse_space").expect("leaky", 4 * MIB);
}
