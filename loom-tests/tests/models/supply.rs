//! The bitmaps: claims, growth in place, coalescing, purging, and huge blocks.

use crate::world::{race, with_pool};
use granule_loom_tests::backend::huge::Mapping;
use granule_loom_tests::backend::{segment::Segment, supply::Want};
use granule_loom_tests::config::{CHUNK, DECAY_MS, SEGMENT_SLABS, SLAB};
use granule_loom_tests::pool::Pool;
use granule_loom_tests::sys::os;
use granule_loom_tests::types::Limit;
use std::alloc::Layout;

/// Live slabs, which are freed on drop.
struct Large {
    pool: &'static Pool,
    addr: usize,
    slabs: usize,
}

fn want(slabs: usize) -> Want {
    Want::slabs(slabs, Limit::Ignore)
}

impl Large {
    fn new(pool: &'static Pool, slabs: usize) -> Large {
        let block =
            pool.supply.reuse(want(slabs)).or_else(|| pool.supply.grow(want(slabs))).unwrap();
        os::own(block.addr, slabs * SLAB);
        let first = std::ptr::with_exposed_provenance_mut::<u8>(block.addr);
        // SAFETY: the block is ours.
        assert!(unsafe { first.replace(1) } == 0 || !block.is_zero());
        Large { pool, addr: block.addr, slabs }
    }

    fn extend(&mut self, more: usize) {
        // SAFETY: the block lies in a segment.
        let (segment, _) = unsafe { Segment::of(self.addr) };
        if self.pool.supply.take_at(segment, self.addr + self.slabs * SLAB, want(more)).is_some() {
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
            unsafe { self.pool.supply.release(self.addr, self.slabs, false) };
        }
    }
}

#[test]
fn two_threads_add_segments() {
    with_pool(|pool| {
        let block = move || Large::new(pool, 1);
        race(block, block);
    });
}

#[test]
fn purge_against_acquire() {
    with_pool(|pool| {
        drop(Large::new(pool, 2));
        race(|| pool.purge(), || (Large::new(pool, 1), Large::new(pool, 1)));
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
        // SAFETY: the slab is ours.
        race(move || drop(left), || unsafe { pool.supply.release(single.addr, 1, false) });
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

#[test]
fn a_kept_huge_block_has_one_taker() {
    with_pool(|pool| {
        let cycle = move || {
            let layout = Layout::from_size_align(CHUNK, 1).unwrap();
            let addr = pool.alloc_huge(layout, false, Limit::Ignore).unwrap();
            let page = addr.next_multiple_of(os::PAGE);
            os::own(page, os::PAGE);
            os::disown(page, os::PAGE);
            // SAFETY: the block is ours.
            pool.huge.keep(unsafe { Mapping::of(addr) }, &pool.supply.budget);
        };
        race(cycle, || {
            cycle();
            pool.huge.purge(&pool.supply.budget)
        });
    });
}

#[test]
fn upkeep_against_acquire_and_release() {
    with_pool(|pool| {
        let round = move |number| while pool.tick(number * u64::from(2 * DECAY_MS)) {};
        drop(Large::new(pool, 2));
        round(1);
        race(move || round(2), || [drop(Large::new(pool, 1)), drop(Large::new(pool, 2))]);
    });
}

/// Its last slab is thin, so the other thread has to commit the rest of that.
#[test]
fn a_thin_slab_against_a_claim_and_a_purge() {
    with_pool(|pool| {
        let block = pool.take(Want { thin: true, ..want(2) }).unwrap();
        assert!(block.thin);
        os::touch(block.addr, SLAB + os::PAGE);
        race(
            // SAFETY: the block is ours.
            move || unsafe { pool.supply.release(block.addr, 2, true) },
            || (Large::new(pool, 2), pool.purge()),
        );
    });
}
