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
use crate::types::HugePages;

/// One job's schedule, in microseconds.
#[derive(Default)]
struct Job {
    /// When the next step is due.
    due: AtomicU64,
    /// When the last round began.
    began: AtomicU64,
    /// Whether that has steps left.
    is_unfinished: Gauge,
}

impl Job {
    /// When the next step is due.
    #[inline]
    fn due(&self, is_urgent: bool) -> u64 {
        let round_ms = if is_urgent { URGENT_ROUND_MS } else { ROUND_MS };
        let rest = if self.is_unfinished.get() == 0 { u64::from(round_ms) * 1000 } else { 0 };
        self.due.load(Relaxed).max(self.began.load(Relaxed) + rest)
    }

    /// Takes the steps that are due at `now`, until the precise clock says `deadline`.
    fn run(&self, now: u64, deadline: u64, is_urgent: bool, step: impl Fn() -> Step) {
        let (stored, due) = (self.due.load(Relaxed), self.due(is_urgent));
        let later = now + u64::from(ROUND_MS) * 1000;
        if now <= due || self.due.compare_exchange(stored, later, Relaxed, Relaxed).is_err() {
            return;
        }
        if self.is_unfinished.take(1) == 0 {
            self.began.store(now - 1, Relaxed);
        }
        let mut due = due.max(now.saturating_sub(CATCH_UP_MS * 1000));
        let mut start = os::now_us();
        loop {
            self.is_unfinished.set(1);
            let Step { is_last, is_useful } = step();
            let end = os::now_us();
            // A thread that was preempted must not put everything off.
            let spent = end.saturating_sub(start).min(SLICE_US);
            due += match is_useful {
                true if is_urgent => 0,
                true => spent * USEFUL_SHARE,
                false => spent * IDLE_SHARE,
            };
            if is_last || due >= now || end >= deadline {
                self.is_unfinished.set(usize::from(!is_last));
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
        let is_urgent = self.supply.budget.is_over();
        now_ms * 1000
            > self.upkeep.scavenging.due(is_urgent).min(self.upkeep.purging.due(is_urgent))
    }

    #[cold]
    fn keep_up(&self, now_ms: u64) -> bool {
        let (now, deadline) = (now_ms * 1000, os::now_us() + SLICE_US);
        let is_urgent = self.supply.budget.is_over();
        self.upkeep.scavenging.run(now, deadline, is_urgent, || self.scavenge_step(now_ms as u32));
        self.upkeep.purging.run(now, deadline, is_urgent, || self.purge_step(now_ms as u32));
        self.is_due(now_ms)
    }

    /// Whether upkeep will have more to do soon, even if the program does nothing.
    pub fn is_unsettled(&self, now_ms: u64) -> bool {
        let Upkeep { scavenging, purging, found_at, .. } = &*self.upkeep;
        let wait = self.supply.page_retention.longest_ms();
        [scavenging, purging].iter().any(|job| job.is_unfinished.get() != 0)
            || (now_ms as u32).wrapping_sub(found_at.get() as u32) < wait + 2 * ROUND_MS
            || self.purgeable() > 0
    }

    fn scavenge_step(&self, now: u32) -> Step {
        let Upkeep { pass, lap, .. } = &*self.upkeep;
        let urgency =
            if self.supply.budget.is_over() { Urgency::Limit } else { Urgency::Upkeep(now) };
        let step = pass.step(self, urgency, SCAVENGE_SLABS / 2);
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
        let over_limit = supply.budget.is_over();
        let (index, first) = (next.get() / SEGMENT_CHUNKS, next.get() % SEGMENT_CHUNKS);
        if index >= supply.places() {
            next.set(0);
            return self.end_round(now, over_limit);
        }
        next.set((index + 1) * SEGMENT_CHUNKS);
        let Some(segment) = supply.segment(index) else { return Step::default() };
        if first == 0 {
            supply.list_holes(segment);
            if supply.budget.huge_pages() != HugePages::Never {
                segment.consider_huge_pages(now);
            }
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
        let period = (now / PERIOD_MS) as usize;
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
