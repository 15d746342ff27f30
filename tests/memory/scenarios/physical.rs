//! Physical memory, which can be far more than resident memory: a transparent huge page that is
//! partly purged stays whole until the kernel is short. Only an administrator may look.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::{io, iter, ptr};

use super::chain::{Chain, MIB};

/// The unit of a scenario that needs [`is_visible`].
pub const UNIT: &str = "physical MiB";

const PAGE: u64 = 4096;
const PAGES_IN_A_HUGE_ONE: u64 = 512;
/// The fields of an entry of `pagemap`.
const PRESENT: u64 = 1 << 63;
const FRAME: u64 = (1 << 55) - 1;
/// A bit of an entry of `kpageflags`.
const IN_A_HUGE_PAGE: u64 = 1 << 22;

/// A file of the kernel's with a word for each page.
struct Table(File);

impl Table {
    fn open(path: &str) -> io::Result<Self> {
        File::open(path).map(Self)
    }

    /// The entries from `first` on. Any past the end are zero.
    fn entries<const N: usize>(&self, first: u64) -> io::Result<[u64; N]> {
        let mut words = [[0; 8]; N];
        self.0.read_at(words.as_flattened_mut(), 8 * first)?;
        Ok(words.map(u64::from_ne_bytes))
    }
}

/// Whether this process may see which frames it has, and the page sizes are those assumed here.
pub fn is_visible() -> bool {
    let frame_of_this_stack = || {
        let flags = Table::open("/proc/kpageflags")?;
        let page = ptr::from_ref(&flags).addr() as u64 / PAGE;
        Table::open("/proc/self/pagemap")?.entries(page).map(|[entry]| entry & FRAME)
    };
    cfg!(target_arch = "x86_64") && frame_of_this_stack().is_ok_and(|frame| frame != 0)
}

/// MiB in the frames that anonymous mappings keep from other use.
fn held_mib() -> io::Result<f64> {
    const AT_ONCE: usize = 1024;
    let (map, flags) = (Table::open("/proc/self/pagemap")?, Table::open("/proc/kpageflags")?);
    let (mut small, mut huge) = (0, BTreeSet::new());
    for line in fs::read_to_string("/proc/self/maps")?.lines() {
        let fields = Vec::from_iter(line.split_whitespace());
        let (addresses, access, inode) = (fields[0], fields[1], fields[4]);
        if !access.starts_with("rw") || inode != "0" {
            continue;
        }
        let (start, end) = addresses.split_once('-').unwrap();
        let [start, end] = [start, end].map(|hex| u64::from_str_radix(hex, 16).unwrap() / PAGE);
        for first in (start..end).step_by(AT_ONCE) {
            let entries = iter::zip(first..end, map.entries::<AT_ONCE>(first)?);
            for (_, entry) in entries.filter(|(_, entry)| entry & PRESENT != 0) {
                let [bits] = flags.entries(entry & FRAME)?;
                if bits & IN_A_HUGE_PAGE == 0 {
                    small += 1;
                } else {
                    huge.insert((entry & FRAME) / PAGES_IN_A_HUGE_ONE);
                }
            }
        }
    }
    Ok(((small + huge.len() as u64 * PAGES_IN_A_HUGE_ONE) * PAGE) as f64 / MIB as f64)
}

/// Physical MiB left of 128 after a trim, when one object in 40,000 stays. It is not a number where
/// physical memory cannot be seen.
pub fn leftovers(trim: fn()) -> f64 {
    if !is_visible() {
        return f64::NAN;
    }
    let (start, mut places) = (held_mib().unwrap(), (0..40_000).cycle());
    let _kept = Chain::survivors(128 * MIB, iter::repeat(48), |_| places.next() == Some(0));
    trim();
    held_mib().unwrap() - start
}
