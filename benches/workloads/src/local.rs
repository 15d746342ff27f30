//! Workloads in which a thread frees its own objects.

use std::hint::black_box;
use std::mem;

use super::team::{Clock, Member, STEP, Team};
use super::{Job, Object, Outcome, Pool};

/// Makes one object and frees it.
pub fn pair<P: Pool>(job: &Job) -> Outcome {
    Team::<P>::holding(job, 1, true).run(|member, clock| {
        member.repeat(clock, &mut |member| {
            temporaries(member, |object| *object.stamp());
        });
    })
}

/// Makes objects one at a time, and frees each after `last_use`, which returns its stamp.
#[inline(never)]
pub fn temporaries<P: Pool>(member: &mut Member<P>, last_use: impl Fn(&mut P::Object) -> u64) {
    let mut sum = 0u64;
    for stamp in member.tally.stamps(STEP) {
        let handle = black_box(member.pool.make(Object::new(stamp)));
        sum = sum.wrapping_add(member.pool.free(handle, |_, object| last_use(object)));
    }
    member.tally.read(sum);
}

/// Makes `len` objects, then frees them all. The shuffle is off the clock.
pub fn batch<P: Pool>(job: &Job, len: usize, shuffled: bool) -> Outcome {
    Team::<P>::holding(job, len, true).run(|member, clock| {
        let mut batch = Vec::with_capacity(len);
        member.repeat(clock, &mut |member| {
            for _ in 0..STEP.div_ceil(len) {
                member.fill(&mut batch, len);
                if shuffled {
                    member.tally.untimed(|| member.rng.shuffle(&mut batch));
                }
                member.drain(&mut batch);
            }
        });
    })
}

/// Replaces a random one of `live` objects.
pub fn churn<P: Pool>(job: &Job, live: usize) -> Outcome {
    Team::<P>::holding(job, live + 1, false).run(|member, clock| {
        with_table(member, clock, live, |member, table| {
            replace(member, table, STEP);
        });
    })
}

/// Measures `step` on a table of `live` objects, once replacements have scattered them.
pub fn with_table<P: Pool>(
    member: &mut Member<P>,
    clock: &Clock,
    live: usize,
    step: impl Fn(&mut Member<P>, &mut [P::Handle]),
) {
    let mut table = Vec::with_capacity(live);
    member.fill(&mut table, live);
    replace(member, &mut table, 2 * live);
    member.repeat(clock, &mut |member| step(member, &mut table));
    member.drain(&mut table);
}

/// Does `table[random] = Box::new(..)`, `count` times. The table's length is a power of two.
#[inline(never)]
pub fn replace<P: Pool>(member: &mut Member<P>, table: &mut [P::Handle], count: usize) {
    assert!(table.len().is_power_of_two());
    let mask = table.len() - 1;
    let mut rng = member.rng.fork();
    let mut sum = 0u64;
    for stamp in member.tally.stamps(count) {
        let new = member.pool.make(Object::new(stamp));
        let old = mem::replace(&mut table[rng.usize(..) & mask], new);
        sum = sum.wrapping_add(member.pool.read_and_free(old));
    }
    member.tally.read(sum);
}
