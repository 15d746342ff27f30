//! Runs the cases on the workers.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::thread;

use anyhow::{Context, Result};
use granule_benches::worker::Worker;
use indicatif::{ProgressBar, ProgressStyle};

use crate::options::{Profile, Section};
use crate::plan::{Binary, Case, Entrant, Processes};
use crate::results::{Measured, Run};
use crate::service;
use crate::workers::spawn;

/// Running workers. One that a case has to itself is kept under its entrant's name.
type Workers = HashMap<(Profile, Binary, Option<&'static str>), Worker>;

/// Measures every case.
pub fn all(cases: Vec<Case>) -> Result<Vec<Measured>> {
    let runs: usize = cases.iter().map(|case| case.rounds * case.entrants.len()).sum();
    let style = ProgressStyle::with_template("{elapsed:>4} {bar:40} {pos}/{len} {wide_msg}")?;
    let progress = ProgressBar::new(runs as u64).with_style(style);
    let mut workers = Workers::new();
    let mut results = Vec::new();
    for case in cases {
        progress.set_message(case.workload);
        let mut runs = Vec::new();
        for round in 0..case.rounds {
            runs.extend(run_round(&case, round, &mut workers)?);
            progress.inc(case.entrants.len() as u64);
        }
        workers.retain(|(.., owner), _| owner.is_none());
        runs.retain(|run| !run.numbers.is_empty());
        let measured = Measured { case, runs };
        match service::figures(measured.case.workload) {
            [] => results.push(measured),
            figures => results.extend(measured.split(figures)),
        }
    }
    Ok(results)
}

/// Gives each entrant one run.
fn run_round(case: &Case, round: usize, workers: &mut Workers) -> Result<Vec<Run>> {
    let mut order: Vec<_> = case.entrants.iter().collect();
    order.rotate_left(round % case.entrants.len());
    let fresh = |entrant| run(case, round, entrant, &mut spawn(case.profile, entrant)?);
    let mut kept = |entrant: &Entrant, owner| {
        let worker = match workers.entry((case.profile, entrant.binary, owner)) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(spawn(case.profile, entrant)?),
        };
        run(case, round, entrant, worker)
    };
    let together = |entrants: &[_]| {
        thread::scope(|scope| {
            let threads: Vec<_> =
                entrants.iter().map(|&it| scope.spawn(move || fresh(it))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect::<Vec<_>>()
        })
    };
    match case.processes {
        Processes::Common => order.into_iter().map(|entrant| kept(entrant, None)).collect(),
        Processes::Own => order.into_iter().map(|it| kept(it, Some(it.name))).collect(),
        Processes::Fresh => order.into_iter().map(fresh).collect(),
        Processes::Together(count) => order.chunks(count).flat_map(together).collect(),
    }
}

fn run(case: &Case, round: usize, entrant: &Entrant, worker: &mut Worker) -> Result<Run> {
    let bytes = case.setting.as_ref().map(|setting| setting.bytes[round % setting.bytes.len()]);
    let request = match bytes {
        Some(bytes) => format!("{} --bytes {bytes}", entrant.request),
        None => entrant.request.clone(),
    };
    let mut ask = || anyhow::Ok(worker.ask(&request)?);
    let numbers = match case.section {
        Section::Service | Section::ServiceMemory => service::run(worker, case.workload),
        // Dying is one of the results that a scenario looks for.
        Section::Memory => Ok(ask().unwrap_or(vec![f64::NAN])),
        // A speed workload has a warm-up of its own; a program does not.
        Section::Programs | Section::AgedPrograms if round == 0 => ask().and_then(|_| ask()),
        _ => ask(),
    };
    let numbers = numbers.with_context(|| format!("worker-{} {request}", entrant.binary.worker))?;
    Ok(Run { entrant: entrant.name, round, bytes, numbers })
}
