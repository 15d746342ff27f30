//! The platform layer, with a model in place of the OS.

#[path = "os.rs"]
pub mod os;

#[path = "../../src/sys/bits.rs"]
pub mod bits;
#[path = "../../src/sys/poison.rs"]
pub mod poison;
#[path = "../../src/sys/prefetch.rs"]
pub mod prefetch;
#[path = "../../src/sys/sync.rs"]
pub mod sync;
