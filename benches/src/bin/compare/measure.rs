//! Runs the cases on the workers.

use std::collections::HashMap;
use std::thread;

use anyhow::{Context, Result};
use granule_benches::worker::Worker;
use indicatif::{ProgressBar, ProgressStyle};

use crate::options::{Profile, Section};
use crate::plan::{Binary, Case, Entrant, Processes};
use crate::results::{Measured, Run};
use crate::service;
use crate::workers::spawn;

/// Workers that outlive a round, each under its entrant's name.
type Workers = HashMap<(Profile, Binary, &'static str), Worker>;

/// Measures every case.
pub fn all(cases: Vec<Case>) -> Result<Vec<Measured>> {
    let runs: usize = cases.iter().map(|case| case.rounds * case.entrants.len()).sum();
    let style = ProgressStyle::with_template("{elapsed:>4} {bar:40} {pos}/{len} {wide_msg}")?;
    let progress = ProgressBar::new(runs as u64).with_style(style);
    let mut common = Workers::new();
    let mut results = Vec::new();
    for case in cases {
        progress.set_message(case.workload);
        let (mut runs, mut own) = (Vec::new(), Workers::new());
        let kept = if case.processes == Processes::Common { &mut common } else { &mut own };
        for round in 0..case.rounds {
            runs.extend(run_round(&case, round, kept)?);
            progress.inc(case.entrants.len() as u64);
        }
        runs.retain(|run| !run.numbers.is_empty());
        let measured = Measured { case, runs };
        match service::figures(measured.case.workload) {
            [] => results.push(measured),
            figures => results.extend(measured.split(figures)),
        }
    }
    Ok(results)
}

/// Gives each entrant one run. The order rotates from round to round.
fn run_round(case: &Case, round: usize, kept: &mut Workers) -> Result<Vec<Run>> {
    let mut order: Vec<_> = case.entrants.iter().collect();
    order.rotate_left(round % case.entrants.len());
    let bytes = case.setting.as_ref().map(|setting| setting.bytes[round % setting.bytes.len()]);
    let fresh = |entrant: &&Entrant| {
        Turn::new(case, entrant, bytes, spawn(case.profile, entrant)?).take_alone(case)
    };
    let answers = match case.processes {
        Processes::Fresh => order.iter().map(fresh).collect(),
        Processes::Together => thread::scope(|scope| {
            let threads: Vec<_> = order.iter().map(|it| scope.spawn(|| fresh(it))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        }),
        Processes::Common | Processes::Own => {
            let key = |entrant: &Entrant| (case.profile, entrant.binary, entrant.name);
            let mut turns = Vec::new();
            for entrant in &order {
                let worker = kept.remove(&key(entrant));
                let worker = worker.map_or_else(|| spawn(case.profile, entrant), Ok)?;
                turns.push(Turn::new(case, entrant, bytes, worker));
            }
            // A speed workload has a warm-up of its own; a program does not.
            if round == 0 && case.setting.is_none() {
                take_all(case, &mut turns)?;
            }
            let answers = take_all(case, &mut turns);
            kept.extend(turns.into_iter().map(|turn| (key(turn.entrant), turn.worker)));
            answers
        }
    }?;
    let run =
        |(entrant, numbers): (&Entrant, _)| Run { entrant: entrant.name, round, bytes, numbers };
    Ok(order.into_iter().zip(answers).map(run).collect())
}

/// Gives the answer of each turn.
fn take_all(case: &Case, turns: &mut [Turn]) -> Result<Vec<Vec<f64>>> {
    if !case.shares_core {
        return turns.iter_mut().map(|turn| turn.take_alone(case)).collect();
    }
    turns.iter_mut().try_for_each(Turn::request)?;
    let mut answers = turns.iter_mut().map(Turn::answer).collect::<Result<Vec<_>>>()?;
    if case.setting.is_some() {
        // Those answers only say that each worker has warmed up, or that the workload does not suit
        // it. The timed phases start together, however long each worker took to build its heap.
        let mut ready: Vec<_> = turns.iter_mut().zip(&mut answers).collect();
        ready.retain(|(_, answer)| !answer.is_empty());
        for (turn, _) in &mut ready {
            turn.worker.send("go")?;
        }
        for (turn, answer) in ready {
            *answer = turn.answer()?;
        }
    }
    Ok(answers)
}

/// What one entrant is to do in one round, and the worker that does it.
struct Turn<'a> {
    entrant: &'a Entrant,
    request: String,
    worker: Worker,
}

impl<'a> Turn<'a> {
    fn new(case: &Case, entrant: &'a Entrant, bytes: Option<usize>, worker: Worker) -> Self {
        let request = &entrant.request;
        let request = match bytes {
            Some(bytes) if case.shares_core => {
                let millis = case.millis * case.entrants.len() as u64;
                format!("{request} --bytes {bytes} --millis {millis} --shared-core")
            }
            Some(bytes) => format!("{request} --bytes {bytes} --millis {}", case.millis),
            None => request.clone(),
        };
        Self { entrant, request, worker }
    }

    fn take_alone(&mut self, case: &Case) -> Result<Vec<f64>> {
        if matches!(case.section, Section::Service | Section::ServiceMemory) {
            return service::run(&mut self.worker, case.workload).with_context(|| self.describe());
        }
        self.request()?;
        match self.answer() {
            // Dying is one of the results that a scenario looks for.
            Err(_) if case.section == Section::Memory => Ok(vec![f64::NAN]),
            answer => answer,
        }
    }

    fn request(&mut self) -> Result<()> {
        self.worker.send(&self.request).with_context(|| self.describe())
    }

    fn answer(&mut self) -> Result<Vec<f64>> {
        self.worker.receive().with_context(|| self.describe())
    }

    fn describe(&self) -> String {
        format!("{} failed at `{}`", self.entrant.name, self.request)
    }
}
