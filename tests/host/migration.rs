//! Coroutines that hold boxes while they move between two threads. The executable and the plugin
//! both have a copy, since each reaches its thread-locals in its own way.
//!
//! A compiler assumes that a function stays on one thread, and may keep a thread-local's address
//! across a yield. If the allocator lets it, two threads allocate from one heap at once.

use std::alloc::{GlobalAlloc, Layout};
use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::{Barrier, LazyLock, Mutex};
use std::{hint, ptr, thread};

use corosensei::{Coroutine, CoroutineResult, Yielder};
use granule::Ring;

const COROUTINES: usize = 16;
const HELD: usize = 64;
const TURNS: usize = 1000;

type Stamp = [usize; 4];

/// Counts the misplaced and overwritten objects, among those from `granule::Box::new`.
#[unsafe(no_mangle)]
pub extern "C" fn spoiled_boxes() -> usize {
    spoiled(granule::Box::new)
}

/// Counts the misplaced and overwritten objects, among those from a ring.
#[unsafe(no_mangle)]
pub extern "C" fn spoiled_ring_boxes() -> usize {
    static RING: LazyLock<Ring<Stamp>> = LazyLock::new(|| Ring::with_capacity(1 << 16));
    let ring = &*RING;
    spoiled(
        // Left to itself, the compiler makes this a call, which reads the thread-local afresh.
        #[inline(always)]
        move |stamp| ring.alloc(stamp),
    )
}

/// Counts the misplaced and overwritten objects, among those from the global allocator.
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

// SAFETY: a suspended task has only `Send` values on its stack, since the boxes and their
// makers are bound to be.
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
    match misplaced(make) {
        0 => overwritten(make),
        misplaced => misplaced,
    }
}

/// One coroutine makes a box on each of two threads in turn, so this needs no race. Counts the
/// boxes that got the slot after the other thread's, if that is the rule and not an accident.
fn misplaced<B: Deref<Target = Stamp> + Send>(make: impl Fn(Stamp) -> B + Send + 'static) -> usize {
    let task = Mutex::new(Task(Coroutine::new(move |yielder: &Yielder<(), usize>, ()| {
        let mut held = Vec::with_capacity(HELD);
        for place in 0..HELD {
            held.push(make([place; 4]));
            yielder.suspend(ptr::from_ref::<Stamp>(&held[place]).addr());
        }
    })));
    let (addresses, turn) = (Mutex::new(Vec::with_capacity(HELD)), Barrier::new(2));
    let work = |thread| {
        for place in 0..=HELD {
            if place % 2 == thread {
                let address = task.lock().unwrap().0.resume(()).as_yield();
                addresses.lock().unwrap().extend(address);
            }
            turn.wait();
        }
    };
    thread::scope(|scope| {
        scope.spawn(|| work(1));
        work(0);
    });
    let addresses = addresses.into_inner().unwrap();
    let are_neighbours = |pair: &&[usize]| pair[0].abs_diff(pair[1]) == size_of::<Stamp>();
    let neighbours = addresses.windows(2).filter(are_neighbours).count();
    if neighbours > HELD / 4 { neighbours } else { 0 }
}

/// Two threads run many coroutines from one queue. Counts the boxes that lost their stamps.
fn overwritten<B: Deref<Target = Stamp> + Send>(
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
