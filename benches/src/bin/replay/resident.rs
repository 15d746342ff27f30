//! Follows the peak of this process's resident anonymous memory.
//!
//! The counters behind `VmRSS` and `VmHWM` can lag by many pages, so this reads `smaps_rollup`,
//! for which the kernel walks the page tables. That is slow, but with huge pages off a page fault
//! adds at most one page, so it is needed only once the faults could add up to a new peak.

use std::fs::File;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result};

/// A peak up to this many bytes is exact.
const EXACT_UP_TO: usize = 32 << 20;
/// A larger one may be short by one part in this many, which keeps the walks' total cost linear.
const PRECISION: usize = 512;

pub struct Resident {
    rollup: File,
    page_size: usize,
    /// Bytes resident at the start.
    baseline: usize,
    /// Bytes above the baseline at the last reading, and the fault count then.
    last: (usize, usize),
    peak: usize,
}

impl Resident {
    /// Takes what is resident now as zero.
    pub fn start() -> Result<Self> {
        let path = "/proc/self/smaps_rollup";
        let rollup = File::open(path).context(path)?;
        // SAFETY: `sysconf` has no preconditions.
        let page_size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let baseline = anonymous_bytes(&rollup)?;
        Ok(Self { rollup, page_size, baseline, last: (0, faults()), peak: 0 })
    }

    /// Returns the peak over all calls so far, in bytes.
    pub fn peak(&mut self) -> Result<usize> {
        let faults = faults();
        let at_most = self.last.0 + (faults - self.last.1) * self.page_size;
        let slack = if self.peak > EXACT_UP_TO { self.peak / PRECISION } else { 0 };
        if at_most > self.peak + slack {
            let now = anonymous_bytes(&self.rollup)?.saturating_sub(self.baseline);
            self.last = (now, faults);
            self.peak = self.peak.max(now);
        }
        Ok(self.peak)
    }
}

fn anonymous_bytes(rollup: &File) -> Result<usize> {
    let mut buffer = [0; 2048];
    let length = rollup.read_at(&mut buffer, 0)?;
    let mut words = str::from_utf8(&buffer[..length])?.split_ascii_whitespace();
    words.find(|&word| word == "Anonymous:");
    let kib: usize = words.next().context("smaps_rollup has no Anonymous line")?.parse()?;
    Ok(kib << 10)
}

fn faults() -> usize {
    // SAFETY: `rusage` is plain integers, and `getrusage` writes only to it.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    };
    (usage.ru_minflt + usage.ru_majflt) as usize
}
