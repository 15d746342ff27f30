//! Scenarios in which threads sleep, take turns, come and go.

use std::collections::HashMap;
use std::ffi::c_void;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Barrier, Mutex, OnceLock};
use std::time::Duration;
use std::{array, mem, ptr, thread};

use super::chain::pause::Steps;
use super::chain::{Chain, MIB, small_sizes, spread_sizes};
use super::load::{light_use, light_use_for};
use super::process::{Resident, bare_threads, succeeds_after_fork};

/// Runs `work` on each of `N` threads, given the thread's number, and then calls `measure` while
/// they all sleep holding what `work` returned. The gauge starts once the bare threads exist.
pub fn while_asleep<const N: usize, Kept>(
    work: impl Fn(usize) -> Kept + Sync,
    measure: impl FnOnce(Resident) -> f64,
) -> f64 {
    let (step, next) = (Barrier::new(N + 1), AtomicUsize::new(0));
    let thread = || {
        step.wait(); // Every thread exists.
        step.wait(); // The gauge is running.
        let _kept = work(next.fetch_add(1, Relaxed));
        step.wait(); // All work is done.
        step.wait(); // The measurement is taken.
    };
    bare_threads::<N, _, _>(thread, || {
        step.wait();
        let resident = Resident::start();
        step.wait();
        step.wait();
        let figure = measure(resident);
        step.wait();
        figure
    })
}

/// Peak MiB when this thread frees the 256 MiB of a sleeping one and makes as much again.
pub fn sleeping_owner() -> f64 {
    let handed = Mutex::new(None);
    while_asleep::<1, _>(
        |_| *handed.lock().unwrap() = Some(Chain::filled(256 * MIB, small_sizes(0))),
        |resident| {
            *handed.lock().unwrap() = None;
            let _second = Chain::filled(256 * MIB, small_sizes(1));
            resident.peak_mib()
        },
    )
}

/// Peak MiB when 20 threads make and free 64 MiB one after another, and stay alive.
pub fn turns() -> f64 {
    let turn = Mutex::new(());
    let work = |n| {
        let _turn = turn.lock().unwrap();
        drop(Chain::filled(64 * MIB, small_sizes(n)));
    };
    while_asleep::<20, _>(work, |resident| resident.peak_mib())
}

/// KiB for each of `N` threads that hold one object of each size.
pub fn light<const N: usize>() -> f64 {
    while_asleep::<N, _>(
        |_| Chain::from_iter((16..=64).step_by(8)),
        |resident| resident.bytes() / 1024.0 / N as f64,
    )
}

/// KiB for each of 100 sleeping threads that have made and freed 2 MiB of objects up to 64 KiB, one
/// thread after another, once this one has been in light use for a spell.
pub fn idle() -> f64 {
    const THREADS: usize = 100;
    let turn = Mutex::new(());
    let work = |n| {
        let _turn = turn.lock().unwrap();
        drop(Chain::filled(2 * MIB, spread_sizes(16..=64 << 10, n)));
    };
    while_asleep::<THREADS, _>(work, |resident| {
        light_use();
        resident.bytes() / 1024.0 / THREADS as f64
    })
}

/// MiB a tenth of a second after each of 15 waves of 64 threads, and last after 2 s of light use.
/// A thread holds one object of each size up to 1,600 bytes until all of its wave do, and leaves a
/// small one behind.
pub fn waves() -> [f64; 16] {
    const THREADS: usize = 64;
    let (all, left_behind) = (Barrier::new(THREADS), Mutex::new(Chain::default()));
    // The C library keeps these stacks for the threads to come.
    bare_threads::<THREADS, _, _>(|| _ = all.wait(), || ());
    let resident = Resident::start();
    let thread = || {
        let _scratch = Chain::from_iter((16..=1600).step_by(8));
        all.wait();
        left_behind.lock().unwrap().extend([48]);
    };
    array::from_fn(|wave| {
        if wave < 15 {
            bare_threads::<THREADS, _, _>(thread, || ());
            thread::sleep(Duration::from_millis(100));
        } else {
            light_use_for(Duration::from_secs(2));
        }
        resident.mib()
    })
}

