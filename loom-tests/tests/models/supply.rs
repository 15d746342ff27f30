//! The bitmaps: claims, growth in place, coalescing, purging, and huge blocks.

use crate::pages::round;
use crate::world::{race, with_pool, with_pool_briefly};
use granule_loom_tests::config::{SEGMENT_SLABS, SLAB};
use granule_loom_tests::pages::{self, Mapping, Series, Want};
use granule_loom_tests::reclaim::Pool;
use granule_loom_tests::sys::os;
use granule_loom_tests::types::Limit;
use std::alloc::Layout;

/// A large block of whole slabs, which is freed on drop.
struct Large {
    pool: &'static Pool,
    addr: usize,
    slabs: usize,
}

fn want(slabs: usize) -> Want {
    Want { slabs, align: 1, limit: Limit::Ignore }
}

fn layout(slabs: usize) -> Layout {
    Layout::from_size_align(slabs * SLAB, SLAB).unwrap()
}

impl Large {
    fn new(pool: &'static Pool, slabs: usize) -> Large {
        let (request, supply) =
            ((layout(slabs), Series { serial: 0, is_like_last: false }), &pool.supply);
        let block = pages::Large::new(supply, request, (Limit::Ignore, true), |it| supply.take(it));
        let addr = block.unwrap().addr();
        os::own(addr, slabs * SLAB);
        // SAFETY: the block is ours.
        assert_eq!(unsafe { std::ptr::with_exposed_provenance_mut::<u8>(addr).replace(1) }, 0);
        Large { pool, addr, slabs }
    }

    fn extend(&mut self, more: usize) {
        // SAFETY: the block is ours, and we note its new size.
        let mut block = unsafe { pages::Large::from_parts(self.addr, self.slabs) };
        if block.resize(&self.pool.supply, layout(self.slabs + more)) {
            os::own(self.addr + self.slabs * SLAB, more * SLAB);
            self.slabs += more;
        }
    }
}

impl Drop for Large {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            os::disown(self.addr, self.slabs * SLAB);
            // SAFETY: the block is ours.
            unsafe { pages::Large::from_parts(self.addr, self.slabs) }.release(&self.pool.supply);
        }
    }
}

#[test]
fn two_threads_add_segments() {
    with_pool_briefly(two_threads_grow);
}

fn two_threads_grow(pool: &'static Pool) {
    let block = move || Large::new(pool, 1);
    race(block, block);
}

#[test]
fn purge_against_acquire() {
    with_pool(|pool| {
        drop(Large::new(pool, 2));
        race(|| pool.purge_all(), || (Large::new(pool, 1), Large::new(pool, 1)));
    });
}

#[test]
fn a_claim_across_chunks_against_others() {
    with_pool(|pool| {
        let [low, middle, high] = [2, 2, 1].map(|slabs| Large::new(pool, slabs));
        drop(middle);
        race(move || drop(Large::new(pool, 2)), || Large::new(pool, 2));
        drop((low, high));
    });
}

#[test]
fn growth_in_place_against_a_claim() {
    with_pool(|pool| {
        let [mut block, gap, next] = [2, 1, 1].map(|slabs| Large::new(pool, slabs));
        drop(next);
        race(
            move || {
                drop(gap);
                Large::new(pool, 1)
            },
            || block.extend(2),
        );
    });
}

/// The search may take the segment out of the index at the very time that a release lists it.
#[test]
fn freed_neighbours_coalesce_and_are_never_hidden() {
    with_pool(|pool| {
        let [left, right, rest] = [3, 1, SEGMENT_SLABS - 5].map(|slabs| Large::new(pool, slabs));
        // This leaves the segment listed, with no dirty slab behind it.
        drop(right);
        let right = Large::new(pool, 1);
        let start = left.addr;
        race(
            move || drop(right),
            || {
                assert!(pool.supply.reuse(want(2)).is_none());
            },
        );
        let single = pool.supply.reuse(want(1)).expect("a dirty slab is hidden");
        race(move || drop(left), || pool.supply.release(single));
        assert_eq!(Large::new(pool, 4).addr, start);
        drop(rest);
    });
}

#[test]
fn vacate_against_acquire() {
    with_pool(|pool| {
        drop(Large::new(pool, 1));
        race(|| pool.supply.vacate(), || Large::new(pool, 1));
    });
}

/// The first attempt finds the addresses taken, and hands the segment back.
#[test]
fn two_threads_reoccupy_one_segment() {
    with_pool_briefly(|pool| {
        drop(Large::new(pool, 1));
        pool.supply.vacate();
        os::block_once();
        two_threads_grow(pool);
    });
}

/// Makes and frees a huge block, which takes this many slabs' worth of a mapping.
fn cycle(pool: &'static Pool, slabs: usize) {
    let (layout, budget) =
        (Layout::from_size_align(slabs * SLAB - os::PAGE, 1), &pool.supply.budget);
    let (addr, _) = pool.huge.alloc(layout.unwrap(), (Limit::Ignore, false), budget).unwrap();
    let (page, len) = (addr.next_multiple_of(os::PAGE), slabs * SLAB - 2 * os::PAGE);
    os::own(page, len);
    os::disown(page, len);
    // SAFETY: the block is ours.
    pool.huge.keep(unsafe { Mapping::of(addr) }, budget);
}

#[test]
fn a_kept_mapping_has_one_taker() {
    with_pool(|pool| {
        race(move || cycle(pool, 1), || (cycle(pool, 1), pool.purge_all()));
    });
}

#[test]
fn splitting_a_kept_mapping_against_joining_and_purging_it() {
    with_pool(|pool| {
        cycle(pool, 2);
        race(move || cycle(pool, 1), || (cycle(pool, 2), pool.purge_all()));
    });
}

#[test]
fn upkeep_against_acquire_and_release() {
    with_pool(|pool| {
        drop(Large::new(pool, 2));
        round(pool, 1);
        race(move || round(pool, 2), || [drop(Large::new(pool, 1)), drop(Large::new(pool, 2))]);
    });
}
