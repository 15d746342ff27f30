//! Scenarios in which one thread's load changes.

use std::time::{Duration, Instant};
use std::{hint, iter, thread};

use super::chain::pause::{self, Steps};
use super::chain::{Chain, MIB, small_sizes};
use super::process::{Resident, page_faults, with_address_limit};

const QUIET_SPELL: Duration = Duration::from_secs(3);

/// Resident over requested bytes, with 10 M objects live.
pub fn live() -> f64 {
    let resident = Resident::start();
    let objects: Chain = small_sizes(0).take(10_000_000).collect();
    resident.bytes() / objects.bytes() as f64
}

/// Resident over live bytes, after 30 M replacements among 1 M objects.
pub fn churn() -> f64 {
    const LIVE: usize = 1_000_000;
    let mut table = hint::black_box(vec![Box::<[u64]>::default(); LIVE]);
    let mut rng = fastrand::Rng::with_seed(1);
    let places = (0..LIVE).chain(iter::repeat_with(|| rng.usize(..LIVE)).take(30 * LIVE));
    let resident = Resident::start();
    let mut steps = Steps::start();
    for (place, size) in places.zip(small_sizes(0)) {
        let stamp = !(place as u64);
        let old = std::mem::replace(&mut table[place], vec![stamp; size / 8].into());
        assert!(old.first().is_none_or(|&word| word == stamp));
        steps.count(size);
    }
    drop(steps);
    let live: usize = table.iter().map(|object| size_of_val(&**object)).sum();
    resident.bytes() / live as f64
}

/// Makes and frees 512 MiB, and returns the gauge that was started beforehand.
fn spike() -> Resident {
    let resident = Resident::start();
    Chain::survivors(512 * MIB, small_sizes(0), |_| false);
    resident
}

/// Makes and frees 100 objects per ms for 3 s.
pub fn light_use() {
    light_use_for(QUIET_SPELL);
}

/// Makes and frees 100 objects per ms.
pub fn light_use_for(spell: Duration) {
    let (start, mut sizes) = (Instant::now(), small_sizes(1));
    for ms in 1..=spell.as_millis() as u64 {
        pause::step(|| drop(Chain::from_iter(sizes.by_ref().take(100))));
        thread::sleep(Duration::from_millis(ms).saturating_sub(start.elapsed()));
    }
}

/// MiB left of a spike after a spell of light use.
pub fn trickle() -> f64 {
    let resident = spike();
    light_use();
    resident.mib()
}

/// MiB left of a spike after a spell of no use, and a trim.
pub fn silence(trim: fn()) -> f64 {
    let resident = spike();
    thread::sleep(QUIET_SPELL);
    trim();
    resident.mib()
}

/// Page faults in 200 rounds of filling and freeing 8 MiB, after ten such rounds.
pub fn refill() -> f64 {
    let round = |seed| drop(Chain::filled(8 * MIB, small_sizes(seed)));
    (0..10).for_each(round);
    page_faults(|| (10..210).for_each(round))
}

/// Peak MiB when 256 MiB of each size is made and freed in turn.
pub fn size_shift(sizes: &[usize]) -> f64 {
    let resident = Resident::start();
    for &size in sizes {
        drop(Chain::filled(256 * MIB, iter::repeat(size)));
    }
    resident.peak_mib()
}

/// MiB of a 512 MiB address space that the program did not get, or infinity if it cannot get
/// nine tenths as much again after freeing everything. It is negative if an allocator had reserved
/// more than that before the limit was set.
pub fn address_limit() -> f64 {
    const LIMIT: usize = 512 * MIB;
    let exhaust = |seed| Chain::until_null(small_sizes(seed)).bytes();
    let [first, second] = with_address_limit(LIMIT, || [0, 1].map(exhaust));
    if second < first / 10 * 9 {
        return f64::INFINITY;
    }
    (LIMIT as f64 - first as f64) / MIB as f64
}
