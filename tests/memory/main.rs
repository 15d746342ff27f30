//! Tests of how much memory granule holds, each in a process of its own.
//!
//! `cargo test --test memory -- --nocapture` prints the figures.

#[macro_use]
#[path = "../common/harness.rs"]
#[allow(dead_code, reason = "the host tests use the rest")]
mod harness;

// These rest on granule's own counters, and so run on every platform.
mod blocks;
mod counters;
mod limit;
mod pressure;
mod reuse;
mod sleepers;
mod support;
mod survivors;

// These need Linux's view of the process.
#[cfg(target_os = "linux")]
mod refusals;
#[cfg(target_os = "linux")]
mod resident;
#[cfg(target_os = "linux")]
mod retention;
#[cfg(target_os = "linux")]
mod scenarios;

// These count system calls, in a way that needs glibc.
#[cfg(all(target_os = "linux", target_env = "gnu", target_pointer_width = "64"))]
mod upkeep;

#[cfg(target_os = "linux")]
use scenarios::chain;
#[cfg(not(target_os = "linux"))]
#[path = "scenarios/chain.rs"]
#[allow(dead_code, reason = "the scenarios use the rest")]
mod chain;

#[global_allocator]
static ALLOC: granule::Granule = granule::Granule::new();

#[cfg(target_os = "linux")]
fn scenario_cases() -> Vec<harness::Case> {
    let case = |scenario: &'static scenarios::Scenario| harness::Case {
        name: format!("scenario::{}", scenario.name),
        can_run: Box::new(|| scenario.can_run()),
        body: Box::new(|| {
            let figures = (scenario.run)(|| _ = granule::trim());
            assert_eq!(figures.len(), scenario.bounds.len());
            for (figure, &(bound, unit)) in figures.into_iter().zip(scenario.bounds) {
                harness::at_most(&format!("{}, {unit}", scenario.description), figure, bound);
            }
        }),
    };
    scenarios::SCENARIOS.iter().map(case).collect()
}

fn main() {
    harness::main([
        #[cfg(all(target_os = "linux", target_env = "gnu", target_pointer_width = "64"))]
        upkeep::cases(),
        #[cfg(target_os = "linux")]
        scenario_cases(),
        #[cfg(target_os = "linux")]
        resident::cases(),
        #[cfg(target_os = "linux")]
        refusals::cases(),
        #[cfg(target_os = "linux")]
        retention::cases(),
        blocks::cases(),
        counters::cases(),
        limit::cases(),
        pressure::cases(),
        reuse::cases(),
        sleepers::cases(),
        survivors::cases(),
    ]);
}
