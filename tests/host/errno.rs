//! A call that succeeds leaves `errno`, or Windows' last error, as it was. Programs allocate
//! between a failed system call and their look at its error.

use std::alloc::{GlobalAlloc, Layout};
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::{hint, thread};

use ::errno::{Errno, errno, set_errno};

use crate::ALLOC;
use crate::chain::MIB;

cases! {
    is_kept_at_every_size,
    is_kept_when_a_drop_wakes_a_waiter,
    #[cfg(target_os = "linux")]
    is_kept_when_locked_memory_cannot_be_purged,
    #[cfg(target_os = "linux")]
    is_kept_when_a_mapping_takes_a_second_try if crate::harness::on_native_linux,
}

#[track_caller]
fn keeping_errno<T>(call: impl FnOnce() -> T) -> T {
    const EARLIER: Errno = Errno(12345);
    set_errno(EARLIER);
    let result = hint::black_box(call());
    assert_eq!(errno(), EARLIER);
    result
}

/// Makes a block of `size`, grows it, shrinks it and frees it, and then does so with a zeroed one.
fn use_a_block(size: usize) {
    let layout = |size| Layout::from_size_align(size, 8).unwrap();
    for make in [GlobalAlloc::alloc, GlobalAlloc::alloc_zeroed] {
        // SAFETY: no size is zero, and each call gets the live block with its present layout.
        unsafe {
            let mut block = keeping_errno(|| make(&ALLOC, layout(size)));
            for (old, new) in [(size, 3 * size), (3 * size, size)] {
                assert!(!block.is_null());
                block = keeping_errno(|| ALLOC.realloc(block, layout(old), new));
            }
            assert!(!block.is_null());
            keeping_errno(|| ALLOC.dealloc(block, layout(size)));
        }
    }
}

fn is_kept_at_every_size() {
    let use_every_size = || {
        for size in [8, 48, 1000, 20_000, 300_000, 3 * MIB, 9 * MIB, 30 * MIB] {
            use_a_block(size);
            granule::trim();
        }
        let boxes = Vec::from_iter((0..50_000).map(|n| keeping_errno(|| granule::Box::new(n))));
        boxes.into_iter().for_each(|boxed| keeping_errno(|| drop(boxed)));
    };
    use_every_size();
    thread::spawn(use_every_size).join().unwrap();
    #[cfg(target_os = "linux")]
    // Only on a bare thread is the first allocation ours.
    crate::process::bare_threads::<1, _, _>(use_every_size, || ());
}

/// A runtime's waker makes system calls, some of which fail in the ordinary course.
fn is_kept_when_a_drop_wakes_a_waiter() {
    struct Failing;

    impl Wake for Failing {
        fn wake(self: Arc<Self>) {
            set_errno(Errno(1));
        }
    }

    let (ring, waker) = (granule::BoundedRing::new(1), Waker::from(Arc::new(Failing)));
    let (held, mut waiter) = (ring.blocking_alloc(1), pin!(ring.alloc(2)));
    let context = &mut Context::from_waker(&waker);
    assert!(waiter.as_mut().poll(context).is_pending());
    keeping_errno(|| drop(held));
    assert!(waiter.poll(context).is_ready());
}

#[cfg(target_os = "linux")]
fn is_kept_when_locked_memory_cannot_be_purged() {
    use std::time::Duration;

    // Live blocks lie between the freed ones, so that each is purged by a call of its own.
    let pairs = (0..32).map(|_| (vec![1_u8; MIB / 2], vec![1_u8; MIB / 2]));
    let (freed, _live): (Vec<_>, Vec<_>) = pairs.unzip();
    for block in freed.iter().step_by(4) {
        // SAFETY: locking changes no contents.
        assert_eq!(unsafe { libc::mlock(block[MIB / 4..].as_ptr().cast(), 1) }, 0);
    }
    let full = granule::stats().committed_bytes;
    keeping_errno(|| drop(freed));
    let most_are_purged = || {
        (0..100).for_each(|_| use_a_block(48));
        granule::stats().committed_bytes <= full - 10 * MIB
    };
    assert!(crate::harness::eventually(Duration::from_millis(1), most_are_purged));
}

#[cfg(target_os = "linux")]
fn is_kept_when_a_mapping_takes_a_second_try() {
    drop(crate::chain::Chain::filled(128 * MIB, std::iter::repeat(MIB)));
    // There is room for this only once the free slabs are unmapped.
    let make = || {
        let mut block = Vec::<u8>::new();
        keeping_errno(|| block.try_reserve(96 * MIB).map(|()| block))
    };
    assert!(crate::process::with_address_limit(192 * MIB, make).is_ok());
}
