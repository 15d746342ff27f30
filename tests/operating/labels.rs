//! Labels say whose memory a sample is. At a mean of one byte every allocation is a sample, so the
//! counts are exact.

use std::hint::black_box;
use std::{panic, thread};

use granule::profile::{self, Label};

use crate::pprof::{Profile, Top, has_go};

cases! {
    a_count_follows_every_size_whoever_frees_it,
    counts_stay_exact_as_samples_come_and_go,
    sampling_starts_at_once_in_a_busy_thread,
    scopes_nest_and_survive_a_panic,
    a_label_follows_its_task_across_threads,
    an_estimate_is_close,
    labels_are_tags_that_outlive_their_handles if has_go,
    labels_that_come_and_go_take_bounded_memory,
}

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

#[inline(never)]
fn buffer(size: usize) -> Vec<u8> {
    black_box(Vec::with_capacity(size))
}

/// The trim takes back the slots that this thread had reserved before the start.
fn sample_everything() {
    profile::start(1);
    granule::trim();
}

fn a_count_follows_every_size_whoever_frees_it() {
    sample_everything();
    let label = Label::new("tenant");
    for size in [64, 4 * KIB, MIB, 20 * MIB] {
        let (kept, _unlabelled) = (label.scope(|| buffer(size)), buffer(size));
        assert_eq!(Label::new("tenant").allocated_bytes(), size);
        thread::spawn(|| drop(kept)).join().unwrap();
        assert_eq!(label.allocated_bytes(), 0);
    }
}

/// Seats pass from label to label, shelves are retired and moved, and some labels share a list.
fn counts_stay_exact_as_samples_come_and_go() {
    let all: Vec<_> = (0..(1 << 14) + 4).map(|number| Label::new(number.to_string())).collect();
    let labels = [&all[..4], &all[1 << 14..]].concat();
    let mut held = vec![Vec::new(); labels.len()];
    let mut random = fastrand::Rng::with_seed(1);
    sample_everything();
    for round in 0..200 {
        let (owner, size) = (random.usize(..labels.len()), 64 << random.u32(..12));
        held[owner].retain(|_| round % 3 == 0 && random.bool());
        for _ in 0..random.usize(..200) {
            held[owner].push(labels[owner].scope(|| buffer(size)));
        }
        if round % 7 == 0 {
            granule::trim();
        }
        let asked = random.usize(..labels.len());
        let expected: usize = held[asked].iter().map(Vec::capacity).sum();
        assert_eq!(labels[asked].allocated_bytes(), expected);
    }
}

/// A thread that loops over a big buffer seldom leaves the fast path, and must still notice the start.
fn sampling_starts_at_once_in_a_busy_thread() {
    let label = Label::new("busy");
    for size in [4 * KIB, 48 * KIB, MIB].repeat(3) {
        profile::stop();
        (0..20_000).for_each(|_| drop(buffer(size)));
        profile::start(1);
        let _kept = label.scope(|| buffer(size));
        assert_eq!(label.allocated_bytes(), size);
    }
}

fn scopes_nest_and_survive_a_panic() {
    sample_everything();
    let (outer, inner) = (Label::new("outer"), Label::new("inner"));
    let _kept = outer.scope(|| {
        let nested = inner.scope(|| buffer(MIB));
        let panicking = || inner.scope(|| panic::resume_unwind(Box::new(())));
        assert!(panic::catch_unwind(panicking).is_err());
        (nested, buffer(2 * MIB))
    });
    let _unlabelled = buffer(4 * MIB);
    assert_eq!((inner.allocated_bytes(), outer.allocated_bytes()), (MIB, 2 * MIB));
}

fn a_label_follows_its_task_across_threads() {
    async fn gather(size: usize) -> Vec<Vec<u8>> {
        let mut kept = Vec::new();
        for _ in 0..20 {
            kept.push(buffer(size));
            tokio::task::yield_now().await;
        }
        kept
    }

    sample_everything();
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(3).build().unwrap();
    let labels = [1, 2, 3, 4].map(|mib| (Label::new(mib.to_string()), mib * MIB));
    let tasks = labels.clone().map(|(label, size)| runtime.spawn(label.wrap(gather(size))));
    let _unlabelled = runtime.block_on(runtime.spawn(gather(MIB)));
    let _kept = tasks.map(|task| runtime.block_on(task).unwrap());
    for (label, size) in labels {
        // The list of buffers and the runtime's own bookkeeping add less than one buffer.
        assert_eq!(label.allocated_bytes() / MIB, 20 * size / MIB, "{label:?}");
    }
}

/// It rests on 4,096 samples, so a tenth is six standard deviations.
fn an_estimate_is_close() {
    profile::start(4 * KIB);
    let label = Label::new("tenant");
    label.scope(|| (0..16 * MIB / 64).for_each(|_| _ = buffer(64).leak()));
    assert!(label.allocated_bytes().abs_diff(16 * MIB) < 16 * MIB / 10);
}

fn labels_are_tags_that_outlive_their_handles() {
    sample_everything();
    let _kept = [("acme", 10 * MIB), ("zenith", 20 * MIB)]
        .map(|(name, size)| Label::new(name).scope(|| buffer(size)));
    let _unlabelled = buffer(40 * MIB);
    for number in 0..100 {
        assert_eq!(Label::new(number.to_string()).allocated_bytes(), 0);
    }
    let profile = Profile::dump();
    for (focus, bytes) in [("-tagfocus=label=acme", 10 * MIB), ("-tagfocus=zenith", 20 * MIB)] {
        Top(profile.report(&["-top", "-unit=B", focus])).expect("buffer", bytes);
    }
    profile.top("inuse_space").expect("buffer", 70 * MIB);
    profile.top("alloc_space").expect("buffer", 70 * MIB);
}

fn labels_that_come_and_go_take_bounded_memory() {
    sample_everything();
    let lasting = Label::new("lasting");
    let _kept = lasting.scope(|| buffer(KIB));
    let before = granule::allocated_bytes();
    for query in 0..50_000 {
        let label = Label::new(format!("query {query}"));
        let _result = label.scope(|| buffer(64));
        assert_eq!(label.allocated_bytes(), 64);
    }
    // Their names alone would be over a megabyte.
    assert!(granule::allocated_bytes() < before + 16 * KIB);
    assert_eq!(lasting.allocated_bytes(), KIB);
}
