//! Memory that belongs to no size class: where it comes from, and how it goes back to the OS.

pub mod atlas;
pub mod bitmap;
pub mod budget;
pub mod holes;
pub mod huge;
pub mod huge_pages;
pub mod large;
pub mod purge;
pub mod retention;
pub mod segment;
pub mod supply;
