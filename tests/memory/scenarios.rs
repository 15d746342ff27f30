//! What users of allocators complain of, as measurements of the process's global allocator.
//!
//! Linux only. Each scenario wants a fresh process. Memory figures are above the scenario's start,
//! without its own bookkeeping, and are anonymous resident memory unless their unit says otherwise.

// The paths are spelled out so that the benchmarks can include this file by `#[path]`.
#[path = "scenarios/chain.rs"]
pub mod chain;
#[path = "scenarios/load.rs"]
pub mod load;
#[path = "scenarios/physical.rs"]
pub mod physical;
#[path = "scenarios/process.rs"]
pub mod process;
#[path = "scenarios/release.rs"]
pub mod release;
#[path = "scenarios/threads.rs"]
pub mod threads;

/// One measurement, of which lower is better.
pub struct Scenario {
    /// A short identifier.
    pub name: &'static str,
    /// What happens.
    pub description: &'static str,
    /// The unit of the result and of the bound.
    pub unit: &'static str,
    /// The most that is acceptable.
    pub bound: f64,
    /// Runs it. `trim` is the allocator's call to give memory back, or does nothing.
    pub run: fn(trim: fn()) -> f64,
}

impl Scenario {
    /// Whether this process may measure it. If not, the result is not a number.
    pub fn can_run(&self) -> bool {
        self.unit != physical::UNIT || physical::is_visible()
    }
}

/// Every scenario.
pub const SCENARIOS: &[Scenario] = &[
    Scenario {
        name: "live",
        description: "10 M live objects",
        unit: "resident / requested",
        // Markers take 2.5 %, and on x86-64 the rounding of 56 bytes to 64 takes 2.9 %.
        bound: 1.06,
        run: |_| load::live(),
    },
    Scenario {
        name: "churn",
        description: "1 M live, 30 M random replacements",
        unit: "resident / live",
        bound: 1.10,
        run: |_| load::churn(),
    },
    Scenario {
        name: "trickle",
        description: "512 MiB freed, then 100 objects per ms for 3 s",
        unit: "MiB",
        bound: 32.0,
        run: |_| load::trickle(),
    },
    Scenario {
        name: "silence",
        description: "512 MiB freed, then 3 s of silence and a trim",
        unit: "MiB",
        bound: 8.0,
        run: load::silence,
    },
    Scenario {
        name: "quiet",
        description: "256 MiB freed, then 10 objects a second for 6 s",
        unit: "MiB",
        bound: 8.0,
        run: |_| release::quiet(),
    },
    Scenario {
        name: "only-frees",
        description: "a thread that never allocates frees 128 MiB over 3 s",
        unit: "MiB",
        bound: 32.5,
        run: |_| release::only_frees(|_| 0),
    },
    Scenario {
        name: "survivors-small",
        description: "1 in 1,000 survives of 128 MiB of 16 to 64 B, then light use",
        unit: "MiB",
        bound: 27.5,
        run: |_| release::survivors(16..=64, 1000),
    },
    Scenario {
        name: "survivors-mixed",
        description: "1 in 100 survives of 128 MiB of 16 B to 1 KiB, then light use",
        unit: "MiB",
        bound: 30.0,
        run: |_| release::survivors(16..=1024, 100),
    },
    Scenario {
        name: "survivors-medium",
        description: "1 in 50 survives of 128 MiB of 64 B to 16 KiB, then light use",
        unit: "MiB",
        bound: 10.0,
        run: |_| release::survivors(64..=16 << 10, 50),
    },
    Scenario {
        name: "leftovers",
        description: "1 in 40,000 survives of 128 MiB of 48 B, then a trim",
        unit: physical::UNIT,
        bound: 8.0,
        run: physical::leftovers,
    },
    Scenario {
        name: "sparse-buffers",
        description: "2,500 buffers of 64 KiB, one byte of each written",
        unit: "MiB",
        bound: 12.5,
        run: |_| release::sparse(2500, 64 << 10),
    },
    Scenario {
        name: "sparse-huge",
        description: "50 buffers of 16 MiB, one byte of each written",
        unit: "MiB",
        bound: 2.0,
        run: |_| release::sparse(50, 16 << 20),
    },
    Scenario {
        name: "returning",
        description: "fill and free 32 MiB every 1.5 s, the fourth time",
        unit: "page faults",
        // Each block that lands on new pages costs 256, and keeping nothing costs 8,192.
        bound: 600.0,
        run: |_| release::returning(),
    },
    Scenario {
        name: "refill",
        description: "fill and free 8 MiB 200 times, after warm-up",
        unit: "page faults",
        bound: 100.0,
        run: |_| load::refill(),
    },
    Scenario {
        name: "sleeping-owner",
        description: "owner makes 256 MiB and sleeps; another thread frees it and makes 256 MiB",
        unit: "peak MiB",
        bound: 280.0,
        run: |_| threads::sleeping_owner(),
    },
    Scenario {
        name: "turns",
        description: "20 live threads use 64 MiB in turn",
        unit: "peak MiB",
        bound: 80.0,
        run: |_| threads::turns(),
    },
    Scenario {
        name: "size-shift",
        description: "256 MiB of one size freed, then of the next",
        unit: "peak MiB",
        bound: 288.0,
        run: |_| load::size_shift(&[16, 32, 48, 64]),
    },
    Scenario {
        name: "short-threads",
        description: "20,000 short threads, some leaving objects behind",
        unit: "peak MiB",
        bound: 6.0,
        run: |_| threads::short_lived(),
    },
    Scenario {
        name: "light-threads",
        description: "1,000 live threads with one object of each small size",
        unit: "KiB a thread",
        bound: 40.0,
        run: |_| threads::light::<1000>(),
    },
    Scenario {
        name: "idle-threads",
        description: "100 sleeping threads that each made and freed 2 MiB, then light use",
        unit: "KiB a thread",
        bound: 256.0,
        run: |_| threads::idle(),
    },
    Scenario {
        name: "waves",
        description: "15 waves of 64 short threads, the most after any",
        unit: "MiB",
        bound: 12.5,
        run: |_| threads::waves().into_iter().fold(0.0, f64::max),
    },
    Scenario {
        name: "false-sharing",
        description: "cache lines holding live objects of two running threads",
        unit: "lines",
        bound: 0.0,
        run: |_| threads::shared_lines(),
    },
    Scenario {
        name: "exit-destructor",
        description: "3,000 threads that first allocate inside a thread-exit destructor",
        unit: "MiB leaked",
        bound: 2.0,
        run: |_| threads::allocating_at_exit(1),
    },
    Scenario {
        name: "fork",
        description: "200 forks under load, the child allocates",
        unit: "hangs",
        bound: 0.0,
        run: threads::forks,
    },
    Scenario {
        name: "address-limit",
        description: "512 MiB address limit, until null; infinite if freeing does not cure it",
        unit: "MiB unused",
        bound: 64.0,
        run: |_| load::address_limit(),
    },
];
