//! Where large blocks start, and what becomes of their segments.

use std::alloc::{self, Layout};
use std::{hint, iter};

use crate::chain::MIB;
use crate::harness::{at_most, page_size};

cases! {
    starts_are_spread_over_cache_lines,
    a_series_with_pages_to_spare_is_spread_over_them,
    spread_starts_keep_their_alignment,
    a_block_that_grows_by_a_page_commits_that_page,
    #[cfg(unix)]
    trim_unmaps_free_segments,
}

const LINE: usize = 64;
/// Addresses this far apart share a set of the first-level cache.
const WAY: usize = 4096;

/// Live blocks of one layout, with their first and last bytes written.
struct Blocks(Vec<*mut u8>, Layout);

impl Blocks {
    fn new(count: usize, size: usize, align: usize) -> Self {
        let layout = Layout::from_size_align(size, align).unwrap();
        // SAFETY: no size here is zero.
        let make = || hint::black_box(unsafe { alloc::alloc(layout) });
        let mut blocks = Self(iter::repeat_with(make).take(count).collect(), layout);
        blocks.stamp();
        blocks
    }

    fn stamp(&mut self) {
        for (&block, stamp) in iter::zip(&self.0, (1..=u8::MAX).cycle()) {
            assert!(
                !block.is_null() && block.addr().is_multiple_of(self.1.align()),
                "{:?}",
                self.1
            );
            for at in [0, self.1.size() - 1] {
                // SAFETY: the byte is in the live block.
                unsafe { block.add(at).write_volatile(stamp) };
            }
        }
    }

    /// Checks the stamps, as far as they are kept, while it moves every block to a new size.
    fn resize(&mut self, size: usize) {
        let last = self.1.size() - 1;
        for (block, stamp) in iter::zip(&mut self.0, (1..=u8::MAX).cycle()) {
            // SAFETY: the block is live and of this layout, and only stamped bytes are read.
            unsafe {
                assert_eq!(block.add(last).read_volatile(), stamp, "{:?}", self.1);
                *block = hint::black_box(alloc::realloc(*block, self.1, size));
                assert!(!block.is_null());
                assert_eq!(block.read_volatile(), stamp, "{:?}", self.1);
                assert!(last >= size || block.add(last).read_volatile() == stamp, "{:?}", self.1);
            }
        }
        self.1 = Layout::from_size_align(size, self.1.align()).unwrap();
        self.stamp();
    }
}

impl Drop for Blocks {
    fn drop(&mut self) {
        // SAFETY: each block is live and of this layout.
        self.0.iter().for_each(|&block| unsafe { alloc::dealloc(block, self.1) });
    }
}

/// An even spread would put two on each line.
fn starts_are_spread_over_cache_lines() {
    // Whole slabs need more addresses to be spread, which a 32-bit process cannot spare.
    let sizes = if usize::BITS == 64 { 4 } else { 2 };
    for size in [MIB / 16 + 1, 100_000, MIB / 8, MIB].into_iter().take(sizes) {
        for align in [4, LINE] {
            // In memory that is still committed, spreading a small block of whole slabs would waste too much.
            if size == MIB / 8 {
                granule::trim();
            }
            let mut on_line = [0; WAY / LINE];
            let blocks = Blocks::new(128, size, align);
            blocks.0.iter().for_each(|block| on_line[block.addr() % WAY / LINE] += 1);
            let most = on_line.into_iter().max().unwrap();
            at_most(&format!("of 128 of size {size}, starts on one line"), most.into(), 8.0);
        }
    }
}

fn a_series_with_pages_to_spare_is_spread_over_them() {
    let mut on_page = [0; 16];
    let mut blocks = Blocks::new(256, 80_000, 4);
    blocks.0.iter().for_each(|block| on_page[block.addr() / WAY % 16] += 1);
    at_most("of 256, starts on one page", on_page.into_iter().max().unwrap().into(), 64.0);
    for size in [MIB / 8, MIB / 16 + 1, MIB, 80_000] {
        blocks.resize(size);
    }
}

/// Most of these steps stay within the block's last slab, which is committed only as far as it is used.
fn a_block_that_grows_by_a_page_commits_that_page() {
    let (mut blocks, page) = (Blocks::new(1, MIB / 8 + 1, 8), page_size());
    for _ in 0..20 {
        let before = granule::stats().committed_bytes;
        blocks.resize(blocks.1.size() + page);
        assert!(granule::stats().committed_bytes >= before + page, "{:?}", blocks.1);
    }
}

fn spread_starts_keep_their_alignment() {
    for align in [8, 128, 1024, WAY, 4 * WAY, MIB / 16] {
        let mut blocks = Blocks::new(24, MIB / 8, align);
        // Sizes at and just under whole slabs leave a start the least room to move.
        for size in [MIB / 4 - LINE, MIB / 4, MIB / 4 + 1, MIB / 16 + 1, MIB / 16, MIB / 8] {
            blocks.resize(size);
        }
        let mut blocks = Blocks::new(3, 8 * MIB, align);
        for size in [8 * MIB - LINE, 8 * MIB + 1, 8 * MIB, MIB] {
            blocks.resize(size);
        }
    }
}

#[cfg(unix)]
fn trim_unmaps_free_segments() {
    use crate::{chain::Chain, support::mib};

    let mapped = || mib(granule::stats().mapped_bytes);
    let start = mapped();
    // The later rounds need the segments back.
    for size in [MIB, 1024, MIB] {
        drop(Chain::filled(96 * MIB, iter::repeat(size)));
        granule::trim();
        // The segment that this thread's own objects are in may be a new one.
        at_most(&format!("MiB mapped after size {size}"), mapped() - start, 20.0);
    }
}
