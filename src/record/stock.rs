//! A heap's stock: the runs, slabs in hand, hot stacks and hot blocks that it allocates from.

use super::blocks::HotBlocks;
use super::hot::{self, HotStack};
use super::sweep::Sweep;
use super::{Entered, Record};
use crate::backend::supply::Supply;
use crate::class::{CLASSES, Class, SMALL_CLASSES};
use crate::config::{BIGGER_OBJECTS, GATHERED_SLOTS, GROUP};
use crate::slab::HeldSlab;
use crate::slab::run::{Run, RunCell, Runs};
use crate::sys::sync::{Array, AtomicU64, Cell, Relaxed, UnsafeCell, hint};
use core::ptr::NonNull;

/// The part of a record that its lease guards.
#[derive(Default)]
#[repr(C)]
pub struct Stock {
    runs: Runs<CLASSES>,
    hot_lengths: hot::Lengths,
    /// The slots that each small class's sweep has found before its slab in hand, wrapping round.
    swept: Array<hint::AtomicU32, SMALL_CLASSES>,
    /// A bit for each medium class whose run has never been written to.
    untouched: Cell<u64>,
    /// A bit for each small class that is big and aged.
    aged: Cell<u64>,
    /// The heap that a slab was last adopted from.
    donor: Cell<Option<&'static Record>>,
    /// The round of upkeep in which the lessee last emptied the stock.
    round: Cell<usize>,
    #[cfg(feature = "profile")]
    sampler: super::sampler::Sampler,
    sweeps: Array<UnsafeCell<Sweep>, CLASSES>,
    blocks: HotBlocks,
    /// The slots of each small run that a visitor saw.
    pub(super) taken: [AtomicU64; SMALL_CLASSES],
    /// The length of each hot stack that it saw.
    pub(super) taken_hot: hot::Lengths,
    hot_places: hot::Places,
}

/// The part of a stock that a light thread touches.
pub const USUAL_BYTES: usize =
    core::mem::offset_of!(Stock, sweeps) + SMALL_CLASSES * size_of::<Sweep>();

impl Stock {
    #[inline(always)]
    pub(super) fn run(&self, class: Class) -> RunCell<'_> {
        self.runs.at(class.index())
    }

    #[inline(always)]
    pub(super) fn hot(&self, class: Class) -> HotStack<'_> {
        HotStack { class, len: &self.hot_lengths[class.index()], places: &self.hot_places }
    }

    /// How far a small class's sweep has come, or zero for any other.
    #[inline(always)]
    pub(super) fn swept(&self, class: Class) -> u32 {
        self.swept.get(class.index()).map_or(0, |swept| swept.load(Relaxed))
    }
}

impl Record {
    /// The slots on the class's hot stack. Any thread may ask.
    pub fn hot_slots(&self, class: Class) -> usize {
        let len = self.stock.hot_lengths[class.index()].load(Relaxed);
        len.saturating_sub(self.taken_hot(class)).into()
    }

    /// The slots of the class that are reserved here. Any thread may ask.
    pub fn reserved(&self, class: Class) -> usize {
        let in_run = self.stock.run(class).bits() & !self.taken(class);
        in_run.count_ones() as usize + self.hot_slots(class)
    }

    /// The committed bytes in hot blocks. Any thread may ask.
    pub fn hot_block_bytes(&self) -> usize {
        self.stock.blocks.bytes.get()
    }
}

