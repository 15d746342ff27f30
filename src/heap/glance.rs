//! What any thread may ask about a heap. Each answer was true a moment ago, and no memory's safety rests on it.

use super::fields::Heap;
use crate::class::{CLASSES, Class};
use crate::slab::Home;
use crate::sys::sync::Relaxed;

impl Heap {
    /// Whether a thread had the lease a moment ago.
    pub fn is_leased(&self) -> bool {
        self.is_leased.load(Relaxed)
    }

    /// The slots that were on a class's stack a moment ago. Any thread may ask.
    pub fn reserved(&self, class: Class) -> usize {
        let stack = self.stack(class);
        stack.len().saturating_sub(if self.gate.is_taken(class.index()) { stack.room() } else { 0 })
    }

    /// The bytes that were in cached blocks a moment ago. Any thread may ask.
    pub fn cached_bytes(&self) -> usize {
        if self.gate.is_taken(CLASSES) { 0 } else { self.blocks.bytes() }
    }

    /// Whether upkeep had anything to do here a moment ago.
    pub fn needs_upkeep(&self) -> bool {
        self.gate.may_have_stock() || self.has_changed_slabs()
    }

    /// Whether upkeep had any slab to look at here a moment ago.
    pub fn has_changed_slabs(&self) -> bool {
        self.homes.iter().any(Home::has_changed)
    }
}
