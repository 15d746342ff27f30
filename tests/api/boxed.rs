//! `granule::Box`.

use std::cell::Cell;
use std::collections::{BTreeSet, HashSet};
use std::fmt::Display;
use std::marker::PhantomPinned;
use std::panic::{self, AssertUnwindSafe};
use std::pin::Pin;
use std::thread;

use granule::{Box, unsize};

use crate::{Tally, address};

/// Unwinds like a panic, without the message.
fn unwind() -> ! {
    panic::resume_unwind(std::boxed::Box::new(()))
}

fn unwinds(work: impl FnOnce()) -> bool {
    panic::catch_unwind(AssertUnwindSafe(work)).is_err()
}

#[test]
fn is_one_pointer_wide() {
    assert_eq!(size_of::<Box<[u8; 48]>>(), size_of::<usize>());
    assert_eq!(size_of::<Option<Box<u8>>>(), size_of::<usize>());
}

#[test]
fn drops_its_value_once_on_every_route() {
    let tally = Tally::default();
    let plain = Box::new(tally.clone());
    let tried = Box::try_new(tally.clone()).ok().unwrap();
    let pinned = Box::pin((tally.clone(), PhantomPinned));
    let unboxed = Box::into_inner(plain.clone());
    let raw = Box::into_raw(plain.clone());
    let leaked = Box::leak(plain.clone());
    assert_eq!(tally.alive(), 6);
    thread::spawn(|| drop((plain, tried, pinned, unboxed))).join().unwrap();
    assert_eq!(tally.alive(), 2);
    // SAFETY: both pointers came from boxes, and are not used again.
    drop(unsafe { [Box::from_raw(raw), Box::from_raw(leaked)] });
    assert_eq!(tally.alive(), 0);
}

#[test]
fn has_the_usual_traits() {
    let mut number = Box::<u32>::default();
    *number += 7;
    assert_eq!(format!("{number} {number:?} {number:03}"), "7 7 007");
    assert_eq!(number, number.clone());
    assert!(number < Box::new(8));
    assert!(HashSet::from([Box::<str>::from("key")]).contains("key"));
    assert!(BTreeSet::from([number]).contains(&7));
}

#[test]
fn copies_strings_and_slices() {
    for len in [0, 1, 64, 5000, 300_000] {
        let text = "é".repeat(len);
        assert_eq!(&*Box::<str>::from(text.as_str()), text);
        let numbers = Vec::from_iter(0..len);
        assert_eq!(&*Box::<[usize]>::from(&numbers[..]), numbers);
    }
}

#[test]
fn fallible_slices_hold_what_was_asked() {
    for len in [0, 1, 64, 5000, 300_000, 9 << 20] {
        let bytes = Vec::from_iter((1..=u8::MAX).cycle().take(len));
        // Dropping the copy leaves dirty memory for the zeroed box to find.
        assert!(*Box::try_from_slice(&bytes).unwrap() == bytes);
        assert!(*Box::try_zeroed(len).unwrap() == vec![0; len]);
    }
    let tally = Tally::default();
    let clones = Box::try_from_slice(&[tally.clone(), tally.clone()]).unwrap();
    assert_eq!((clones.len(), tally.alive()), (2, 2));
    drop(clones);
    assert_eq!(tally.alive(), 0);
    let nothings = Box::try_from_slice(&[[0_u128; 0]; 3]).unwrap();
    assert!(nothings.len() == 3 && address(&nothings).is_multiple_of(align_of::<u128>()));
}

#[test]
fn an_absurd_length_is_an_error() {
    // A 32-bit process may well be given 2 GiB.
    let unmappable = (usize::BITS == 64).then_some(isize::MAX as usize);
    for len in [usize::MAX, isize::MAX as usize + 1].into_iter().chain(unmappable) {
        let error = std::hint::black_box(Box::try_zeroed(len)).err().unwrap();
        assert!(error.to_string().contains("out of memory"), "{error}");
    }
}

#[test]
fn zero_sized_values_are_aligned_and_dropped() {
    thread_local!(static DROPS: Cell<usize> = const { Cell::new(0) });
    #[repr(align(256))]
    struct Nothing;
    impl Drop for Nothing {
        fn drop(&mut self) {
            DROPS.set(DROPS.get() + 1);
        }
    }
    let mut boxes = vec![Box::new(Nothing), Box::try_new(Nothing).ok().unwrap()];
    boxes.extend(Box::new_many([Nothing, Nothing]));
    assert!(boxes.iter().all(|boxed| address(boxed).is_multiple_of(256)));
    drop(unsize!(boxes.pop().unwrap(), dyn Send));
    drop(boxes);
    assert_eq!(DROPS.get(), 4);
}

