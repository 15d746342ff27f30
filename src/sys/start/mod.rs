//! What the library needs as it is loaded: a call, the environment, and a thread of its own.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

#[cfg(all(feature = "profile", unix))]
pub mod signal;

#[cfg(all(feature = "profile", windows))]
pub use system::signal;
pub use system::{
    in_forked_children, program_has_threads, spawn, stay_loaded, watch_this_thread, with_variable,
};

/// The name of the threads that [`spawn`] starts.
const THREAD_NAME: &core::ffi::CStr = c"granule-reclaim";

/// Writes one line on stderr, in one piece so that the lines of several processes do not mix.
pub fn complain(message: core::fmt::Arguments) {
    let message = message.to_string().replace(char::is_control, " ");
    system::write_error(format!("granule: {message}\n").as_bytes());
}

/// Has the loader call an `extern "C" fn()` before `main`, or as the library is loaded. The C library
/// is ready by then, and the thread is inside no call to the allocator.
macro_rules! at_load {
    ($function:path) => {
        #[used]
        // SAFETY: each of these sections is an array of such functions, which the loader calls once.
        #[cfg_attr(windows, unsafe(link_section = ".CRT$XCU"))]
        #[cfg_attr(
            target_vendor = "apple",
            unsafe(link_section = "__DATA,__mod_init_func,mod_init_funcs")
        )]
        #[cfg_attr(all(unix, not(target_vendor = "apple")), unsafe(link_section = ".init_array"))]
        static AT_LOAD: extern "C" fn() = $function;
    };
}
pub(crate) use at_load;
