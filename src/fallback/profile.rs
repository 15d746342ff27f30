//! There is no profiler here.

use std::io;

/// Takes no samples.
pub fn set_sampling(_mean: usize) {}

/// Says that there is no profile.
pub fn dump_profile() -> io::Result<Vec<u8>> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "granule's portable fallback has no profiler"))
}
