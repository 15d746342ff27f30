//! Tests of how much memory granule holds, each in a process of its own.
//!
//! `cargo test --test memory -- --nocapture` prints the figures.

#[path = "../common/child.rs"]
mod child;

use libtest_mimic::{Arguments, Trial};

#[global_allocator]
static ALLOC: granule::Granule = granule::Granule::new();

/// Lists functions as cases, named after them.
macro_rules! cases {
    ($($(#[$condition:meta])* $case:ident,)*) => {
        pub const CASES: &[(&str, fn())] = &[$($(#[$condition])* (stringify!($case), $case)),*];
    };
}

mod counters;
#[cfg(target_os = "linux")]
mod refusals;
#[cfg(target_os = "linux")]
mod resident;
#[cfg(target_os = "linux")]
mod scenarios;
#[cfg(target_os = "linux")]
use scenarios::chain;
#[cfg(not(target_os = "linux"))]
#[path = "scenarios/chain.rs"]
#[allow(dead_code, reason = "the scenarios use the rest")]
mod chain;

/// Prints a figure, and fails if it is over its bound.
#[track_caller]
fn at_most(what: &str, figure: f64, bound: f64) {
    println!("{what}: {figure:.3} (at most {bound})");
    assert!(figure <= bound, "{what}: {figure} is over {bound}");
}

/// Calls `visit` with each case's group, name and body.
fn each_case(mut visit: impl FnMut(&str, &str, &dyn Fn())) {
    #[cfg(target_os = "linux")]
    for scenario in scenarios::SCENARIOS {
        visit("scenario", scenario.name, &|| {
            let figure = (scenario.run)(|| _ = granule::trim());
            let what = format!("{}, {}", scenario.description, scenario.unit);
            at_most(&what, figure, scenario.target);
        });
    }
    let groups = [
        #[cfg(target_os = "linux")]
        ("resident", resident::CASES),
        #[cfg(target_os = "linux")]
        ("refusals", refusals::CASES),
        ("counters", counters::CASES),
    ];
    for (group, cases) in groups {
        cases.iter().for_each(|(name, body)| visit(group, name, body));
    }
}

fn main() {
    if let Some(case) = child::case() {
        let mut found = false;
        each_case(|group, name, body| {
            if case.split_once("::") == Some((group, name)) {
                found = true;
                body();
            }
        });
        return assert!(found, "no case is called {case}");
    }
    let arguments = Arguments::from_args();
    let mut trials = Vec::new();
    each_case(|group, name, _| {
        let (case, show) = (format!("{group}::{name}"), arguments.nocapture);
        trials.push(Trial::test(case.clone(), move || {
            let output = child::run(&case);
            let said = [output.stdout, output.stderr].concat();
            let said = String::from_utf8_lossy(&said);
            if !output.status.success() {
                return Err(format!("{}\n{said}", output.status).into());
            }
            if show {
                print!("{said}");
            }
            Ok(())
        }));
    });
    libtest_mimic::run(&arguments, trials).exit();
}
