//! The requests that measure a whole process: programs, the service and memory.

use std::sync::Once;
use std::thread;
use std::time::{Duration, Instant};

use granule_benches::worker::{Answer, PROGRAMS, TIMELINE_TICK, TIMELINE_TICKS};
use scenarios::SCENARIOS;
use scenarios::chain::{Chain, MIB, pause, small_sizes};
use scenarios::process::{Resident, cpu_time_with_children, thread_cpu_time};

#[path = "programs.rs"]
mod programs;
#[allow(dead_code, reason = "the tests use more of it")]
#[path = "../../../../tests/memory/scenarios.rs"]
mod scenarios;

pub fn usage() -> String {
    let scenarios: Vec<_> = SCENARIOS.iter().map(|scenario| scenario.name).collect();
    format!(
        "usage: time PROGRAM (ms) | aged PROGRAM (ms) | peak PROGRAM (MiB)\n\
         | scenario SCENARIO (CPU ms, worst pause in ms, its figures) | timeline spike (MiB)\n\
         | service start (its port) | service usage (CPU seconds, MiB, peak MiB)\n\
         programs: {}\nscenarios: {}",
        PROGRAMS.join(" "),
        scenarios.join(" "),
    )
}

/// What answers the requests. `trim` is the allocator's call to give memory back, or does nothing.
pub fn server(trim: fn()) -> impl FnMut(&str, &str) -> Answer {
    let aged = Once::new();
    let mut service = None;
    move |verb, name| {
        if verb == "aged" {
            aged.call_once(granule_workloads::age_global_heap);
        }
        Ok(match (verb, name) {
            ("time" | "aged", _) => vec![programs::run(name)?.as_secs_f64() * 1e3],
            ("peak", _) => {
                let resident = Resident::start();
                programs::run(name)?;
                vec![resident.peak_mib()]
            }
            ("scenario", _) => {
                let scenario = SCENARIOS.iter().find(|scenario| scenario.name == name);
                let scenario = scenario.ok_or(format!("no scenario is named {name}"))?;
                pause::watch(thread_cpu_time);
                let start = cpu_time_with_children();
                let figures = (scenario.run)(trim);
                let costs = [cpu_time_with_children() - start, pause::worst()];
                costs.iter().map(|cost| cost.as_secs_f64() * 1e3).chain(figures).collect()
            }
            ("timeline", "spike") => spike(),
            ("service", "start") => {
                let resident = Resident::start();
                let (runtime, port) = granule_service::start()?;
                service = Some((resident, runtime));
                vec![port.into()]
            }
            ("service", "usage") => {
                let cpu = granule_workloads::cpu_time();
                let (resident, _) = service.as_ref().ok_or("the service has not started")?;
                vec![cpu.as_secs_f64(), resident.mib(), resident.peak_mib()]
            }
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
