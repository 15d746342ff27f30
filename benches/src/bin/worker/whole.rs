//! The requests that measure a whole process: programs and memory.

use std::thread;
use std::time::{Duration, Instant};

use granule_benches::worker::{Answer, PROGRAMS, TIMELINE_TICK, TIMELINE_TICKS};
use scenarios::SCENARIOS;
use scenarios::chain::{Chain, MIB, small_sizes};
use scenarios::process::Resident;

#[path = "programs.rs"]
mod programs;
#[allow(dead_code, reason = "the tests use more of it")]
#[path = "../../../../tests/memory/scenarios.rs"]
mod scenarios;

pub fn usage() -> String {
    let scenarios: Vec<_> = SCENARIOS.iter().map(|scenario| scenario.name).collect();
    format!(
        "usage: time PROGRAM (ms) | peak PROGRAM (MiB) | scenario SCENARIO | timeline spike (MiB)\n\
         programs: {}\nscenarios: {}",
        PROGRAMS.join(" "),
        scenarios.join(" "),
    )
}

/// What answers the requests. `trim` is the allocator's call to give memory back, or does nothing.
pub fn server(trim: fn()) -> impl FnMut(&str, &str) -> Answer {
    move |verb, name| {
        Ok(match (verb, name) {
            ("time", _) => vec![programs::run(name)?.as_secs_f64() * 1e3],
            ("peak", _) => {
                let resident = Resident::start();
                programs::run(name)?;
                vec![resident.peak_mib()]
            }
            ("scenario", _) => {
                let scenario = SCENARIOS.iter().find(|scenario| scenario.name == name);
                let scenario = scenario.ok_or(format!("no scenario is named {name}"))?;
                vec![(scenario.run)(trim)]
            }
            ("timeline", "spike") => spike(),
            _ => return Err(format!("cannot do `{verb} {name}`").into()),
        })
    }
}

/// Resident MiB at each tick, while four threads make 64 MiB each, free it after a second, and then
/// stay in light use. Nothing calls `trim`.
fn spike() -> Vec<f64> {
    let resident = Resident::start();
    let start = Instant::now();
    let sleep_until = |time: Duration| thread::sleep(time.saturating_sub(start.elapsed()));
    thread::scope(|scope| {
        for seed in 0..4 {
            scope.spawn(move || {
                sleep_until(2 * TIMELINE_TICK);
                let objects = Chain::filled(64 * MIB, small_sizes(seed));
                sleep_until(Duration::from_secs(1));
                drop(objects);
                scenarios::load::light_use();
            });
        }
        let sample = |tick| {
            sleep_until(tick * TIMELINE_TICK);
            resident.mib()
        };
        (0..TIMELINE_TICKS).map(sample).collect()
    })
}