/// Peak MiB over 20,000 threads, eight at a time. Each makes and frees 200 objects, and one in
/// four leaves 16 more behind.
pub fn short_lived() -> f64 {
    const AT_ONCE: usize = 8;
    // The C library keeps these stacks for the threads to come.
    bare_threads::<AT_ONCE, _, _>(|| (), || ());
    let resident = Resident::start();
    let (next, left_behind) = (AtomicUsize::new(0), Mutex::new(Chain::default()));
    let thread = || {
        let n = next.fetch_add(1, Relaxed);
        let mut sizes = small_sizes(n);
        let _temporaries = Chain::from_iter(sizes.by_ref().take(200));
        if n % 4 == 0 {
            left_behind.lock().unwrap().extend(sizes.take(16));
        }
    };
    for _ in 0..20_000 / AT_ONCE {
        bare_threads::<AT_ONCE, _, _>(thread, || ());
    }
    resident.peak_mib()
}

/// How many 64-byte lines hold objects of two of four live threads. Each first frees its share of
/// the objects that this thread made side by side, which an allocator may then hand to it.
pub fn shared_lines() -> f64 {
    const THREADS: usize = 4;
    const OBJECTS: usize = 10_000;
    let object = |size| vec![1_u8; size].into_boxed_slice();
    let held = [(); THREADS].map(|()| Mutex::new(Vec::with_capacity(OBJECTS)));
    for (n, size) in small_sizes(THREADS).take(THREADS * 100).enumerate() {
        held[n % THREADS].lock().unwrap().push(object(size));
    }
    let work = |n: usize| {
        let mut held = held[n].lock().unwrap();
        let mut steps = Steps::start();
        held.clear();
        held.extend(small_sizes(n).take(OBJECTS).inspect(|&size| steps.count(size)).map(object));
    };
    while_asleep::<THREADS, _>(work, |_| {
        let mut users = HashMap::<usize, u32>::new();
        for (n, held) in held.iter().enumerate() {
            for object in held.lock().unwrap().iter() {
                for byte in [&object[0], &object[object.len() - 1]] {
                    *users.entry(ptr::from_ref(byte).addr() / 64).or_default() |= 1 << n;
                }
            }
        }
        users.values().filter(|mask| mask.count_ones() > 1).count() as f64
    })
}

/// MiB leaked by 3,000 threads whose first allocation is in the given pass of the C library over
/// their key destructors. There are four passes at most.
pub fn allocating_at_exit(pass: usize) -> f64 {
    const THREADS: usize = 3000;
    static KEY: OnceLock<libc::pthread_key_t> = OnceLock::new();
    static ALLOCATED: AtomicUsize = AtomicUsize::new(0);

    fn arm(passes_left: usize) {
        // SAFETY: the key is live, and its value is only ever read as a number.
        unsafe { libc::pthread_setspecific(*KEY.wait(), ptr::without_provenance(passes_left)) };
    }

    extern "C" fn destructor(passes_left: *mut c_void) {
        if passes_left.addr() > 1 {
            return arm(passes_left.addr() - 1);
        }
        drop(Chain::from_iter((16..=64).step_by(8)));
        ALLOCATED.fetch_add(1, Relaxed);
    }

    // An allocator that has a key of its own makes it now, so its destructor runs before ours.
    drop(Chain::from_iter([16]));
    // SAFETY: a key is an integer, and the call only fills it in.
    KEY.get_or_init(|| unsafe {
        let mut key = mem::zeroed();
        assert_eq!(libc::pthread_key_create(&mut key, Some(destructor)), 0);
        key
    });
    bare_threads::<1, _, _>(|| (), || ());
    let resident = Resident::start();
    for _ in 0..THREADS {
        bare_threads::<1, _, _>(|| arm(pass), || ());
    }
    assert_eq!(ALLOCATED.load(Relaxed), THREADS);
    resident.mib()
}

/// How many of 200 children hang or crash, forked while three threads trade objects.
pub fn forks(trim: fn()) -> f64 {
    let (stop, traded) = (AtomicBool::new(false), Mutex::new(Chain::default()));
    let mixed = || small_sizes(0).take(2000).chain([2000, 40_000, 300_000]);
    let load = || {
        while !stop.load(Relaxed) {
            let made = Chain::from_iter(mixed());
            let got = mem::replace(&mut *traded.lock().unwrap(), made);
            drop(got);
        }
    };
    let child = || {
        drop(Chain::filled(MIB, mixed().chain(small_sizes(1))));
        trim();
    };
    bare_threads::<3, _, _>(load, || {
        let failures = (0..200).filter(|_| !succeeds_after_fork(child)).count();
        stop.store(true, Relaxed);
        failures as f64
    })
}
