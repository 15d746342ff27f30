//! The semaphore of a bounded ring. A lost wake-up shows as a deadlock.

use crate::world::{explore, lasting, race};
use granule_loom_tests::config::NESTED_WAKES;
use granule_loom_tests::ring::semaphore::{Enter, Semaphore};
use loom::cell::Cell;
use loom::sync::{Arc, Notify};
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Wake, Waker};

/// A waker that loom knows of.
#[derive(Default)]
pub struct Bell(Notify);

impl Wake for Bell {
    fn wake(self: std::sync::Arc<Self>) {
        self.0.notify();
    }
}

/// A future, and the bell that it rings.
struct Task<'a, F>(Pin<&'a mut F>, std::sync::Arc<Bell>);

impl<'a, F: Future> Task<'a, F> {
    fn new(future: Pin<&'a mut F>) -> Self {
        Task(future, Default::default())
    }

    fn is_ready(&mut self) -> bool {
        self.0.as_mut().poll(&mut Context::from_waker(&Waker::from(self.1.clone()))).is_ready()
    }

    /// For a task that is pending: sleeps until it is woken and ready.
    fn finish(mut self) {
        self.1.0.wait();
        while !self.is_ready() {
            self.1.0.wait();
        }
    }
}

pub fn block_on(future: impl Future) {
    let future = pin!(future);
    let mut task = Task::new(future);
    if !task.is_ready() {
        task.finish();
    }
}

/// Counts its uses, each of which loom requires to be ordered after the last.
#[derive(Clone, Default)]
struct Uses(Rc<Cell<u32>>);

impl Uses {
    fn add(&self) {
        self.0.set(self.0.get() + 1);
    }
}

impl Drop for Uses {
    fn drop(&mut self) {
        if Rc::strong_count(&self.0) == 1 && !std::thread::panicking() {
            self.add();
        }
    }
}

/// A semaphore whose places have all been taken.
fn full(places: usize) -> Rc<Arc<Semaphore<Uses>>> {
    let semaphore = Semaphore::new(places);
    assert!((0..places).all(|_| semaphore.try_enter()) && !semaphore.try_enter());
    Rc::new(Arc::new(semaphore))
}

/// Uses a place and gives it up, as the drop of a box does.
fn leaver(semaphore: &Arc<Semaphore<Uses>>, uses: &Uses) -> impl FnOnce() + use<> {
    let (semaphore, uses) = (Arc::as_ptr(semaphore), uses.clone());
    move || {
        uses.add();
        drop(uses);
        // SAFETY: each model has a place for each leaver, and keeps or closes the semaphore.
        unsafe { Semaphore::leave_raw(semaphore) }
    }
}

fn assert_empty(semaphore: &Semaphore<Uses>) {
    assert_eq!(semaphore.in_use(), 0);
    assert!((0..semaphore.places()).all(|_| semaphore.try_enter()) && !semaphore.try_enter());
}

#[test]
fn two_waiters_share_one_place() {
    explore(|| {
        let (semaphore, uses) = (full(1), Uses::default());
        let visit = || {
            let (semaphore, leave) = (Rc::clone(&semaphore), leaver(&semaphore, &uses));
            move || {
                block_on(semaphore.enter());
                leave();
            }
        };
        race(visit(), || (leaver(&semaphore, &uses)(), visit()()));
        assert_empty(&semaphore);
    });
}

#[test]
fn a_cancelled_waiter_loses_no_wake_up() {
    explore(|| {
        let (semaphore, uses) = (full(1), Uses::default());
        let mut first = Box::pin(semaphore.enter());
        assert!(!Task::new(first.as_mut()).is_ready());
        race(leaver(&semaphore, &uses), || {
            let second = pin!(semaphore.enter());
            let mut second = Task::new(second);
            assert!(!second.is_ready(), "it overtook the first");
            drop(first);
            second.finish();
            leaver(&semaphore, &uses)();
        });
        assert_empty(&semaphore);
    });
}

