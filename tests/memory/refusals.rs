//! Cases in which Linux refuses to give memory, or to take it back.

use std::alloc::{GlobalAlloc, Layout};
use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{hint, iter, ptr};

use granule::{Ring, RingError, stats, trim};

use crate::ALLOC;
use crate::chain::{Chain, MIB};
use crate::harness::at_most;
use crate::scenarios::process::{bare_threads, with_address_limit};
use crate::support::keep_free_memory;

cases! {
    every_size_runs_out_and_recovers,
    fallible_calls_report_exhaustion,
    failed_realloc_leaves_the_block,
    bulk_allocation_says_how_many_it_made,
    zeroed_after_a_refused_purge,
    kept_blocks_make_way_for_a_realloc,
    kept_blocks_make_way_for_a_new_thread,
}

const LIMIT: usize = 192 * MIB;

/// Takes all that is left: of the slabs in every class, and then of the address space.
fn exhaust() -> [Chain; 256] {
    let in_slabs = (2..=128).flat_map(|n| [8 * n, 1024 * n]).rev();
    let mut sizes = in_slabs.chain([16 * MIB, 9 * MIB]);
    [(); 256].map(|()| Chain::until_null(iter::repeat(sizes.next().unwrap())))
}

fn every_size_runs_out_and_recovers() {
    // Huge blocks come first: address space that has held slabs need not be given up.
    let sizes = [16 * MIB, 48, MIB, 8192, MIB / 4, 64];
    let fill = |size| Chain::until_null(iter::repeat(size)).bytes();
    for (size, got) in iter::zip(sizes, with_address_limit(LIMIT, || sizes.map(fill))) {
        // The program itself takes some, and aligning a new segment of 16 MiB takes twice that.
        at_most(&format!("MiB unused at size {size}"), ((LIMIT - got) / MIB) as f64, 64.0);
    }
}

fn fallible_calls_report_exhaustion() {
    let attempt = || (granule::Box::try_new([9_u64; 6]), Ring::<u64>::try_with_capacity(1 << 20));
    let (refused, committed) = with_address_limit(LIMIT, || {
        let _everything = exhaust();
        // `stats` would abort here if it allocated.
        (attempt(), stats().committed_bytes)
    });
    assert!(committed > LIMIT / 2);
    assert!(matches!(refused, (Err([9, ..]), Err(RingError::OutOfMemory))));
    assert!(matches!(with_address_limit(LIMIT, attempt), (Ok(_), Ok(_))));
}

fn failed_realloc_leaves_the_block() {
    for size in [24, 3000, 100_000, 2 * MIB, 20 * MIB] {
        let mut block = vec![0xA5_u8; size];
        let refused = with_address_limit(LIMIT, || {
            let _everything = exhaust();
            [size + MIB, size + 12 * MIB].map(|extra| block.try_reserve_exact(extra).is_err())
        });
        assert_eq!(refused, [true; 2], "size {size}");
        block.reserve_exact(size);
        assert!(block.iter().all(|&byte| byte == 0xA5), "size {size}");
    }
}

fn bulk_allocation_says_how_many_it_made() {
    let mut out = vec![ptr::null_mut::<u8>(); LIMIT / 64];
    for size in [64, 8192, MIB] {
        let layout = Layout::from_size_align(size, 8).unwrap();
        // SAFETY: the first `made` pointers are live blocks of `layout`, freed once.
        let round = |()| unsafe {
            let made = ALLOC.alloc_bulk(layout, &mut out);
            let numbered = || out[..made].iter().map(|block| block.cast::<usize>()).zip(0..);
            numbered().for_each(|(block, n)| block.write(n));
            assert!(numbered().all(|(block, n)| block.read() == n));
            assert!(ALLOC.alloc(layout).is_null(), "it stopped early");
            ALLOC.dealloc_bulk(layout, &out[..made]);
            made
        };
        let [first, second] = with_address_limit(LIMIT, || [(); 2].map(round));
        assert!((LIMIT / 2..LIMIT).contains(&(first * size)), "{first} of size {size}");
        assert!(second >= first, "{second} of size {size} after {first}");
    }
    drop(out);
    trim();
    at_most("MiB left", (stats().committed_bytes / MIB) as f64, 4.0);
}

fn zeroed_after_a_refused_purge() {
    for size in [64, 8192, MIB / 4] {
        let blocks = |bytes, fill| (0..bytes / size).map(move |_| vec![fill; size]);
        // This table is made first, or it might be what gets the locked page.
        let mut zeroed = Vec::with_capacity(8 * MIB / size);
        let dirty = Vec::from_iter(blocks(4 * MIB, 0xFF_u8));
        // Linux will not purge a locked page. One in the middle makes a purge fail half-way.
        let locked = dirty[dirty.len() / 2].as_ptr();
        // SAFETY: locking changes no contents.
        assert_eq!(unsafe { libc::mlock(locked.cast(), 1) }, 0);
        drop(dirty);
        trim();
        zeroed.extend(blocks(8 * MIB, 0));
        assert!(zeroed.iter().flatten().all(|&byte| byte == 0), "size {size}");
        let near = |block: &Vec<u8>| block.as_ptr().addr().abs_diff(locked.addr()) < size.max(4096);
        assert!(zeroed.iter().any(near), "size {size}: the locked page was not reused");
        // SAFETY: as for locking.
        assert_eq!(unsafe { libc::munlockall() }, 0);
    }
}

fn kept_blocks_make_way_for_a_realloc() {
    keep_free_memory();
    let mut block = Vec::<u8>::with_capacity(100 * MIB);
    drop(hint::black_box([(); 2].map(|()| Vec::<u8>::with_capacity(30 * MIB))));
    assert!(stats().purgeable_bytes >= 60 * MIB);
    assert!(with_address_limit(LIMIT, || block.try_reserve_exact(140 * MIB)).is_ok());
}

fn kept_blocks_make_way_for_a_new_thread() {
    // There are so many that their heaps need new memory.
    const THREADS: usize = 32;
    keep_free_memory();
    let (step, granted) = (Barrier::new(THREADS + 1), AtomicUsize::new(0));
    let thread = || {
        step.wait();
        let boxed = granule::Box::try_new(0_u64);
        granted.fetch_add(usize::from(boxed.is_ok()), Relaxed);
        step.wait();
    };
    bare_threads::<THREADS, _, _>(thread, || {
        with_address_limit(LIMIT, || {
            let blocks = Chain::filled(81 * MIB, iter::repeat(9 * MIB));
            let _rest = exhaust();
            drop(blocks);
            step.wait();
            step.wait();
        });
    });
    assert_eq!(granted.into_inner(), THREADS);
}
