//! The exit_watch of a system without robust mutexes, where only destructors report a thread's exit.

/// Never sees a death.
#[derive(Default)]
pub struct ExitWatch;

impl ExitWatch {
    /// # Safety
    /// Nothing is required here.
    pub unsafe fn arm(&'static self) {}

    /// # Safety
    /// Nothing is required here.
    pub unsafe fn disarm(&self) {}

    /// Always false.
    pub fn saw_death(&self) -> bool {
        false
    }
}
