//! Running the wakers of a bounded ring's waiters, which happens inside a free.
//!
//! A waker is the program's code. It may panic, and it may drop its future, which wakes the next waiter,
//! and so on through the whole queue. A free must neither unwind nor overflow the stack.

use crate::config::NESTED_WAKES;
use core::mem;
use core::ops::DerefMut;
use core::task::Waker;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// The wakes of one ring that are under way. They are counted here, under the ring's lock, and not by
/// each thread, since a waker that is a coroutine may end on another thread.
#[derive(Default)]
pub struct Wakes {
    /// For each waker that is running, the thread that it began on.
    running: Vec<usize>,
    /// Wakers that would have been nested too deeply. The next waker to return runs them.
    deferred: VecDeque<Waker>,
}

impl Wakes {
    /// Makes room for so many more wakes, since they may come when there is no memory to be had.
    pub fn reserve(&mut self, wakes: usize) {
        self.running.reserve(wakes);
        self.deferred.reserve(wakes);
    }
}

/// Runs a waker with the lock released, or defers it if this thread is inside too many already.
/// `relock` takes the lock of `guard` again.
pub fn wake<G>(waker: Waker, mut guard: G, relock: impl Fn() -> G)
where
    G: DerefMut<Target: AsMut<Wakes>>,
{
    let (thread, wakes) = (this_thread(), guard.as_mut());
    if wakes.running.iter().filter(|&&began_on| began_on == thread).count() >= NESTED_WAKES {
        return wakes.deferred.push_back(waker);
    }
    wakes.running.push(thread);
    let mut next = Some(waker);
    while let Some(waker) = next {
        drop(guard);
        contain(|| waker.wake());
        guard = relock();
        next = guard.as_mut().deferred.pop_front();
    }
    let running = &mut guard.as_mut().running;
    if let Some(ours) = running.iter().position(|&began_on| began_on == thread) {
        running.swap_remove(ours);
    }
}

/// A number that no other live thread has. It is not inlined, since a coroutine may change threads.
#[inline(never)]
fn this_thread() -> usize {
    thread_local!(static BYTE: u8 = const { 0 });
    BYTE.try_with(|byte| core::ptr::from_ref(byte).addr()).unwrap_or(0)
}

/// Runs a waker's code, and stops a panic there, as a free must.
pub fn contain(foreign: impl FnOnce()) {
    if let Err(payload) = catch_unwind(AssertUnwindSafe(foreign)) {
        let _ = catch_unwind(AssertUnwindSafe(|| drop(payload))).map_err(mem::forget);
    }
}
