//! Workloads in which objects die on another thread.

use std::hint::black_box;
use std::sync::Mutex;
use std::time::Instant;
use std::{mem, ptr};

use crossbeam_utils::CachePadded;
use crossbeam_utils::atomic::AtomicCell;

use super::lane::Lane;
use super::local::{replace, temporaries, with_table};
use super::team::{Member, STEP, Team, on_new_threads};
use super::{Budget, Demand, Job, Object, Outcome, PERCENTILES, Pool};

/// Each even thread passes batches to the next thread, which frees them. A thread left without a
/// partner frees its own.
pub fn hand_off<P: Pool>(job: &Job) -> Outcome {
    const LEN: usize = 1024;
    const DEPTH: usize = 4;
    let lanes = Lane::for_each(job.threads, DEPTH, LEN);
    let each = (DEPTH + 2) * LEN;
    let demand = Demand {
        threads: job.threads,
        each,
        total: each * job.threads.div_ceil(2),
        short_lived: true,
    };
    Team::<P>::new(job, demand).run(|member, clock| {
        let mut batch = Vec::with_capacity(LEN);
        member.measure(clock, &mut |member, end| {
            if member.index % 2 == 1 {
                return lanes[member.index].receive_all(&mut batch, |batch| member.drain(batch));
            }
            let partner = lanes.get(member.index + 1);
            member.until(end, &mut |member| {
                for _ in 0..STEP / LEN {
                    member.fill(&mut batch, LEN);
                    match partner {
                        Some(lane) => lane.send(&mut batch),
                        None => member.drain(&mut batch),
                    }
                }
            });
            partner.inspect(|lane| lane.send(&mut batch));
        });
    })
}

/// The first thread deals objects in turn to every thread, and all free their shares at once. The
/// dealer takes a share too, so that two cores are enough for neighbours to be freed concurrently.
pub fn fan_out<P: Pool>(job: &Job) -> Outcome {
    const SHARE: usize = 2048;
    let lanes = Lane::for_each(job.threads, 1, SHARE);
    let live = 3 * SHARE * job.threads;
    let demand = Demand { threads: job.threads, each: live, total: live, short_lived: true };
    Team::<P>::new(job, demand).run(|member, clock| {
        let hands = if member.index == 0 { job.threads } else { 1 };
        let mut shares: Vec<_> = (0..hands).map(|_| Vec::with_capacity(SHARE)).collect();
        let send = |shares: &mut [Vec<P::Handle>]| {
            for (lane, share) in lanes.iter().zip(shares).skip(1) {
                lane.send(share);
            }
        };
        member.measure(clock, &mut |member, end| {
            if member.index > 0 {
                return lanes[member.index]
                    .receive_all(&mut shares[0], |share| member.drain(share));
            }
            member.until(end, &mut |member| {
                deal(member, &mut shares, SHARE);
                send(&mut shares);
                member.drain(&mut shares[0]);
            });
            send(&mut shares);
        });
    })
}

#[inline(never)]
fn deal<P: Pool>(member: &mut Member<P>, shares: &mut [Vec<P::Handle>], len: usize) {
    let mut stamp = member.tally.stamps(len * shares.len()).start;
    for _ in 0..len {
        for share in &mut *shares {
            share.push(member.pool.make(Object::new(stamp)));
            stamp += 1;
        }
    }
}

/// Each thread fills a batch, swaps it with a random shared cell, and frees what it got.
pub fn mesh<P: Pool>(job: &Job) -> Outcome {
    const LEN: usize = 256;
    const CELLS_PER_THREAD: usize = 4;
    let new_batch = || Box::new(CachePadded::new(Vec::with_capacity(LEN)));
    let cells: Vec<_> = (0..CELLS_PER_THREAD * job.threads)
        .map(|_| CachePadded::new(AtomicCell::new(new_batch())))
        .collect();
    let live = (cells.len() + job.threads) * LEN;
    let demand = Demand { threads: job.threads, each: live, total: live, short_lived: false };
    Team::<P>::new(job, demand).run(|member, clock| {
        let mut in_hand = Some(new_batch());
        member.repeat(clock, &mut |member| {
            in_hand = in_hand.take().map(|mut batch| {
                for _ in 0..STEP / LEN {
                    member.fill(&mut batch, LEN);
                    batch = cells[member.rng.usize(..cells.len())].swap(batch);
                    member.drain(&mut batch);
                }
                batch
            });
        });
        for cell in &cells[member.index * CELLS_PER_THREAD..][..CELLS_PER_THREAD] {
            member.drain(&mut cell.swap(new_batch()));
        }
    })
}

