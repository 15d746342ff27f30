//! Every size with every alignment, and requests that nothing could meet.

use std::alloc::{GlobalAlloc, Layout};
use std::{hint, panic, ptr};

use crate::ALLOC;
use crate::block::Block;

/// Makes neighbours in each way, checks that they are apart, and resizes two of them.
fn exercise(size: usize, align: usize) {
    let layout = Layout::from_size_align(size, align).unwrap();
    let stamp = size as u16;
    // This leaves dirty memory for `zeroed` to find.
    drop(Block::new(layout, stamp));
    let mut blocks = vec![Block::zeroed(layout, stamp), Block::new(layout, !stamp)];
    blocks.extend(Block::bulk(layout, 2, stamp ^ 0x5555));
    blocks.sort_by_key(|block| block.addresses().start);
    let apart = |pair: &[Block]| pair[0].addresses().end <= pair[1].addresses().start;
    assert!(blocks.windows(2).all(apart), "{layout:?}");
    for (n, size) in [(0, size + 1), (0, size * 2), (1, size.div_ceil(2)), (1, size)] {
        assert!(blocks[n].try_resize(size), "{layout:?} to {size}");
    }
    Block::free_in_bulk(blocks.split_off(2));
}

/// The sizes at and next to each eighth of the way through the given doublings.
fn borders(doublings: std::ops::Range<u32>) -> impl Iterator<Item = usize> {
    let steps = doublings.flat_map(|log2| (8..16).map(move |eighths| eighths << (log2 - 3)));
    steps.flat_map(|size: usize| [size - 1, size, size + 1])
}

#[test]
fn every_small_size_at_every_alignment() {
    for align in (0..=16).map(|log2| 1 << log2) {
        (1..=2048).for_each(|size| exercise(size, align));
    }
}

#[test]
fn every_medium_size() {
    (2049..=33 * 1024).for_each(|size| exercise(size, 1 << (size % 8)));
}

#[test]
fn borders_of_larger_sizes_at_every_alignment() {
    for align in (0..=17).map(|log2| 1 << log2) {
        borders(11..18).for_each(|size| exercise(size, align));
    }
    borders(18..22).for_each(|size| exercise(size, 8));
    [(4 << 20) - 1, 4 << 20, (4 << 20) + 1, 9 << 20]
        .into_iter()
        .for_each(|size| exercise(size, 16));
}

#[test]
fn extreme_alignments() {
    for align in (17..=25).map(|log2| 1 << log2) {
        for size in [1, 4096, 100_000, 5 << 20] {
            exercise(size, align);
        }
    }
}

#[test]
fn impossible_requests_return_null() {
    const MOST: usize = isize::MAX as usize;
    // A 32-bit process may well be given 2 GiB, but never three times over.
    let attempts = if usize::BITS == 32 { 3 } else { 1 };
    let requests = [(MOST, 1), (MOST - 7, 8), (MOST - 4095, 4096), (MOST - (1 << 23), 1 << 22)];
    let only_64_bit = [(MOST / 2, 8), (1, MOST / 2 + 1), (MOST / 64, 1 << 30)];
    let only_64_bit = only_64_bit.into_iter().filter(|_| usize::BITS == 64);
    for (size, align) in requests.into_iter().chain(only_64_bit) {
        let layout = Layout::from_size_align(size, align).unwrap();
        let mut out = vec![ptr::null_mut(); attempts];
        let made = ALLOC.alloc_bulk(layout, &mut out);
        assert!(made < attempts, "{layout:?}");
        // SAFETY: the size is not zero, and what was made is freed once.
        unsafe {
            assert!(hint::black_box(ALLOC.alloc(layout)).is_null(), "{layout:?}");
            assert!(hint::black_box(ALLOC.alloc_zeroed(layout)).is_null(), "{layout:?}");
            for old in [24, 5000, 200_000, 6 << 20].into_iter().filter(|_| align <= 1 << 22) {
                let mut block = Block::new(Layout::from_size_align(old, align).unwrap(), 1);
                assert!(!block.try_resize(size), "{old} to {layout:?}");
            }
            ALLOC.dealloc_bulk(layout, &out[..made]);
        }
        exercise(48, 8);
    }
}

#[test]
fn bulk_calls_take_any_count_and_mix_with_single_calls() {
    for size in [1, 16, 56, 1024, 20_000] {
        let layout = Layout::from_size_align(size, 1).unwrap();
        for count in [0, 1, 63, 64, 65, 1000, (1 << 20) / size.max(32)] {
            let mut blocks = Block::bulk(layout, count, 0);
            assert_eq!(blocks.len(), count);
            blocks.extend((0..count).map(|n| Block::new(layout, !(n as u16))));
            fastrand::Rng::with_seed(0).shuffle(&mut blocks);
            Block::free_in_bulk(blocks.split_off(count));
        }
        // SAFETY: there is nothing to free.
        unsafe { ALLOC.dealloc_bulk(layout, &[]) };
    }
}

#[test]
#[cfg(not(granule_fallback))]
fn realloc_stays_in_place_within_a_class_and_when_a_large_block_shrinks() {
    for (from, to) in [(41, 48), (48, 41), (4000, 4096), (1 << 20, 1 << 19)] {
        let mut block = Block::new(Layout::from_size_align(from, 8).unwrap(), 0);
        let start = block.addresses().start;
        assert!(block.try_resize(to));
        assert_eq!(block.addresses().start, start, "{from} to {to}");
    }
}

/// std asks for its 56-byte exception object with an alignment of 8, but LLVM's unwinder, as used
/// with musl, writes to it as if that were 16.
#[test]
fn a_panic_unwinds_whichever_slot_is_next() {
    let mut held = Vec::new();
    for n in 0..100 {
        held.extend((0..n % 3).map(|_| Block::new(Layout::new::<[u64; 7]>(), n)));
        assert!(panic::catch_unwind(|| panic::resume_unwind(Box::new(()))).is_err());
    }
}

#[test]
fn the_last_os_error_survives_allocation() {
    for size in [32, 4096] {
        let allocate = || drop(hint::black_box(Vec::<u8>::with_capacity(size)));
        // This takes any slow path, whose system calls may set the error.
        allocate();
        let error = std::fs::metadata("no such file").unwrap_err().raw_os_error();
        allocate();
        assert_eq!(std::io::Error::last_os_error().raw_os_error(), error);
    }
}
