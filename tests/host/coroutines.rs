//! Stackful coroutines that change threads, with granule in the executable.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Wake, Waker};
use std::{ptr, thread};

use corosensei::{Coroutine, Yielder};
use granule::BoundedRing;

use crate::migration;

cases! {
    migrate_with_boxes,
    migrate_with_a_ring,
    migrate_with_the_global_allocator,
    migrate_inside_a_waker,
}

fn migrate_with_boxes() {
    assert_eq!(migration::spoiled_boxes(), 0);
}

fn migrate_with_a_ring() {
    assert_eq!(migration::spoiled_ring_boxes(), 0);
}

fn migrate_with_the_global_allocator() {
    assert_eq!(migration::spoiled_global_boxes(), 0);
}

/// A waker that suspends the coroutine whose yielder is at this address.
struct Suspends(usize);

impl Wake for Suspends {
    fn wake(self: Arc<Self>) {
        // SAFETY: it is woken only inside that coroutine.
        unsafe { &*ptr::with_exposed_provenance::<Yielder<(), ()>>(self.0) }.suspend(());
    }
}

#[derive(Default)]
struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

struct Task(Coroutine<(), (), ()>);

// SAFETY: its stack holds nothing that is tied to a thread.
unsafe impl Send for Task {}

/// Has the drop of a bounded ring's box call `waker`.
fn hand_over(waker: &Waker) {
    let (ring, mut context) = (BoundedRing::new(1), Context::from_waker(waker));
    let first = pin!(ring.alloc(1)).poll(&mut context);
    let mut second = pin!(ring.alloc(2));
    assert!(first.is_ready() && second.as_mut().poll(&mut context).is_pending());
    drop(first);
}

/// A wake that ends on another thread must not cost the first one its later wakes.
fn migrate_inside_a_waker() {
    for moves in 0..40 {
        let woken = Arc::new(Woken::default());
        hand_over(&Arc::clone(&woken).into());
        assert!(woken.0.load(Relaxed), "a wake was lost after {moves} moves");
        let mut task = Task(Coroutine::new(|yielder: &Yielder<(), ()>, ()| {
            hand_over(&Arc::new(Suspends(ptr::from_ref(yielder).expose_provenance())).into());
        }));
        task.0.resume(());
        thread::spawn(move || _ = { task }.0.resume(())).join().unwrap();
    }
}
