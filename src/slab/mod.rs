//! Slabs: their markers and state, the two fast paths, and the right to sweep one.
//!
//! `docs/design.md` states the numbered rules that the comments here cite.

mod descriptor;
mod free;
mod held;
pub mod markers;
mod pages;
pub mod run;
pub mod stack;
mod state;

pub use descriptor::{Descriptor, Home};
pub use free::{Slot, free, free_many};
pub use held::{HeldSlab, OpenSlab, SlotGroup};
pub use state::{Hook, State};
