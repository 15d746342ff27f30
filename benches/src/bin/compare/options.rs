//! The command line.

use std::path::PathBuf;

use clap::{Parser, ValueEnum, value_parser};
use serde::Serialize;

/// Compares granule with other allocators. With no options it runs everything, in about a quarter of an hour.
#[derive(Parser)]
#[command(after_help = "A quick look at one change:\n  \
    compare -s speed -w churn,larson -c granule,mimalloc -p lto --build granule")]
pub struct Options {
    /// Only these sections
    #[arg(short, long, value_delimiter = ',')]
    pub sections: Vec<Section>,

    /// Only the workloads, programs and scenarios whose names start with one of these
    #[arg(short, long, value_delimiter = ',')]
    pub workloads: Vec<String>,

    /// Only these columns: allocators, granule's interfaces, typed peers or classic designs
    #[arg(short, long, value_delimiter = ',')]
    pub contenders: Vec<String>,

    /// These profiles, in place of each section's own
    #[arg(short, long, value_delimiter = ',')]
    pub profile: Vec<Profile>,

    /// These thread counts for the threaded workloads, in place of each section's own
    #[arg(short, long, value_delimiter = ',', value_parser = value_parser!(u16).range(1..))]
    pub threads: Vec<u16>,

    /// Rounds in each timed case; the sweep, the service and the peaks do fewer
    #[arg(short, long, default_value_t = 7, value_parser = value_parser!(u16).range(1..))]
    pub rounds: u16,

    /// The sizes that typed objects take, one each round [default: 16 to 64 in steps of 8];
    /// any above 64 are the sizes of the sweep
    #[arg(short, long, value_delimiter = ',')]
    pub bytes: Vec<usize>,

    /// Milliseconds in one run of a speed workload; twice that when oversubscribed or aged,
    /// and half in the sweep
    #[arg(short, long, default_value_t = 16)]
    pub millis: u64,

    /// Which of the binaries that are needed to build first
    #[arg(long, default_value = "all")]
    pub build: Build,

    /// Write tables.md, raw.csv and the SVG charts into this folder
    #[arg(short, long)]
    pub out: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Section {
    /// The global allocators on every workload (both profiles)
    Speed,
    /// The global allocators on aged heaps (both profiles)
    Aged,
    /// Buffers of 1 KiB to 1 GiB, used in five ways (release)
    Sweep,
    /// Speed, with typed and mixed sizes swapped (lto)
    Sizes,
    /// Box, Ring and bulk beside std's Box, the typed peers and the classic designs (release)
    Interfaces,
    /// The threaded workloads at each thread count (lto)
    Threads,
    /// Percentiles of one allocation plus free (lto)
    Latency,
    /// The time of whole programs (release)
    Programs,
    /// The same once the heap has been aged (release)
    AgedPrograms,
    /// Their peak resident memory (release)
    Peaks,
    /// The session service under load, from a cold start (release)
    Service,
    /// Its memory when sessions expire, and with idle connections (release)
    ServiceMemory,
    /// The memory scenarios (release)
    Memory,
    /// Resident memory through a spike (release)
    Timeline,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, ValueEnum)]
pub enum Profile {
    /// Fat LTO and one codegen unit
    Lto,
    /// Cargo's default release profile
    Release,
}

impl Profile {
    /// Cargo's name for it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Lto => "lto",
            Self::Release => "release",
        }
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Build {
    All,
    /// Only granule's; any change to granule makes cargo relink the peers' too
    Granule,
    None,
}

/// What the user chose, or else the default.
pub fn chosen_or<T: Clone>(chosen: &[T], default: &[T]) -> Vec<T> {
    if chosen.is_empty() { default } else { chosen }.to_vec()
}
