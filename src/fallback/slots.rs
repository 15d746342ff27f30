//! A ring's memory: one allocation from the system, and a flag for each slot.

use super::counts;
use crate::types::{Limit, RingError, RingStats};
use core::alloc::{GlobalAlloc, Layout};
use core::ops::Range;
use core::ptr::NonNull;
use std::alloc::System;

/// Equal slots, handed out in ring order.
pub struct Slots {
    memory: NonNull<u8>,
    layout: Layout,
    size: usize,
    is_live: Vec<bool>,
    live: usize,
    next: usize,
    stats: RingStats,
}

// SAFETY: the memory is from the system, and tied to no thread.
unsafe impl Send for Slots {}

impl Slots {
    /// Makes `capacity` slots of a layout that has a size, and makes them resident.
    pub fn new(slot: Layout, capacity: usize, limit: Limit) -> Result<Slots, RingError> {
        let size = slot.pad_to_align().size();
        let bytes = size.checked_mul(capacity).ok_or(RingError::CapacityOverflow)?;
        let layout = Layout::from_size_align(bytes.max(1), slot.align())
            .map_err(|_| RingError::CapacityOverflow)?;
        let mut is_live = Vec::new();
        is_live.try_reserve_exact(capacity).map_err(|_| RingError::OutOfMemory)?;
        // SAFETY: the size is at least one.
        let memory = counts::counted(layout, limit, || unsafe { System.alloc(layout) });
        let memory = memory.ok_or(RingError::OutOfMemory)?;
        for page in (0..bytes).step_by(4096) {
            // SAFETY: the byte lies in the new allocation.
            unsafe { memory.add(page).write_volatile(0) };
        }
        is_live.resize(capacity, false);
        let stats = RingStats { capacity, laps: 0, stragglers: 0, overflows: 0 };
        Ok(Slots { memory, layout, size, is_live, live: 0, next: 0, stats })
    }

    /// The addresses that the slots cover.
    pub fn span(&self) -> Range<usize> {
        self.memory.addr().get()..self.memory.addr().get() + self.size * self.stats.capacity
    }

    /// Their number and history.
    pub fn stats(&self) -> RingStats {
        self.stats
    }

    /// Whether every slot is free.
    pub fn is_unused(&self) -> bool {
        self.live == 0
    }

    /// Hands out the next free slot.
    pub fn take(&mut self) -> Option<NonNull<u8>> {
        if self.live == self.stats.capacity {
            self.stats.overflows += 1;
            return None;
        }
        loop {
            let slot = self.next;
            self.next = (slot + 1) % self.stats.capacity;
            self.stats.laps += u64::from(self.next == 0);
            if !core::mem::replace(&mut self.is_live[slot], true) {
                self.live += 1;
                // SAFETY: the allocation has room for a slot for each flag.
                return Some(unsafe { self.memory.add(slot * self.size) });
            }
            self.stats.stragglers += 1;
        }
    }

    /// Takes a slot back.
    ///
    /// # Safety
    /// The caller gives up the slot at `addr`, which is one of these.
    pub unsafe fn put(&mut self, addr: usize) {
        self.is_live[(addr - self.memory.addr().get()) / self.size] = false;
        self.live -= 1;
    }
}

impl Drop for Slots {
    fn drop(&mut self) {
        if self.is_unused() {
            // SAFETY: the system made the memory with this layout, and no slot is in use.
            unsafe { System.dealloc(self.memory.as_ptr(), self.layout) };
            counts::freed(self.layout);
        }
    }
}
