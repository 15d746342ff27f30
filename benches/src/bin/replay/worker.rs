//! Runs one job on one allocator in a fresh process: both ends of the pipe.
//!
//! The parent sends the trace's peak block count and then its operations, as native 32-bit words.
//! The worker prints one number, or fails with a message.

use std::io::{self, BufWriter, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Stdio};
use std::{env, fmt, iter};

use anyhow::{Context, Result, bail};
use clap::ValueEnum;

use crate::allocator::Allocator;
use crate::check::Checker;
use crate::resident::Resident;
use crate::subject::Subject;
use crate::time::seconds_per_pass;
use crate::trace::{Op, Trace};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Job {
    /// Checks validity, and gives the footprint in bytes.
    Check,
    /// Gives the seconds that one pass takes.
    Time,
}

/// The error of a worker that was still running at its deadline.
#[derive(Debug)]
pub struct TimedOut;

impl fmt::Display for TimedOut {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("timed out; --timeout allows longer")
    }
}

/// The name of `value` on the command line.
pub fn name(value: impl ValueEnum) -> String {
    value.to_possible_value().expect("no variant is skipped").get_name().into()
}

impl Job {
    /// The parent's end: starts a worker, and waits up to `timeout` seconds for its number.
    pub fn spawn(self, allocator: Allocator, trace: &Trace, timeout: u32) -> Result<f64> {
        let mut command = Command::new(env::current_exe()?);
        command.args(["--worker", &name(self), "--allocators", &name(allocator)]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // SAFETY: the hook only makes system calls. Both settings last through `exec`, so they
        // also cover an allocator that starts before `main`.
        unsafe {
            command.pre_exec(move || {
                libc::alarm(timeout);
                let (on, unused): (libc::c_ulong, libc::c_ulong) = (1, 0);
                if self == Self::Check
                    && libc::prctl(libc::PR_SET_THP_DISABLE, on, unused, unused, unused) != 0
                {
                    return Err(io::Error::last_os_error());
                }
                Ok(())
            });
        }
        let mut worker = command.spawn()?;
        let sent = send(trace, worker.stdin.take().expect("stdin is piped"));
        let output = worker.wait_with_output()?;
        if output.status.signal() == Some(libc::SIGALRM) {
            bail!(TimedOut);
        } else if !output.status.success() {
            bail!("{} ({})", String::from_utf8_lossy(&output.stderr).trim(), output.status);
        }
        sent?;
        Ok(str::from_utf8(&output.stdout)?.trim().parse()?)
    }

    /// The worker's end: does the job on the trace that comes through standard input.
    pub fn serve(self, mut subject: impl Subject) -> Result<f64> {
        let mut input = io::stdin().lock();
        let mut word = || {
            let mut bytes = [0; 4];
            input.read_exact(&mut bytes).ok().map(|()| u32::from_ne_bytes(bytes))
        };
        let peak_blocks = word().context("no trace came")?;
        let ops = iter::from_fn(|| Some(Op { index: word()?, old: word()?, new: word()? }));
        if self == Self::Time {
            let ops: Vec<_> = ops.collect();
            // SAFETY: the parent sent a trace.
            return Ok(unsafe { seconds_per_pass(&mut subject, &ops, peak_blocks) });
        }
        // The operations are not kept: they would lengthen every walk of the page tables.
        let mut checker = Checker::new(peak_blocks);
        let mut resident = Resident::start()?;
        let mut footprint = 0;
        for (number, op) in (1u64..).zip(ops) {
            // SAFETY: the parent sent a trace, and the first fault ends the loop.
            unsafe { checker.apply(&mut subject, op) }
                .with_context(|| format!("operation {number}"))?;
            footprint = subject.heap_size().map_or_else(|| resident.peak(), Ok)?;
        }
        Ok(footprint as f64)
    }
}

fn send(trace: &Trace, pipe: impl Write) -> io::Result<()> {
    let mut pipe = BufWriter::new(pipe);
    let ops = trace.ops.iter().flat_map(|op| [op.index, op.old, op.new]);
    for word in iter::once(trace.peak_blocks).chain(ops) {
        pipe.write_all(&word.to_ne_bytes())?;
    }
    pipe.flush()
}
