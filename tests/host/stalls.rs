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

type Object = granule::Box<mem::MaybeUninit<[u8; 1024]>>;

fn object() -> Object {
    granule::Box::new(mem::MaybeUninit::uninit())
}

/// Calls `step` again and again on the main thread, which gets the process's signals. After
/// `micros` that thread is stopped wherever it is, for as long as another takes over `meanwhile`.
fn stall<R: Send>(micros: u8, mut step: impl FnMut(), meanwhile: impl FnOnce() -> R + Send) -> R {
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

    thread::scope(|scope| {
        let other = scope.spawn(|| {
            STATE.store(RUNNING, SeqCst);
            wait_for(STOPPED);
            let result = meanwhile();
            STATE.store(RESUMED, SeqCst);
            result
        });
        wait_for(RUNNING);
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
            step();
        }
        other.join().unwrap()
    })
}

/// A step that adds an object to `kept` while there is room, and so soon needs another slab.
fn keep_another(kept: &mut Vec<Object>) {
    if kept.len() < kept.capacity() {
        kept.push(object());
    }
}

fn trim_reaches_a_queue_that_is_being_popped() {
    for micros in delays_in_micros() {
        let mut kept = Vec::with_capacity(1024);
        drop(Vec::from_iter(iter::repeat_with(object).take(128 * MIB / 1024)));
        let left = stall(micros, || keep_another(&mut kept), || (trim(), stats().committed_bytes));
        at_most(&format!("MiB left of 128, after {micros} µs"), left.1 as f64 / MIB as f64, 16.0);
    }
}

fn try_new_reaches_a_queue_that_is_being_popped() {
    const OBJECTS: usize = 128 * MIB / 1024;
    let mut rng = fastrand::Rng::with_seed(1);
    for micros in delays_in_micros() {
        let (mut kept, mut granted) = (Vec::with_capacity(1024), Vec::with_capacity(1024));
        let mut held = Vec::from_iter(iter::repeat_with(object).take(OBJECTS));
        trim();
        held.retain(|_| rng.u8(..10) != 0);
        let take_some = || {
            // There is no room to grow, even if some pages can be purged.
            set_soft_limit(Some(stats().committed_bytes - 4 * MIB));
            let attempts = iter::repeat_with(|| granule::Box::try_new(mem::MaybeUninit::uninit()));
            granted.extend(attempts.take(1024).map_while(Result::<Object, _>::ok));
            set_soft_limit(None);
        };
        stall(micros, || keep_another(&mut kept), take_some);
        assert_eq!(granted.len(), 1024, "a call was refused, after {micros} µs");
    }
}
