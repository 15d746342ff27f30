//! Coroutines that hold boxes while they move between two threads. The executable and the plugin
//! both have a copy, since each reaches its thread-locals in its own way.
//!
//! A compiler assumes that a function stays on one thread, and may keep a thread-local's address
//! across a yield. If the allocator lets it, two threads allocate from one heap at once.

use std::alloc::{GlobalAlloc, Layout};
use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::{Barrier, LazyLock, Mutex};
use std::{hint, thread};

use corosensei::{Coroutine, CoroutineResult, Yielder};
use granule::Ring;

const COROUTINES: usize = 16;
const HELD: usize = 64;
const TURNS: usize = 2000;

type Stamp = [usize; 4];

/// Counts the objects that were overwritten, among those from `granule::Box::new`.
#[unsafe(no_mangle)]
pub extern "C" fn spoiled_boxes() -> usize {
    spoiled(granule::Box::new)
}

/// Counts the objects that were overwritten, among those from a ring.
#[unsafe(no_mangle)]
pub extern "C" fn spoiled_ring_boxes() -> usize {
    static RING: LazyLock<Ring<Stamp>> = LazyLock::new(|| Ring::with_capacity(1 << 16));
    let ring = &*RING;
    spoiled(move |stamp| ring.alloc(stamp))
}

/// Counts the objects that were overwritten, among those from the global allocator.
#[unsafe(no_mangle)]
pub extern "C" fn spoiled_global_boxes() -> usize {
    // Only LTO inlines the calls that `Box::new` makes, so the second run makes them directly.
    let inlined = |stamp| {
        // SAFETY: the size is not zero, and the global allocator is granule. So a block that is not
        // null is one that a box may own, once it is written.
        unsafe {
            let block = crate::ALLOC.alloc(Layout::new::<Stamp>()).cast::<Stamp>();
            assert!(!block.is_null());
            block.write(stamp);
            Box::from_raw(block)
        }
    };
    spoiled(Box::new) + spoiled(inlined)
}

struct Task(Coroutine<(), usize, ()>);

// SAFETY: a suspended task has only `Send` values on its stack, as the bounds of `task` demand.
unsafe impl Send for Task {}

/// A coroutine that makes and checks boxes, and yields how many of them were spoiled.
fn task<B: Deref<Target = Stamp> + Send>(
    number: usize,
    make: impl Fn(Stamp) -> B + Send + 'static,
) -> Task {
    Task(Coroutine::new(move |yielder: &Yielder<(), usize>, ()| {
        let (mut held, mut spoiled) = (Vec::with_capacity(HELD), 0);
        for turn in 0..TURNS {
            let stamp = |place| [number, turn, place, !number];
            // A plain loop keeps the allocation in the function that yields.
            for place in 0..HELD {
                held.push(make(stamp(place)));
            }
            yielder.suspend(spoiled);
            let boxes = hint::black_box(&mut held).drain(..).enumerate();
            spoiled = boxes.filter(|(place, boxed)| **boxed != stamp(*place)).count();
        }
        yielder.suspend(spoiled);
    }))
}

fn spoiled<B: Deref<Target = Stamp> + Send>(
    make: impl Fn(Stamp) -> B + Copy + Send + 'static,
) -> usize {
    let queue = Mutex::new(VecDeque::from_iter((0..COROUTINES).map(|number| task(number, make))));
    let next = || queue.lock().unwrap().pop_front();
    let together = Barrier::new(2);
    let work = || {
        let mut spoiled = 0;
        together.wait();
        while let Some(mut task) = next() {
            if let CoroutineResult::Yield(more) = task.0.resume(()) {
                spoiled += more;
                queue.lock().unwrap().push_back(task);
            }
        }
        // A task that is still running may have begun on this thread.
        together.wait();
        spoiled
    };
    thread::scope(|scope| {
        let other = scope.spawn(work);
        work() + other.join().unwrap()
    })
}
