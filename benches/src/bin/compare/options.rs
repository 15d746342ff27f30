//! The command line.

use std::path::PathBuf;

use clap::{Parser, ValueEnum, value_parser};
use serde::Serialize;

/// Compares granule with other allocators. With no options it runs everything, in about twelve minutes.
#[derive(Parser)]
#[command(after_help = "A quick look at one change:\n  \
    compare -s speed -w churn,larson -c granule,mimalloc -p lto --against HEAD")]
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

    /// One more column: today's workloads on the library of this git commit
    #[arg(short, long, value_name = "COMMIT")]
    pub against: Option<String>,

    /// These profiles, in place of each section's own
    #[arg(short, long, value_delimiter = ',')]
    pub profile: Vec<Profile>,

    /// These thread counts for the threaded workloads, in place of each section's own
    #[arg(short, long, value_delimiter = ',', value_parser = value_parser!(u16).range(1..))]
    pub threads: Vec<u16>,

    /// Rounds in each timed case; the longer sections do about half as many
    #[arg(short, long, default_value_t = 7, value_parser = value_parser!(u16).range(1..))]
    pub rounds: u16,

    /// The sizes that typed objects take, one each round [default: 16 to 64 in steps of 8];
    /// also the sizes of the sweep, which may be larger
    #[arg(short, long, value_delimiter = ',')]
    pub bytes: Vec<usize>,

    /// Milliseconds for each contender in one run of a threaded workload; twice that when it is
    /// oversubscribed or aged, and when the contenders share a core
    #[arg(short, long, default_value_t = 16, value_parser = value_parser!(u64).range(1..))]
    pub millis: u64,

    /// Which of the binaries that are needed to build first
    #[arg(long, default_value = "all")]
    pub build: Build,

    /// Write tables.md, raw.csv and the SVG charts into this folder. The sections that were run
    /// replace their earlier results there, and the others stay
    #[arg(short, long)]
    pub out: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Section {
    /// The global allocators on every workload (both profiles)
    Speed,
    /// `alloc_zeroed` and `realloc` of small objects (both profiles)
    Calls,
    /// The global allocators on aged heaps (both profiles)
    Aged,
    /// Buffers of up to 768 MiB, used in six ways (release)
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
