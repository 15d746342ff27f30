//! A host on which `MADV_DONTNEED` succeeds and does nothing, as some emulators and sandboxes are.

use std::{iter, mem, ptr};

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, c_ulong};

use crate::chain::MIB;
use crate::harness::{on_native_linux, page_size};

cases! {
    zeroed_where_a_purge_does_nothing if can_filter_system_calls,
}

fn can_filter_system_calls() -> bool {
    // SAFETY: the call only reads a setting.
    on_native_linux() && unsafe { libc::prctl(libc::PR_GET_SECCOMP) } >= 0
}

/// Makes the advice do nothing, in this process and in the programs that it goes on to run.
fn ignore_dontneed() {
    let step = |code: u32, k, jf| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let load = |offset: usize| step(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0);
    let unless_equal_skip = |value, steps| step(BPF_JMP | BPF_JEQ | BPF_K, value, steps);
    let mut filter = [
        load(mem::offset_of!(libc::seccomp_data, nr)),
        unless_equal_skip(libc::SYS_madvise as u32, 3),
        load(mem::offset_of!(libc::seccomp_data, args) + 2 * size_of::<u64>()),
        unless_equal_skip(libc::MADV_DONTNEED as u32, 1),
        // An error number of zero is a success.
        step(BPF_RET | BPF_K, libc::SECCOMP_RET_ERRNO, 0),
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

fn a_purge_keeps_the_contents() -> bool {
    let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANON);
    // SAFETY: the page is new, and only this function knows of it.
    unsafe {
        let page = libc::mmap(ptr::null_mut(), page_size(), access, flags, -1, 0);
        assert_ne!(page, libc::MAP_FAILED);
        page.cast::<u8>().write_volatile(1);
        assert_eq!(libc::madvise(page, page_size(), libc::MADV_DONTNEED), 0);
        page.cast::<u8>().read_volatile() == 1
    }
}

fn zeroed_where_a_purge_does_nothing() {
    ignore_dontneed();
    // Such a host is like this from a program's first allocation on.
    crate::restart_with("GRANULE_TEST_FILTERED", "yes".as_ref());
    assert!(a_purge_keeps_the_contents());

    for size in [64, 1000, 8192, 40_000, MIB / 4, 3 * MIB, 9 * MIB] {
        let blocks = |fill: u8| {
            let blocks = iter::repeat_with(|| vec![fill; size]).take((8 * MIB).div_ceil(size));
            std::hint::black_box(Vec::from_iter(blocks))
        };
        // The survivors keep their segments mapped, and some of their slabs in use.
        let survivors =
            Vec::from_iter(blocks(0xFF).into_iter().skip(1).step_by(MIB.div_ceil(size) + 1));
        granule::trim();
        assert!(blocks(0).iter().flatten().all(|&byte| byte == 0), "size {size}");
        assert!(survivors.iter().flatten().all(|&byte| byte == 0xFF), "size {size}");
    }
}
