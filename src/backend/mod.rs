//! Memory that belongs to no size class: where it comes from, and how it goes back to the OS.

pub mod bitmap;
pub mod budget;
pub mod huge;
pub mod segment;
pub mod supply;
