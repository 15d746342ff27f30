//! Taking the stock of a heap whose owner has gone idle. `gate.rs` describes the protocol.

use super::fields::Heap;
use crate::class::{CLASSES, Class};
use crate::config::STACK_SLOTS;
use crate::pages::{Large, Supply};
use crate::slab::{self, HeldSlab};
use crate::sys::os;
use crate::sys::sync::{AcqRel, Acquire, AtomicU64, Relaxed, Release};

/// Lets one fence across all threads serve every request that came before it.
///
/// Requests and fences draw tickets from one count. Drawing is AcqRel, so a fence follows the closing of
/// every gate with a lower ticket. Noting a fence is Release, and the look at that is Acquire.
#[derive(Default)]
pub struct Fences {
    tickets: AtomicU64,
    /// The highest ticket of a fence that every thread has passed.
    passed: AtomicU64,
}

impl Fences {
    fn draw(&self) -> u64 {
        self.tickets.fetch_add(1, AcqRel)
    }

    /// Sees to it that every thread has passed a fence since `ticket` was drawn, if the OS can.
    fn pass(&self, ticket: u64) -> bool {
        if self.passed.load(Acquire) <= ticket {
            let ours = self.draw();
            if !os::heavy_fence() {
                return false;
            }
            self.passed.fetch_max(ours, Release);
        }
        true
    }
}

/// The right to ask for one heap's stock, and to take it. At most one exists for each heap.
pub struct Visitor<'a>(&'a Heap);

impl Drop for Visitor<'_> {
    fn drop(&mut self) {
        self.0.has_visitor.store(false, Release);
    }
}

impl Heap {
    /// Becomes the heap's visitor, unless it has one.
    pub fn visit(&self) -> Option<Visitor<'_>> {
        (!self.has_visitor.swap(true, Acquire)).then(|| Visitor(self))
    }
}

impl Visitor<'_> {
    /// The time of the latest request.
    pub fn asked_at(&self) -> u32 {
        self.0.asked_at.get()
    }

    /// Asks for the stock, unless a request stands already. Returns whether it asked.
    pub fn ask(&self, fences: &Fences, now: u32) -> bool {
        let is_new = self.0.gate.ask();
        if is_new {
            self.0.asked_at.set(now);
            self.0.ticket.set(fences.draw());
        }
        is_new
    }

    /// Takes the stock, as far as the owner stays away. Returns whether it took all of it.
    pub fn take(&self, fences: &Fences, supply: &Supply) -> bool {
        let (heap, gate) = (self.0, &self.0.gate);
        if !gate.is_asked() || !fences.pass(heap.ticket.get()) || gate.is_owner_inside() {
            return false;
        }
        if !Class::all().all(|class| self.take_class(class)) {
            return false;
        }
        let blocks = heap.blocks.copy();
        let is_taken = gate.take_through(CLASSES);
        for [addr, slabs] in blocks.into_iter().flatten().filter(|_| is_taken) {
            // SAFETY: the owner has not been inside since before the copy, and will forget the blocks.
            unsafe { Large::from_parts(addr, slabs) }.release(supply);
        }
        is_taken
    }

    /// Takes a class's slots and its slab. Returns false if there was something to take, and the owner has
    /// been back.
    fn take_class(&self, class: Class) -> bool {
        let (stack, sweep) = (self.0.stack(class), &self.0.sweeps[class.index()]);
        let (len, slab, mut slots) =
            (stack.seen_len(), sweep.slab.load(Relaxed), [0; STACK_SLOTS[0]]);
        // SAFETY: the stack has had this length, so it has been laid unless that is zero.
        unsafe {
            (0..len).for_each(|index| slots[index] = stack.entry(index).load(Relaxed));
            // This tells the owner how many slots to forget, and keeps it from pushing more meanwhile.
            stack.set_room(len);
        }
        if (len > 0 || slab != 0) && !self.0.gate.take_through(class.index()) {
            // SAFETY: any stack may have a room of zero.
            unsafe { stack.set_room(0) };
            return false;
        }
        sweep.is_active.store(false, Relaxed);
        // SAFETY: if there is anything to take, our claim has succeeded. Only we can make a request, so the
        // owner has not reopened the gate since we asked. Any pop since the fence found the gate closed and was
        // undone, and a push writes only above the entries that we copied. The owner will forget these slots
        // and the slab when it reopens the gate, so they are ours (rule 8).
        unsafe {
            slots[..len].iter().for_each(|&slot| slab::free(slot, class));
            if slab != 0 {
                HeldSlab::at(slab).give_up();
            }
        }
        true
    }
}
