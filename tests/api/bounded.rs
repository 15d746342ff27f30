//! `granule::BoundedRing`.

use std::alloc::Layout;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier, Mutex, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};
use std::{assert_matches, iter, mem, panic, thread};

use granule::{BoundedRing, Box, Full, RingError};

use crate::{ALLOC, Tally, address};

const ROUNDS: usize = if cfg!(miri) { 30 } else { 3000 };

fn fill<T: Clone>(ring: &BoundedRing<T>, value: T) -> Vec<Box<T>> {
    iter::from_fn(|| ring.try_alloc(value.clone()).ok()).take(ring.capacity() + 1).collect()
}

fn waker(wake: impl Fn() + Send + Sync + 'static) -> Waker {
    struct Call<F>(F);
    impl<F: Fn()> Wake for Call<F> {
        fn wake(self: Arc<Self>) {
            self.0();
        }
    }
    Arc::new(Call(wake)).into()
}

fn poll<F: Future>(future: Pin<&mut F>, waker: &Waker) -> Option<F::Output> {
    match future.poll(&mut Context::from_waker(waker)) {
        Poll::Ready(output) => Some(output),
        Poll::Pending => None,
    }
}

#[test]
fn admits_exactly_what_was_asked() {
    fn check<T: Clone + PartialEq>(value: T) {
        for objects in [0, 1, 2, 63, 1000, ROUNDS * 2].map(|n| n.min((4 << 20) / size_of::<T>())) {
            let ring = BoundedRing::new(objects);
            for _ in 0..3 {
                let boxes = fill(&ring, value.clone());
                assert_eq!([boxes.len(), ring.in_use(), ring.capacity()], [objects; 3]);
                assert!(boxes.iter().all(|boxed| **boxed == value));
                drop(boxes);
                assert_eq!(ring.in_use(), 0);
            }
        }
    }
    check(1_u8);
    check([2_u64; 6]);
    check([3_u8; 3000]);
    check([4_u8; 40_000]);
}

#[test]
fn idle_and_exited_threads_take_no_room() {
    const THREADS: usize = 70;
    for objects in [THREADS, 1000, 5000] {
        let (ring, step) = (BoundedRing::new(objects), Barrier::new(THREADS + 1));
        let beside_idle = thread::scope(|scope| {
            for _ in 0..THREADS {
                scope.spawn(|| (drop(ring.blocking_alloc(0)), step.wait(), step.wait()));
            }
            (step.wait(), fill(&ring, 1).len(), step.wait()).1
        });
        assert_eq!([beside_idle, fill(&ring, 2).len()], [objects; 2]);
    }
}

#[test]
fn every_way_to_free_gives_the_place_back() {
    let ring = BoundedRing::new(200);
    let mut boxes = fill(&ring, [7_u64; 4]);
    assert_matches!(ring.try_alloc([8; 4]), Err(Full([8, ..])));
    Box::into_inner(boxes.pop().unwrap());
    drop(granule::unsize!(boxes.pop().unwrap(), [u64]));
    let copy = boxes[0].clone();
    assert_eq!(ring.in_use(), 198);
    drop(copy);
    let ptrs = Vec::from_iter(boxes.into_iter().map(|boxed| Box::into_raw(boxed).cast()));
    // SAFETY: the pointers came from boxes of this layout, and are not used again.
    unsafe { ALLOC.dealloc_bulk(Layout::new::<[u64; 4]>(), &ptrs) };
    assert_eq!(ring.in_use(), 0);
}

