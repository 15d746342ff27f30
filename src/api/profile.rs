//! A sampling heap profiler, which says what code holds the memory. It needs the feature `profile`.
//!
//! ```
//! granule::profile::start(512 << 10);
//! let leak = granule::Box::<[u8]>::from(vec![0; 20 << 20]);
//! let pprof = granule::profile::dump_pprof()?;
//! // Write it to a file or serve it, and run `go tool pprof -top` on that.
//! # assert!(pprof.starts_with(&[0x1f, 0x8b]));
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! It sees all that granule allocates, except the slots of rings.

use crate::global;
use std::io;

/// Starts to sample allocations, one in every `mean_bytes` on average, or changes that rate. Zero
/// counts as one. 512 KiB suits a server, and less gives a small heap a finer profile.
///
/// What was allocated before is not seen. Samples from an earlier start are kept.
pub fn start(mean_bytes: usize) {
    global::set_sampling(mean_bytes.max(1));
}

/// Stops taking samples. Those that were taken stay in the profile, and are in use until they are freed.
pub fn stop() {
    global::set_sampling(0);
}

/// Returns the profile as gzipped pprof, with the values `inuse_space`, `inuse_objects`, `alloc_space`
/// and `alloc_objects`. It has function names, so `go tool pprof` does not need the binary.
///
/// Reading those names blocks the calling thread for a while. Other threads go on allocating.
///
/// # Errors
/// On the portable fallback, which has no profiler. Also in a child that was forked while another
/// thread was stuck in a dump.
pub fn dump_pprof() -> io::Result<Vec<u8>> {
    global::dump_profile()
}
