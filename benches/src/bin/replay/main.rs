//! Replays allocation traces on granule, its peers and the textbook designs. Linux only.
//!
//! `docs/replay.md` describes the format and the method.

mod allocator;
mod check;
mod measure;
mod pages;
mod report;
mod resident;
mod subject;
mod textbook;
mod time;
mod trace;
mod worker;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use indicatif::ProgressIterator;

use measure::Plan;
use pages::Pages;
use report::{Row, Verdict};
use trace::Trace;
use worker::Job;

/// The replayer shares no heap with an allocator under test, and its memory is all resident
/// before a footprint's baseline is taken.
#[global_allocator]
static OWN_MEMORY: Pages = Pages::EAGER;

const BUILT_IN: [(&str, &[u8]); 2] = [
    ("server.rep", include_bytes!("../../../traces/server.rep")),
    ("shed.rep", include_bytes!("../../../traces/shed.rep")),
];

/// Replays allocation traces, and reports each allocator's validity, footprint and throughput.
#[derive(Parser)]
struct Args {
    /// Traces in the malloc lab format [default: two recorded from granule's examples]
    files: Vec<PathBuf>,
    #[command(flatten)]
    plan: Plan,
    /// Print CSV instead of a table
    #[arg(long)]
    csv: bool,
    #[arg(long, hide = true)]
    worker: Option<Job>,
}

fn main() -> ExitCode {
    match run(&Args::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(args: &Args) -> Result<()> {
    if let Some(job) = args.worker {
        println!("{}", args.plan.allocators[0].serve(job)?);
        return Ok(());
    }
    let traces: Vec<(String, Trace)> = if args.files.is_empty() {
        let read = |&(name, text): &(&str, &[u8])| Ok((name.into(), Trace::read(name, text)?));
        BUILT_IN.iter().map(read).collect::<Result<_>>()?
    } else {
        args.files.iter().map(|path| open(path)).collect::<Result<_>>()?
    };
    let measured = traces.iter().progress().map(|(name, trace)| args.plan.measure(name, trace));
    let by_trace: Vec<Vec<Row>> = measured.collect();
    let totals: Vec<Row> = (0..args.plan.allocators.len())
        .map(|nth| Row::total(&by_trace.iter().map(|rows| &rows[nth]).collect::<Vec<_>>()))
        .collect();
    let rows: Vec<Row> = by_trace.into_iter().flatten().chain(totals).collect();
    let print = if args.csv { report::print_csv } else { report::print_table };
    print(&rows)?;
    ensure!(rows.iter().all(|row| row.verdict != Verdict::Invalid), "a run was not valid");
    Ok(())
}

/// Reads a trace, and names it after its file.
fn open(path: &Path) -> Result<(String, Trace)> {
    let shown = path.display().to_string();
    let trace = Trace::read(&shown, File::open(path).context(shown.clone())?)?;
    Ok((path.file_name().unwrap_or_default().display().to_string(), trace))
}
