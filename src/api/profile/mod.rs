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
//! It sees all that granule allocates, except the slots of rings. A [`Label`] says whose memory it is.

mod label;

pub use label::{Label, Labeled};

use super::stats::{allocated_bytes, stats};
use crate::global;
use crate::profiler::{self, Names};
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
/// and `alloc_objects`. It has function names, so `go tool pprof` does not need the binary. Its
/// comments hold [`stats`] and [`allocated_bytes`].
///
/// Reading those names blocks the calling thread for a while. Other threads go on allocating.
///
/// # Errors
/// On the portable fallback, which has no profiler. Also in a child that was forked while another
/// thread was stuck in a dump.
pub fn dump_pprof() -> io::Result<Vec<u8>> {
    dump(Names::Read)
}

/// As [`dump_pprof`], but it reads no function names, and so is quick and needs little memory.
///
/// On 64-bit Linux the profile says where each address lies in its file, and gives the file's build id.
/// `go tool pprof BINARY PROFILE` then finds the names in a build with debug information. Elsewhere
/// the profile has only addresses.
///
/// # Errors
/// As for [`dump_pprof`].
pub fn dump_unsymbolized() -> io::Result<Vec<u8>> {
    dump(Names::Skip)
}

/// Every dump goes through here. Its own memory must not make the program shed load.
fn dump(names: Names) -> io::Result<Vec<u8>> {
    profiler::without_forks(|| global::outside_limit(|| profiler::dump(names, gauges())))
}

/// A line for each gauge. The `#` keeps it out of the heading of every report but `-comments`.
fn gauges() -> Vec<String> {
    let stats = stats();
    let gauges = [
        ("allocated_bytes", allocated_bytes()),
        ("committed_bytes", stats.committed_bytes),
        ("peak_committed_bytes", stats.peak_committed_bytes),
        ("purgeable_bytes", stats.purgeable_bytes),
        ("purged_bytes", stats.purged_bytes),
        ("mapped_bytes", stats.mapped_bytes),
        ("heaps", stats.heaps),
        ("excess_bytes", super::control::excess_bytes()),
        ("limit_hits", stats.limit_hits),
    ];
    gauges.map(|(name, value)| format!("# {name} {value}")).into()
}
