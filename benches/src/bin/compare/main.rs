//! Compares granule with its peers, and writes tables, raw figures and charts.
//!
//! Each allocator runs in a worker process of its own. A *case* is one workload under one set of
//! conditions. In each of its *rounds* every *entrant* does one short run, and ratios are taken
//! within a round, so that a slow spell of the machine cancels out. Runs with one thread all go at
//! once on one core, and are compared on CPU time. Runs with more threads take turns.

mod charts;
mod measure;
mod options;
mod plan;
mod report;
mod results;
#[allow(dead_code, reason = "only the descriptions are used here")]
#[path = "../../../../tests/memory/scenarios.rs"]
mod scenarios;
mod service;
mod tables;
mod workers;

use std::fs;

use anyhow::{Context, Result, ensure};
use clap::Parser;

use options::Options;

fn main() -> Result<()> {
    let options = Options::parse();
    let against = options.against.as_deref().map(workers::short_hash).transpose()?;
    let cases = plan::cases(&options, against)?;
    ensure!(!cases.is_empty(), "the options leave nothing to measure");
    if let Some(out) = &options.out {
        fs::create_dir_all(out).with_context(|| format!("cannot create {}", out.display()))?;
    }
    if cases.iter().any(|case| case.workload == service::IDLE) {
        service::allow_idle_connections()?;
    }

    workers::build(&cases, options.build)?;
    let results = measure::all(cases)?;

    let tables = tables::render(&results);
    print!("{tables}");
    if let Some(out) = &options.out {
        report::update(&out.join("tables.md"), &tables, report::merge_tables)?;
        report::update(&out.join("raw.csv"), &results::csv(&results)?, report::merge_rows)?;
        charts::draw(&results, out)?;
    }
    Ok(())
}

/// How many threads this machine runs at once.
fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
