//! Fails each OS call in turn: once, and then from that call on.

use crate::class::Class;
use crate::config::{LARGE_MAX, SLAB};
use crate::heap::Owner;
use crate::reclaim::Pool;
use crate::sys::os::refusals::refuse;
use crate::types::Limit;
use crate::{Granule, Ring, slab, stats, trim};
use core::alloc::{GlobalAlloc, Layout};

/// Runs `scenario` with each set of refusals, and `recovered` after it with none. Returns how many
/// runs of the scenario were short of memory.
fn with_each_refusal(mut scenario: impl FnMut() -> bool, mut recovered: impl FnMut()) -> usize {
    let mut short = 0;
    for len in [1, usize::MAX] {
        for first in 0.. {
            refuse(first..first.saturating_add(len));
            short += usize::from(!scenario());
            let calls = refuse(0..0);
            recovered();
            if calls <= first {
                break;
            }
        }
    }
    short
}

/// The most that a heap commits for itself. With big pages that may be all of its slab.
fn most_for_a_heap() -> usize {
    size_of::<crate::heap::Heap>().next_multiple_of(crate::sys::os::page_size())
}

#[test]
fn a_first_allocation_recovers() {
    let class = Class::at(1);
    let pool = core::cell::Cell::new(None::<&'static Pool>);
    let allocate = || {
        let pool = pool.get().unwrap();
        let Some(heap) = pool.heaps.lease().or_else(|| pool.heaps.lease_new(&pool.supply)) else {
            return false;
        };
        // SAFETY: the lease is ours until we end it, and the slot has just been allocated in this class.
        unsafe {
            let attempt = |it: &mut Owner, reach| {
                it.enter().alloc(class, (Limit::Ignore, reach), &pool.heaps)
            };
            let made =
                pool.obtain(&mut Owner::new(heap, &pool.supply), (1, Limit::Ignore), attempt);
            made.inspect(|(slot, _)| slab::free(slot.addr().get(), class));
            pool.end_lease(heap);
            made.is_some()
        }
    };
    let scenario = || {
        // SAFETY: zero bytes are a new pool, which is too large to build on the stack.
        pool.set(Some(Box::leak(unsafe { Box::<Pool>::new_zeroed().assume_init() })));
        allocate()
    };
    let recovered = || {
        assert!(allocate());
        let pool = pool.get().unwrap();
        pool.trim();
        // SAFETY: no other thread knows of this pool.
        unsafe { pool.audit() }.unwrap();
        let most = SLAB + most_for_a_heap();
        assert!(pool.supply.budget.committed() <= most, "more than a header and a heap");
    };
    assert!(with_each_refusal(scenario, recovered) > 0);
}

/// Makes, doubles and frees a zeroed block of each kind, checking its contents throughout.
fn use_every_size() -> bool {
    let mut complete = true;
    for size in [48, 3000, 40_000, 3 * SLAB, LARGE_MAX, LARGE_MAX + 8] {
        let mut layout = Layout::from_size_align(size, 8).unwrap();
        let probes = || (0..size).step_by(SLAB / 2).chain([size - 1]);
        // SAFETY: the block is used within its size, and freed with its current layout.
        unsafe {
            let mut block = Granule.alloc_zeroed(layout);
            if block.is_null() {
                complete = false;
                continue;
            }
            assert!(probes().all(|i| block.add(i).replace(7) == 0));
            let grown = Granule.realloc(block, layout, 2 * size);
            complete &= !grown.is_null();
            if !grown.is_null() {
                (block, layout) = (grown, Layout::from_size_align(2 * size, 8).unwrap());
                block.add(2 * size - 1).write(7);
            }
            assert!(probes().all(|i| block.add(i).read() == 7));
            Granule.dealloc(block, layout);
        }
    }
    complete
}

/// The only test in this process that uses the process's pool.
#[test]
fn every_interface_recovers_and_loses_nothing() {
    let scenario = || {
        let first = use_every_size();
        // What a refused purge leaves behind must not pass for zeroes.
        trim();
        // This slab has purged pages when it comes to retire.
        let survivor = crate::Box::try_new([0u8; 100]);
        trim();
        drop(survivor);
        trim();
        let ring = Ring::<[u8; 64]>::try_with_capacity(3000).is_ok();
        first & ring & use_every_size()
    };
    let recovered = || {
        assert!(use_every_size());
        trim();
        let (pool, stats) = (crate::global::thread::pool(), stats());
        let most = pool.supply.indices() * SLAB + pool.heaps.iter().count() * most_for_a_heap();
        assert!(stats.committed_bytes <= most, "more than the headers and heaps: {stats:?}");
        assert_eq!((stats.purgeable_bytes, crate::allocated_bytes()), (0, 0));
    };
    assert!(with_each_refusal(scenario, recovered) > 0);
}
