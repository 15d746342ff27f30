//! Runs the cases on the workers.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::thread;

use anyhow::{Context, Result};
use granule_benches::worker::Worker;
use granule_workloads::SIZES;
use indicatif::{ProgressBar, ProgressStyle};

use crate::options::{Options, Profile, Section, chosen_or};
use crate::plan::{Binary, Case, Entrant};
use crate::results::{Measured, Run};
use crate::workers::spawn;

/// Measures every case.
pub fn all(cases: Vec<Case>, options: &Options) -> Result<Vec<Measured>> {
    let rounds = |case: &Case| match case.section {
        Section::Memory | Section::Timeline => 1,
        Section::Peaks => options.rounds.min(3).into(),
        _ => usize::from(options.rounds),
    };
    let runs = cases.iter().map(|case| rounds(case) * case.entrants.len());
    let style = ProgressStyle::with_template("{elapsed:>4} {bar:40} {pos}/{len} {wide_msg}")?;
    let mut runner = Runner {
        sizes: chosen_or(&options.bytes, &SIZES),
        workers: HashMap::new(),
        progress: ProgressBar::new(runs.sum::<usize>() as u64).with_style(style),
    };
    let measure = |case| runner.measure(rounds(&case), case);
    cases.into_iter().map(measure).collect()
}

struct Runner {
    sizes: Vec<usize>,
    workers: HashMap<(Profile, Binary), Worker>,
    progress: ProgressBar,
}

impl Runner {
    fn measure(&mut self, rounds: usize, case: Case) -> Result<Measured> {
        let mut runs = Vec::new();
        for round in 0..rounds {
            let bytes = self.sizes[round % self.sizes.len()];
            let mut order: Vec<_> = case.entrants.iter().collect();
            order.rotate_left(round % case.entrants.len());
            let answers = match case.section {
                Section::Memory => self.scenario(&case, &order)?,
                _ => (order.iter().map(|entrant| self.run(&case, entrant, round, bytes)))
                    .collect::<Result<_>>()?,
            };
            runs.extend(order.iter().zip(answers).map(|(entrant, numbers)| Run {
                entrant: entrant.name,
                round,
                bytes,
                numbers,
            }));
        }
        runs.retain(|run| !run.numbers.is_empty());
        Ok(Measured { case, runs })
    }

    /// One run, alone on the machine.
    fn run(
        &mut self,
        case: &Case,
        entrant: &Entrant,
        round: usize,
        bytes: usize,
    ) -> Result<Vec<f64>> {
        let request = match case.setting {
            Some(_) => format!("{} --bytes {bytes}", entrant.request),
            None => entrant.request.clone(),
        };
        let doing = format!("worker-{} {request}", entrant.binary.worker);
        self.progress.set_message(doing.clone());

        let worker = match case.section {
            Section::Peaks | Section::Timeline => &mut spawn(case.profile, entrant)?,
            _ => match self.workers.entry((case.profile, entrant.binary)) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert(spawn(case.profile, entrant)?),
            },
        };
        if round == 0 && case.section == Section::Programs {
            // A speed workload has a warm-up of its own; a program does not.
            worker.ask(&request).context(doing.clone())?;
        }
        let answer = worker.ask(&request).context(doing)?;
        self.progress.inc(1);
        Ok(answer)
    }

    /// Runs a memory scenario in fresh processes, several at once, since it is slow and not timed.
    fn scenario(&self, case: &Case, entrants: &[&Entrant]) -> Result<Vec<Vec<f64>>> {
        const AT_ONCE: usize = 3;
        self.progress.set_message(case.workload);
        let run = |entrant| {
            // Dying is one of the results that a scenario looks for.
            let answer = spawn(case.profile, entrant)?.ask(&entrant.request);
            self.progress.inc(1);
            Ok(answer.unwrap_or(vec![f64::NAN]))
        };
        let together = |entrants: &[_]| {
            thread::scope(|scope| {
                let threads: Vec<_> =
                    entrants.iter().map(|&it| scope.spawn(move || run(it))).collect();
                threads.into_iter().map(|thread| thread.join().unwrap()).collect::<Vec<_>>()
            })
        };
        entrants.chunks(AT_ONCE).flat_map(together).collect()
    }
}
