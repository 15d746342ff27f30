//! The textbook designs, as single-threaded reference allocators over one arena each.

mod arena;
mod buddy;
mod implicit;
mod power_of_two;
#[cfg(test)]
mod tests;

pub use buddy::Buddy;
pub use implicit::{Fit, Implicit};
pub use power_of_two::PowerOfTwo;
