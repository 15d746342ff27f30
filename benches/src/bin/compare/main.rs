//! Compares granule with its peers, and writes tables, raw figures and charts.
//!
//! Each allocator runs in a worker process of its own. A *case* is one workload under one set of
//! conditions. In each of its *rounds* every *entrant* does one short run, in rotating order, and
//! ratios are taken within a round, so that a slow spell of the machine cancels out.

mod charts;
mod measure;
mod options;
mod plan;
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
    let cases = plan::cases(&options)?;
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
        fs::write(out.join("tables.md"), tables)?;
        results::write_csv(&results, &out.join("raw.csv"))?;
        charts::draw(&results, out)?;
    }
    Ok(())
}

/// How many threads this machine runs at once.
fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
