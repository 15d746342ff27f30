//! The platform: atomics, the processor, the OS and the sanitizers. It knows nothing of slabs.

pub mod bits;
pub mod os;
pub mod poison;
pub mod prefetch;
pub mod start;
pub mod sync;
pub mod tls;
