//! A process that takes requests as lines of words, and answers each with a line of numbers.
//!
//! With arguments, a worker serves that one request and exits, which suits perf and callgrind:
//!
//! ```text
//! worker-granule churn-4Ki --via box --bytes 48 --objects 1000000
//! ```

use std::error::Error;
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, ExitCode, Stdio};
use std::time::Duration;

use pico_args::Arguments;

use crate::contenders::{self, Contender};
use crate::workloads::{Budget, Job, SIZES, Workload};

/// The global allocators, granule first. Each has a `worker-` and a `programs-` binary.
pub const ALLOCATORS: [&str; 6] =
    ["granule", "mimalloc", "snmalloc", "jemalloc", "rusty_alloc", "system"];

/// The whole programs in a `programs-` binary.
pub const PROGRAMS: [&str; 7] = ["tokio", "json", "regex", "btree", "strings", "buffers", "server"];

/// The time between two samples of resident memory in a timeline.
pub const TIMELINE_TICK: Duration = Duration::from_millis(50);
/// How many samples a timeline has.
pub const TIMELINE_TICKS: u32 = 80;

/// The numbers that answer a request, or what was wrong with it.
pub type Answer = Result<Vec<f64>, Box<dyn Error>>;

/// Answers the request on the command line, or else each one on standard input.
pub fn serve(usage: &str, answer: &dyn Fn(Arguments) -> Answer) -> ExitCode {
    let reply = |words: Vec<OsString>| -> Result<(), Box<dyn Error>> {
        let numbers = answer(Arguments::from_vec(words))?;
        let numbers: Vec<_> = numbers.iter().map(f64::to_string).collect();
        Ok(writeln!(io::stdout(), "{}", numbers.join(" "))?)
    };
    let arguments: Vec<_> = std::env::args_os().skip(1).collect();
    let served = if arguments.is_empty() {
        let mut lines = io::stdin().lines();
        lines.try_for_each(|line| reply(line?.split_whitespace().map(Into::into).collect()))
    } else {
        reply(arguments)
    };
    served.map_or_else(
        |error| {
            eprintln!("error: {error}\n\nusage: {usage}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

/// Takes the one word that is left of a request when its options have been read.
pub fn last_word(request: Arguments) -> Result<String, String> {
    match &request.finish()[..] {
        [word] => Ok(word.to_string_lossy().into_owned()),
        words => Err(format!("expected one name, found {words:?}")),
    }
}

/// The `main` of a `worker-` binary.
pub fn serve_workloads(contenders: &[&[Contender]]) -> ExitCode {
    let contenders = contenders.concat();
    let workloads: Vec<_> = Workload::all().map(|workload| workload.name).collect();
    let names: Vec<_> = contenders.iter().map(|contender| contender.name).collect();
    let usage = format!(
        "WORKLOAD [--via CONTENDER] [--threads N] [--bytes N] [--millis N | --objects N]\n\
         workloads: {}\ncontenders: {}\n\
         Prints nanoseconds per operation, the operations timed (a warm-up does a quarter as many\n\
         again) and any latency percentiles; or nothing, if the workload does not suit the contender.",
        workloads.join(" "),
        names.join(" "),
    );
    serve(&usage, &|request| run_workload(request, &contenders))
}

fn run_workload(mut request: Arguments, contenders: &[Contender]) -> Answer {
    let via: Option<String> = request.opt_value_from_str("--via")?;
    let threads = request.opt_value_from_str("--threads")?;
    let bytes = request.opt_value_from_str("--bytes")?.unwrap_or(SIZES[0]);
    let millis = request.opt_value_from_str("--millis")?.unwrap_or(1000);
    let objects = request.opt_value_from_str("--objects")?;
    let name = last_word(request)?;

    let workload = Workload::all().find(|workload| workload.name == name);
    let workload = workload.ok_or(format!("no workload is named {name}"))?;
    let via = via.as_deref().unwrap_or(contenders::global(workload.sizes));
    let contender = contenders.iter().find(|contender| contender.name == via);
    let contender = contender.ok_or(format!("this worker has no contender named {via}"))?;
    let threads = threads.unwrap_or(if workload.is_threaded() { 2 } else { 1 });
    if threads == 0 || !SIZES.contains(&bytes) {
        return Err("--threads is at least 1, and --bytes is 16 to 64 in steps of 8".into());
    }
    let job = Job {
        workload,
        threads,
        bytes,
        budget: objects.map_or(Budget::Time(Duration::from_millis(millis)), Budget::Objects),
    };

    let Some(outcome) = (contender.run)(&job) else {
        return Ok(Vec::new());
    };
    let operations = outcome.operations as f64;
    let mut numbers = vec![outcome.elapsed.as_nanos() as f64 / operations, operations];
    numbers.extend(outcome.latencies.into_iter().map(f64::from));
    Ok(numbers)
}

/// A running worker, seen from the process that drives it. It exits when this is dropped.
pub struct Worker {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Worker {
    /// Starts the worker binary at `path`.
    pub fn spawn(path: &Path) -> io::Result<Self> {
        let mut command = Command::new(path);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let answers = BufReader::new(child.stdout.take().expect("it is piped"));
        Ok(Self { child, answers })
    }

    /// Sends a request and waits for its answer.
    pub fn ask(&mut self, request: &str) -> io::Result<Vec<f64>> {
        self.send(request)?;
        self.receive()
    }

    /// Sends a request.
    pub fn send(&mut self, request: &str) -> io::Result<()> {
        let requests = self.child.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?;
        requests.write_all(format!("{request}\n").as_bytes())
    }

    /// Waits for the next answer. Fails if the worker dies first.
    pub fn receive(&mut self) -> io::Result<Vec<f64>> {
        let mut line = String::new();
        if self.answers.read_line(&mut line)? == 0 {
            return Err(io::Error::other(self.child.wait()?.to_string()));
        }
        let numbers = line.split_whitespace().map(str::parse);
        numbers.collect::<Result<_, _>>().map_err(io::Error::other)
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // Waiting closes its standard input first.
        let _ = self.child.wait();
    }
}
