//! The tables of samples, and the lock that guards them.

use super::sample::{Amount, Sample, Seat};
use super::{blocks::Blocks, lists::Lists, shelves::Shelves, stacks::Stacks};
use std::sync::{Mutex, PoisonError};

static TABLES: Mutex<Tables> = Mutex::new(Tables {
    stacks: Stacks::new(),
    shelves: Shelves::new(),
    blocks: Blocks::new(),
    lists: Lists::new(),
    unfollowed: 0,
});

pub struct Tables {
    pub stacks: Stacks,
    pub shelves: Shelves,
    pub blocks: Blocks,
    pub lists: Lists,
    /// Samples for which there was no room, and which therefore never count as in use.
    pub unfollowed: u64,
}

/// The caller has entered [`SAMPLES`](super::forks::SAMPLES), and `work` does not allocate.
pub fn with_tables<T>(work: impl FnOnce(&mut Tables) -> T) -> T {
    work(&mut TABLES.lock().unwrap_or_else(PoisonError::into_inner))
}

impl Tables {
    /// Each sample that is alive, and its size.
    pub fn live(&self) -> impl Iterator<Item = (Sample, usize)> {
        self.shelves.live().chain(self.blocks.live())
    }

    /// What the live samples with this label stand for.
    pub fn in_use_by(&mut self, label: u32) -> Amount {
        let mut amount = Amount::default();
        self.lists.retain(label, |seat| {
            let live = match seat {
                Seat::Slot { row, slot } => self.shelves.get(row, slot),
                Seat::Block { bucket, cell } => self.blocks.get(bucket, cell),
            };
            if let Some((sample, size)) = live.filter(|(sample, _)| sample.label == label) {
                amount.add(sample, size);
            }
            live.is_some()
        });
        amount
    }
}
