//! The heap profiler, from C. The calls exist in every build, and fail without the feature `profile`.

use core::ffi::{CStr, c_char, c_int};
use std::io;

#[cfg(feature = "profile")]
use granule::profile as profiler;
use profiler::Label;

#[cfg(not(feature = "profile"))]
mod profiler {
    pub use dump_pprof as dump_unsymbolized;

    pub fn start(_mean_bytes: usize) {}

    pub fn stop() {}

    pub fn dump_pprof() -> std::io::Result<Vec<u8>> {
        Err(std::io::ErrorKind::Unsupported.into())
    }

    pub struct Label;

    impl Label {
        pub fn new(_name: impl AsRef<str>) -> Label {
            Label
        }

        pub fn number(&self) -> u32 {
            0
        }

        pub fn set_current(_number: u32) -> u32 {
            0
        }

        pub fn allocated_bytes(&self) -> usize {
            0
        }
    }
}

fn status(succeeded: bool) -> c_int {
    if succeeded { 0 } else { -1 }
}

/// # Safety
/// `text` is null, or a C string that lives for `'a`.
unsafe fn c_string<'a>(text: *const c_char) -> Option<&'a CStr> {
    // SAFETY: it is not null.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) })
}

fn write(path: Option<&CStr>, dump: fn() -> io::Result<Vec<u8>>) -> Option<()> {
    std::fs::write(path?.to_str().ok()?, dump().ok()?).ok()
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
        status(write(unsafe { c_string(path) }, profiler::dump_pprof).is_some())
    }

    fn profile_dump_unsymbolized(path: *const c_char) -> c_int {
        // SAFETY: the header asks for a C string.
        status(write(unsafe { c_string(path) }, profiler::dump_unsymbolized).is_some())
    }

    fn label_new(name: *const c_char) -> Option<Box<Label>> {
        // SAFETY: the header asks for a C string.
        let name = unsafe { c_string(name) }.filter(|_| cfg!(feature = "profile"))?;
        Some(Box::new(Label::new(name.to_string_lossy())))
    }

    fn label_free(_label: Option<Box<Label>>) {}

    fn label_enter(label: Option<&Label>) -> u32 {
        Label::set_current(label.map_or(0, Label::number))
    }

    fn label_leave(outer: u32) {
        Label::set_current(outer);
    }

    fn label_allocated_bytes(label: Option<&Label>) -> usize {
        label.map_or(0, Label::allocated_bytes)
    }
}