/// Churn, in which each thread soon exits and leaves its objects to a new one. Starting and ending
/// those threads is on the clock.
pub fn larson<P: Pool>(job: &Job) -> Outcome {
    const LIVE: usize = 4096;
    const LIFETIME: usize = 8 * LIVE;
    Team::<P>::holding(job, LIVE + 1, false).run(|member, clock| {
        with_table(member, clock, LIVE, |member, table| {
            on_new_threads(vec![Box::new(|| replace(member, table, LIFETIME))]);
        });
    })
}

/// Each thread frees one of some neighbouring objects that the calling thread made, then makes,
/// rewrites and frees one object at a time. An allocator that reuses the gift shares cache lines.
pub fn cache_scratch<P: Pool>(job: &Job) -> Outcome {
    const WRITES: usize = 16;
    let mut team = Team::<P>::holding(job, job.threads + 1, false);
    let mut gifts = Vec::with_capacity(job.threads);
    team.members[0].fill(&mut gifts, job.threads);
    let gifts = Mutex::new(gifts);
    team.run(|member, clock| {
        let gift = gifts.lock().unwrap().pop().expect("one for each thread");
        member.tally.read(member.pool.read_and_free(gift));
        member.repeat(clock, &mut |member| {
            temporaries(member, |object| {
                let stamp = *object.stamp();
                for _ in 0..WRITES {
                    // SAFETY: the pointer comes from a mutable reference.
                    unsafe { ptr::write_volatile(object.stamp(), stamp) };
                }
                stamp
            });
        });
    })
}

/// Threads in a circle pass batches on. Each replaces every object of the batch that it received,
/// and times each replacement.
pub fn latency<P: Pool>(job: &Job) -> Outcome {
    const LEN: usize = 64;
    let lanes = Lane::for_each(job.threads, 1, LEN);
    let all = Mutex::new(Vec::new());
    // The same count on every thread, or one would wait for a batch that never comes.
    let count = match job.budget {
        Budget::Objects(objects) => (objects as usize).max(1).next_multiple_of(LEN),
        Budget::Time(_) | Budget::SharedCore(..) => 1 << 19,
    };
    let budget = Budget::Objects(count as u64);
    // One batch in hand, one in the lane, and one that the next thread is freeing.
    let team = Team::<P>::holding(&Job { budget, ..*job }, 3 * LEN, true);
    let mut outcome = team.run(|member, clock| {
        // Not zero, so that its pages are resident.
        let mut samples = vec![u32::MAX; count];
        let mut batch = Vec::with_capacity(LEN);
        member.fill(&mut batch, LEN);
        member.measure(clock, &mut |member, end| {
            let mut chunks = samples.chunks_mut(LEN);
            member.until(end, &mut |member| {
                lanes[(member.index + 1) % job.threads].send(&mut batch);
                lanes[member.index].receive(&mut batch);
                time_each(member, &mut batch, chunks.next().expect("within budget"));
            });
        });
        member.drain(&mut batch);
        all.lock().unwrap().append(&mut samples);
    });
    outcome.latencies = percentiles(all.into_inner().unwrap());
    outcome
}

#[inline(never)]
fn time_each<P: Pool>(member: &mut Member<P>, batch: &mut [P::Handle], samples: &mut [u32]) {
    let stamps = member.tally.stamps(batch.len());
    for ((handle, sample), stamp) in batch.iter_mut().zip(samples).zip(stamps) {
        let start = Instant::now();
        let new = member.pool.make(Object::new(stamp));
        let old = mem::replace(black_box(handle), new);
        let read = black_box(member.pool.read_and_free(old));
        *sample = start.elapsed().as_nanos().try_into().unwrap_or(u32::MAX);
        member.tally.read(read);
    }
}

fn percentiles(mut samples: Vec<u32>) -> Vec<u32> {
    samples.sort_unstable();
    let at = |percentile| samples[(samples.len() as f64 * percentile / 100.0) as usize];
    PERCENTILES.map(at).to_vec()
}
