//! Catching the one signal that asks for a profile. The handler only notes it, for a thread to find.

use core::ffi::c_int;
use core::mem::zeroed;
use core::ptr::{null, null_mut};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// A signal's number.
pub type Number = c_int;

/// What `profile_dump` accepts on this system.
pub const EXPECTED: &str = "expected any of exit, limit, a period such as 60s, and one of SIGUSR1, \
    SIGUSR2, SIGHUP, SIGURG, SIGWINCH or SIGPROF, joined by +";

/// The signals that may be caught, without their "SIG". No fault raises them.
pub fn names() -> [(&'static str, Number); 6] {
    [
        ("USR1", libc::SIGUSR1),
        ("USR2", libc::SIGUSR2),
        ("HUP", libc::SIGHUP),
        ("URG", libc::SIGURG),
        ("WINCH", libc::SIGWINCH),
        ("PROF", libc::SIGPROF),
    ]
}

/// The id of the process that the signal has come to, or zero. So a forked child ignores its parent's.
static SIGNALLED: AtomicU32 = AtomicU32::new(0);

extern "C" fn note(_: c_int) {
    SIGNALLED.store(std::process::id(), Relaxed);
}

/// A function's address may differ from place to place, so it is taken once.
static NOTE: extern "C" fn(c_int) = note;

fn handler(signal: Number) -> libc::sighandler_t {
    // SAFETY: an action is plain data, and the call only writes to it.
    unsafe {
        let mut action: libc::sigaction = zeroed();
        libc::sigaction(signal, null(), &mut action);
        action.sa_sigaction
    }
}

/// Whether some function handles the signal already.
pub fn is_handled(signal: Number) -> bool {
    ![libc::SIG_DFL, libc::SIG_IGN].contains(&handler(signal))
}

/// Catches the signal from now on. The caller keeps this code loaded.
pub fn catch(signal: Number) {
    // SAFETY: an action is plain data, and the handler only calls `getpid` and stores to an atomic.
    unsafe {
        let mut action: libc::sigaction = zeroed();
        action.sa_sigaction = NOTE as libc::sighandler_t;
        // Go's runtime requires every handler in its process to run on the alternate stack.
        action.sa_flags = libc::SA_RESTART | libc::SA_ONSTACK;
        libc::sigaction(signal, &action, null_mut());
    }
}

/// Whether the signal has come since the last call, or `None` if the program has taken it over. The
/// caller has it blocked.
pub fn take(signal: Number) -> Option<bool> {
    if handler(signal) != NOTE as libc::sighandler_t {
        return None;
    }
    // A program that blocks the signal on all its threads leaves it pending, so it is let in here.
    // SAFETY: a signal set is plain integers, and the calls write only to this one.
    unsafe {
        let mut set = zeroed();
        libc::sigemptyset(&mut set);
        libc::sigaddset(&mut set, signal);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, null_mut());
        libc::pthread_sigmask(libc::SIG_BLOCK, &set, null_mut());
    }
    Some(SIGNALLED.swap(0, Relaxed) == std::process::id())
}