#[test]
fn a_place_that_a_cancelled_waiter_gives_up_is_ordered() {
    explore(|| {
        let (semaphore, uses) = (full(1), Uses::default());
        let (theirs, leave) = (Rc::clone(&semaphore), leaver(&semaphore, &uses));
        let cancel = move || {
            let mut waiter = Box::pin(theirs.enter());
            let is_ready = Task::new(waiter.as_mut()).is_ready();
            leave();
            assert!(!is_ready);
        };
        race(cancel, || semaphore.try_enter().then(|| leaver(&semaphore, &uses)()));
        assert_empty(&semaphore);
    });
}

#[test]
fn the_copy_of_the_count_orders_a_place_too() {
    explore(|| {
        let (semaphore, uses) = (full(2), [Uses::default(), Uses::default()]);
        let leavers = uses.each_ref().map(|uses| leaver(&semaphore, uses));
        let enter = || {
            let (semaphore, first) = (Rc::clone(&semaphore), uses[0].clone());
            // Whichever place it gets, the first leaver has gone.
            move || semaphore.try_enter().then(|| first.0.get())
        };
        race(move || leavers.map(|leave| leave()), || race(enter(), enter()));
    });
}

#[test]
fn the_last_to_leave_drops_a_closed_semaphore() {
    explore(|| {
        let (semaphore, kept) = (Rc::into_inner(full(2)).unwrap(), Uses::default());
        let (early, late) = (leaver(&semaphore, &kept), leaver(&semaphore, &Uses::default()));
        let alive = Rc::downgrade(&kept.0);
        race(early, move || {
            Semaphore::close(&semaphore, kept);
            drop(semaphore);
            assert!(alive.strong_count() > 0);
            late();
        });
    });
}

/// A waiter whose waker drops the wait, as a runtime that is shutting down does. That passes the place on,
/// and so wakes the next waiter from inside this waker.
struct Quitter {
    wait: std::sync::Mutex<Option<Enter<'static, ()>>>,
    depth: std::sync::Arc<Depth>,
}

/// How many wakers are running, and the most that have been at once.
#[derive(Default)]
struct Depth {
    now: AtomicUsize,
    most: AtomicUsize,
}

impl Wake for Quitter {
    fn wake(self: std::sync::Arc<Self>) {
        self.depth.most.fetch_max(self.depth.now.fetch_add(1, Relaxed) + 1, Relaxed);
        let wait = self.wait.lock().unwrap().take();
        drop(wait.expect("it was woken twice"));
        self.depth.now.fetch_sub(1, Relaxed);
    }
}

/// loom runs all its threads on one real thread. So the semaphore counts their wakers together, and leaves one
/// thread's wake to the other, as it would for a coroutine that has moved.
#[test]
fn a_wake_that_is_put_off_is_not_lost() {
    explore(|| {
        let semaphore: &'static Semaphore<()> = lasting(Semaphore::new(2));
        assert!(semaphore.try_enter() && semaphore.try_enter());
        let depth = std::sync::Arc::<Depth>::default();
        let join = |_| {
            let quitter = Quitter { wait: None.into(), depth: depth.clone() };
            let (quitter, mut wait) = (std::sync::Arc::new(quitter), semaphore.enter());
            let waker = Waker::from(quitter.clone());
            assert!(Pin::new(&mut wait).poll(&mut Context::from_waker(&waker)).is_pending());
            *quitter.wait.lock().unwrap() = Some(wait);
            quitter
        };
        let quitters = Vec::from_iter((0..NESTED_WAKES + 1).map(join));
        // These two keep their places, so one thread's wakes can end while the other's have yet to begin.
        let mut last = [semaphore.enter(), semaphore.enter()];
        let mut tasks = last.each_mut().map(|wait| Task::new(Pin::new(wait)));
        assert!(tasks.iter_mut().all(|task| !task.is_ready()));
        race(move || semaphore.leave(), || semaphore.leave());
        assert!(quitters.iter().all(|it| it.wait.lock().unwrap().is_none()), "a wake was lost");
        assert_eq!(depth.most.load(Relaxed), NESTED_WAKES);
        tasks.into_iter().for_each(Task::finish);
    });
}
