//! There is no profiler here. This stands in for the module `profiler`.

use std::io;
use std::sync::Arc;

/// Takes no samples.
pub fn set_sampling(_mean: usize) {}

/// Whether a dump would read the names of functions.
pub enum Names {
    Read,
    Skip,
}

/// Calls `work`.
pub fn without_forks<T>(work: impl FnOnce() -> T) -> T {
    work()
}

/// Says that there is no profile.
pub fn dump(_names: Names, _comments: Vec<String>) -> io::Result<Vec<u8>> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "granule's portable fallback has no profiler"))
}

/// A label that never has a sample.
#[derive(Clone)]
pub struct Label {
    pub name: Arc<str>,
    pub number: u32,
}

impl Label {
    pub fn new(name: &str) -> Label {
        Label { name: name.into(), number: 0 }
    }

    pub fn allocated_bytes(&self) -> usize {
        0
    }
}

/// No thread has a label.
pub fn set_current_label(_number: u32) -> u32 {
    0
}
