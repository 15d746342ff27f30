//! The soft limit: when a process counts as over it, and by how much.
//!
//! Shedding load cannot cure fragmentation. So a process is *over* only if it has committed more than the
//! limit and its live data is most of the limit too. The live data is estimated from the markers.
//!
//! A server that sheds load is refused often, just when it has no time to spare. So neither the estimate
//! nor a failed attempt to make room is repeated until enough time has passed, or enough has been freed.

use super::pool::{Backoff, Pool};
use crate::config::{BACKOFF, ESTIMATE_SLABS, LIVE_PERCENT, ROUND_MS, SEGMENT_SLABS, SLAB};
use crate::sys::os;
use crate::sys::sync::Relaxed;
use crate::types::Limit;

impl Backoff {
    fn is_due(&self) -> bool {
        self.slabs.get() == 0 || os::now_ms() >= self.until.load(Relaxed)
    }

    /// Puts off the next time for work that began at the microsecond `start`. The wait has a bound, since
    /// the process may have been stopped during the work.
    fn put_off(&self, start: u64, committed: usize) {
        let wait = os::now_us().saturating_sub(start) * BACKOFF as u64 / 1000;
        self.until.store(os::now_ms() + 1 + wait.min(2 * u64::from(ROUND_MS)), Relaxed);
        self.slabs.set(1 + committed / SLAB / BACKOFF);
    }
}

impl Pool {
    /// Sets or removes the soft limit.
    pub fn set_limit(&self, bytes: Option<usize>) {
        self.supply.budget.set_limit(bytes);
        self.note_freed(usize::MAX);
    }

    /// Notes that this many slabs have seen a free.
    #[inline]
    pub fn note_freed(&self, slabs: usize) {
        self.pressure.estimate.slabs.take(slabs);
        self.pressure.relief.slabs.take(slabs);
    }

    /// Whether the limit has refused a request of late, so that freed memory should not be cached.
    #[inline]
    pub fn is_pressed(&self) -> bool {
        self.pressure.relief.slabs.get() > 0 || self.supply.budget.is_past_limit()
    }

    /// Whether the process is over the limit.
    #[inline]
    pub fn is_over(&self) -> bool {
        self.supply.budget.is_past_limit() && self.excess(false) > 0
    }

    /// The live bytes that should go, or zero if the process is not over the limit. Unless it is told to
    /// make a new estimate, it uses a recent one.
    #[inline(never)]
    pub fn excess(&self, is_fresh: bool) -> usize {
        let (budget, pressure) = (&self.supply.budget, &self.pressure);
        // Even a `try_` call commits its thread's heap, which must not be enough to get others refused.
        let (heaps, limit) = (self.heaps.bytes(), budget.limit());
        if budget.committed().saturating_sub(heaps.min(limit / 64)) <= budget.ceiling(Limit::Obey) {
            return 0;
        }
        // Whatever has been committed since the estimate counts as live, so that growth shows at once.
        let added = || budget.committed().saturating_sub(pressure.committed.get());
        if is_fresh || pressure.estimate.is_due() {
            let (start, committed) = (os::now_us(), budget.committed());
            pressure.live.set(self.estimate_live());
            pressure.committed.set(committed);
            pressure.estimate.put_off(start, committed);
        }
        // Heaps are never freed, so they count as live too. But they cannot put a process over the limit
        // while its live data is under half of that.
        let live = pressure.live.get() + added() + heaps.min(limit / 4);
        let live = live.saturating_sub(budget.excused.get());
        let share = |percent: &usize| limit / 100 * percent;
        if live > share(LIVE_PERCENT.end()) { live - share(LIVE_PERCENT.start()) } else { 0 }
    }

    fn estimate_live(&self) -> usize {
        let stride = (self.supply.indices() * SEGMENT_SLABS / ESTIMATE_SLABS) | 1;
        let slots = self.class_use(stride).into_iter().map(|class| class.live * class.size);
        slots.chain(self.block_use().map(|blocks| blocks.bytes)).sum()
    }

    /// Tries to make room for a request that the limit has refused, unless that has just failed.
    pub(super) fn relieve<T>(&self, attempt: impl FnOnce() -> Option<T>) -> Option<T> {
        let (backoff, budget) = (&self.pressure.relief, &self.supply.budget);
        if backoff.is_due() {
            let start = os::now_us();
            if let Some(result) = attempt() {
                backoff.slabs.set(0);
                return Some(result);
            }
            backoff.put_off(start, budget.committed());
        }
        budget.limit_hits.add(1);
        None
    }
}
