//! Clock-driven work, done in short steps by whichever threads tick.
//!
//! There are two jobs, each done once a round: scavenging the heaps, and purging the supply. A thread
//! earns the right to take steps by moving the job's deadline. That is no lock: if it never comes back,
//! as in a forked child, the deadline passes and another goes on.
//!
//! Each step puts the next one off in proportion to the time that it took. So a busy process does the
//! work in many small pieces, and a quiet one makes up for lost time in a few calls.

use super::Pool;
use super::scavenge::{self, Pass, Step, Urgency};
use crate::backend::bitmap::Kind;
use crate::config::*;
use crate::sys::os;
use crate::sys::sync::{Gauge, Relaxed, hint::AtomicU64};
use crate::types::Limit;

/// One job's schedule, in microseconds.
#[derive(Default)]
struct Job {
    /// When the next step is due.
    due: AtomicU64,
    /// When the round began, or zero between rounds.
    began: AtomicU64,
}

const ROUND_US: u64 = ROUND_MS as u64 * 1000;

impl Job {
    #[inline]
    fn is_due(&self, now: u64) -> bool {
        now > self.due.load(Relaxed)
    }

    /// Takes the steps that are due at `now`, until the precise clock says `deadline`.
    fn run(&self, now: u64, deadline: u64, step: impl Fn() -> Step) {
        let due = self.due.load(Relaxed);
        if now <= due || self.due.compare_exchange(due, now + ROUND_US, Relaxed, Relaxed).is_err() {
            return;
        }
        if self.began.load(Relaxed) == 0 {
            self.began.store(now, Relaxed);
        }
        let mut due = due.max(now.saturating_sub(CATCH_UP_MS * 1000));
        let mut start = os::now_us();
        loop {
            let Step { is_last, is_useful } = step();
            let end = os::now_us();
            // A thread that was preempted must not put everything off.
            let spent = end.saturating_sub(start).min(SLICE_US);
            due += spent * if is_useful { USEFUL_SHARE } else { IDLE_SHARE };
            if is_last {
                due = due.max(self.began.swap(0, Relaxed) + ROUND_US);
            }
            if is_last || due >= now || end >= deadline {
                return self.due.store(due, Relaxed);
            }
            start = end;
        }
    }
}

/// The progress of the jobs. All of it is hints.
#[derive(Default)]
pub struct Upkeep {
    scavenging: Job,
    purging: Job,
    /// Rounds of purging that have ended.
    pub rounds: Gauge,
    pass: Pass,
    /// When scavenging last found any memory.
    found_at: Gauge,
    /// The next slab to lap.
    lap: Gauge,
    /// The next chunk to purge.
    chunk: Gauge,
    /// The period of retention that was last begun.
    period: Gauge,
}

impl Pool {
    /// Does a bounded amount of work, if any is due at `now_ms`. Returns whether more is.
    #[inline]
    pub fn tick(&self, now_ms: u64) -> bool {
        self.is_due(now_ms) && self.keep_up(now_ms)
    }

    #[inline]
    fn is_due(&self, now_ms: u64) -> bool {
        self.upkeep.scavenging.is_due(now_ms * 1000) || self.upkeep.purging.is_due(now_ms * 1000)
    }

    #[cold]
    fn keep_up(&self, now_ms: u64) -> bool {
        let (now, deadline) = (now_ms * 1000, os::now_us() + SLICE_US);
        self.upkeep.scavenging.run(now, deadline, || self.scavenge_step(now_ms as u32));
        self.upkeep.purging.run(now, deadline, || self.purge_step(now_ms as u32));
        self.is_due(now_ms)
    }

    /// Whether upkeep will have more to do soon, even if the program does nothing.
    pub fn is_unsettled(&self, now_ms: u64) -> bool {
        let Upkeep { scavenging, purging, found_at, .. } = &*self.upkeep;
        let wait =
            if self.supply.page_retention.allowance() > 0 { LONGEST_DECAY_MS } else { DECAY_MS };
        [scavenging, purging].iter().any(|job| job.began.load(Relaxed) != 0)
            || (now_ms as u32).wrapping_sub(found_at.get() as u32) < wait + 2 * ROUND_MS
            || self.purgeable() > 0
    }

    fn scavenge_step(&self, now: u32) -> Step {
        let Upkeep { pass, lap, .. } = &*self.upkeep;
        let step = pass.step(self, Urgency::Upkeep(now), SCAVENGE_SLABS / 2);
        if step.is_useful {
            self.upkeep.found_at.set(now as usize);
        }
        if step.is_last {
            let slabs = self.supply.places() * SEGMENT_SLABS;
            let start = if lap.get() < slabs { lap.get() } else { 0 };
            lap.set(start + SCAVENGE_SLABS);
            scavenge::lap(&self.supply, start..slabs.min(start + SCAVENGE_SLABS));
            self.supply.page_retention.start_round();
        }
        step
    }

    /// Purges the next chunk that has anything due, or looks at a segment's worth.
    fn purge_step(&self, now: u32) -> Step {
        let (supply, next) = (&self.supply, &self.upkeep.chunk);
        let over_limit = !supply.budget.has_room(0, Limit::Obey);
        let (index, first) = (next.get() / SEGMENT_CHUNKS, next.get() % SEGMENT_CHUNKS);
        if index >= supply.places() {
            next.set(0);
            return self.end_round(now, over_limit);
        }
        next.set((index + 1) * SEGMENT_CHUNKS);
        let Some(segment) = supply.segment(index) else { return Step::default() };
        if first == 0 {
            supply.list_holes(segment);
            segment.consider_huge_pages(now);
        }
        for chunk in first..SEGMENT_CHUNKS {
            let released = match over_limit {
                true => supply.purge(segment, chunk, segment.chunks[chunk].get(Kind::Dirty)),
                false => supply.decay(segment, chunk, now),
            };
            if released > 0 {
                next.set(index * SEGMENT_CHUNKS + chunk + 1);
                return Step { is_last: false, is_useful: true };
            }
        }
        Step::default()
    }

    fn end_round(&self, now: u32, over_limit: bool) -> Step {
        let budget = &self.supply.budget;
        let released =
            if over_limit { self.huge.purge(budget) } else { self.huge.decay(now, budget) };
        self.supply.slab_retention.start_round();
        let period = (now / LONGEST_DECAY_MS) as usize;
        for _ in 0..period.wrapping_sub(self.upkeep.period.get()).min(usize::BITS as usize) {
            self.retentions().iter().for_each(|retention| retention.start_period());
        }
        self.upkeep.period.set(period);
        budget.large_peak.set(budget.large_slabs.get());
        self.heaps.exits.set(0);
        self.upkeep.rounds.add(1);
        Step { is_last: true, is_useful: released > 0 }
    }
}
