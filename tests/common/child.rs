//! Runs one case of a test binary in a process of its own.

use std::env;
use std::process::{Command, Output};

const CASE: &str = "GRANULE_TEST_CASE";
/// The emulator's command line, for a binary that this machine cannot start by itself.
pub const RUNNER: &str = "GRANULE_TEST_RUNNER";

/// The case that this process was started for, if it is such a child.
pub fn case() -> Option<String> {
    env::var(CASE).ok()
}

/// Starts this binary again for `case`, and waits for it.
pub fn run(case: &str) -> Output {
    command(case).output().unwrap()
}

/// The command that starts this binary again for `case`.
pub fn command(case: &str) -> Command {
    let runner = env::var(RUNNER).unwrap_or_default();
    let words = runner.split_whitespace().map(Into::into);
    let mut words = words.chain([env::current_exe().unwrap()]);
    let mut command = Command::new(words.next().unwrap());
    command.args(words).env(CASE, case);
    command
}
