//! Stands in for `exit_linux` where only Rust's destructors report a thread's exit.

/// Always false.
pub fn call_at_exit(
    _at_exit: unsafe extern "C" fn(*mut core::ffi::c_void),
    _watched: bool,
) -> bool {
    false
}

/// Never sees a death.
#[derive(Default)]
pub struct ExitWatch(());

impl ExitWatch {
    /// # Safety
    /// Nothing is required here.
    pub unsafe fn arm(&'static self) -> bool {
        false
    }

    /// # Safety
    /// Nothing is required here.
    pub unsafe fn disarm(&self) {}

    /// Always false.
    pub fn saw_death(&self) -> bool {
        false
    }
}