#[test]
fn over_aligned_and_large_values() {
    fn check<T: Clone + PartialEq>(value: T) {
        let mut boxes = vec![Box::new(value.clone())];
        boxes.extend(Box::new_many(vec![value.clone(); 5]));
        for boxed in boxes {
            assert!(address(&boxed).is_multiple_of(align_of::<T>()));
            assert!(*boxed == value);
        }
    }
    #[derive(Clone, PartialEq)]
    #[repr(align(128))]
    struct Line(u8);
    #[derive(Clone, PartialEq)]
    #[repr(align(8192))]
    struct Page(u8);
    check(Line(1));
    check(Page(2));
    check([3_u8; 5000]);
    check([4_u8; 70_000]);
}

#[test]
fn a_panicking_drop_still_frees_the_slot() {
    struct Bomb(
        #[expect(dead_code, reason = "only dropped")] Tally,
        #[expect(dead_code, reason = "padding")] [u8; 3000],
    );
    impl Drop for Bomb {
        fn drop(&mut self) {
            unwind();
        }
    }
    let (tally, mut slots) = (Tally::default(), HashSet::new());
    for _ in 0..2000 {
        let bomb = Box::new(Bomb(tally.clone(), [0; 3000]));
        slots.insert(address(&bomb));
        assert!(unwinds(|| drop(bomb)));
    }
    assert_eq!(tally.alive(), 0);
    assert!(slots.len() < 2000, "no slot was ever used again");
}

#[test]
fn a_panicking_clone_drops_the_part_of_a_slice_already_made() {
    struct Brittle(Tally);
    impl Clone for Brittle {
        fn clone(&self) -> Self {
            if self.0.alive() == 15 { unwind() } else { Self(self.0.clone()) }
        }
    }
    let tally = Tally::default();
    let values = [(); 10].map(|()| Brittle(tally.clone()));
    assert!(unwinds(|| drop(Box::<[Brittle]>::from(&values[..]))));
    assert!(unwinds(|| drop(Box::try_from_slice(&values))));
    assert_eq!(tally.alive(), 10);
}

#[test]
fn unsizes_to_trait_objects_and_slices() {
    assert_eq!(unsize!(Box::new(42_u128), dyn Display).to_string(), "42");
    let tally = Tally::default();
    let slice = unsize!(Box::new([tally.clone(), tally.clone()]), [Tally]);
    let held = tally.clone();
    let closure = unsize!(Box::new(move || held.alive()), dyn Fn() -> usize);
    assert_eq!((slice.len(), (*closure)()), (2, 3));
    drop((slice, closure));
    assert_eq!(tally.alive(), 0);
}

#[test]
fn tokio_spawns_a_pinned_future() {
    type Task = dyn Future<Output = u64> + Send;
    let task = |n: u64| -> Pin<Box<Task>> {
        let future = async move {
            let borrowed = &[n; 4];
            tokio::task::yield_now().await;
            borrowed.iter().sum()
        };
        Box::into_pin(unsize!(Box::new(future), Task))
    };
    let runtime = tokio::runtime::Builder::new_multi_thread().build().unwrap();
    runtime.block_on(async {
        let tasks = Vec::from_iter((0..1000).map(|n| (n, tokio::spawn(task(n)))));
        for (n, task) in tasks {
            assert_eq!(task.await.unwrap(), 4 * n);
        }
    });
}

#[test]
fn new_many_is_lazy_and_keeps_order() {
    let pulled = Cell::new(0);
    let mut boxes = Box::new_many((0_u64..).inspect(|_| pulled.set(pulled.get() + 1)));
    assert_eq!(pulled.get(), 0);
    let taken = Vec::from_iter(boxes.by_ref().take(10_000));
    assert_eq!(pulled.get(), 10_000);
    drop(boxes);
    assert!(taken.iter().map(|boxed| **boxed).eq(0..10_000));
}

#[test]
fn new_many_survives_an_iterator_that_allocates() {
    // The iterator uses the same class, singly and in bulk, between the outer one's steps.
    let mut inner = Vec::new();
    let outer = Vec::from_iter(Box::new_many((0..5000_usize).inspect(|&n| {
        inner.push(Box::new(!n));
        inner.extend(Box::new_many([!n; 2]));
        inner.swap_remove(n);
    })));
    assert!(outer.iter().map(|boxed| **boxed).eq(0..5000));
    assert!(inner.iter().all(|boxed| !**boxed < 5000));
    assert_eq!(HashSet::<_>::from_iter(outer.iter().chain(&inner).map(address)).len(), 15_000);
}

#[test]
fn new_many_loses_nothing_to_an_iterator_that_panics() {
    let (tally, mut slots) = (Tally::default(), HashSet::new());
    for _ in 0..2000 {
        let values = (0..100).map(|n| if n == 3 { unwind() } else { (tally.clone(), [0_u8; 600]) });
        let boxes = Box::new_many(values).inspect(|boxed| _ = slots.insert(address(boxed)));
        assert!(unwinds(|| drop(Vec::from_iter(boxes))));
    }
    assert_eq!(tally.alive(), 0);
    assert!(slots.len() < 6000, "no slot was ever used again");
}
