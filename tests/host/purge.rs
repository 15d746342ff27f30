//! A host on which `MADV_DONTNEED` succeeds and does nothing, as some emulators and sandboxes are.

use std::{iter, ptr};

use crate::chain::MIB;
use crate::harness::page_size;
use crate::sandbox::{can_filter_system_calls, skip_call};

cases! {
    zeroed_where_a_purge_does_nothing if can_filter_system_calls,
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
    skip_call(libc::SYS_madvise, Some(libc::MADV_DONTNEED), 0);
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
