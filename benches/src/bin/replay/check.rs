//! Replays a trace with every byte written and read back, to judge whether the run is valid.
//!
//! Each block holds a pattern of its own. Where two live blocks overlap, the later one's pattern
//! spoils the earlier one's, so finding overlaps takes no memory that would blur the footprint.

use std::ptr::null_mut;
use std::slice;

use anyhow::{Result, ensure};

use crate::subject::{ALIGN, Subject};
use crate::trace::Op;

/// An odd constant whose multiples differ in all their bytes.
const SCATTER: u64 = 0x9e37_79b9_7f4a_7c15;

#[derive(Clone, Copy)]
struct Block {
    ptr: *mut u8,
    seed: u64,
}

impl Block {
    /// The pattern, from word `first` on.
    fn pattern(self, first: usize) -> impl Iterator<Item = [u8; 8]> {
        (first as u64..)
            .map(move |at| self.seed.wrapping_add(at.wrapping_mul(SCATTER)).to_le_bytes())
    }

    /// # Safety
    /// The block has `to` bytes, and `from <= to`.
    unsafe fn fill(self, from: usize, to: usize) {
        for (at, word) in (from / 8..to.div_ceil(8)).zip(self.pattern(from / 8)) {
            // SAFETY: the write ends at `to` or before.
            unsafe {
                match to - at * 8 {
                    8.. => self.ptr.add(at * 8).cast::<[u8; 8]>().write(word),
                    rest => self.ptr.add(at * 8).copy_from(word.as_ptr(), rest),
                }
            }
        }
    }

    /// # Safety
    /// The block has `size` bytes, all written.
    unsafe fn is_intact(self, size: usize) -> bool {
        // SAFETY: all `size` bytes are written, and nothing writes them while the slice lives.
        let (words, rest) = unsafe { slice::from_raw_parts(self.ptr, size) }.as_chunks::<8>();
        let last = self.pattern(words.len()).next();
        words.iter().zip(self.pattern(0)).all(|(word, expected)| *word == expected)
            && last.is_some_and(|expected| expected.starts_with(rest))
    }
}

/// The live blocks of one run. It allocates only when it is made, and to report a fault.
pub struct Checker {
    blocks: Vec<Block>,
    seeds: fastrand::Rng,
}

impl Checker {
    pub fn new(peak_blocks: u32) -> Self {
        let blocks = vec![Block { ptr: null_mut(), seed: 0 }; peak_blocks as usize];
        Self { blocks, seeds: fastrand::Rng::with_seed(0) }
    }

    /// Carries out `op`, and fails if the allocator broke a rule.
    ///
    /// # Safety
    /// The calls so far are a prefix of one trace, on one subject, and none has failed.
    pub unsafe fn apply(&mut self, subject: &mut impl Subject, op: Op) -> Result<()> {
        let block = &mut self.blocks[op.index as usize];
        let (old, new) = (op.old as usize, op.new as usize);
        // SAFETY: a trace's sizes are in range, and its `old` is the size of a block that this
        // table owns and has filled. A new pointer is used only after the test for null.
        unsafe {
            if new < old {
                ensure!(block.is_intact(old), "a live block was overlapped or overwritten");
            }
            if new == 0 {
                subject.free(block.ptr, old);
                return Ok(());
            }
            if old == 0 {
                *block = Block { ptr: subject.alloc(new), seed: self.seeds.u64(..) };
            } else {
                block.ptr = subject.realloc(block.ptr, old, new);
            }
            ensure!(!block.ptr.is_null(), "out of memory");
            ensure!(block.ptr.addr().is_multiple_of(ALIGN), "a block is not aligned to {ALIGN}");
            let kept = old.min(new);
            ensure!(block.is_intact(kept), "a block's contents differ after realloc");
            block.fill(kept, new);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trace::Trace;

    /// Hands out the given offsets of a buffer in turn, and never copies.
    struct Scripted(Vec<u64>, std::array::IntoIter<usize, 3>);

    impl Subject for Scripted {
        unsafe fn alloc(&mut self, _: usize) -> *mut u8 {
            match self.1.next() {
                Some(usize::MAX) | None => null_mut(),
                Some(offset) => self.0.as_mut_ptr().cast::<u8>().wrapping_add(offset),
            }
        }

        unsafe fn free(&mut self, _: *mut u8, _: usize) {}

        unsafe fn realloc(&mut self, _: *mut u8, _: usize, new: usize) -> *mut u8 {
            // SAFETY: `new` is in range.
            unsafe { self.alloc(new) }
        }
    }

    #[test]
    fn each_kind_of_fault_is_caught() {
        let text = "0\n2\n5\n1\na 0 17\na 1 16\nr 1 24\nf 0\nf 1\n";
        let trace = Trace::read("t.rep", text.as_bytes()).unwrap();
        for (offsets, expected) in [
            ([0, 24, 24], None),
            ([0, 28, 28], Some("a block is not aligned to 8")),
            ([0, 0, 0], Some("a live block was overlapped or overwritten")),
            ([0, 16, 16], Some("a live block was overlapped or overwritten")),
            ([0, 24, 64], Some("a block's contents differ after realloc")),
            ([0, 24, usize::MAX], Some("out of memory")),
        ] {
            let mut subject = Scripted(vec![0; 16], offsets.into_iter());
            let mut checker = Checker::new(trace.peak_blocks);
            // SAFETY: one trace, stopped at the first fault; every block is inside the buffer.
            let run =
                trace.ops.iter().try_for_each(|&op| unsafe { checker.apply(&mut subject, op) });
            assert_eq!(run.err().map(|fault| fault.to_string()).as_deref(), expected);
        }
    }
}
