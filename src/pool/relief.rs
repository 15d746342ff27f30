//! Reclaiming for the soft limit, and knowing when that is pointless.
//!
//! A server that sheds load is refused often, just when it has no time to spare. So once reclaiming has
//! failed to make room, it is not tried again until enough has been freed, or enough time has passed,
//! to pay for it. All of this is hints.

use super::Pool;
use super::scavenge::{Pass, Urgency};
use crate::class::Class;
use crate::config::{RELIEF_SHARE, SLAB};
use crate::sys::os;
use crate::sys::sync::{Gauge, Relaxed, hint::AtomicU64};

/// What is known since reclaiming last failed.
#[derive(Default)]
pub struct Relief {
    /// The millisecond from which it is worth another try, or zero if it has not failed.
    due: AtomicU64,
    /// The slabs that have to see frees for it to be worth one sooner.
    slabs_wanted: Gauge,
    /// A bit for each class of which no heap has had a slab queued.
    dry: AtomicU64,
}

impl Relief {
    /// Whether reclaiming has failed, and is being put off.
    #[inline]
    pub fn is_put_off(&self) -> bool {
        self.due.load(Relaxed) != 0
    }

    /// Notes frees in this many slabs, of a class or of none.
    #[inline]
    pub fn note_freed(&self, class: Option<Class>, slabs: usize) {
        if !self.is_put_off() {
            return;
        }
        if let Some(class) = class.filter(|&class| self.is_dry(class)) {
            self.dry.fetch_and(!(1 << class.index()), Relaxed);
        }
        if self.slabs_wanted.take(slabs) < slabs {
            self.forget();
        }
    }

    /// Has the next refusal try everything.
    pub fn forget(&self) {
        self.due.store(0, Relaxed);
        self.dry.store(0, Relaxed);
    }

    /// Whether it is pointless to look in other heaps for a slab of this class.
    pub fn is_dry(&self, class: Class) -> bool {
        self.dry.load(Relaxed) >> class.index() & 1 == 1
    }

    /// Notes that such a look has found none. That is remembered only while reclaiming is put off.
    pub fn note_dry(&self, class: Class) {
        if self.is_put_off() {
            self.dry.fetch_or(1 << class.index(), Relaxed);
        }
    }

    /// Whether the caller should reclaim. After a failure, only one is told so at a time.
    fn is_worth_a_try(&self) -> bool {
        let due = self.due.load(Relaxed);
        if due == 0 {
            return true;
        }
        let now = os::now_ms();
        now >= due && self.due.compare_exchange(due, now + 1000, Relaxed, Relaxed).is_ok()
    }
}

impl Pool {
    /// After the soft limit has refused a request, calls `attempt` with more and more freed, unless that
    /// has failed just now. `attempt` is told which try it is, from zero.
    pub fn relieve<T>(&self, mut attempt: impl FnMut(usize) -> Option<T>) -> Option<T> {
        let budget = &self.supply.budget;
        if self.relief.is_worth_a_try() {
            let start = os::now_us();
            let steps = [|_: &Pool| (), Pool::collect, Pool::purge, Pool::squeeze, Pool::purge];
            for (number, free_more) in steps.into_iter().enumerate() {
                free_more(self);
                // That may have queued slabs where the last attempt found none.
                self.relief.dry.store(0, Relaxed);
                if let Some(result) = attempt(number) {
                    self.relief.forget();
                    return Some(result);
                }
            }
            let wait_us = os::now_us().saturating_sub(start) * RELIEF_SHARE as u64;
            self.relief.slabs_wanted.set(budget.committed() / SLAB / RELIEF_SHARE / 4);
            self.relief.due.store(os::now_ms() + 1 + wait_us / 1000, Relaxed);
        }
        budget.limit_hits.add(1);
        None
    }

    /// Like [`Pool::reclaim`], but without the lap, and passing over slabs that have not changed.
    fn squeeze(&self) {
        self.empty_heaps();
        Pass::default().step(self, Urgency::Limit, usize::MAX);
    }
}
