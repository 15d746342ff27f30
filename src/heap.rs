//! A heap at work: how it finds its next slab or block, and what it does at a tick.

use crate::backend::large::{self, Large};
use crate::backend::supply::{Block, Want};
use crate::class::Class;
use crate::config::*;
use crate::pool::{Pool, scavenge};
use crate::record::sweep::Sweep;
use crate::record::{Entered, Record};
use crate::slab::run::Run;
use crate::slab::{HeldSlab, Home};
use crate::sys::{os, poison};
use crate::types::Limit;
use core::alloc::Layout;
use core::ptr::NonNull;

/// The use of a leased record. Nothing that it calls allocates, so its methods are never re-entered.
pub struct Heap {
    pool: &'static Pool,
    inside: Entered,
}

impl Heap {
    /// Enters a record. On failure the caller must end its lease, with `Registry::end_lease`.
    ///
    /// # Safety
    /// The caller has the lease on this record of `pool`, and has not entered it already.
    #[inline(always)]
    pub unsafe fn enter(pool: &'static Pool, record: &'static Record) -> Option<Heap> {
        // SAFETY: the caller has the lease, and is not inside.
        Some(Heap { pool, inside: unsafe { record.enter() }? })
    }

    /// Leases a record and enters it, if there is memory for one.
    pub fn lease(pool: &'static Pool) -> Option<Heap> {
        loop {
            let record = pool.lease_record()?;
            record.pace.start(os::now_ms() as u32);
            // SAFETY: the lease is ours, until we end it.
            unsafe {
                match Heap::enter(pool, record) {
                    None => pool.heaps.end_lease(record),
                    heap => return heap,
                }
            }
        }
    }

    /// Hands the heap's memory on, and its record to the next thread.
    ///
    /// # Safety
    /// Nothing else will use this lease.
    pub unsafe fn end_lease(self) {
        let (pool, record) = (self.pool, self.record());
        drop(self);
        // SAFETY: the lease is ours, and we have left the record.
        unsafe { pool.end_lease(record) };
    }

