//! The profiler does no harm: to the objects, to the heap's size, or to a process that forks.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use granule::profile;

use crate::harness::eventually;
use crate::options::started_with;
use crate::pprof::{Profile, has_go};

cases! {
    a_profile_is_valid_before_any_start if has_go,
    the_variable_starts_it if has_go,
    a_profile_carries_the_gauges if has_go,
    dumps_under_load_spoil_nothing,
    #[cfg(unix)]
    a_child_forked_under_load_samples_and_dumps,
    its_slabs_go_back_unasked,
    it_keeps_to_the_soft_limit,
    full_tables_are_admitted if has_go,
}

const MIB: usize = 1 << 20;

fn a_profile_is_valid_before_any_start() {
    let raw = Profile::dump().report(&["-raw"]);
    let types = "alloc_objects/count alloc_space/bytes inuse_objects/count inuse_space/bytes[dflt]";
    assert!(raw.contains(types), "{raw}");
}

fn the_variable_starts_it() {
    #[inline(never)]
    fn hoard() -> Vec<u8> {
        black_box(Vec::with_capacity(20 * MIB))
    }

    let check = || {
        let _kept = hoard();
        Profile::dump().top("inuse_space").expect("hoard", 20 * MIB);
    };
    assert_eq!(started_with("profile=512K", check), "");
}

fn a_profile_carries_the_gauges() {
    let _kept = black_box(Vec::<u8>::with_capacity(50 * MIB));
    for dump in [profile::dump_pprof, profile::dump_unsymbolized] {
        let comments = Profile::of(&dump().unwrap()).report(&["-comments"]);
        let gauge = |name| -> usize {
            let value =
                comments.lines().find_map(|line| line.strip_prefix("# ")?.strip_prefix(name));
            value.expect(&comments).trim().parse().unwrap()
        };
        // The test itself holds a few kilobytes.
        assert!((50 * MIB..51 * MIB).contains(&gauge("allocated_bytes")), "{comments}");
        assert!(gauge("committed_bytes") >= gauge("allocated_bytes"), "{comments}");
    }
}

/// Replaces one of the buffers by another of any size, and checks both.
fn churn(buffers: &mut [Vec<u8>; 64], random: &mut fastrand::Rng) {
    let (index, most) = (random.usize(..64), 1 << random.u32(3..18));
    assert!(buffers[index].iter().all(|&byte| byte == index as u8 + 1));
    let mut fresh = black_box(vec![0; random.usize(1..most)]);
    assert!(fresh.iter().all(|&byte| byte == 0));
    fresh.fill(index as u8 + 1);
    buffers[index] = fresh;
}

/// Calls `work` while other threads come and go, and allocate.
fn under_load(work: impl FnOnce()) {
    let is_done = AtomicBool::new(false);
    let short_life = || {
        let (mut buffers, mut random) = ([const { Vec::new() }; 64], fastrand::Rng::new());
        let label = profile::Label::new(random.u8(..).to_string());
        label.scope(|| (0..2000).for_each(|_| churn(&mut buffers, &mut random)));
        buffers
    };
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                while !is_done.load(Relaxed) {
                    thread::spawn(short_life).join().unwrap();
                }
            });
        }
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        is_done.store(true, Relaxed);
        outcome.unwrap();
    });
}

fn dumps() -> bool {
    profile::dump_pprof().is_ok_and(|bytes| bytes.starts_with(&[0x1f, 0x8b]))
}

fn dumps_under_load_spoil_nothing() {
    under_load(|| {
        for mean in [1, 4096, usize::MAX, 0, 512 << 10] {
            profile::start(mean);
            assert!(dumps());
            granule::trim();
            profile::stop();
        }
    });
}

#[cfg(unix)]
fn a_child_forked_under_load_samples_and_dumps() {
    let fork = |should_dump: bool| {
        // SAFETY: the child takes no lock but the profiler's, and leaves by `_exit`.
        unsafe {
            let child = libc::fork();
            if child == 0 {
                libc::alarm(120);
                let (mut buffers, mut random) = ([const { Vec::new() }; 64], fastrand::Rng::new());
                let label = profile::Label::new("child");
                label.scope(|| (0..100).for_each(|_| churn(&mut buffers, &mut random)));
                libc::_exit((should_dump && !dumps()).into());
            }
            let mut status = 0;
            assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0));
        }
    };
    profile::start(256);
    under_load(|| {
        let dumper = thread::spawn(|| assert!(dumps() && dumps()));
        (0..40).for_each(|number| fork(number % 10 == 1));
        dumper.join().unwrap();
    });
}

fn its_slabs_go_back_unasked() {
    profile::start(1);
    drop(black_box((0..2048).map(|_| vec![1u8; 32 << 10]).collect::<Vec<_>>()));
    profile::stop();
    let is_tidy = || {
        drop(black_box(Box::new(0)));
        granule::stats().committed_bytes < 8 * MIB
    };
    assert!(eventually(Duration::from_millis(10), is_tidy));
}

fn it_keeps_to_the_soft_limit() {
    let mut kept = Vec::with_capacity(1 << 15);
    profile::start(4096);
    granule::set_soft_limit(Some(16 * MIB));
    kept.extend((0..1 << 15).map_while(|_| granule::Box::try_new([0u8; 1024]).ok()));
    assert!(granule::stats().committed_bytes <= 16 * MIB && kept.len() > 12 << 10);
}

/// Allocates from one of 2<sup>`depth`</sup> stacks.
#[inline(never)]
fn by_path(path: u32, depth: u32) {
    #[inline(never)]
    fn detour(path: u32, depth: u32) {
        by_path(path, depth);
        black_box(());
    }

    match depth.checked_sub(1) {
        None => drop(black_box(Box::new([0u8; 64]))),
        Some(bit) if path >> bit & 1 == 1 => detour(path, bit),
        Some(bit) => by_path(path, bit),
    }
    black_box(());
}

fn full_tables_are_admitted() {
    profile::start(1);
    (0..40_000).for_each(|path| by_path(path, 16));
    profile::stop();
    let top = Profile::dump().top("alloc_objects");
    let (known, unknown) = (top.cumulative("by_path"), top.flat("(unknown)"));
    assert!(unknown > 0.0 && (known + unknown - 40_000.0).abs() < 10.0, "{known} and {unknown}");
}
