//! A few live objects keep their pages, and not their whole slabs.
//!
//! The bounds count pages, so they mean less as pages grow: with 64 KiB ones, a slab of small
//! objects has no page to spare.

use std::{iter, thread};

use granule::{stats, trim};

use crate::chain::{Chain, MIB};
use crate::harness::{at_most, page_size};
use crate::support::{committed_mib, keep_free_memory, light_use_until_committed, mib};

cases! {
    trim_purges_the_pages_between_them,
    upkeep_purges_an_exited_threads_pages,
    purged_pages_are_reused_before_the_process_grows,
    purged_pages_are_zeroed_when_asked,
}

const HEAP: usize = 32 * MIB;
const SIZES: [usize; 5] = [64, 1000, 2500, 5000, 20_000];

/// What is left of a heap of one size when about one object a slab stays. Dropping them checks
/// that they are as they were written.
fn survivors(size: usize) -> Chain {
    let slab = if size < 4096 { 64 << 10 } else { 256 << 10 };
    let mut places = (0..slab / size).cycle();
    Chain::survivors(HEAP, iter::repeat(size), |_| places.next() == Some(0))
}

/// MiB in the pages that survivors can touch, one more each for markers, and the process's own.
fn allowance(survivors: &Chain, size: usize) -> f64 {
    let pages_each = size.div_ceil(page_size()) + 2;
    mib(survivors.bytes() / size * pages_each * page_size()) + 2.0
}

fn trim_purges_the_pages_between_them() {
    keep_free_memory();
    for size in SIZES {
        let kept = survivors(size);
        let (before, released) = (committed_mib(), mib(trim()));
        at_most(&format!("MiB committed at size {size}"), committed_mib(), allowance(&kept, size));
        at_most("trim's error in MiB", (before - committed_mib() - released).abs(), 0.5);
        assert!(stats().committed_bytes >= kept.bytes());
        drop(kept);
        trim();
        at_most("MiB left", committed_mib(), 2.0);
    }
}

fn upkeep_purges_an_exited_threads_pages() {
    let owner = thread::spawn(|| [64, 5000].map(|size| (survivors(size), size)));
    let kept = owner.join().unwrap();
    let bound = kept.iter().map(|(kept, size)| allowance(kept, *size)).sum();
    light_use_until_committed(bound);
    at_most("MiB committed", committed_mib(), bound);
}

fn purged_pages_are_reused_before_the_process_grows() {
    keep_free_memory();
    for size in SIZES {
        let kept = survivors(size);
        let full = committed_mib();
        trim();
        at_most(&format!("MiB committed at size {size}"), committed_mib(), allowance(&kept, size));
        let mapped = stats().mapped_bytes;
        let refill = Chain::filled(HEAP / 4 * 3, iter::repeat(size));
        assert!(stats().mapped_bytes <= mapped, "size {size}: the process grew");
        assert!(stats().committed_bytes >= kept.bytes() + refill.bytes(), "size {size}");
        at_most("MiB committed once refilled", committed_mib(), full);
        drop((kept, refill));
        trim();
        at_most("MiB left", committed_mib(), 2.0);
    }
}

/// A slot may lie partly in a purged page and partly in one that a survivor kept.
fn purged_pages_are_zeroed_when_asked() {
    for size in SIZES {
        let _kept = survivors(size);
        trim();
        let zeroes = vec![0_u8; size];
        let blocks = Vec::from_iter((0..HEAP / 4 / size).map(|_| vec![0_u8; size]));
        assert!(std::hint::black_box(blocks).iter().all(|block| *block == zeroes), "size {size}");
    }
}
