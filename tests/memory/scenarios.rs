//! What users of allocators complain of, as measurements of the process's global allocator.
//!
//! Linux only. Each scenario wants a fresh process. Memory figures are anonymous resident memory
//! above the scenario's start, and the scenario's own bookkeeping is kept out of them.

// The paths are spelled out so that the benchmarks can include this file by `#[path]`.
#[path = "scenarios/chain.rs"]
pub mod chain;
#[path = "scenarios/load.rs"]
pub mod load;
#[path = "scenarios/process.rs"]
pub mod process;
#[path = "scenarios/threads.rs"]
pub mod threads;

/// One measurement, of which lower is better.
pub struct Scenario {
    /// A short identifier.
    pub name: &'static str,
    /// What happens.
    pub description: &'static str,
    /// The unit of the result and of the target.
    pub unit: &'static str,
    /// The most that is acceptable.
    pub target: f64,
    /// Runs it. `trim` is the allocator's call to give memory back, or does nothing.
    pub run: fn(trim: fn()) -> f64,
}

/// Every scenario.
pub const SCENARIOS: &[Scenario] = &[
    Scenario {
        name: "live",
        description: "10 M live objects",
        unit: "resident / requested",
        target: 1.05,
        run: |_| load::live(),
    },
    Scenario {
        name: "churn",
        description: "1 M live, 30 M random replacements",
        unit: "resident / live",
        target: 1.15,
        run: |_| load::churn(),
    },
    Scenario {
        name: "trickle",
        description: "512 MiB freed, then 100 objects per ms for 3 s",
        unit: "MiB",
        target: 32.0,
        run: |_| load::trickle(),
    },
    Scenario {
        name: "silence",
        description: "512 MiB freed, then 3 s of silence and a trim",
        unit: "MiB",
        target: 8.0,
        run: load::silence,
    },
    Scenario {
        name: "refill",
        description: "fill and free 8 MiB 200 times, after warm-up",
        unit: "page faults",
        target: 100.0,
        run: |_| load::refill(),
    },
    Scenario {
        name: "sleeping-owner",
        description: "owner makes 256 MiB and sleeps; another thread frees it and makes 256 MiB",
        unit: "peak MiB",
        target: 280.0,
        run: |_| threads::sleeping_owner(),
    },
    Scenario {
        name: "turns",
        description: "20 live threads use 64 MiB in turn",
        unit: "peak MiB",
        target: 80.0,
        run: |_| threads::turns(),
    },
    Scenario {
        name: "size-shift",
        description: "256 MiB of one size freed, then of the next",
        unit: "peak MiB",
        target: 288.0,
        run: |_| load::size_shift(&[16, 32, 48, 64]),
    },
    Scenario {
        name: "short-threads",
        description: "20,000 short threads, some leaving objects behind",
        unit: "peak MiB",
        target: 6.0,
        run: |_| threads::short_lived(),
    },
    Scenario {
        name: "light-threads",
        description: "1,000 live threads with one object of each small size",
        unit: "KiB a thread",
        target: 40.0,
        run: |_| threads::light::<1000>(),
    },
    Scenario {
        name: "false-sharing",
        description: "cache lines holding live objects of two running threads",
        unit: "lines",
        target: 0.0,
        run: |_| threads::shared_lines(),
    },
    Scenario {
        name: "exit-destructor",
        description: "3,000 threads that first allocate inside a thread-exit destructor",
        unit: "MiB leaked",
        target: 2.0,
        run: |_| threads::allocating_at_exit(1),
    },
    Scenario {
        name: "fork",
        description: "200 forks under load, the child allocates",
        unit: "hangs",
        target: 0.0,
        run: threads::forks,
    },
    Scenario {
        name: "address-limit",
        description: "512 MiB address limit, until null; infinite if freeing does not cure it",
        unit: "MiB unused",
        target: 64.0,
        run: |_| load::address_limit(),
    },
];
