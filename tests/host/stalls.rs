//! A thread that loses its processor while it takes a slab from its queue must not hide the rest of
//! the queue. A timer's signal stops it there, at a different moment in each try.

use std::ffi::c_int;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{iter, mem, ptr, thread};

use granule::{set_soft_limit, stats, trim};

use crate::chain::MIB;
use crate::harness::{at_most, on_native_linux};

cases! {
    trim_reaches_a_queue_that_is_being_popped if on_native_linux,
    try_new_reaches_a_queue_that_is_being_popped if on_native_linux,
}

/// How long the owner runs before it is stopped, in one try after another.
fn delays_in_micros() -> impl Iterator<Item = u8> {
    (1..25).chain([30, 40, 60, 100])
}

/// It is never written, so that a heap of these is quick to make.
type Payload = mem::MaybeUninit<[u8; 1024]>;
type Object = granule::Box<Payload>;

fn object() -> Object {
    granule::Box::new(Payload::uninit())
}

/// Calls `free` and then allocates, on the main thread, which gets the process's signals. After
/// `micros` that thread is stopped wherever it is, for as long as another takes over `meanwhile`.
fn stall<R: Send>(micros: u8, free: impl FnOnce(), meanwhile: impl FnOnce() -> R + Send) -> R {
    const STARTING: u8 = 0;
    const RUNNING: u8 = 1;
    const STOPPED: u8 = 2;
    const RESUMED: u8 = 3;
    static STATE: AtomicU8 = AtomicU8::new(STARTING);

    fn wait_for(state: u8) {
        while STATE.load(SeqCst) != state {
            thread::sleep(Duration::from_micros(200));
        }
    }

    extern "C" fn stop(_: c_int) {
        STATE.store(STOPPED, SeqCst);
        wait_for(RESUMED);
    }

    let mut kept = Vec::with_capacity(1024);
    thread::scope(|scope| {
        let other = scope.spawn(|| {
            STATE.store(RUNNING, SeqCst);
            wait_for(STOPPED);
            let result = meanwhile();
            STATE.store(RESUMED, SeqCst);
            result
        });
        wait_for(RUNNING);
        // This comes last, so that nothing else looks at the queue before the pop does.
        free();
        // SAFETY: the handler only sleeps and uses an atomic. A timer is all integers, and the call
        // only reads it.
        unsafe {
            let mut timer: libc::itimerval = mem::zeroed();
            timer.it_value.tv_usec = micros.into();
            libc::signal(libc::SIGALRM, stop as *const () as libc::sighandler_t);
            let no_old = ptr::null_mut::<libc::itimerval>();
            assert_eq!(libc::syscall(libc::SYS_setitimer, libc::ITIMER_REAL, &timer, no_old), 0);
        }
        while STATE.load(SeqCst) != RESUMED {
            if kept.len() < kept.capacity() {
                kept.push(object());
            }
        }
        other.join().unwrap()
    })
}

fn objects_of_128_mib() -> Vec<Object> {
    iter::repeat_with(object).take(128 * MIB / size_of::<Payload>()).collect()
}

fn trim_reaches_a_queue_that_is_being_popped() {
    for micros in delays_in_micros() {
        let mut held = objects_of_128_mib();
        let (_, left) = stall(micros, || held.clear(), || (trim(), stats().committed_bytes));
        at_most(&format!("MiB left of 128, after {micros} µs"), left as f64 / MIB as f64, 16.0);
    }
}

fn try_new_reaches_a_queue_that_is_being_popped() {
    const CALLS: usize = 1024;
    let mut rng = fastrand::Rng::with_seed(1);
    for micros in delays_in_micros() {
        let (mut held, mut granted) = (objects_of_128_mib(), Vec::with_capacity(CALLS));
        trim();
        let free_a_tenth = || held.retain(|_| rng.u8(..10) != 0);
        let take_some = || {
            set_soft_limit(Some(stats().committed_bytes));
            let calls = iter::from_fn(|| granule::Box::try_new(Payload::uninit()).ok());
            granted.extend(calls.take(CALLS));
            set_soft_limit(None);
        };
        stall(micros, free_a_tenth, take_some);
        assert_eq!(granted.len(), CALLS, "a call was refused, after {micros} µs");
    }
}
