//! Records one of granule's examples, and prints the trace.

use std::alloc::System;
use std::io::{self, Write};

use clap::{Parser, ValueEnum};
use granule_benches::record::Recorder;

#[expect(dead_code, reason = "the example's report is not read")]
#[path = "../../../examples/server/server.rs"]
mod server;
#[expect(dead_code, reason = "the example's report is not read")]
#[path = "../../../examples/shed/shed.rs"]
mod shed;

#[global_allocator]
static RECORDER: Recorder<System> = Recorder::new(System);

#[derive(Clone, ValueEnum)]
enum Example {
    Server,
    Shed,
}

/// Records the allocations of one of granule's examples, and prints them as a trace.
#[derive(Parser)]
struct Args {
    /// The example to run
    example: Example,
    /// How many requests it serves
    requests: usize,
}

fn main() -> io::Result<()> {
    let Args { example, requests } = Args::parse();
    RECORDER.start();
    match example {
        Example::Server => server::run(requests).map(drop),
        Example::Shed => shed::run(requests).map(drop),
    }?;
    io::stdout().write_all(RECORDER.finish().as_bytes())
}
