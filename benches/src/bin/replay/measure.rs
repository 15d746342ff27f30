//! Measures one trace on each allocator: one checked run each, then timed runs in turn.

use anyhow::Result;

use crate::allocator::Allocator;
use crate::report::{Row, Verdict};
use crate::trace::Trace;
use crate::worker::{self, Job, TimedOut};

/// An allocator whose timed passes add up to this many seconds sits out the remaining rounds.
const ENOUGH_SECONDS: f64 = 0.5;

/// What to run each trace on, and for how long.
#[derive(clap::Args)]
pub struct Plan {
    /// The allocators to run, separated by commas [default: all]
    #[arg(short, long, value_name = "NAMES", value_delimiter = ',', hide_default_value = true,
          default_values_t = <Allocator as clap::ValueEnum>::value_variants().to_vec(), value_enum)]
    pub allocators: Vec<Allocator>,
    /// Timed runs of each allocator on each trace; the median is reported
    #[arg(short, long, default_value_t = 7, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Give up on a run after this long; 0 waits for ever
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    timeout: u32,
}

struct Samples {
    footprint: f64,
    seconds: Vec<f64>,
}

impl Plan {
    /// Returns a row for each allocator. The reason for any that is not valid goes to stderr.
    pub fn measure(&self, name: &str, trace: &Trace) -> Vec<Row> {
        let check = |&allocator: &Allocator| {
            let footprint = Job::Check.spawn(allocator, trace, self.timeout);
            (allocator, footprint.map(|footprint| Samples { footprint, seconds: Vec::new() }))
        };
        let mut results: Vec<_> = self.allocators.iter().map(check).collect();
        for _ in 0..self.rounds {
            for (allocator, result) in &mut results {
                if let Ok(Samples { seconds, .. }) = result
                    && seconds.iter().sum::<f64>() < ENOUGH_SECONDS
                {
                    match Job::Time.spawn(*allocator, trace, self.timeout) {
                        Ok(sample) => seconds.push(sample),
                        Err(error) => *result = Err(error),
                    }
                }
            }
        }
        let rows =
            results.into_iter().map(|(allocator, result)| row(name, trace, allocator, result));
        rows.collect()
    }
}

fn row(name: &str, trace: &Trace, allocator: Allocator, result: Result<Samples>) -> Row {
    let allocator = worker::name(allocator);
    let (verdict, footprint, seconds) = match result {
        Ok(Samples { footprint, mut seconds }) => {
            seconds.sort_by(f64::total_cmp);
            (Verdict::Valid, footprint, seconds[seconds.len() / 2])
        }
        Err(error) => {
            eprintln!("{name}: {allocator}: {error:#}");
            let verdict = if error.is::<TimedOut>() { Verdict::TimedOut } else { Verdict::Invalid };
            (verdict, f64::NAN, f64::NAN)
        }
    };
    let payload = trace.peak_payload as f64;
    Row {
        trace: name.into(),
        allocator,
        verdict,
        operations: trace.ops.len() as f64,
        payload,
        footprint,
        utilisation: payload / footprint,
        seconds,
    }
}
