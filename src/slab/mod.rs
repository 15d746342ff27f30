//! Slabs: their markers, their state, the queues in which they wait, and the right to sweep one.
//!
//! This layer is the protocol between the threads that free slots and the thread that reuses them. It
//! makes no system call and reads no clock. `docs/design.md` states the rules that comments cite.

mod bulk;
mod descriptor;
mod free;
mod group;
mod held;
pub mod markers;
mod state;
pub mod treiber;
mod upkeep;

pub use bulk::free_many;
pub use descriptor::{Descriptor, Header, Home};
pub use free::{Slot, free};
pub use group::SlotGroup;
pub use held::HeldSlab;
pub use state::{Hook, State};
