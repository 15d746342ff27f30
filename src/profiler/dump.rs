//! Making a profile: the tables are copied, and then the copy's frames are named and encoded.

use super::pprof::{self, Contents};
use super::sample::{Amount, Sample};
use super::stacks::Site;
use super::symbols::Names;
use super::tables::{Tables, with_tables};
use super::{labels, platform};
use std::collections::{BTreeMap, BTreeSet};
use std::io;

/// The profile, as gzipped pprof. The caller has entered [`DUMPS`](super::forks::DUMPS).
pub fn profile(names: Names, mean: usize, mut comments: Vec<String>) -> io::Result<Vec<u8>> {
    let (snapshot, labels) =
        labels::with_registry(|registry| (Snapshot::take(), registry.names()))?;
    let Snapshot { mut sites, frames, labelled, unfollowed } = snapshot;

    let mut in_use = BTreeMap::<_, Amount>::new();
    for (sample, size) in labelled {
        in_use.entry((sample.stack, sample.label)).or_default().add(sample, size);
    }
    for ((stack, label), in_use) in in_use {
        let (frames, label) = (sites[stack as usize].frames.clone(), labels.get(&label).cloned());
        sites.push(Site { frames, label, in_use, allocated: Amount::default() });
    }
    if unfollowed > 0 {
        comments.push(format!("{unfollowed} samples found no room, and do not count as in use"));
    }

    // Collecting would first copy every frame, and most of them are repeats.
    let mut distinct = BTreeSet::new();
    distinct.extend(&frames);
    let (mappings, calls) = platform::describe(&distinct, names)?;
    pprof::encode(&Contents { sites, frames, calls, mappings, mean, comments })
}

/// A copy of the tables.
struct Snapshot {
    /// One for each stack. Its bytes in use are those that have no label.
    sites: Vec<Site>,
    frames: Vec<usize>,
    /// The live samples that have a label, and their sizes.
    labelled: Vec<(Sample, usize)>,
    unfollowed: u64,
}

impl Snapshot {
    /// Nothing may allocate under the tables' lock, so this measures them, makes room, and then copies.
    fn take() -> Snapshot {
        let ((stacks, frames), labelled) = with_tables(|tables| {
            (tables.stacks.counts(), tables.live().filter(|(sample, _)| sample.label != 0).count())
        });
        let mut snapshot = Snapshot {
            sites: vec![Site::default(); stacks],
            frames: vec![0; frames],
            labelled: Vec::with_capacity(2 * labelled),
            unfollowed: 0,
        };
        with_tables(|tables| snapshot.fill(tables));
        snapshot
    }

    /// Stacks that are new since the room was made are left out. If the labelled samples have more than
    /// doubled since, the surplus counts without its labels.
    fn fill(&mut self, tables: &Tables) {
        tables.stacks.copy_to(&mut self.sites, &mut self.frames);
        self.unfollowed = tables.unfollowed;
        for (sample, size) in tables.live() {
            let Some(site) = self.sites.get_mut(sample.stack as usize) else { continue };
            if sample.label != 0 && self.labelled.len() < self.labelled.capacity() {
                self.labelled.push((sample, size));
            } else {
                site.in_use.add(sample, size);
            }
        }
    }
}
