//! The seats of each label's samples, so that counting one label does not read the others' samples.
//!
//! A free tells the profiler nothing. So a dead sample stays in its list until a count passes it, or
//! until its seat is taken.

use super::bucket::CELLS;
use super::sample::Seat;
use crate::config::{GROUP, PROFILE_ROWS};

// Nodes are numbered in this order: zero for none, the lists' heads, the slots' seats, the blocks' seats.
const FIRST_SLOT: usize = 1 + PROFILE_ROWS;
const FIRST_BLOCK: usize = FIRST_SLOT + PROFILE_ROWS * GROUP;
const NODES: usize = FIRST_BLOCK + PROFILE_ROWS * CELLS;

fn head_of(label: u32) -> usize {
    1 + label as usize % PROFILE_ROWS
}

fn node_of(seat: Seat) -> usize {
    match seat {
        Seat::Slot { row, slot } => FIRST_SLOT + row * GROUP + slot,
        Seat::Block { bucket, cell } => FIRST_BLOCK + bucket * CELLS + cell,
    }
}

fn seat_of(node: usize) -> Seat {
    match node.checked_sub(FIRST_BLOCK) {
        None => Seat::Slot { row: (node - FIRST_SLOT) / GROUP, slot: (node - FIRST_SLOT) % GROUP },
        Some(n) => Seat::Block { bucket: n / CELLS, cell: n % CELLS },
    }
}

/// A node of a doubly linked list. A seat that is in no list has no previous node.
#[derive(Clone, Copy)]
struct Node {
    previous: u32,
    next: u32,
}

/// All the lists. Node zero is written to, but never read.
pub struct Lists([Node; NODES]);

impl Lists {
    /// Empty lists, which is all zeroes.
    pub const fn new() -> Lists {
        Lists([Node { previous: 0, next: 0 }; _])
    }

    /// Notes that the seat now holds a sample with this label, which is zero for none.
    pub fn assign(&mut self, seat: Seat, label: u32) {
        let (node, head) = (node_of(seat), head_of(label));
        self.unlink(node);
        if label != 0 {
            let next = self.0[head].next;
            self.0[node] = Node { previous: head as u32, next };
            (self.0[head].next, self.0[next as usize].previous) = (node as u32, node as u32);
        }
    }

    fn unlink(&mut self, node: usize) {
        let Node { previous, next } = self.0[node];
        if previous != 0 {
            (self.0[previous as usize].next, self.0[next as usize].previous) = (next, previous);
            self.0[node].previous = 0;
        }
    }

    /// Keeps those seats in the label's list for which `keep` is true. The list may have other labels' too.
    pub fn retain(&mut self, label: u32, mut keep: impl FnMut(Seat) -> bool) {
        let mut node = self.0[head_of(label)].next as usize;
        while node != 0 {
            if !keep(seat_of(node)) {
                self.unlink(node);
            }
            node = self.0[node].next as usize;
        }
    }
}