impl Entered {
    /// The record.
    #[inline(always)]
    pub fn record(&self) -> &'static Record {
        self.record
    }

    /// The class's run.
    #[inline(always)]
    pub fn run(&self, class: Class) -> RunCell<'_> {
        self.record.stock.run(class)
    }

    /// Hands out the top slot of the class's hot stack.
    #[inline(always)]
    pub fn pop_hot(&mut self, class: Class) -> Option<NonNull<u8>> {
        // SAFETY: a visitor keeps its `Entered` to itself, so we are the lessee, and inside.
        unsafe { self.record.stock.hot(class).pop() }
    }

    /// The hot blocks.
    #[inline(always)]
    pub fn blocks(&self) -> &HotBlocks {
        &self.record.stock.blocks
    }

    /// The profiler's trials.
    #[cfg(feature = "profile")]
    #[inline(always)]
    pub fn sampler(&self) -> &super::sampler::Sampler {
        &self.record.stock.sampler
    }

    /// The heap that a slab was last adopted from.
    pub fn donor(&self) -> &Cell<Option<&'static Record>> {
        &self.record.stock.donor
    }

    /// Calls `work` with the class's sweep.
    #[inline(always)]
    pub fn with_sweep<T>(&mut self, class: Class, work: impl FnOnce(&mut Sweep) -> T) -> T {
        // SAFETY: this is the record's only `Entered` in use, and it is borrowed mutably meanwhile.
        self.record.stock.sweeps[class.index()].with_mut(
            #[inline(always)]
            |sweep| work(unsafe { &mut *sweep }),
        )
    }

    /// Starts the class's sweep on another slab.
    ///
    /// # Safety
    /// The slab is of that class, and has no purged page (rule 11).
    pub unsafe fn start_sweep(&mut self, slab: HeldSlab, class: Class) {
        slab.state().swept_at.store(self.record.stock.swept(class), Relaxed);
        let owner = self.record.addr();
        // SAFETY: the caller vouches for the pages.
        self.with_sweep(class, |sweep| unsafe { sweep.start(slab, class, owner) });
    }

    /// Lets go of a slab whose sweep has ended. Returns whether it yielded a whole slab's worth.
    ///
    /// A class of few slabs stays in cache without a hot stack. But beside aged classes it had better
    /// have one too, or the processor cannot guess which way an object of a random size will go.
    pub fn finish_sweep(&mut self, class: Class, is_big: bool) -> bool {
        let stock = &self.record.stock;
        let (aged, mut swept) = (&stock.aged, stock.swept(class));
        let others = aged.get() & !(1 << class.index());
        self.with_sweep(class, |sweep| {
            let was_empty = sweep.finish(class, is_big, is_big || others != 0, &mut swept);
            if class.is_small() {
                stock.swept[class.index()].store(swept, Relaxed);
            }
            aged.set(
                others | u64::from(is_big && class.is_small() && sweep.is_aged()) << class.index(),
            );
            was_empty
        })
    }

    /// Says whether the slots of the class's next run have never been written to.
    pub fn set_untouched(&self, class: Class, untouched: bool) {
        let (classes, index) = (&self.record.stock.untouched, class.index());
        classes.set(classes.get() & !(1 << index) | u64::from(untouched) << index);
    }

    /// The usual way to replace an empty run: sweeps on, and hands out the first slot. It gives up
    /// if it is time for a tick or for another slab.
    ///
    /// # Safety
    /// The class's run is empty.
    #[inline(always)]
    pub unsafe fn sweep_on(&mut self, class: Class) -> Option<NonNull<u8>> {
        if !self.record.pace.count(GROUP as i32) {
            return None;
        }
        // SAFETY: the new run is of this class, and the caller vouches for the old one.
        unsafe {
            if self.with_sweep(class, |sweep| sweep.is_aged()) {
                return self.gather(class);
            }
            let run = self.next_run(class)?;
            self.run(class).fill_and_pop(run, class)
        }
    }

    /// [`Entered::sweep_on`] for an aged class. Its runs are short, so several go on the hot stack at
    /// once. The processor then need not guess, at each allocation, which of the two has a slot.
    ///
    /// # Safety
    /// The class's run is empty.
    #[inline(never)]
    unsafe fn gather(&mut self, class: Class) -> Option<NonNull<u8>> {
        while self.record.hot_slots(class) < GATHERED_SLOTS
            && let Some(run) = self.next_run(class)
        {
            // SAFETY: the run is of this class, and we are the lessee, and inside.
            unsafe {
                if let Err(run) = self.record.stock.hot(class).push_short(run) {
                    return self.run(class).fill_and_pop(run, class);
                }
            }
        }
        self.pop_hot(class)
    }

    /// Reserves the next free slots of the class's slab in hand, if it has any left.
    #[inline(always)]
    pub fn next_run(&mut self, class: Class) -> Option<Run> {
        self.with_sweep(
            class,
            #[inline(always)]
            // SAFETY: a sweep gets slabs from homes of its own class (rule 6), or formatted for it.
            |sweep| unsafe { sweep.next_run(class) },
        )
    }

    /// Hands out a reserved slot, and says whether it is known to be zero.
    #[inline(always)]
    pub fn pop_reserved(&mut self, class: Class) -> Option<(NonNull<u8>, bool)> {
        if let Some(slot) = self.pop_hot(class) {
            return Some((slot, false));
        }
        // SAFETY: each run is of its class, and nobody takes slots while we are inside.
        let slot = unsafe { self.run(class).pop(class) }?;
        Some((slot, self.record.stock.untouched.get() >> class.index() & 1 != 0))
    }

    /// [`Entered::pop_reserved`] for a medium class, unless it is time for a tick.
    #[inline(always)]
    pub fn pop_medium(&mut self, class: Class) -> Option<(NonNull<u8>, bool)> {
        if self.record.pace.count(BIGGER_OBJECTS) { self.pop_reserved(class) } else { None }
    }

    /// Returns whether this is the first call in this round of upkeep.
    pub fn is_new_round(&self, round: usize) -> bool {
        self.record.stock.round.replace(round) != round
    }

    /// Frees all the reserved slots and hot blocks, and sends each slab in hand home.
    pub fn empty(&mut self, supply: &Supply) {
        for class in Class::all().take(SMALL_CLASSES) {
            self.release_run(class);
        }
        for class in Class::all() {
            // SAFETY: we are the lessee, and entering has dealt with whatever a visitor took.
            unsafe { self.record.stock.hot(class).empty(0) };
        }
        self.empty_guarded(supply);
    }

    fn release_run(&mut self, class: Class) {
        // SAFETY: each run is of its class.
        unsafe { self.run(class).take().release(class) };
    }

    /// Empties what only those inside may touch: all but the small runs and the hot stacks.
    pub(super) fn empty_guarded(&mut self, supply: &Supply) {
        for class in Class::all() {
            if !class.is_small() {
                self.release_run(class);
            }
            if let Some(slab) = self.with_sweep(class, Sweep::give_up) {
                slab.go_home();
            }
        }
        self.blocks().release(supply);
        #[cfg(feature = "profile")]
        self.sampler().forget_cuts();
    }
}
