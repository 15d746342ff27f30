//! Builds the workers, and starts them.
//!
//! Cargo gives every build of a worker one name, so each is copied to a name of its own, such as
//! `target/release/workers/granule+programs`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use granule_benches::worker::Worker;

use crate::options::{Build, Profile};
use crate::plan::{Binary, Case, Entrant, TUNED};

/// Has cargo build the binaries that `cases` need.
pub fn build(cases: &[Case], which: Build) -> Result<()> {
    let mut groups = BTreeMap::<_, BTreeSet<_>>::new();
    for case in cases {
        for Binary { worker, feature } in case.entrants.iter().map(|entrant| entrant.binary) {
            if which == Build::All || which == Build::Granule && worker == "granule" {
                groups.entry((case.profile, feature)).or_default().insert(worker);
            }
        }
    }
    for ((profile, feature), workers) in groups {
        let status = Command::new(env!("CARGO"))
            .args(["build", "--manifest-path", env!("CARGO_MANIFEST_PATH")])
            .args(["--profile", profile.name(), "--no-default-features", "--features", feature])
            .arg("--target-dir")
            .arg(target_dir()?)
            .args(workers.iter().map(|worker| format!("--bin=worker-{worker}")))
            .status()?;
        ensure!(status.success(), "cargo could not build the workers");
        let folder = target_dir()?.join(profile.name());
        fs::create_dir_all(folder.join("workers"))?;
        for worker in workers {
            let copy = path(profile, Binary { worker, feature })?;
            fs::copy(folder.join(format!("worker-{worker}")), copy)?;
        }
    }
    Ok(())
}

/// Starts a process for `entrant`.
pub fn spawn(profile: Profile, entrant: &Entrant) -> Result<Worker> {
    let path = path(profile, entrant.binary)?;
    let mut command = Command::new(&path);
    if entrant.name == TUNED {
        // tikv-jemallocator prefixes the name of `MALLOC_CONF`, as it does its symbols.
        command.env("_RJEM_MALLOC_CONF", "background_thread:true,dirty_decay_ms:1000");
    }
    Worker::spawn(&mut command).with_context(|| format!("cannot start {}", path.display()))
}

fn path(profile: Profile, Binary { worker, feature }: Binary) -> Result<PathBuf> {
    let name = format!("{worker}+{feature}");
    Ok(target_dir()?.join(profile.name()).join("workers").join(name.trim_end_matches('+')))
}

fn target_dir() -> Result<PathBuf> {
    let exe = env::current_exe()?;
    Ok(exe.ancestors().nth(2).context("not in a target directory")?.to_owned())
}
