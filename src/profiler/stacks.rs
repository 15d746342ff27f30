//! Call stacks: each is kept once, with all that has been allocated from it.

use super::sample::{Amount, Sample};
use crate::config::{PROFILE_FRAMES, PROFILE_STACKS};
use core::hash::{BuildHasher, BuildHasherDefault};
use core::ops::Range;
use std::hash::DefaultHasher;
use std::sync::Arc;

/// One line in a profile: what a stack has allocated, or what it holds under one label.
#[derive(Clone, Default)]
pub struct Site {
    /// Where its frames are, among those of all stacks.
    pub frames: Range<usize>,
    pub label: Option<Arc<str>>,
    pub allocated: Amount,
    pub in_use: Amount,
}

struct Stack {
    frames: Range<usize>,
    allocated: Amount,
    /// The next stack with the same hash, or zero.
    next: u32,
}

/// Every stack so far. Number zero has no frames, and stands for all that found no room.
pub struct Stacks {
    /// The highest number in use.
    last: usize,
    frames_used: usize,
    by_hash: [u32; PROFILE_STACKS],
    stacks: [Stack; PROFILE_STACKS],
    frames: [usize; PROFILE_FRAMES],
}

impl Stacks {
    /// An empty table, which is all zeroes and so takes no room in the program's file.
    pub const fn new() -> Stacks {
        const NONE: Stack =
            Stack { frames: 0..0, allocated: Amount { objects: 0.0, bytes: 0.0 }, next: 0 };
        Stacks { last: 0, frames_used: 0, by_hash: [0; _], stacks: [NONE; _], frames: [0; _] }
    }

    /// Books a sample that stands for so many objects of this size.
    pub fn book(&mut self, frames: &[usize], size: usize, objects: f64, label: u32) -> Sample {
        let sample = Sample { stack: self.number(frames), objects: objects as f32, label };
        self.stacks[sample.stack as usize].allocated.add(sample, size);
        sample
    }

    fn number(&mut self, frames: &[usize]) -> u32 {
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(frames);
        let first = &mut self.by_hash[hash as usize % PROFILE_STACKS];
        let mut number = *first;
        while number != 0 {
            let stack = &self.stacks[number as usize];
            if self.frames[stack.frames.clone()] == *frames {
                return number;
            }
            number = stack.next;
        }
        let place = self.frames_used..self.frames_used + frames.len();
        let room = (self.stacks.get_mut(self.last + 1), self.frames.get_mut(place.clone()));
        let (Some(stack), Some(copy)) = room else { return 0 };
        copy.copy_from_slice(frames);
        (self.last, self.frames_used) = (self.last + 1, place.end);
        (stack.frames, stack.next) = (place, *first);
        *first = self.last as u32;
        *first
    }

    /// The number of stacks, and of their frames. Neither ever falls.
    pub fn counts(&self) -> (usize, usize) {
        (self.last + 1, self.frames_used)
    }

    /// Copies the first stacks and frames, as many as [`Stacks::counts`] once said.
    pub fn copy_to(&self, sites: &mut [Site], frames: &mut [usize]) {
        for (site, stack) in sites.iter_mut().zip(&self.stacks) {
            (site.frames, site.allocated) = (stack.frames.clone(), stack.allocated);
        }
        frames.copy_from_slice(&self.frames[..frames.len()]);
    }
}
