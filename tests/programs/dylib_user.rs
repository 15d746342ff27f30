//! Inlines granule's fast paths while the rest of it is in `dylib.rs`, so whatever those paths name
//! must be exported, and must be the same on both sides.

use std::thread;

use dylib::granule;

fn allocate_on_both_sides(heaps: usize) {
    let pairs = Vec::from_iter((0..100_000).map(|n| (granule::Box::new(n), dylib::boxed(!n))));
    assert!(pairs.iter().zip(0..).all(|((here, there), n)| (**here, **there) == (n, !n)));
    assert_eq!(granule::stats().heaps, heaps, "a thread has one heap for both sides");
}

fn main() {
    allocate_on_both_sides(1);
    thread::spawn(|| allocate_on_both_sides(2)).join().unwrap();
}
