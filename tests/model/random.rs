//! Random operations against a model: live blocks never overlap, and keep their contents.
//! granule's accounting equations hold throughout.

use std::alloc::Layout;
use std::collections::BTreeMap;
use std::thread;

use fastrand::Rng;

use crate::block::{Block, random_size};

cases! {
    small_sizes,
    up_to_medium_sizes,
    up_to_large_sizes,
    up_to_huge_sizes,
}

/// The live blocks, and where each starts and ends.
#[derive(Default)]
struct Model {
    blocks: Vec<Block>,
    ends: BTreeMap<usize, usize>,
}

impl Model {
    fn insert(&mut self, block: Block) {
        let new = block.addresses();
        if let Some((start, &end)) = self.ends.range(..new.end).next_back() {
            assert!(end <= new.start, "{new:x?} overlaps {start:x}..{end:x}");
        }
        self.ends.insert(new.start, new.end);
        self.blocks.push(block);
    }

    /// Takes out up to `count` random blocks.
    fn remove(&mut self, rng: &mut Rng, count: usize) -> Vec<Block> {
        let count = count.min(self.blocks.len());
        let remove = |_| {
            let block = self.blocks.swap_remove(rng.usize(..self.blocks.len()));
            self.ends.remove(&block.addresses().start);
            block
        };
        (0..count).map(remove).collect()
    }
}

/// Runs `steps` operations on sizes up to `2^max_log2`, with about `most_live` blocks at the most.
fn explore(seed: u64, steps: usize, max_log2: u32, most_live: usize) {
    let (mut rng, mut model) = (Rng::with_seed(seed), Model::default());
    let rng = &mut rng;
    let mut goal = 0;
    for step in 0..steps {
        // The population swings, so that slabs fill, empty and change class.
        if step % (steps / 16) == 0 {
            goal = rng.usize(..most_live);
        }
        if step % (steps / 64) == 0 {
            audit(seed, step);
        }
        let align = 1 << if rng.u8(..8) == 0 { rng.u32(..=max_log2.min(17)) } else { rng.u32(..4) };
        let size = random_size(rng, max_log2);
        let (layout, stamp) = (Layout::from_size_align(size, align).unwrap(), rng.u16(..));
        let several = rng.usize(..200.min(most_live / 4));
        match (model.blocks.len() < goal, rng.u16(..1000)) {
            (_, 0) => _ = granule::trim(),
            (_, 1..200) => {
                for mut block in model.remove(rng, 1) {
                    let nearby = block.addresses().len() * rng.usize(5..=16) / 10;
                    let size = if rng.bool() { size } else { nearby.clamp(1, 1 << max_log2) };
                    assert!(block.try_resize(size));
                    model.insert(block);
                }
            }
            (true, 200..220) => {
                for block in Block::bulk(layout, several, stamp) {
                    model.insert(block);
                }
            }
            (true, 220..400) => model.insert(Block::zeroed(layout, stamp)),
            (true, 400..900) | (false, 900..) => model.insert(Block::new(layout, stamp)),
            (false, 200..220) => Block::free_in_bulk(model.remove(rng, several)),
            (false, 220..223) => {
                let blocks = model.remove(rng, several);
                thread::spawn(|| drop(blocks)).join().unwrap();
            }
            _ => drop(model.remove(rng, 1)),
        }
    }
    drop(model);
    audit(seed, steps);
}

fn audit(seed: u64, step: usize) {
    // SAFETY: the case has a process of its own, without granule's background thread, and has joined
    // every thread that it started.
    let verdict = unsafe { granule::audit() };
    assert_eq!(verdict, Ok(()), "at step {step} with seed {seed}");
}

fn small_sizes() {
    (0..4).for_each(|seed| explore(seed, 100_000, 8, 30_000));
}

fn up_to_medium_sizes() {
    (4..8).for_each(|seed| explore(seed, 30_000, 16, 3000));
}

fn up_to_large_sizes() {
    (8..12).for_each(|seed| explore(seed, 8000, 22, 200));
}

fn up_to_huge_sizes() {
    (12..14).for_each(|seed| explore(seed, 2000, 26, 24));
}
