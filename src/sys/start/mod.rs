//! What the library needs as it is loaded: a call, the environment, and a thread of its own.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

pub use system::{for_lasting_thread, with_variable};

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
