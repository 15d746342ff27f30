//! A request is refused only if it must be, and one that cannot succeed disturbs nothing.

use std::{iter, thread};

use granule::{set_soft_limit, stats};

use crate::chain::MIB;
use crate::harness::on_native_linux;

cases! {
    churn_under_the_soft_limit_is_never_refused if on_native_linux,
    #[cfg(target_os = "linux")]
    aligned_block_needs_no_spare_addresses if on_native_linux,
    #[cfg(target_pointer_width = "64")]
    hopeless_request_disturbs_nothing if os_refuses_a_tebibyte,
}

/// More than a tenth of the limit is free throughout.
fn churn_under_the_soft_limit_is_never_refused() {
    const THREADS: u64 = 8;
    const HELD: usize = 27 * MIB / 512 / THREADS as usize;
    let refusals = |seed| {
        let mut held = Vec::from_iter(iter::repeat_with(|| None).take(HELD));
        let mut rng = fastrand::Rng::with_seed(seed);
        let is_refused = |_: &usize| {
            let place = &mut held[rng.usize(..HELD)];
            *place = granule::Box::try_new([1_u8; 512]).ok();
            place.is_none()
        };
        (0..100 * HELD).filter(is_refused).count()
    };
    set_soft_limit(Some(stats().committed_bytes + 32 * MIB));
    let threads = Vec::from_iter((0..THREADS).map(|seed| thread::spawn(move || refusals(seed))));
    let refused: usize = threads.into_iter().map(|thread| thread.join().unwrap()).sum();
    assert_eq!(refused, 0, "calls were refused");
}

/// The limit has room for the block and half as much again, but not for the block and its alignment.
#[cfg(target_os = "linux")]
fn aligned_block_needs_no_spare_addresses() {
    use std::alloc::{Layout, alloc};

    const SIZE: usize = 64 * MIB;
    let layout = Layout::from_size_align(SIZE, SIZE).unwrap();
    // The blocks stay, so that each later one has to be placed among the earlier ones.
    for _ in 0..4 {
        let statm = std::fs::read_to_string("/proc/self/statm").unwrap();
        let pages: usize = statm.split(' ').next().unwrap().parse().unwrap();
        let limit = pages * crate::harness::page_size() + SIZE * 3 / 2;
        // SAFETY: the size is not zero.
        let make = || std::hint::black_box(unsafe { alloc(layout) });
        let block = crate::process::with_address_limit(limit, make);
        assert!(!block.is_null() && block.addr().is_multiple_of(SIZE), "it gave {block:?}");
    }
}

#[cfg(target_pointer_width = "64")]
use hopeless::*;

#[cfg(target_pointer_width = "64")]
mod hopeless {
    use std::alloc::{GlobalAlloc, Layout, System};
    use std::hint;

    use super::*;
    use crate::chain::Chain;

    const TEBIBYTE: usize = 1 << 40;

    /// An emulator is not asked, since it may keep a record for each page.
    pub fn os_refuses_a_tebibyte() -> bool {
        let layout = Layout::array::<u8>(TEBIBYTE).unwrap();
        // SAFETY: the size is not zero, and a block is freed with the layout that it was made with.
        on_native_linux()
            && unsafe {
                let block = hint::black_box(System.alloc(layout));
                if !block.is_null() {
                    System.dealloc(block, layout);
                }
                block.is_null()
            }
    }

    pub fn hopeless_request_disturbs_nothing() {
        let held = || {
            let stats = stats();
            [stats.purgeable_bytes, stats.committed_bytes, stats.mapped_bytes]
        };
        // A new block is asked for, and then one of each kind is asked to grow.
        for size in [0, 48, MIB, 9 * MIB] {
            let mut vector = vec![7_u8; size];
            drop(Chain::from_iter(iter::once(12 * MIB).chain([MIB; 8])));
            let before = held();
            assert!(before[0] >= 20 * MIB, "the slabs and the huge block are not kept: {before:?}");
            assert!(hint::black_box(&mut vector).try_reserve(TEBIBYTE).is_err());
            assert_eq!(held(), before, "purgeable, committed and mapped bytes, at size {size}");
            assert!(hint::black_box(vector).iter().all(|&byte| byte == 7));
        }
    }
}
