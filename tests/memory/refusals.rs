//! Cases in which Linux refuses to give memory, or to take it back.

use std::alloc::{GlobalAlloc, Layout};
use std::{iter, ptr};

use granule::{Ring, RingError, stats, trim};

use crate::ALLOC;
use crate::chain::{Chain, MIB};
use crate::harness::at_most;
use crate::scenarios::process::with_address_limit;

cases! {
    every_size_runs_out_and_recovers,
    fallible_calls_report_exhaustion,
    failed_realloc_leaves_the_block,
    bulk_allocation_says_how_many_it_made,
    zeroed_after_a_refused_purge,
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
        let blocks = |bytes, fill| Vec::from_iter((0..bytes / size).map(|_| vec![fill; size]));
        let dirty = blocks(4 * MIB, 0xFF_u8);
        // Linux will not purge a locked page. One in the middle makes a purge fail half-way.
        let locked = dirty[dirty.len() / 2].as_ptr();
        // SAFETY: locking changes no contents.
        assert_eq!(unsafe { libc::mlock(locked.cast(), 1) }, 0);
        drop(dirty);
        trim();
        let zeroed = blocks(8 * MIB, 0);
        assert!(zeroed.iter().flatten().all(|&byte| byte == 0), "size {size}");
        let near = |block: &Vec<u8>| block.as_ptr().addr().abs_diff(locked.addr()) < size.max(4096);
        assert!(zeroed.iter().any(near), "size {size}: the locked page was not reused");
        // SAFETY: as for locking.
        assert_eq!(unsafe { libc::munlockall() }, 0);
    }
}
