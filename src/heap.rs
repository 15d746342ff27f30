//! A heap: one thread's runs and sweeps, and the way it finds its next slab.

use crate::backend::supply::{Block, Want};
use crate::class::{CLASSES, Class, SMALL_CLASSES};
use crate::config::{BIG_CLASS_SLABS, GROUP, SLAB, TICK_OBJECTS};
use crate::pool::Pool;
use crate::pool::scavenge;
use crate::record::hot::Recent;
use crate::record::registry::Record;
use crate::record::sweep::Sweep;
use crate::slab::run::{Run, RunCell, Runs};
use crate::slab::{HeldSlab, Home};
use crate::sys::sync::{self, Cell, UnsafeCell};
use crate::sys::{os, poison};
use crate::types::Limit;
use core::ptr::NonNull;

/// A heap's record.
pub type HeapRecord = Record<Private>;

/// The part of a record that belongs to its lessee. What every thread uses comes first, so that a
/// light one touches a single page.
#[repr(C)]
#[cfg_attr(loom, derive(Default))]
pub struct Private {
    runs: Runs<CLASSES>,
    /// Objects to go before the next look at the clock.
    countdown: Cell<isize>,
    /// A bit for each medium class whose run has never been written to.
    untouched: Cell<u64>,
    slow: UnsafeCell<Slow>,
    recent: [Recent; CLASSES - SMALL_CLASSES],
}

#[cfg(not(loom))]
const _: () = assert!(size_of::<Record<()>>() + core::mem::offset_of!(Private, recent) <= os::PAGE);

/// What only the slow paths use.
#[cfg_attr(loom, derive(Default))]
struct Slow {
    sweeps: [Sweep; CLASSES],
    /// The heap that a slab was last adopted from.
    donor: Option<&'static HeapRecord>,
    /// Rounds of upkeep that this heap has noticed.
    rounds: usize,
}

// SAFETY: the private part is integers and optional pointers.
#[cfg(not(loom))]
unsafe impl sync::Zeroed for Private {}

/// A slot, and whether it is known to be zero.
pub type Slot = (NonNull<u8>, bool);

/// What a medium allocation counts as, in small objects, towards the next look at the clock.
const MEDIUM_COST: isize = 4;

impl Private {
    /// The class's run.
    #[inline(always)]
    pub fn run(&self, class: Class) -> RunCell<'_> {
        self.runs.at(class.index())
    }

    /// The just-freed buffers of a medium class.
    #[inline(always)]
    pub fn recent(&self, class: Class) -> Option<&Recent> {
        self.recent.get(class.index().wrapping_sub(SMALL_CLASSES))
    }

    /// Hands out a reserved medium slot, unless it is time to look at the clock. It writes nothing
    /// if there is none.
    #[inline(always)]
    pub fn pop_medium(&self, class: Class) -> Option<Slot> {
        let (recent, countdown) = (self.recent(class)?, self.countdown.get());
        (countdown > 0).then_some(())?;
        let slot = recent.pop().map(|slot| (slot, false)).or_else(|| {
            let slot = self.run(class).pop(class)?;
            recent.open(class);
            Some((slot, self.untouched.get() >> class.index() & 1 != 0))
        })?;
        self.countdown.set(countdown - MEDIUM_COST);
        Some(slot)
    }

    /// Slots of the class that are reserved here. Any thread may ask.
    pub fn reserved(&self, class: Class) -> usize {
        self.run(class).count() + self.recent(class).map_or(0, Recent::count)
    }
}

/// The use of a leased record. Nothing that it calls allocates, so its methods are never re-entered.
pub struct Heap {
    pool: &'static Pool,
    record: &'static HeapRecord,
}

impl Heap {
    /// # Safety
    /// The caller has the lease on this record of `pool`, and uses no other `Heap` for it meanwhile.
    #[inline(always)]
    pub unsafe fn new(pool: &'static Pool, record: &'static HeapRecord) -> Heap {
        Heap { pool, record }
    }