    /// The heap's record.
    pub fn record(&self) -> &'static Record {
        self.inside.record()
    }

    /// The use of that record.
    #[cfg(feature = "profile")]
    pub fn inside(&mut self) -> &mut Entered {
        &mut self.inside
    }

    /// Hands out a slot, and says whether it is known to be zero.
    pub fn alloc(&mut self, class: Class, limit: Limit) -> Option<(NonNull<u8>, bool)> {
        self.count(if class.is_small() { GROUP as i32 } else { BIGGER_OBJECTS });
        self.admit(limit)?;
        if let Some(slot) = self.inside.pop_reserved(class) {
            return Some(slot);
        }
        self.inside.set_untouched(class, false);
        let run = self.next_run(class, limit)?;
        self.inside.run(class).fill(run);
        self.inside.pop_reserved(class)
    }

    /// Fills `out` with slots, as far as memory goes. Returns how many.
    #[inline]
    pub fn alloc_many(&mut self, class: Class, out: &mut [*mut u8]) -> usize {
        let hot_slots = core::iter::from_fn(|| self.inside.pop_hot(class));
        let mut made =
            out.iter_mut().zip(hot_slots).map(|(out, slot)| *out = slot.as_ptr()).count();
        self.count(made as i32);
        while made < out.len() {
            let mut run = self.inside.run(class).take();
            if run.is_empty() {
                self.count(GROUP as i32);
                let Some(next) = self.next_run(class, Limit::Ignore) else { break };
                run = next;
            }
            // SAFETY: the run is this class's.
            made += unsafe { run.pop_many(class, &mut out[made..]) };
            self.inside.run(class).fill(run);
        }
        self.inside.set_untouched(class, false);
        made
    }

    #[inline(always)]
    fn next_run(&mut self, class: Class, limit: Limit) -> Option<Run> {
        loop {
            let run = self.inside.next_run(class);
            if run.is_some() {
                return run;
            }
            if !self.change_slab(class, limit) {
                return self.next_run_in_shortage(class, limit);
            }
        }
    }

    /// Replaces a slab that has been swept to its end. Returns whether there was another.
    #[inline(never)]
    fn change_slab(&mut self, class: Class, limit: Limit) -> bool {
        let (supply, home) = (&self.pool.supply, self.record().home(class));
        let is_big = is_big(home, class);
        let was_empty = self.inside.finish_sweep(class, is_big);
        home.needed_at.set(supply.budget.growth.get());

        // If slabs come back before the queued ones are needed, the queue is too long: a small
        // working set would rotate through all of it.
        if was_empty && is_big && home.has_news() {
            for _ in 0..2 {
                let Some(slab) = home.pop_until(home.turn()) else { break };
                if let Err(slab) = supply.retire(slab, false) {
                    slab.go_home();
                    break;
                }
            }
        }

        let is_starved =
            self.inside.with_sweep(class, |it| it.is_starved(class, home.slabs.get(), is_big));
        let queued = if is_starved { None } else { home.pop() };
        let Some(slab) = queued.or_else(|| self.find_slab(class, limit)) else { return false };
        self.take_in_hand(slab, class, limit).map_err(HeldSlab::go_home).is_ok()
    }

    /// Starts to sweep a slab that has its home here, unless its purged pages cannot be committed.
    fn take_in_hand(&mut self, slab: HeldSlab, class: Class, limit: Limit) -> Result<(), HeldSlab> {
        if !self.pool.supply.commit_pages(&slab, limit) {
            return Err(slab);
        }
        // SAFETY: the slab has its home here, and so is of this class (rule 6). It is all committed.
        unsafe { self.inside.start_sweep(slab, class) };
        Ok(())
    }

    /// Finds a slab outside the heap's own queue, and gives it a home here.
    fn find_slab(&mut self, class: Class, limit: Limit) -> Option<HeldSlab> {
        let (pool, want) = (self.pool, Want::slab(class, limit));
        let adopt = || {
            let mut donor = self.inside.donor().get();
            let slab = scavenge::adopt(pool, class, &mut donor);
            self.inside.donor().set(donor);
            slab
        };
        // Where there is no room to grow, the shortage has its own ways to search.
        if !pool.supply.budget.has_room(want.slabs * SLAB, limit) {
            return pool.supply.reuse(want).map(|block| self.give_home(self.format(block, class)));
        }
        let slab = (pool.supply.reuse(want).map(|block| self.format(block, class)))
            .or_else(adopt)
            .or_else(|| pool.grow(want).map(|block| self.format(block, class)))?;
        Some(self.give_home(slab))
    }

    fn give_home(&self, slab: HeldSlab) -> HeldSlab {
        // SAFETY: this is the home for the slab's own class.
        unsafe { slab.move_to(Some(self.record().home(slab.class()))) };
        slab
    }

    /// Formats a block that was taken with [`Want::slab`], to be this class's next slab.
    fn format(&self, block: Block, class: Class) -> HeldSlab {
        self.inside
            .set_untouched(class, block.is_zero() && class.groups() == 1 && !poison::CHECKED);
        // Every page of such a slab is about to be touched.
        if block.is_fresh && class.size() < PAGE && is_big(self.record().home(class), class) {
            os::populate(block.addr, SLAB);
        }
        // SAFETY: the block is ours, and of the class's size and alignment.
        unsafe { HeldSlab::format(block.addr, class) }
    }

    /// When memory is short, any free slot will do, whoever its neighbours are.
    #[cold]
    fn next_run_in_shortage(&mut self, class: Class, limit: Limit) -> Option<Run> {
        let want = Want::slab(class, limit);
        self.commandeer(class, limit).or_else(|| {
            self.retry(want.slabs * SLAB, limit, |heap| {
                heap.commandeer(class, limit).or_else(|| {
                    let slab = heap.format(heap.pool.take(want)?, class);
                    heap.first_run(heap.give_home(slab), class, limit)
                })
            })
        })
    }

    /// Takes queued slabs from any heap until one has a free slot.
    fn commandeer(&mut self, class: Class, limit: Limit) -> Option<Run> {
        self.inside.set_untouched(class, false);
        loop {
            let relief = &self.pool.relief;
            let others = || match limit == Limit::Obey && relief.is_dry(class) {
                true => None,
                false => scavenge::commandeer(&self.pool.heaps, class),
            };
            let Some(slab) = self.record().home(class).pop().or_else(others) else {
                relief.note_dry(class);
                return None;
            };
            if let Some(run) = self.first_run(self.give_home(slab), class, limit) {
                return Some(run);
            }
        }
    }

    /// Reserves slots in a slab, if it has any to give. If not, it is parked.
    fn first_run(&mut self, slab: HeldSlab, class: Class, limit: Limit) -> Option<Run> {
        if let Some(old) = self.inside.with_sweep(class, Sweep::give_up) {
            old.go_home();
        }
        match self.take_in_hand(slab, class, limit) {
            Ok(()) => self.inside.next_run(class).or_else(|| {
                self.inside.finish_sweep(class, false);
                None
            }),
            Err(slab) => {
                let slab = slab.open(self.record().addr(), false);
                let run = slab.held().take_committed();
                match run {
                    Some(_) => slab.shut().go_home(),
                    None => slab.close(false),
                }
                run
            }
        }
    }

    /// Takes adjacent slabs for the caller to own.
    pub fn alloc_block(&mut self, want: Want) -> Option<Block> {
        self.count(TICK_OBJECTS / 8);
        let supply = &self.pool.supply;
        let reuse_hot = || self.inside.blocks().release(supply).then(|| supply.reuse(want))?;
        let grow = || {
            supply.budget.has_room(want.slabs * SLAB, want.limit).then(|| self.pool.grow(want))?
        };
        (supply.reuse(want).or_else(reuse_hot).or_else(grow))
            .or_else(|| self.retry(want.slabs * SLAB, want.limit, |heap| heap.pool.take(want)))
    }

    /// Makes a large block, and returns its address.
    pub fn alloc_large(&mut self, layout: Layout, zeroed: bool, limit: Limit) -> Option<usize> {
        self.count(BIGGER_OBJECTS);
        self.admit(limit)?;
        let supply = &self.pool.supply;
        if let Some(block) = self.inside.blocks().take(layout) {
            if zeroed {
                poison::allow(block.addr(), layout.size());
                let start = core::ptr::with_exposed_provenance_mut::<u8>(block.addr());
                // SAFETY: the block is ours, and has room for this layout.
                unsafe { start.write_bytes(0, layout.size()) };
            }
            return Some(block.addr());
        }
        let offset = large::offset(self.inside.blocks().next_serial(), layout, &supply.budget);
        let want = large::want(offset, layout, limit);
        let block = self.alloc_block(want)?;
        // Blocks that are walked side by side are mostly of one size. Among mixed sizes, skipping would
        // only make more pages resident.
        let is_in_series = self.inside.blocks().is_in_series(layout.size());
        let offset =
            offset + if is_in_series { large::skipped(block.addr, offset, layout) } else { 0 };
        // SAFETY: the block is ours, and the layout ends in its last slab at this offset.
        unsafe {
            if zeroed {
                block.zero(block.addr + offset..block.addr + offset + layout.size());
            }
            Some(Large::new(supply, &block, want, offset).addr())
        }
    }

    /// Makes a huge block, and returns its address.
    pub fn alloc_huge(&mut self, layout: Layout, zeroed: bool, limit: Limit) -> Option<usize> {
        let pool = self.pool;
        let map = |_: &mut Heap| pool.alloc_huge(layout, zeroed, limit);
        let addr = match map(self) {
            None if pool.is_hopeless(layout, limit) => None,
            None => self.retry(layout.size(), limit, map),
            addr => addr,
        }?;
        self.count(TICK_OBJECTS / 8);
        Some(addr)
    }

    /// After a request for `bytes` has failed, frees more and more, and tries again each time.
    #[cold]
    fn retry<T>(
        &mut self,
        bytes: usize,
        limit: Limit,
        mut attempt: impl FnMut(&mut Heap) -> Option<T>,
    ) -> Option<T> {
        let (pool, budget) = (self.pool, &self.pool.supply.budget);
        if !budget.has_room(bytes.saturating_add(SLAB), limit) {
            return self.relieve(attempt);
        }
        self.empty();
        for free_more in [Pool::collect, Pool::purge, Pool::reclaim, Pool::purge] {
            free_more(pool);
            if let Some(result) = attempt(self) {
                return Some(result);
            }
        }
        budget.exhaustions.add(1);
        pool.supply.vacate();
        attempt(self)
    }

    /// Like [`Heap::retry`], where it is the soft limit that is in the way.
    #[cold]
    fn relieve<T>(&mut self, mut attempt: impl FnMut(&mut Heap) -> Option<T>) -> Option<T> {
        self.pool.relieve(|number| {
            if number == 0 {
                self.empty();
            }
            attempt(self)
        })
    }

    /// Refuses a request that obeys the limit, if the process is over it and cannot be brought back.
    #[inline(always)]
    fn admit(&mut self, limit: Limit) -> Option<()> {
        let budget = &self.pool.supply.budget;
        let is_within = || (limit == Limit::Ignore || !budget.is_over()).then_some(());
        is_within().or_else(|| self.relieve(|_| is_within()))
    }

    /// Counts `objects` towards the next tick, and ticks if it is time.
    #[inline(always)]
    fn count(&mut self, objects: i32) {
        if !self.record().pace.count(objects) {
            self.tick();
        }
    }

    #[inline(never)]
    fn tick(&mut self) {
        let (pool, record, now) = (self.pool, self.record(), os::now_ms());
        let is_big = pool.supply.budget.committed() >= BIG_PROCESS;
        let is_quiet =
            record.pace.tick(now as u32, if is_big { BIG_TICK_OBJECTS } else { TICK_OBJECTS });
        if pool.tick(now) | is_quiet {
            record.close_gate();
        }
        // Once a round, and as the process grows, let go of everything. Then classes that are no longer
        // in use hold nothing.
        let growth = pool.supply.budget.growth.get() / (IDLE_GROWTH / 2);
        if self.inside.is_new_round(pool.upkeep.rounds.get().wrapping_add(growth)) {
            self.empty();
        }
    }

    /// Frees the reserved slots and hot blocks, and sends the slabs in hand home.
    pub fn empty(&mut self) {
        self.inside.empty(&self.pool.supply);
    }
}

fn is_big(home: &Home, class: Class) -> bool {
    home.slabs.get() * class.slabs() >= BIG_CLASS_SLABS
}
