//! The profiler, beside the soft limit and the threads' counters.

use std::hint::black_box;
use std::thread;
use std::time::Duration;

use granule::{over_limit, profile, thread_allocated_bytes};

cases! {
    a_dump_sheds_no_load,
    sampling_leaves_the_threads_counter_exact,
}

const MIB: usize = 1 << 20;

/// The process is healthy, but has less room under its limit than a dump needs to read the symbols.
fn a_dump_sheds_no_load() {
    profile::start(64 << 10);
    let _live = black_box(Vec::from_iter((0..32 << 10).map(|_| vec![1_u8; 1024])));
    granule::set_soft_limit(Some(granule::stats().committed_bytes + 2 * MIB));
    let dumper = thread::spawn(|| {
        for _ in 0..2 {
            assert!(profile::dump_pprof().unwrap().starts_with(&[0x1f, 0x8b]));
        }
    });
    let (mut requests, mut shed) = (0, 0);
    // What a dump leaves behind must not count either.
    let mut afterwards = 0..100;
    while !dumper.is_finished() || afterwards.next().is_some() {
        requests += 1;
        shed += usize::from(over_limit() || granule::Box::try_zeroed(100_000).is_err());
        thread::sleep(Duration::from_micros(200));
    }
    dumper.join().unwrap();
    assert_eq!(shed, 0, "of {requests} requests");
}

fn sampling_leaves_the_threads_counter_exact() {
    let mut random = fastrand::Rng::with_seed(1);
    for mean in [1, 4096, 512 << 10] {
        profile::start(mean);
        let mut expected = thread_allocated_bytes();
        for _ in 0..5000 {
            let most = 1 << random.u32(3..20);
            let size = random.usize(1..most);
            drop(black_box(Vec::<u8>::with_capacity(size)));
            expected += size as u64;
            assert_eq!(thread_allocated_bytes(), expected, "one sample in {mean} bytes");
        }
        profile::stop();
    }
}
