//! The allowance of time: when upkeep runs, on which thread, and for how long.
//!
//! Upkeep has two jobs, the survey of the heaps and the purging of what nobody owns. Each begins a round
//! every [`ROUND_MS`]. They take turns at steps, within a *slice* of [`SLICE_US`], and then all threads
//! rest for [`REST_MS`]. Time that a quiet process has not used is not made up.
//!
//! A thread earns a slice by moving the time at which the next is due. That is no lock: if the thread never
//! comes back, as in a forked child, the time passes and another goes on.

use super::pool::Pool;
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

    /// The rounds of upkeep so far.
    #[cfg(feature = "profile")]
    pub fn rounds(&self) -> usize {
        self.schedule.rounds.get()
    }

    /// Sets how long free memory stays.
    pub fn set_purge_delay(&self, delay: Duration) {
        self.account.set_delay(delay);
    }

    #[cold]
    fn slice(&'static self, due: u64, now: u64) {
        let (schedule, budget) = (&*self.schedule, &self.supply.budget);
        if schedule.due.compare_exchange(due, now + u64::from(ROUND_MS), Relaxed, Relaxed).is_err()
        {
            return;
        }
        self.account.catch_up(budget, now as u32);
        // A short delay, or a limit that has been passed, calls for more rounds.
        let round = u64::from((self.account.delay(budget) / 2).clamp(REST_MS, ROUND_MS));
        for ((began, is_running), spared) in schedule.jobs.iter().zip(&self.account.spared) {
            if !is_running.load(Relaxed) && now >= began.load(Relaxed) + round {
                began.store(now, Relaxed);
                is_running.store(true, Relaxed);
                spared.set(0);
            }
        }

        let (mut spent, mut clock) = (0, os::now_us());
        let running = |job: usize| schedule.jobs[job].1.load(Relaxed);
        for job in [0, 1].into_iter().cycle().take_while(|_| running(0) || running(1)) {
            let step = match job {
                _ if !running(job) => continue,
                0 => self.survey_step(&schedule.survey, Purpose::Upkeep(now as u32)),
                _ => self.purge_step(now as u32),
            };
            if step.is_none() {
                schedule.jobs[job].1.store(false, Relaxed);
                schedule.rounds.add(job);
            }
            let took = os::now_us().saturating_sub(clock);
            clock += took;
            spent += if step == Some(true) { took } else { took * FRUITLESS_FACTOR };
            if spent >= SLICE_US {
                break;
            }
        }

        let next =
            |job: usize| if running(job) { 0 } else { schedule.jobs[job].0.load(Relaxed) + round };
        schedule.due.store(next(0).min(next(1)).max(now + u64::from(REST_MS)), Relaxed);
    }
}
