//! The heap profiler, from C. The calls exist in every build, and fail without the feature `profile`.

use core::ffi::{CStr, c_char, c_int};

#[cfg(feature = "profile")]
use granule::profile as profiler;

#[cfg(not(feature = "profile"))]
mod profiler {
    pub fn start(_mean_bytes: usize) {}

    pub fn stop() {}

    pub fn dump_pprof() -> std::io::Result<Vec<u8>> {
        Err(std::io::ErrorKind::Unsupported.into())
    }
}

fn status(succeeded: bool) -> c_int {
    if succeeded { 0 } else { -1 }
}

fn dump(path: &CStr) -> Option<()> {
    std::fs::write(path.to_str().ok()?, profiler::dump_pprof().ok()?).ok()
}

export! {
    fn profile_start(mean_bytes: usize) -> c_int {
        profiler::start(mean_bytes);
        status(cfg!(feature = "profile"))
    }

    fn profile_stop() {
        profiler::stop();
    }

    fn profile_dump(path: *const c_char) -> c_int {
        // SAFETY: the header asks for a C string.
        status(!path.is_null() && dump(unsafe { CStr::from_ptr(path) }).is_some())
    }
}