#[test]
fn a_panicking_drop_gives_the_place_back() {
    struct Bomb(#[expect(dead_code, reason = "gives it a size")] u8);
    impl Drop for Bomb {
        fn drop(&mut self) {
            panic::resume_unwind(std::boxed::Box::new(()));
        }
    }
    let ring = BoundedRing::new(1);
    assert!(panic::catch_unwind(|| drop(ring.blocking_alloc(Bomb(0)))).is_err());
    assert_eq!(ring.in_use(), 0);
}

#[test]
fn waiters_are_served_in_order_and_never_overtaken() {
    let (ring, (woke, woken)) = (BoundedRing::new(1), mpsc::channel());
    let mut held = ring.try_alloc(usize::MAX).unwrap();
    let mut waiters = Vec::from_iter((0..50).map(|n| std::boxed::Box::pin(ring.alloc(n))));
    for waiter in &mut waiters {
        assert!(poll(waiter.as_mut(), Waker::noop()).is_none());
    }
    // A later poll changes the waker, but not the place in the queue.
    for (n, waiter) in waiters.iter_mut().enumerate().rev() {
        let woke = woke.clone();
        assert!(poll(waiter.as_mut(), &waker(move || woke.send(n).unwrap())).is_none());
    }
    for (n, waiter) in waiters.iter_mut().enumerate() {
        drop(held);
        assert!(woken.try_iter().eq([n]) && ring.try_alloc(0).is_err());
        held = poll(waiter.as_mut(), Waker::noop()).unwrap();
        assert_eq!(*held, n);
    }
}

#[test]
fn a_cancelled_waiter_passes_its_place_on() {
    let (ring, tally, (woke, woken)) = (BoundedRing::new(1), Tally::default(), mpsc::channel());
    let held = ring.try_alloc(tally.clone()).unwrap();
    let [served, queued, last] = [0, 1, 2].map(|n| {
        let (mut waiter, woke) = (std::boxed::Box::pin(ring.alloc(tally.clone())), woke.clone());
        assert!(poll(waiter.as_mut(), &waker(move || woke.send(n).unwrap())).is_none());
        waiter
    });
    drop((held, queued, served));
    assert!(woken.try_iter().eq([0, 2]));
    drop(last);
    assert_eq!((ring.in_use(), tally.alive()), (0, 0));
    assert!(ring.try_alloc(tally).is_ok());
}

#[test]
fn a_waker_may_use_the_ring_or_panic() {
    let ring = Arc::new(BoundedRing::new(2));
    let [first, second] = [1, 2].map(|n| ring.try_alloc(n).unwrap());
    let second = Mutex::new(Some(second));
    let (mut early, mut late) = (pin!(ring.alloc(3)), pin!(ring.alloc(4)));
    let drops_a_box = waker(move || drop(second.lock().unwrap().take()));
    let panics = waker(|| panic::resume_unwind(std::boxed::Box::new(())));
    assert!(poll(early.as_mut(), &drops_a_box).is_none() && poll(late.as_mut(), &panics).is_none());
    drop(first);
    assert!(poll(early, Waker::noop()).is_some() && poll(late, Waker::noop()).is_some());
    assert_eq!(ring.in_use(), 0);
}

#[test]
#[cfg_attr(any(miri, granule_lsan), ignore = "it leaks on purpose")]
fn a_leaked_box_or_waiter_keeps_one_place() {
    let ring = BoundedRing::new(3);
    let mut boxes = fill(&ring, 0);
    let leak_a_waiter = || {
        let mut waiter = std::boxed::Box::pin(ring.alloc(1));
        assert!(poll(waiter.as_mut(), Waker::noop()).is_none());
        mem::forget(waiter);
    };
    leak_a_waiter();
    mem::forget(boxes.pop());
    drop(boxes);
    let rest = fill(&ring, 2);
    assert_eq!(rest.len(), 1);
    leak_a_waiter();
    drop((ring, rest));
}

#[test]
fn handles_outlive_the_ring() {
    let tally = Tally::default();
    for _ in 0..ROUNDS / 30 {
        let ring = BoundedRing::new(ROUNDS * 2);
        let boxes = Vec::from_iter((0..ROUNDS).map(|n| ring.blocking_alloc((n, tally.clone()))));
        let check = move || assert!(boxes.into_iter().map(|boxed| boxed.0).eq(0..ROUNDS));
        let dropper = thread::spawn(check);
        drop(ring);
        let later = Vec::from_iter((0..ROUNDS).map(|n| Box::new((!n, tally.clone()))));
        dropper.join().unwrap();
        assert!(later.iter().map(|boxed| !boxed.0).eq(0..ROUNDS));
    }
    assert_eq!(tally.alive(), 0);
}

#[test]
fn impossible_rings_are_errors() {
    assert_eq!(BoundedRing::<()>::try_new(1).err(), Some(RingError::TypeHasNoSize));
    assert_eq!(BoundedRing::<[u8; 1 << 20]>::try_new(1).err(), Some(RingError::TypeTooLarge));
    for objects in [usize::MAX, usize::MAX / 4] {
        assert_eq!(BoundedRing::<u64>::try_new(objects).err(), Some(RingError::CapacityOverflow));
    }
}

#[test]
fn threads_never_pass_the_bound_or_sleep_for_good() {
    for objects in [1, 3, 100] {
        let (ring, live) = (&BoundedRing::new(objects), &AtomicUsize::new(0));
        let (send, receive) = mpsc::channel();
        thread::scope(|scope| {
            for send in vec![send; 4] {
                scope.spawn(move || {
                    for _ in 0..ROUNDS {
                        let mut boxed = ring.blocking_alloc(0);
                        assert!(live.fetch_add(1, SeqCst) < objects);
                        *boxed = address(&boxed);
                        send.send(boxed).unwrap();
                    }
                });
            }
            for boxed in receive {
                assert_eq!(*boxed, address(&boxed));
                live.fetch_sub(1, SeqCst);
            }
        });
        assert_eq!(ring.in_use(), 0);
    }
}

#[test]
fn tasks_that_time_out_lose_no_place() {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_time().build().unwrap();
    let ring = Arc::new(BoundedRing::new(2));
    let tasks = Vec::from_iter((0..16).map(|task| {
        let ring = Arc::clone(&ring);
        runtime.spawn(async move {
            for n in 0..ROUNDS / 10 {
                tokio::select! {
                    _held = ring.alloc(n) => tokio::task::yield_now().await,
                    () = tokio::task::yield_now(), if task % 2 == 0 => {}
                    () = tokio::time::sleep(Duration::from_secs(600)) => panic!("never woken"),
                }
            }
        })
    }));
    tasks.into_iter().for_each(|task| runtime.block_on(task).unwrap());
    assert_eq!(fill(&ring, 0).len(), 2);
}

/// As when an executor has shut down, each waker drops its task.
#[test]
fn a_chain_of_cancellations_does_not_overflow_the_stack() {
    static RING: std::sync::LazyLock<BoundedRing<u64>> =
        std::sync::LazyLock::new(|| BoundedRing::new(1));
    let held = RING.try_alloc(0).unwrap();
    for n in 0..if cfg!(miri) { 100 } else { 50_000 } {
        let task = Arc::new(Mutex::new(Some(std::boxed::Box::pin(RING.alloc(n)))));
        let doomed = Arc::clone(&task);
        let waker = waker(move || drop(mem::take(&mut *doomed.lock().unwrap())));
        assert!(poll(task.lock().unwrap().as_mut().unwrap().as_mut(), &waker).is_none());
    }
    drop(held);
    assert_eq!(RING.in_use(), 0);
}

#[test]
fn wakers_that_block_on_other_threads_delay_no_wake() {
    const BLOCKED: usize = 20;
    let ring = BoundedRing::new(BLOCKED + 1);
    let mut held = fill(&ring, 0);
    let (arrived, hold) = (Arc::new(AtomicUsize::new(0)), Arc::new(Mutex::new(())));
    let blocking = waker({
        let (arrived, hold) = (Arc::clone(&arrived), Arc::clone(&hold));
        move || {
            arrived.fetch_add(1, SeqCst);
            drop(hold.lock());
        }
    });
    let mut waiters = Vec::from_iter((0..=BLOCKED).map(|_| std::boxed::Box::pin(ring.alloc(1))));
    for waiter in &mut waiters {
        assert!(poll(waiter.as_mut(), &blocking).is_none());
    }
    thread::scope(|scope| {
        let _hold = hold.lock();
        let start = Instant::now();
        for boxed in held.drain(..) {
            scope.spawn(|| drop(boxed));
        }
        while arrived.load(SeqCst) <= BLOCKED {
            assert!(start.elapsed() < Duration::from_secs(60), "a wake waits for the others");
            thread::yield_now();
        }
    });
}
