//! What each heap keeps, and which thread may touch it.

pub mod hot;
pub mod registry;
pub mod sweep;
