//! Twelve threads trade stamped objects through every interface, while another trims.

use std::alloc::Layout;
use std::sync::Mutex;
use std::time::Duration;
use std::{mem, thread};

use fastrand::Rng;
use granule::Ring;

use crate::block::{Block, random_size};

const THREADS: u64 = 12;

/// Four words that follow from the first.
struct Stamped([u64; 4]);

impl Stamped {
    fn new(stamp: u64) -> Self {
        Self([stamp, !stamp, stamp.rotate_left(17), stamp.swap_bytes()])
    }
}

/// Objects that one thread made and any may free. Each box is listed with its stamp.
#[derive(Default)]
struct Parcel {
    blocks: Vec<Block>,
    boxes: Vec<(granule::Box<Stamped>, u64)>,
}

impl Parcel {
    fn new(rng: &mut Rng, ring: &Ring<Stamped>, max_log2: u32) -> Self {
        let count = rng.usize(1..200);
        let stamps = Vec::from_iter((0..count).map(|_| rng.u64(..)));
        let values = stamps.iter().copied().map(Stamped::new);
        let layout = |rng: &mut Rng, max_log2| {
            Layout::from_size_align(random_size(rng, max_log2), 1 << rng.u32(..5)).unwrap()
        };
        let (mut blocks, mut boxes) = (Vec::new(), Vec::new());
        match rng.u8(..7) {
            0 => boxes.extend(values.map(granule::Box::new)),
            1 => boxes.extend(granule::Box::new_many(values)),
            2 => boxes.extend(values.map(|value| ring.alloc(value))),
            3 => blocks = Block::bulk(layout(rng, 10), count, rng.u16(..)),
            4 => blocks.extend((0..4).map(|_| Block::zeroed(layout(rng, max_log2), rng.u16(..)))),
            _ => blocks.extend((0..count).map(|_| Block::new(layout(rng, 12), rng.u16(..)))),
        }
        let boxes = boxes.into_iter().zip(stamps).collect();
        Self { blocks, boxes }
    }

    fn free(mut self, rng: &mut Rng, max_log2: u32) {
        for (boxed, stamp) in self.boxes {
            assert_eq!(boxed.0, Stamped::new(stamp).0);
        }
        if let Some(block) = self.blocks.first_mut() {
            assert!(block.try_resize(random_size(rng, max_log2)));
        }
        if rng.bool() {
            Block::free_in_bulk(self.blocks);
        }
    }
}

/// Runs `generations` sets of threads. Each set frees what the last one left in the cells.
fn trade(generations: u64, rounds: usize, max_log2: u32) {
    let cells: [Mutex<Parcel>; 32] = Default::default();
    for generation in 0..generations {
        // The ring goes while its handles are still in the cells.
        let ring = Ring::with_capacity(2000);
        let work = |seed| {
            let rng = &mut Rng::with_seed(seed);
            for _ in 0..rounds {
                let made = Parcel::new(rng, &ring, max_log2);
                let got = mem::replace(&mut *cells[rng.usize(..32)].lock().unwrap(), made);
                got.free(rng, max_log2);
            }
        };
        thread::scope(|scope| {
            let seeds = generation * THREADS..(generation + 1) * THREADS;
            let workers = Vec::from_iter(seeds.map(|seed| scope.spawn(move || work(seed))));
            while !workers.iter().all(|worker| worker.is_finished()) {
                granule::trim();
                assert!(granule::class_stats().iter().any(|class| class.slabs > 0));
                thread::sleep(Duration::from_micros(500));
            }
        });
    }
    let rng = &mut Rng::with_seed(0);
    cells.into_iter().for_each(|cell| cell.into_inner().unwrap().free(rng, max_log2));
}

#[test]
fn long_lived_threads() {
    trade(1, 4000, 15);
}

#[test]
fn short_lived_threads() {
    trade(60, 30, 15);
}

#[test]
fn large_blocks() {
    trade(2, 400, 23);
}

#[test]
fn threads_resize_huge_blocks_at_once() {
    let work = |stamp: u8| {
        for round in 0..100 {
            let mut block = Vec::<u8>::with_capacity(9 << 20);
            block.push(stamp);
            block.reserve_exact((10 + round % 7) << 20);
            assert_eq!(std::hint::black_box(block), [stamp]);
        }
    };
    thread::scope(|scope| (0..4).for_each(|stamp| _ = scope.spawn(move || work(stamp))));
}
