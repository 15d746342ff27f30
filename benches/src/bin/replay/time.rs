//! Replays a trace against the clock.

use std::ptr::null_mut;
use std::time::{Duration, Instant};

use crate::subject::Subject;
use crate::trace::Op;

/// The trace is repeated for at least this long.
const SPAN: Duration = Duration::from_millis(10);
/// Operations between readings of the clock, at least.
const BATCH: usize = 20_000;

/// The mean time of one pass through `ops`, after warming up.
///
/// # Safety
/// `ops` and `peak_blocks` are those of a trace.
pub unsafe fn seconds_per_pass(subject: &mut impl Subject, ops: &[Op], peak_blocks: u32) -> f64 {
    let mut blocks = vec![null_mut(); peak_blocks as usize];
    let batch = BATCH.div_ceil(ops.len());
    // SAFETY: a trace leaves no block live, so it can follow itself.
    let mut run_batch = || (0..batch).for_each(|_| unsafe { pass(subject, ops, &mut blocks) });
    run_batch();
    let (start, mut passes) = (Instant::now(), 0);
    loop {
        run_batch();
        passes += batch;
        let elapsed = start.elapsed();
        if elapsed >= SPAN {
            return elapsed.as_secs_f64() / passes as f64;
        }
    }
}

/// Writes the first byte of each block when it is made or resized, and reads it before the free.
///
/// # Safety
/// `ops` are those of a trace.
#[inline(never)]
unsafe fn pass(subject: &mut impl Subject, ops: &[Op], blocks: &mut [*mut u8]) {
    for op in ops {
        let block = &mut blocks[op.index as usize];
        // SAFETY: a trace's sizes are in range, and its `old` is the size of a block in `blocks`.
        unsafe {
            *block = match (op.old as usize, op.new as usize) {
                (0, new) => subject.alloc(new),
                (old, 0) => {
                    block.read_volatile();
                    subject.free(*block, old);
                    continue;
                }
                (old, new) => subject.realloc(*block, old, new),
            };
            assert!(!block.is_null(), "out of memory");
            block.write_volatile(1);
        }
    }
}
