//! A bounded queue of batches from one thread to another.
//!
//! A channel's few cache misses for each message would be much of what a fast allocator spends on
//! the batch in it, and channels spin before they sleep. A lane swaps vectors, so it allocates
//! nothing, and it spins only if every thread has a core.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Condvar, Mutex};
use std::{hint, mem};

use crossbeam_utils::CachePadded;

use super::team::has_cores_for;

pub struct Lane<H> {
    cells: Vec<CachePadded<Mutex<Vec<H>>>>,
    sent: CachePadded<Counter>,
    received: CachePadded<Counter>,
}

impl<H> Lane<H> {
    /// A lane for each of `threads` threads, with room for `depth` batches of `len`.
    pub fn for_each(threads: usize, depth: usize, len: usize) -> Vec<Self> {
        let spin = has_cores_for(threads);
        let cell = |_| Mutex::new(Vec::with_capacity(len)).into();
        let lane = |_| Self {
            cells: (0..depth).map(cell).collect(),
            sent: Counter::new(spin),
            received: Counter::new(spin),
        };
        (0..threads).map(lane).collect()
    }

    /// Waits for room, and swaps `batch` for an empty one.
    pub fn send(&self, batch: &mut Vec<H>) {
        let turn = self.sent.value.load(Relaxed);
        self.received.wait_for((turn + 1).saturating_sub(self.cells.len()));
        self.swap(turn, batch);
        self.sent.set(turn + 1);
    }

    /// Waits for a batch, and swaps the empty `batch` for it.
    pub fn receive(&self, batch: &mut Vec<H>) {
        let turn = self.received.value.load(Relaxed);
        self.sent.wait_for(turn + 1);
        self.swap(turn, batch);
        self.received.set(turn + 1);
    }

    /// Has `drain` empty each batch that arrives, until one arrives empty.
    pub fn receive_all(&self, batch: &mut Vec<H>, mut drain: impl FnMut(&mut Vec<H>)) {
        self.receive(batch);
        while !batch.is_empty() {
            drain(batch);
            self.receive(batch);
        }
    }

    fn swap(&self, turn: usize, batch: &mut Vec<H>) {
        let cell = &self.cells[turn % self.cells.len()];
        mem::swap(&mut *cell.lock().unwrap(), batch);
    }
}

/// A count that one thread raises and another waits on.
struct Counter {
    value: AtomicUsize,
    spin: bool,
    lock: Mutex<()>,
    raised: Condvar,
}

impl Counter {
    fn new(spin: bool) -> CachePadded<Self> {
        CachePadded::new(Self {
            value: AtomicUsize::new(0),
            spin,
            lock: Mutex::new(()),
            raised: Condvar::new(),
        })
    }

    fn set(&self, value: usize) {
        self.value.store(value, Release);
        if !self.spin {
            // A waiter that saw the old value holds the lock until it sleeps.
            drop(self.lock.lock());
            self.raised.notify_one();
        }
    }

    fn wait_for(&self, value: usize) {
        let short = || self.value.load(Acquire) < value;
        while short() {
            if self.spin {
                hint::spin_loop();
            } else {
                let guard = self.lock.lock().unwrap();
                drop(self.raised.wait_while(guard, |()| short()));
            }
        }
    }
}
