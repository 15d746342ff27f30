//! Which slabs of a ring are worth a search, so that a full ring can refuse without one.
//!
//! A search puts a slab that it finds full to sleep: it clears the slab's bit, sets its flag
//! [`Hook::Watched`], and looks once more. The free that clears the flag sets its marker and then the bit.
//! Setting the bit is Release and clearing it Acquire, so that last look sees the marker of any free
//! whose bit it has cleared. A free that read the flags before the slab fell asleep, and sets its
//! marker after the look, goes unnoticed (rule 10) until the slab's next free or the ring's patrol.
//!
//! A set flag owns one count of the watch's `Arc`, which goes to whoever clears the flag. So a free
//! can finish while the ring is dropped.

use crate::slab::{Hook, Slot, State};
use crate::sys::bits::{low_bits, ones};
use crate::sys::sync::{Acquire, Arc, AtomicU64, Gauge, Relaxed, Release};

/// A bit for each slab of a ring, which is set while the slab is awake.
pub struct Watch {
    /// Where the slabs start, in rising order.
    starts: Vec<usize>,
    words: Vec<AtomicU64>,
    /// At least the number of bits that are set.
    awake: Gauge,
}

impl Watch {
    /// Watches the slabs that start at these rising addresses, unless memory runs out.
    pub fn new(slabs: impl ExactSizeIterator<Item = usize>) -> Option<Watch> {
        let (count, mut starts, mut words) = (slabs.len(), Vec::new(), Vec::new());
        starts.try_reserve_exact(count).ok()?;
        starts.extend(slabs);
        words.try_reserve_exact(count.div_ceil(64)).ok()?;
        let word = |first| AtomicU64::new(low_bits(64.min(count - first)));
        words.extend((0..count).step_by(64).map(word));
        let awake = Gauge::default();
        awake.set(count);
        Some(Watch { starts, words, awake })
    }

    /// Whether every slab was asleep a moment ago.
    pub fn is_asleep(&self) -> bool {
        self.awake.get() == 0
    }

    /// Whether this one was awake a moment ago.
    pub fn is_awake(&self, slab: usize) -> bool {
        self.words[slab / 64].load(Relaxed) >> (slab % 64) & 1 == 1
    }

    /// The slabs that are awake, from `from` on and round to the one before it.
    pub fn awake_from(&self, from: usize) -> impl Iterator<Item = usize> {
        let (word, early) = (from / 64, !(u64::MAX << (from % 64)));
        let between = (word + 1..self.words.len()).chain(0..word).map(|word| (word, u64::MAX));
        let parts = [(word, !early)].into_iter().chain(between).chain([(word, early)]);
        parts.flat_map(|(word, mask)| {
            ones(self.words[word].load(Relaxed) & mask).map(move |bit| word * 64 + bit)
        })
    }

    /// Has searches look at a slab again.
    pub fn wake(&self, slab: usize) {
        self.awake.add(1);
        if self.words[slab / 64].fetch_or(1 << (slab % 64), Release) >> (slab % 64) & 1 == 1 {
            self.awake.sub(1);
        }
    }

    /// Has searches pass over a slab until its next free. The caller must look at it once more.
    ///
    /// # Safety
    /// The state is that slab's. Its `ring` is the [`Arc::as_ptr`] of `watch`, and stays so
    /// until [`Watch::release`] has been called for it.
    pub unsafe fn put_to_sleep(watch: &Arc<Watch>, slab: usize, state: &State) {
        let bit = 1 << (slab % 64);
        if watch.words[slab / 64].fetch_and(!bit, Acquire) & bit != 0 {
            watch.awake.sub(1);
        }
        let count = Arc::clone(watch);
        if state.hook(Hook::Watched) {
            let _ = Arc::into_raw(count);
        }
    }

    /// Clears a slab's flag. If it was set, returns the count that it owned.
    pub fn release(state: &State) -> Option<Arc<Watch>> {
        // Once the flag is clear, the ring may give the slab to another ring.
        let watch = state.ring.load(Relaxed).cast();
        // SAFETY: only `put_to_sleep` sets the flag. So the pointer was the watch's, and its count is ours.
        // The caller holds the slab or a slot in it, so it cannot have been in another ring meanwhile.
        state.unhook(Hook::Watched).then(|| unsafe { Arc::from_raw(watch) })
    }

    /// Frees a slot of a slab that was watched a moment ago.
    #[cold]
    #[inline(never)]
    pub fn free(slot: Slot) {
        let (start, watch) = (slot.slab(), Watch::release(slot.state()));
        // The ring may be gone, and the slab with a heap that wants to hear of this.
        slot.free_and_report();
        if let Some(watch) = watch {
            watch.wake(watch.starts.partition_point(|&each| each < start));
        }
    }
}
