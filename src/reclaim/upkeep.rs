//! The allowance of time: when upkeep runs, on which thread, and for how long.
//!
//! Upkeep has two jobs, the survey of the heaps and the purging of what nobody owns. Each begins a round
//! up to four times in a purge delay. They take turns at steps, within a *slice* of [`SLICE_US`], and then
//! all threads rest for [`REST_MS`]. Time that a quiet process has not used is not made up.
//!
//! A thread earns a slice by moving the time at which the next is due. That is no lock: if the thread never
//! comes back, as in a forked child, the time passes and another goes on.

use super::account::Job;
use super::pool::{Pool, Round};
use super::survey::Purpose;
use crate::config::{FRUITLESS_FACTOR, LONGEST_SLEEP_MS, REST_MS, ROUND_MS, SLICE_US};
use crate::sys::os;
use crate::sys::sync::Relaxed;
use core::time::Duration;

impl Pool {
    /// Does a slice of upkeep, if one is due at `now` and no background thread will see to it.
    #[inline]
    pub fn tick(&'static self, now: u64) {
        let due = self.schedule.due.load(Relaxed);
        if now >= due.max(self.schedule.attended_until.load(Relaxed)) {
            self.slice(due, now);
        }
    }

    /// Does a slice of upkeep for a background thread, if one is due, and lets other threads off for a
    /// while. Returns how long that thread may sleep, which is `period` at most.
    pub fn attend(&'static self, period: Duration) -> Duration {
        let (now, longest) = (os::now_ms(), u64::from(LONGEST_SLEEP_MS));
        self.schedule.attended_until.store(now + 2 * longest, Relaxed);
        let due = self.schedule.due.load(Relaxed);
        if now >= due {
            self.slice(due, now);
        }
        let is_listed = self.listed().next().is_some();
        let is_idle = !is_listed && self.supply.dirty_bytes.get() + self.huge.kept_bytes() == 0;
        let next = self.schedule.due.load(Relaxed).saturating_sub(now).clamp(1, longest);
        period.min(Duration::from_millis(if is_idle { longest } else { next }))
    }

    /// Has all threads do upkeep again, as a background thread stops.
    pub fn stop_attending(&self) {
        self.schedule.attended_until.store(0, Relaxed);
    }

    /// Whether a background thread does the upkeep.
    pub fn is_attended(&self, now: u64) -> bool {
        now < self.schedule.attended_until.load(Relaxed)
    }

    /// A number that changes with each round of upkeep.
    #[cfg(feature = "profile")]
    pub fn rounds(&self) -> usize {
        self.schedule.rounds[Job::Purge as usize].began.load(Relaxed) as usize
    }

    /// Sets how long free memory stays.
    pub fn set_purge_delay(&self, delay: Duration) {
        self.account.set_delay(delay);
        self.schedule.due.store(0, Relaxed);
    }

    #[cold]
    fn slice(&'static self, due: u64, now: u64) {
        let (schedule, budget) = (&*self.schedule, &self.supply.budget);
        if schedule.due.compare_exchange(due, now + u64::from(ROUND_MS), Relaxed, Relaxed).is_err()
        {
            return;
        }
        self.account.catch_up(budget, now as u32);
        let period = |job| u64::from(self.period(job));
        let jobs = [Job::Survey, Job::Purge].map(|job| (job, &schedule.rounds[job as usize]));
        let is_running = |round: &Round| round.is_running.load(Relaxed);
        for (job, round) in jobs {
            if !is_running(round) && now >= round.began.load(Relaxed) + period(job) {
                round.began.store(now, Relaxed);
                round.is_running.store(true, Relaxed);
                self.account.spared(job).set(0);
            }
        }

        // A process that is growing has most to gain from a search, and is paying for page faults anyway.
        let is_growing = schedule.peak.get() < budget.peak.get();
        let factor = if is_growing { 1 } else { FRUITLESS_FACTOR };
        schedule.peak.set(budget.peak.get());
        let (mut spent, mut clock) = (0, os::now_us());
        let turns = jobs.into_iter().cycle().take_while(|_| schedule.rounds.iter().any(is_running));
        for (job, round) in turns.filter(|(_, round)| is_running(round)) {
            let step = match job {
                Job::Survey => self.survey_step(&schedule.survey, Purpose::Upkeep(now as u32)),
                Job::Purge => self.purge_step(now as u32),
            };
            if step.is_none() {
                round.is_running.store(false, Relaxed);
            }
            let took = os::now_us().saturating_sub(clock);
            clock += took;
            spent += if step == Some(true) { took } else { took * factor };
            if spent >= SLICE_US {
                break;
            }
        }

        let [survey, purge] = jobs.map(|(job, round)| match is_running(round) {
            true => 0,
            false => round.began.load(Relaxed) + period(job),
        });
        schedule.due.store(survey.min(purge).max(now + u64::from(REST_MS)), Relaxed);
    }

    /// The milliseconds from the start of a job's round to the start of its next. If the last purge spared all
    /// that is free now, nothing has changed, and the next can wait.
    fn period(&self, job: Job) -> u32 {
        let delay = self.account.delay(&self.supply.budget);
        let free = self.supply.dirty_bytes.get() + self.huge.kept_bytes();
        match job {
            Job::Purge if free > 0 && self.account.spared(job).get() == free => {
                (4 * delay).clamp(REST_MS, 2 * LONGEST_SLEEP_MS)
            }
            _ => (delay / 4).clamp(REST_MS, LONGEST_SLEEP_MS),
        }
    }
}
