//! Records a program's allocations as a trace that the `replay` binary reads.
//!
//! ```
//! use granule_benches::record::Recorder;
//! use std::{alloc::System, hint::black_box};
//!
//! #[global_allocator]
//! static RECORDER: Recorder<System> = Recorder::new(System);
//!
//! RECORDER.start();
//! drop(black_box(Box::new([0u8; 40])));
//! let trace = RECORDER.finish();
//! assert!(trace.ends_with("a 0 40\nf 0\n"));
//! ```

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::collections::HashMap;
use std::ptr::null_mut;
use std::sync::{Mutex, PoisonError};

/// One call that succeeded. An allocation has no `old` address, and a free has no `new` one.
struct Event {
    old: usize,
    new: usize,
    size: usize,
}

thread_local! {
    /// Set while this thread holds the log, so that the log's own growth is not logged.
    static LOGGING: Cell<bool> = const { Cell::new(false) };
}

/// Passes every call to `A`, and logs those between [`start`](Self::start) and
/// [`finish`](Self::finish).
///
/// One lock puts the calls of all threads in order. It is std's `Mutex`, which does not allocate
/// on Linux. The format keeps neither threads nor alignments.
pub struct Recorder<A> {
    inner: A,
    log: Mutex<Option<Vec<Event>>>,
}

impl<A> Recorder<A> {
    /// Wraps `inner`, not yet recording.
    pub const fn new(inner: A) -> Self {
        Self { inner, log: Mutex::new(None) }
    }

    /// Begins a new recording.
    pub fn start(&self) {
        self.with_log(|log| *log = Some(Vec::new()));
    }

    /// Ends the recording and returns the text of its trace.
    ///
    /// A block older than the recording appears only if it is resized, as an allocation.
    pub fn finish(&self) -> String {
        let events = self.with_log(Option::take).unwrap_or_default();
        let mut live = HashMap::new();
        let (mut ids, mut lines) = (0usize, Vec::new());
        for Event { old, new, size } in events {
            match (live.remove(&old), new) {
                (None, 0) => {}
                (Some(id), 0) => lines.push(format!("f {id}\n")),
                (Some(id), _) => {
                    live.insert(new, id);
                    lines.push(format!("r {id} {size}\n"));
                }
                (None, _) => {
                    live.insert(new, ids);
                    lines.push(format!("a {ids} {size}\n"));
                    ids += 1;
                }
            }
        }
        format!("0\n{ids}\n{}\n1\n{}", lines.len(), lines.concat())
    }

    fn with_log<R>(&self, f: impl FnOnce(&mut Option<Vec<Event>>) -> R) -> R {
        if LOGGING.replace(true) {
            return f(&mut None);
        }
        let result = f(&mut self.log.lock().unwrap_or_else(PoisonError::into_inner));
        LOGGING.set(false);
        result
    }

    /// Runs `call` under the lock, so that no thread can log an address as reused before it is
    /// logged as free. `size` is zero for a free.
    fn logged(&self, old: *mut u8, size: usize, call: impl FnOnce() -> *mut u8) -> *mut u8 {
        self.with_log(|log| {
            let new = call();
            let failed = new.is_null() && size != 0;
            if let (Some(log), false) = (log, failed) {
                log.push(Event { old: old.addr(), new: new.addr(), size });
            }
            new
        })
    }
}

// SAFETY: every call goes to `inner` unchanged, and its result comes back unchanged.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Recorder<A> {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: `inner` asks only for a layout with a size, which our caller must give.
        self.logged(null_mut(), layout.size(), || unsafe { self.inner.alloc(layout) })
    }

    unsafe fn realloc(&self, ptr: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: each of our blocks is `inner`'s with the same layout, and `size` is unchanged.
        self.logged(ptr, size, || unsafe { self.inner.realloc(ptr, layout, size) })
    }

    unsafe fn dealloc(&self, ptr: *mut u8, layout: Layout) {
        self.logged(ptr, 0, || {
            // SAFETY: each of our blocks is `inner`'s, with the same layout.
            unsafe { self.inner.dealloc(ptr, layout) };
            null_mut()
        });
    }
}
