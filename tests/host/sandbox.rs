//! Seccomp filters, with which a test makes the system refuse a call or only pretend to make it.

use std::ffi::{c_int, c_long, c_ulong};
use std::mem::offset_of;

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, seccomp_data};

use crate::harness::on_native_linux;

pub fn can_filter_system_calls() -> bool {
    // SAFETY: the call only reads a setting.
    on_native_linux() && unsafe { libc::prctl(libc::PR_GET_SECCOMP) } >= 0
}

/// Makes a system call do nothing and give `error`, which is a success if it is zero. If there is a
/// `third_argument`, only calls with that one are affected. The filter holds for this thread, and for
/// the threads and programs that it goes on to start.
pub fn skip_call(number: c_long, third_argument: Option<c_int>, error: c_int) {
    let step = |code: u32, k, jf| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let load = |offset: usize| step(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0);
    let unless_equal_skip = |value, steps| step(BPF_JMP | BPF_JEQ | BPF_K, value, steps);
    let mut filter = [
        load(offset_of!(seccomp_data, nr)),
        unless_equal_skip(number as u32, 3),
        load(offset_of!(seccomp_data, args) + 2 * size_of::<u64>()),
        unless_equal_skip(third_argument.unwrap_or(0) as u32, third_argument.is_some().into()),
        step(BPF_RET | BPF_K, libc::SECCOMP_RET_ERRNO | error as u32, 0),
        step(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    let [yes, none, mode] = [1, 0, libc::SECCOMP_MODE_FILTER].map(c_ulong::from);
    // SAFETY: the calls only read `program`, which points at `len` steps.
    unsafe {
        assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, yes, none, none, none), 0);
        assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const program), 0);
    }
}
