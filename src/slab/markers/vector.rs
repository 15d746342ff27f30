//! Processors without a vector path of their own.

pub use super::portable::{clear, free_word, scan};
