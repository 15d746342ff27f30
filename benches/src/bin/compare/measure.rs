//! Builds the workers and runs the cases on them.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use granule_benches::worker::Worker;
use granule_benches::workloads::SIZES;
use indicatif::{ProgressBar, ProgressStyle};

use crate::options::{Build, Options, Section, chosen_or};
use crate::plan::{Case, Entrant};
use crate::results::{Measured, Run};

/// Has cargo build the binaries that `cases` need.
pub fn build(cases: &[Case], which: Build) -> Result<()> {
    // Workers are always built without the feature, or turning it on would rebuild them.
    let mut groups = BTreeMap::<_, BTreeSet<&str>>::new();
    for case in cases {
        let features = if case.setting.is_some() { "" } else { "programs" };
        for binary in case.entrants.iter().map(|entrant| &*entrant.binary) {
            if which == Build::All || which == Build::Granule && binary.ends_with("-granule") {
                let group = groups.entry((case.profile.name(), features)).or_default();
                group.insert(binary);
            }
        }
    }
    for ((profile, features), binaries) in groups {
        let status = Command::new(env!("CARGO"))
            .args(["build", "--manifest-path", env!("CARGO_MANIFEST_PATH")])
            .args(["--profile", profile, "--features", features, "--target-dir"])
            .arg(target_dir()?)
            .args(binaries.iter().flat_map(|binary| ["--bin", binary]))
            .status()?;
        ensure!(status.success(), "cargo could not build the workers");
    }
    Ok(())
}

fn target_dir() -> Result<PathBuf> {
    let exe = std::env::current_exe()?;
    let dir = exe.ancestors().nth(2);
    Ok(dir.context("not in a target directory")?.to_owned())
}

fn spawn(path: &Path) -> Result<Worker> {
    Worker::spawn(path).with_context(|| format!("cannot start {}", path.display()))
}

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
        target_dir: target_dir()?,
        sizes: chosen_or(&options.bytes, &SIZES),
        workers: HashMap::new(),
        progress: ProgressBar::new(runs.sum::<usize>() as u64).with_style(style),
    };
    let measure = |case| runner.measure(rounds(&case), case);
    cases.into_iter().map(measure).collect()
}

struct Runner {
    target_dir: PathBuf,
    sizes: Vec<usize>,
    workers: HashMap<PathBuf, Worker>,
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

    fn path(&self, case: &Case, entrant: &Entrant) -> PathBuf {
        let folder = self.target_dir.join(case.profile.name());
        folder.join(&entrant.binary)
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
        let doing = format!("{} {request}", entrant.binary);
        self.progress.set_message(doing.clone());

        let path = self.path(case, entrant);
        let worker = match case.section {
            Section::Peaks | Section::Timeline => &mut spawn(&path)?,
            _ => match self.workers.entry(path.clone()) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert(spawn(&path)?),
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
        let mut answers = Vec::new();
        for entrants in entrants.chunks(AT_ONCE) {
            let mut workers = Vec::new();
            for entrant in entrants {
                let mut worker = spawn(&self.path(case, entrant))?;
                worker.send(&entrant.request)?;
                workers.push(worker);
            }
            for mut worker in workers {
                // Dying is one of the results that a scenario looks for.
                answers.push(worker.receive().unwrap_or(vec![f64::NAN]));
                self.progress.inc(1);
            }
        }
        Ok(answers)
    }
}
