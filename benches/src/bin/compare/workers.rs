//! Builds the workers, and starts them.
//!
//! Cargo gives every build of a worker one name, so each is copied to a name of its own, such as
//! `target/release/workers/granule+programs`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use granule_benches::worker::Worker;

use crate::options::{Build, Profile};
use crate::plan::{Binary, Case, Entrant, TUNED};

/// Has cargo build the binaries that `cases` need.
pub fn build(cases: &[Case], which: Build) -> Result<()> {
    let mut groups = BTreeMap::<_, BTreeSet<_>>::new();
    for case in cases {
        for Binary { worker, feature, commit } in case.entrants.iter().map(|entrant| entrant.binary)
        {
            if which == Build::All || which == Build::Granule && worker == "granule" {
                groups.entry((case.profile, feature, commit)).or_default().insert(worker);
            }
        }
    }
    for ((profile, feature, commit), workers) in groups {
        let mut cargo = Command::new(env!("CARGO"));
        if let Some(commit) = commit {
            // Cargo takes any package that it finds in these paths in place of the workspace's.
            cargo.arg("--config").arg(format!("paths = [{:?}]", library_at(commit)?));
        }
        let status = cargo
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
            let copy = path(profile, Binary { worker, feature, commit })?;
            fs::copy(folder.join(format!("worker-{worker}")), copy)?;
        }
    }
    Ok(())
}

/// The short hash of the commit that `revision` names.
pub fn short_hash(revision: &str) -> Result<&'static str> {
    let commit = format!("{revision}^{{commit}}");
    let found =
        git().args(["rev-parse", "--short", "--verify", "--end-of-options", &commit]).output();
    let found = found.context("--against needs git")?;
    ensure!(found.status.success(), "git knows no commit named {revision}");
    Ok(String::from_utf8(found.stdout)?.leak().trim())
}

/// A folder with the files of `commit`, but for its benchmarks. It is made on first use.
fn library_at(commit: &str) -> Result<PathBuf> {
    let folder = target_dir()?.join("against").join(commit);
    if !folder.exists() {
        let partial = folder.with_extension("partial");
        fs::create_dir_all(&partial)?;
        let mut archive = git().args(["archive", commit]).stdout(Stdio::piped()).spawn()?;
        let files = archive.stdout.take().expect("it is piped");
        let tar = Command::new("tar").arg("-x").current_dir(&partial).stdin(files).status()?;
        ensure!(archive.wait()?.success() && tar.success(), "cannot unpack commit {commit}");
        if partial.join("benches").exists() {
            fs::remove_dir_all(partial.join("benches"))?;
        }
        fs::rename(partial, &folder)?;
    }
    Ok(folder)
}

fn git() -> Command {
    let mut git = Command::new("git");
    git.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(".."));
    git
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

fn path(profile: Profile, Binary { worker, feature, commit }: Binary) -> Result<PathBuf> {
    let worker = commit.map_or(worker.into(), |commit| format!("{worker}@{commit}"));
    let name = format!("{worker}+{feature}");
    Ok(target_dir()?.join(profile.name()).join("workers").join(name.trim_end_matches('+')))
}

fn target_dir() -> Result<PathBuf> {
    let exe = env::current_exe()?;
    Ok(exe.ancestors().nth(2).context("not in a target directory")?.to_owned())
}
