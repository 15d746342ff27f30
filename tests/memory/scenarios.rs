//! What users of allocators complain of, as measurements of the process's global allocator.
//!
//! Linux only. Each scenario wants a fresh process. Memory figures are above the scenario's start,
//! without its own bookkeeping, and are anonymous resident memory unless their unit says otherwise.
//!
//! The tests hold granule to bounds on bytes and counts, and never on time. The benchmarks also
//! report each scenario's CPU time and [worst pause](chain::pause), beside those of other allocators.

// The paths are spelled out so that the benchmarks can include this file by `#[path]`.
#[path = "scenarios/chain.rs"]
pub mod chain;
#[path = "scenarios/fork.rs"]
pub mod fork;
#[path = "scenarios/load.rs"]
pub mod load;
#[path = "scenarios/physical.rs"]
pub mod physical;
#[path = "scenarios/process.rs"]
pub mod process;
#[path = "scenarios/release.rs"]
pub mod release;
#[path = "scenarios/storms.rs"]
pub mod storms;
#[path = "scenarios/threads.rs"]
pub mod threads;

/// One run of a process, and the figures taken from it. In each of them, lower is better.
pub struct Scenario {
    /// A short identifier.
    pub name: &'static str,
    /// What happens.
    pub description: &'static str,
    /// For each figure, the most that is acceptable, and its unit.
    pub bounds: &'static [(f64, &'static str)],
    /// Runs it. `trim` is the allocator's call to give memory back, or does nothing.
    pub run: fn(trim: fn()) -> Vec<f64>,
}

impl Scenario {
    /// Whether this process may measure it. If not, the result is not a number.
    pub fn can_run(&self) -> bool {
        self.bounds.iter().all(|&(_, unit)| unit != physical::UNIT) || physical::is_visible()
    }
}

const QUIET_MIB: f64 = 32.0;

