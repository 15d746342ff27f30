//! A process that takes requests as lines of words, and answers each with a line of numbers.
//!
//! With arguments, a worker serves that one request and exits, which suits perf and callgrind:
//!
//! ```text
//! worker-granule churn-4Ki --via box --bytes 48 --objects 1000000
//! ```

use std::error::Error;
use std::io::{self, BufRead, BufReader, Write};
use std::iter;
use std::process::{Child, ChildStdout, Command, ExitCode, Stdio};
use std::time::Duration;

use granule_workloads::{Budget, Contender, GLOBAL, Job, SIZES, Workload};
use pico_args::Arguments;

/// The global allocators, granule first. Each has a `worker-` binary.
pub const ALLOCATORS: [&str; 6] =
    ["granule", "mimalloc", "snmalloc", "jemalloc", "rusty_alloc", "system"];

/// The whole programs of a worker with the `programs` feature.
pub const PROGRAMS: [&str; 7] = ["tokio", "json", "regex", "btree", "strings", "buffers", "server"];

/// Those of [`PROGRAMS`] that have several threads, and so are timed by the wall clock. The others
/// pin themselves to one core, and are timed by CPU time.
pub const THREADED_PROGRAMS: [&str; 2] = ["tokio", "server"];

/// The time between two samples of resident memory in a timeline.
pub const TIMELINE_TICK: Duration = Duration::from_millis(50);
/// How many samples a timeline has.
pub const TIMELINE_TICKS: u32 = 80;

/// The numbers that answer a request, or what was wrong with it.
pub type Answer = Result<Vec<f64>, Box<dyn Error>>;

/// Declares a worker's global allocator and its `main`.
///
/// `trim` is the allocator's call to give memory back, and `beside` lists further contenders.
#[macro_export]
macro_rules! worker {
    ($allocator:path) => {
        $crate::worker!($allocator, trim: || (), beside: []);
    };
    ($allocator:path, trim: $trim:expr, beside: $beside:expr) => {
        #[global_allocator]
        static ALLOC: $allocator = $allocator;

        // Compiled beside the allocator, as an application is.
        #[cfg(feature = "programs")]
        mod whole;

        fn main() -> std::process::ExitCode {
            $crate::worker::serve(
                &$beside,
                #[cfg(feature = "programs")]
                Some((&whole::usage(), &mut whole::server($trim))),
                #[cfg(not(feature = "programs"))]
                None,
            )
        }
    };
}

/// The usage of requests of the form `VERB NAME`, and what answers them.
pub type Verbs<'a> = (&'a str, &'a mut dyn FnMut(&str, &str) -> Answer);

/// Answers the request on the command line, or else each one on standard input.
pub fn serve(beside: &[&[Contender]], mut verbs: Option<Verbs>) -> ExitCode {
    let contenders = [GLOBAL, &beside.concat()].concat();
    let mut reply = |words: Vec<&str>| -> Result<(), Box<dyn Error>> {
        let numbers = match (&words[..], &mut verbs) {
            ([verb, name], Some((_, answer))) => answer(verb, name),
            _ => run_workload(&words, &contenders),
        };
        let numbers: Vec<_> = numbers?.iter().map(f64::to_string).collect();
        Ok(writeln!(io::stdout(), "{}", numbers.join(" "))?)
    };
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let served = if arguments.is_empty() {
        iter::from_fn(next_line).try_for_each(|line| reply(line?.split_whitespace().collect()))
    } else {
        reply(arguments.iter().map(String::as_str).collect())
    };
    let Err(error) = served else { return ExitCode::SUCCESS };

    let workloads: Vec<_> = Workload::all().map(|workload| workload.name).collect();
    let names: Vec<_> = contenders.iter().map(|contender| contender.name).collect();
    eprintln!(
        "error: {error}\n\n\
         usage: WORKLOAD [--via CONTENDER] [--threads N] [--bytes N] [--millis N | --objects N]\n\
         [--shared-core]\n\
         workloads: {}\ncontenders: {}\n\
         Prints nanoseconds per operation, the operations timed (a warm-up does a quarter as many\n\
         again) and any latency percentiles; or nothing, if the workload does not suit the contender.\n\
         With --shared-core it prints 0 after the warm-up, waits for a line, and counts CPU time.\n\n\
         {}",
        workloads.join(" "),
        names.join(" "),
        verbs.map_or("The whole programs need the `programs` feature.", |(usage, _)| usage),
    );
    ExitCode::FAILURE
}

/// Standard input is not kept locked, since a workload's thread may read it too.
fn next_line() -> Option<io::Result<String>> {
    io::stdin().lines().next()
}

/// Says that this worker has warmed up, and waits to be told that the others have too.
fn wait_for_others() {
    println!("0");
    next_line();
}

fn run_workload(words: &[&str], contenders: &[Contender]) -> Answer {
    let mut request = Arguments::from_vec(words.iter().map(Into::into).collect());
    let via: Option<String> = request.opt_value_from_str("--via")?;
    let threads = request.opt_value_from_str("--threads")?;
    let bytes = request.opt_value_from_str("--bytes")?.unwrap_or(SIZES[0]);
    let millis = request.opt_value_from_str("--millis")?.unwrap_or(1000);
    let objects = request.opt_value_from_str("--objects")?;
    let shares_core = request.contains("--shared-core");
    let rest = request.finish();
    let [name] = &rest[..] else { return Err(format!("expected one name, found {rest:?}").into()) };
    let name = name.to_string_lossy();

    let workload = Workload::all().find(|workload| workload.name == name);
    let workload = workload.ok_or(format!("no workload is named {name}"))?;
    let via = via.as_deref().unwrap_or(granule_workloads::global(workload.sizes));
    let contender = contenders.iter().find(|contender| contender.name == via);
    let contender = contender.ok_or(format!("this worker has no contender named {via}"))?;
    let threads = threads.unwrap_or(if workload.is_threaded() { 2 } else { 1 });
    if threads == 0 || !workload.accepts(bytes) {
        return Err(
            "--threads is at least 1; --bytes is 16 to 64 in steps of 8, or up to 4 GiB in a sweep"
                .into(),
        );
    }
    let budget = match (objects, shares_core) {
        (None, false) => Budget::Time(Duration::from_millis(millis)),
        (Some(objects), false) => Budget::Objects(objects),
        (None, true) if threads == 1 && !workload.is_threaded() => {
            Budget::SharedCore(Duration::from_millis(millis), wait_for_others)
        }
        _ => return Err("--shared-core is for one thread, and does not go with --objects".into()),
    };
    let job = Job { workload, threads, bytes, budget };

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
    /// Starts a worker binary.
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let answers = BufReader::new(child.stdout.take().expect("it is piped"));
        Ok(Self { child, answers })
    }

    /// Sends a request and waits for its answer. Fails if the worker dies first.
    pub fn ask(&mut self, request: &str) -> io::Result<Vec<f64>> {
        self.send(request)?;
        self.receive()
    }

    /// Sends a line, and does not wait.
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
