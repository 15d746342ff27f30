//! The allocators that a trace can run on.

use anyhow::Result;
use clap::ValueEnum;

use crate::subject::Global;
use crate::textbook::{Buddy, Fit, Implicit, PowerOfTwo};
use crate::worker::Job;

#[derive(Clone, Copy, ValueEnum)]
pub enum Allocator {
    Granule,
    Mimalloc,
    Snmalloc,
    Jemalloc,
    #[value(name = "rusty_alloc")]
    RustyAlloc,
    System,
    PowerOfTwo,
    BinaryBuddy,
    FibonacciBuddy,
    FirstFit,
    NextFit,
    BestFit,
    WorstFit,
    FirstFitTen,
    NextFitTen,
}

impl Allocator {
    /// Does `job` in this process, through code compiled for this allocator alone.
    pub fn serve(self, job: Job) -> Result<f64> {
        match self {
            Self::Granule => job.serve(Global(granule::Granule::new())),
            Self::Mimalloc => job.serve(Global(mimalloc::MiMalloc)),
            Self::Snmalloc => job.serve(Global(snmalloc_rs::SnMalloc)),
            Self::Jemalloc => job.serve(Global(tikv_jemallocator::Jemalloc)),
            Self::RustyAlloc => job.serve(Global(rusty_alloc_api::RustyAlloc)),
            Self::System => job.serve(Global(std::alloc::System)),
            Self::PowerOfTwo => job.serve(PowerOfTwo::new()),
            Self::BinaryBuddy => job.serve(Buddy::binary()),
            Self::FibonacciBuddy => job.serve(Buddy::fibonacci()),
            Self::FirstFit => job.serve(Implicit::new(Fit::First)),
            Self::NextFit => job.serve(Implicit::new(Fit::Next)),
            Self::BestFit => job.serve(Implicit::new(Fit::Best)),
            Self::WorstFit => job.serve(Implicit::new(Fit::Worst)),
            Self::FirstFitTen => job.serve(Implicit::new(Fit::FirstThenTen)),
            Self::NextFitTen => job.serve(Implicit::new(Fit::NextThenTen)),
        }
    }
}