/// Every scenario.
pub const SCENARIOS: &[Scenario] = &[
    Scenario {
        name: "live",
        description: "10 M live objects",
        // Markers take 2.5 %, and on x86-64 the rounding of 56 bytes to 64 takes 2.9 %. The other
        // 2.6 % is for headers and partly used huge pages. The best peer needs 1.09.
        bounds: &[(1.08, "resident / requested")],
        run: |_| vec![load::live()],
    },
    Scenario {
        name: "churn",
        description: "1 M live, 30 M random replacements",
        // As above, with some free slots in each class. This heap is only 38 MiB, so one huge page
        // more or less is 0.05.
        bounds: &[(1.16, "resident / live")],
        run: |_| vec![load::churn()],
    },
    Scenario {
        name: "trickle",
        description: "512 MiB freed, then 100 objects per ms for 3 s",
        // A sixteenth may stay for reuse. A heap that is not given back keeps over 512.
        bounds: &[(32.0, "MiB")],
        run: |_| vec![load::trickle()],
    },
    Scenario {
        name: "silence",
        description: "512 MiB freed, then 3 s of silence and a trim",
        // Only the headers of the segments stay, which come to under 2 MiB.
        bounds: &[(8.0, "MiB")],
        run: |trim| vec![load::silence(trim)],
    },
    Scenario {
        name: "quiet",
        description: "1 GiB freed, then 10 objects a second for up to 30 s",
        // The same as under light use, though ten calls a second get ten times as long.
        bounds: &[(QUIET_MIB, "MiB")],
        run: |_| vec![release::quiet(QUIET_MIB)],
    },
    Scenario {
        name: "after-buffers",
        description: "8 buffers of 60 MiB freed, then light use",
        // The same as for small objects, and less than any one of the buffers.
        bounds: &[(32.0, "MiB")],
        run: |_| vec![release::after_buffers()],
    },
    Scenario {
        name: "requests-after-free",
        description: "1 in 20 survives of 512 MiB of 256 B, then 10 requests a second for 3 s",
        // This row is for its pause. So few calls need not shrink the heap, but it must not pass
        // its full size by more than a tenth.
        bounds: &[(563.0, "MiB")],
        run: |_| vec![release::requests_after_free()],
    },
    Scenario {
        name: "only-frees",
        description: "a thread that never allocates frees 128 MiB over 3 s",
        // What was freed in the last half second is still waiting: a sixth. A quarter allows it
        // half as long again.
        bounds: &[(32.5, "MiB")],
        run: |_| vec![release::only_frees(|_| 0)],
    },
    Scenario {
        name: "survivors-small",
        description: "1 in 1,000 survives of 128 MiB of 16 to 64 B, then light use",
        // The pages of the survivors and of their markers come to about 21 MiB. In this row and the
        // next two, the rest is for pages that have not been given back yet.
        bounds: &[(27.5, "MiB")],
        run: |_| vec![release::survivors(16..=64, 1000)],
    },
    Scenario {
        name: "survivors-mixed",
        description: "1 in 100 survives of 128 MiB of 16 B to 1 KiB, then light use",
        // The survivors keep about 22 MiB.
        bounds: &[(30.0, "MiB")],
        run: |_| vec![release::survivors(16..=1024, 100)],
    },
    Scenario {
        name: "survivors-medium",
        description: "1 in 50 survives of 128 MiB of 64 B to 16 KiB, then light use",
        // The survivors keep about 6 MiB.
        bounds: &[(10.0, "MiB")],
        run: |_| vec![release::survivors(64..=16 << 10, 50)],
    },
    Scenario {
        name: "leftovers",
        description: "1 in 40,000 survives of 128 MiB of 48 B, then a trim",
        // The survivors keep under 1 MiB. The rest allows three huge pages that were not split.
        bounds: &[(8.0, physical::UNIT)],
        run: |trim| vec![physical::leftovers(trim)],
    },
    Scenario {
        name: "sparse-buffers",
        description: "2,500 buffers of 64 KiB, one byte of each written",
        // One page of each is 9.8 MiB. The rest allows for headers and one huge page.
        bounds: &[(12.5, "MiB")],
        run: |_| vec![release::sparse(2500, 64 << 10)],
    },
    Scenario {
        name: "sparse-huge",
        description: "50 buffers of 16 MiB, one byte of each written",
        // One page of each is 0.2 MiB. A single huge page would pass the bound.
        bounds: &[(2.0, "MiB")],
        run: |_| vec![release::sparse(50, 16 << 20)],
    },
    Scenario {
        name: "returning",
        description: "fill and free 32 MiB every 1.5 s, the fourth time",
        // Each block that lands on new pages costs 256, and two may. Keeping nothing costs 8,192.
        bounds: &[(600.0, "page faults")],
        run: |_| vec![release::returning()],
    },
    Scenario {
        name: "refill",
        description: "fill and free 8 MiB 200 times, after warm-up",
        // The rounds may come to fill the dozen or so slabs that the process barely used as it started,
        // at 16 faults each. Losing the memory once costs 2,048.
        bounds: &[(512.0, "page faults")],
        run: |_| vec![load::refill()],
    },
    Scenario {
        name: "sleeping-owner",
        description: "owner makes 256 MiB and sleeps; another thread frees it and makes 256 MiB",
        // One heap takes 271 MiB, and this is a tenth more. Two would take 542.
        bounds: &[(300.0, "peak MiB")],
        run: |_| vec![threads::sleeping_owner()],
    },
    Scenario {
        name: "turns",
        description: "20 live threads use 64 MiB in turn",
        // One turn takes 68 MiB, and each of the other threads may hold on to over half a MiB.
        bounds: &[(80.0, "peak MiB")],
        run: |_| vec![threads::turns()],
    },
    Scenario {
        name: "size-shift",
        description: "256 MiB of one size freed, then of the next",
        // The smallest size takes 273 MiB, and this is a tenth more. Two sizes would take over 512.
        bounds: &[(300.0, "peak MiB")],
        run: |_| vec![load::size_shift(&[16, 32, 48, 64])],
    },
    Scenario {
        name: "short-threads",
        description: "20,000 short threads, some leaving objects behind",
        // The objects left behind are 3.1 MiB. A leak of 150 bytes a thread would pass the bound.
        bounds: &[(6.0, "peak MiB")],
        run: |_| vec![threads::short_lived()],
    },
    Scenario {
        name: "light-threads",
        description: "1,000 live threads with one object of each small size",
        // A page for each size is 24 to 28 KiB, and a thread may have three more of its own.
        bounds: &[(40.0, "KiB a thread")],
        run: |_| vec![threads::light::<1000>()],
    },
    Scenario {
        name: "idle-threads",
        description: "100 sleeping threads that each made and freed 2 MiB, then light use",
        // An eighth of what each thread used. One that keeps its slabs has over 2,048.
        bounds: &[(256.0, "KiB a thread")],
        run: |_| vec![threads::idle()],
    },
    Scenario {
        name: "idle-workers",
        description: "200 mostly idle workers with a steady load",
        // The memory is a tenth more than jemalloc keeps. The faults are twice jemalloc's, since
        // they vary with scheduling; purging between jobs costs over 50,000.
        bounds: &[(182.0, "MiB"), (5000.0, "page faults in 10,000 jobs")],
        run: |_| storms::idle_workers().into(),
    },
    Scenario {
        name: "waves",
        description: "15 waves of 64 short threads",
        // The first is what mimalloc keeps. The second is what jemalloc keeps, and one huge page.
        bounds: &[(94.0, "MiB, the most after any"), (6.5, "MiB, 2 s after the last")],
        run: |_| {
            let [after_each @ .., rested] = threads::waves();
            vec![after_each.into_iter().fold(0.0, f64::max), rested]
        },
    },
    Scenario {
        name: "busy-waves",
        description: "50 waves of 64 threads with no gap, each thread using 256 KiB",
        // The memory is what mimalloc needs. A wave writes to 4,096 pages, so the faults allow one
        // wave in ten to start afresh.
        bounds: &[(254.0, "peak MiB"), (20_480.0, "page faults")],
        run: |_| storms::busy_waves().into(),
    },
    Scenario {
        name: "false-sharing",
        description: "cache lines holding live objects of two running threads",
        // This is a promise, so it has no margin.
        bounds: &[(0.0, "lines")],
        run: |_| vec![threads::shared_lines()],
    },
    Scenario {
        name: "exit-destructor",
        description: "3,000 threads that first allocate inside a thread-exit destructor",
        // A leak of one page a thread would be 12 MiB.
        bounds: &[(2.0, "MiB leaked")],
        run: |_| vec![threads::allocating_at_exit(1)],
    },
    Scenario {
        name: "fork",
        description: "200 forks under load, the child allocates",
        // This is a promise, so it has no margin.
        bounds: &[(0.0, "hangs")],
        run: |trim| vec![threads::forks(trim)],
    },
    Scenario {
        name: "snapshot",
        description: "a forked child holds a 230 MiB store while 2,000 of its values keep changing",
        // A page for each of those values is 7.8 MiB, and 500 more pages are for the allocator's
        // own state. Spreading the updates over the heap copies over 100.
        bounds: &[(10.0, "MiB copied")],
        run: |_| vec![fork::snapshot()],
    },
    Scenario {
        name: "prefork",
        description: "a forked worker serves requests beside its parent's 256 MiB",
        // A quarter more than jemalloc copies. A write to one page of every slab would copy 16.
        bounds: &[(3.0, "MiB copied")],
        run: |_| vec![fork::prefork()],
    },
    Scenario {
        name: "address-limit",
        description: "512 MiB address limit, until null; infinite if freeing does not cure it",
        // Markers and rounding take 26 MiB. The program itself and the unused end of the address
        // space take about 33, which depends on the build and so gets as much again.
        bounds: &[(96.0, "MiB unused")],
        run: |_| vec![load::address_limit()],
    },
];
