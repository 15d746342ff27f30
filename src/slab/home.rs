//! Homes: where slabs wait for their next sweep.

use super::{Descriptor, HeldSlab};
use crate::slab::stack::Queue;
use crate::sys::sync::Gauge;

/// One heap's slabs of one class that have seen a free.
#[derive(Default)]
pub struct Home {
    pub(super) queue: Queue<Descriptor>,
    /// The slabs that belong here, queued or not.
    pub slabs: Gauge,
    /// How much the process had grown when the heap last needed a slab of this class.
    pub needed_at: Gauge,
    /// Passes that are working on the queue.
    pub visitors: Gauge,
}

impl Home {
    /// Takes the slab that has waited longest.
    pub fn pop(&self) -> Option<HeldSlab> {
        self.queue.pop().map(HeldSlab::won)
    }

    /// Whether no slab was waiting a moment ago.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// Lines up the waiting slabs for [`Home::pop_gathered`].
    pub fn gather(&self) {
        self.queue.gather();
    }

    /// Takes a slab that was lined up, and none that has come since.
    pub fn pop_gathered(&self) -> Option<HeldSlab> {
        self.queue.pop_gathered().map(HeldSlab::won)
    }

    /// Whether slabs have come since the waiting ones were lined up.
    pub fn has_news(&self) -> bool {
        self.queue.has_news()
    }
}
