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
use crate::plan::Case;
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
            for turn in 0..case.entrants.len() {
                let entrant = &case.entrants[(round + turn) % case.entrants.len()];
                let path = (self.target_dir.join(case.profile.name())).join(&entrant.binary);
                let request = match case.setting {
                    Some(_) => format!("{} --bytes {bytes}", entrant.request),
                    None => entrant.request.clone(),
                };
                let doing = format!("{} {request}", entrant.binary);
                self.progress.set_message(doing.clone());
                let answer = self.ask(case.section, path, &request, round == 0);
                runs.push(Run {
                    entrant: entrant.name,
                    round,
                    bytes,
                    numbers: answer.context(doing)?,
                });
                self.progress.inc(1);
            }
        }
        runs.retain(|run| !run.numbers.is_empty());
        Ok(Measured { case, runs })
    }

    fn ask(
        &mut self,
        section: Section,
        path: PathBuf,
        request: &str,
        first: bool,
    ) -> Result<Vec<f64>> {
        match section {
            // Dying is one of the results that a scenario looks for.
            Section::Memory => return Ok(spawn(&path)?.ask(request).unwrap_or(vec![f64::NAN])),
            Section::Peaks | Section::Timeline => return Ok(spawn(&path)?.ask(request)?),
            _ => {}
        }
        let worker = match self.workers.entry(path) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let worker = spawn(entry.key())?;
                entry.insert(worker)
            }
        };
        if first && section == Section::Programs {
            // A speed workload has a warm-up of its own; a program does not.
            worker.ask(request)?;
        }
        Ok(worker.ask(request)?)
    }
}
