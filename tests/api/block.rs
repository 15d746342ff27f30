//! A raw allocation that knows what it should contain.

use std::alloc::{GlobalAlloc, Layout};
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::LazyLock;
use std::{ptr, slice};

use fastrand::Rng;

use crate::ALLOC;

/// A prime, so that a copy to the wrong offset cannot match.
const PERIOD: usize = 4093;

/// The bytes that a block repeats, which start at a place that its stamp picks.
fn pattern(stamp: u16) -> &'static [u8] {
    static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let mut noise = vec![0; (1 << 16) + PERIOD];
        Rng::with_seed(0).fill(&mut noise);
        noise
    });
    &NOISE[stamp.into()..][..PERIOD]
}

/// A size up to `2^max_log2`: half the time a small one, otherwise evenly spread over the doublings.
pub fn random_size(rng: &mut Rng, max_log2: u32) -> usize {
    let log2 = if rng.bool() { 6 } else { rng.u32(..=max_log2) };
    rng.usize(1..=1 << log2)
}

/// Live memory from granule. It is filled when made, and checked when resized or freed.
pub struct Block {
    start: *mut u8,
    layout: Layout,
    stamp: u16,
}

// SAFETY: a block owns its bytes.
unsafe impl Send for Block {}

impl Block {
    pub fn new(layout: Layout, stamp: u16) -> Self {
        // SAFETY: no test asks for zero bytes.
        Self::adopt(unsafe { ALLOC.alloc(layout) }, layout, stamp)
    }

    pub fn zeroed(layout: Layout, stamp: u16) -> Self {
        // SAFETY: no test asks for zero bytes, and these are initialised.
        let start = unsafe {
            let start = ALLOC.alloc_zeroed(layout);
            assert!(!start.is_null(), "{layout:?} failed");
            let bytes = slice::from_raw_parts(start, layout.size());
            let is_zero = |chunk: &[u8]| chunk == &[0; PERIOD][..chunk.len()];
            assert!(bytes.chunks(PERIOD).all(is_zero), "{layout:?} is not zero");
            start
        };
        Self::adopt(start, layout, stamp)
    }

    pub fn bulk(layout: Layout, count: usize, stamp: u16) -> Vec<Self> {
        let mut starts = vec![ptr::null_mut(); count];
        assert_eq!(ALLOC.alloc_bulk(layout, &mut starts), count);
        let adopt = |(n, start)| Self::adopt(start, layout, stamp.wrapping_add(n as u16));
        starts.into_iter().enumerate().map(adopt).collect()
    }

    /// Frees the blocks with one bulk call for each layout among them.
    pub fn free_in_bulk(mut blocks: Vec<Self>) {
        blocks.sort_by_key(|block| (block.layout.size(), block.layout.align()));
        blocks.iter().for_each(Self::check);
        let blocks = Vec::from_iter(blocks.into_iter().map(ManuallyDrop::new));
        for alike in blocks.chunk_by(|a, b| a.layout == b.layout) {
            let starts = Vec::from_iter(alike.iter().map(|block| block.start));
            // SAFETY: the blocks are live, have this layout and will not be dropped.
            unsafe { ALLOC.dealloc_bulk(alike[0].layout, &starts) };
        }
    }

    fn adopt(start: *mut u8, layout: Layout, stamp: u16) -> Self {
        assert!(!start.is_null(), "{layout:?} failed");
        assert!(start.addr().is_multiple_of(layout.align()), "{layout:?} at {start:p}");
        for offset in (0..layout.size()).step_by(PERIOD) {
            let len = PERIOD.min(layout.size() - offset);
            // SAFETY: the range lies within the new block.
            unsafe { start.add(offset).copy_from(pattern(stamp).as_ptr(), len) };
        }
        Self { start, layout, stamp }
    }

    /// Reallocates. On failure the block is as it was.
    pub fn try_resize(&mut self, size: usize) -> bool {
        self.check();
        let layout = Layout::from_size_align(size, self.layout.align()).unwrap();
        // SAFETY: the block is live with its layout, and the new layout is valid.
        let start = unsafe { ALLOC.realloc(self.start, self.layout, size) };
        if !start.is_null() {
            self.start = start;
            self.check_prefix(size.min(self.layout.size()));
            let resized = Self::adopt(start, layout, self.stamp.wrapping_add(1));
            std::mem::forget(std::mem::replace(self, resized));
        }
        !start.is_null()
    }

    pub fn addresses(&self) -> Range<usize> {
        self.start.addr()..self.start.addr() + self.layout.size()
    }

    fn check(&self) {
        self.check_prefix(self.layout.size());
    }

    fn check_prefix(&self, len: usize) {
        // SAFETY: the block is live, and `adopt` initialised at least `len` bytes.
        let bytes = unsafe { slice::from_raw_parts(self.start, len) };
        let intact = |chunk: &[u8]| chunk == &pattern(self.stamp)[..chunk.len()];
        assert!(
            bytes.chunks(PERIOD).all(intact),
            "{:?} at {:p} was overwritten",
            self.layout,
            self.start
        );
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.check();
            // SAFETY: the block is live with its layout.
            unsafe { ALLOC.dealloc(self.start, self.layout) };
        }
    }
}