    /// The heap's record.
    pub fn record(&self) -> &'static HeapRecord {
        self.record
    }

    #[inline(always)]
    fn private(&self) -> &'static Private {
        // SAFETY: we have the lease, and the result stays within one method.
        unsafe { self.record.private() }
    }

    #[inline(always)]
    fn slow(&mut self) -> &mut Slow {
        // SAFETY: only a `Heap` reaches this part, and this is the record's only one.
        unsafe { &mut *sync::contents(&self.private().slow) }
    }

    #[inline(always)]
    fn sweep(&mut self, class: Class) -> &mut Sweep {
        &mut self.slow().sweeps[class.index()]
    }

    /// The usual way to replace an empty run: sweeps on, and hands out the first slot. It calls
    /// nothing, and leaves a look at the clock or a change of slab to [`Heap::alloc_small`].
    #[inline(always)]
    pub fn sweep_on(&mut self, class: Class) -> Option<NonNull<u8>> {
        let private = self.private();
        let countdown =
            Some(private.countdown.get() - GROUP as isize).filter(|&countdown| countdown > 0)?;
        // SAFETY: as in `refill`.
        let run = unsafe { self.sweep(class).sweep(class) }?;
        private.countdown.set(countdown);
        private.run(class).fill_and_pop(run, class)
    }

    /// Hands out a slot of a small class.
    pub fn alloc_small(&mut self, class: Class, limit: Limit) -> Option<NonNull<u8>> {
        let run = self.take_run(class, limit)?;
        self.private().run(class).fill_and_pop(run, class)
    }

    /// Hands out a slot of a medium class.
    pub fn alloc_medium(&mut self, class: Class, limit: Limit) -> Option<Slot> {
        let private = self.private();
        self.count(0);
        if private.reserved(class) == 0 {
            private.untouched.set(private.untouched.get() & !(1 << class.index()));
            private.run(class).fill(self.refill(class, limit)?);
        }
        private.pop_medium(class)
    }

    /// Fills `out` with slots, as far as memory goes. Returns how many.
    #[inline]
    pub fn alloc_many(&mut self, class: Class, out: &mut [*mut u8]) -> usize {
        let private = self.private();
        let mut made = 0;
        while made < out.len()
            && let Some(mut run) = self.take_run(class, Limit::Ignore)
        {
            made += run.pop_many(class, &mut out[made..]);
            private.run(class).fill(run);
        }
        private.untouched.set(private.untouched.get() & !(1 << class.index()));
        made
    }

    /// Takes the class's run, or a new one if that is empty.
    #[inline(always)]
    fn take_run(&mut self, class: Class, limit: Limit) -> Option<Run> {
        let run = self.private().run(class).take();
        if !run.is_empty() {
            return Some(run);
        }
        self.count(GROUP);
        self.refill(class, limit)
    }

    fn refill(&mut self, class: Class, limit: Limit) -> Option<Run> {
        loop {
            // SAFETY: a bin gets slabs from homes of its own class (rule 6), or formatted for it.
            if let Some(run) = unsafe { self.sweep(class).sweep(class) } {
                return Some(run);
            }
            self.change_slab(class, limit)?;
        }
    }

    /// Replaces a slab that has been swept to its end.
    #[inline(never)]
    fn change_slab(&mut self, class: Class, limit: Limit) -> Option<()> {
        let (pool, home) = (self.pool, self.record.home(class));
        let was_empty = self.sweep(class).finish(class);
        home.needed_at.set(pool.supply.budget.growth.get());

        // If slabs come back before the queued ones are needed, the queue is too long: a small
        // working set would rotate through all of it.
        if was_empty && is_big(home, class) && home.has_news() {
            let _ =
                (0..2).all(|_| home.pop_gathered().is_some_and(|slab| pool.supply.retire(slab)));
        }

        let starved = self.sweep(class).is_starved(class, home.slabs.get());
        let queued = if starved { None } else { home.pop() };
        let slab = queued.or_else(|| self.find_slab(class, limit))?;
        self.sweep(class).start(slab);
        Some(())
    }

    /// Finds a slab outside the heap's own queue, and gives it a home here.
    fn find_slab(&mut self, class: Class, limit: Limit) -> Option<HeldSlab> {
        let (pool, home) = (self.pool, self.record.home(class));
        let want = Want { eager: is_big(home, class), ..Want::slab(class, limit) };
        let slab = (pool.supply.reuse(want).map(|block| self.format(block, class)))
            .or_else(|| scavenge::adopt(&pool.heaps, &pool.supply, class, &mut self.slow().donor))
            .or_else(|| pool.grow(want).map(|block| self.format(block, class)))
            .or_else(|| self.find_slab_in_shortage(class, want))?;
        slab.move_to(Some(home));
        Some(slab)
    }

    /// When memory is short, any free slot will do, whoever its neighbours are.
    #[cold]
    fn find_slab_in_shortage(&mut self, class: Class, want: Want) -> Option<HeldSlab> {
        let (pool, home) = (self.pool, self.record.home(class));
        self.sweep(class).give_up();
        let queued = || home.pop().or_else(|| scavenge::commandeer(&pool.heaps, class));
        queued().or_else(|| {
            self.retry(want.slabs * SLAB, want.limit, |heap| {
                queued().or_else(|| pool.take(want).map(|block| heap.format(block, class)))
            })
        })
    }

    /// Formats a block that was taken with [`Want::slab`], to be this class's next slab.
    fn format(&self, block: Block, class: Class) -> HeldSlab {
        let untouched = &self.private().untouched;
        let zero = block.is_zero() && class.groups() == 1 && !poison::CHECKED;
        untouched.set(untouched.get() | u64::from(zero) << class.index());
        // SAFETY: the block is ours, and of the class's size and alignment.
        unsafe { HeldSlab::format(block.addr, class) }
    }

    /// Takes adjacent slabs for the caller to own.
    pub fn alloc_block(&mut self, want: Want) -> Option<Block> {
        self.count(TICK_OBJECTS / 8);
        let take = |heap: &mut Heap| heap.pool.take(want);
        take(self).or_else(|| self.retry(want.slabs * SLAB, want.limit, take))
    }

    /// After a request for `bytes` has failed, frees what can be freed and tries again.
    #[cold]
    pub fn retry<T>(
        &mut self,
        bytes: usize,
        limit: Limit,
        mut attempt: impl FnMut(&mut Heap) -> Option<T>,
    ) -> Option<T> {
        let (pool, budget) = (self.pool, &self.pool.supply.budget);
        let limited = || !budget.has_room(bytes.saturating_add(SLAB), limit);
        self.flush();
        // A server that sheds load comes here often, so the soft limit does without the lap.
        if limited() {
            pool.collect()
        } else {
            pool.reclaim()
        }
        let result = attempt(self).or_else(|| {
            pool.purge();
            attempt(self)
        });
        if result.is_none() && limited() {
            budget.limit_hits.add(1);
            return None;
        }
        result.or_else(|| {
            pool.supply.vacate();
            attempt(self)
        })
    }

    /// Counts `objects` towards the next look at the clock, and looks if it is time.
    #[inline(always)]
    pub fn count(&mut self, objects: usize) {
        let countdown = &self.private().countdown;
        countdown.set(countdown.get() - objects as isize);
        if countdown.get() <= 0 {
            self.tick();
        }
    }

    #[cold]
    #[inline(never)]
    fn tick(&mut self) {
        let upkeep = &self.pool.upkeep;
        let more = !cfg!(loom) && upkeep.tick(self.pool, os::now_ms());
        self.private().countdown.set(if more { 1 } else { TICK_OBJECTS as isize });
        // Once a round, let go of everything, so that classes no longer in use hold nothing.
        let rounds = upkeep.rounds.get();
        if core::mem::replace(&mut self.slow().rounds, rounds) != rounds {
            self.flush();
        }
    }

    /// Frees the class's reserved slots, and sends its slab in hand home.
    pub fn let_go(&mut self, class: Class) {
        let private = self.private();
        // SAFETY: each class's run and stack hold slots of that class.
        unsafe {
            private.run(class).take().release(class);
            if let Some(recent) = private.recent(class) {
                recent.shut(class);
            }
        }
        self.sweep(class).give_up();
    }

    /// Lets go of every class.
    pub fn flush(&mut self) {
        Class::all().for_each(|class| self.let_go(class));
    }

    /// Hands the heap's memory on, and its record to the next thread.
    pub fn end_lease(mut self) {
        self.flush();
        // SAFETY: we have the lease, and `self` is consumed.
        unsafe { self.pool.heaps.end_lease(self.record) };
    }
}

fn is_big(home: &Home, class: Class) -> bool {
    home.slabs.get() * class.slabs() >= BIG_CLASS_SLABS
}
