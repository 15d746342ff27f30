//! Workloads on a heap as old as a server's.
//!
//! A table of sessions is aged by random replacement. Then each request makes 100 temporaries,
//! replaces some sessions and drops the temporaries. Through the global allocator a block is a
//! `Vec<u8>` of a random size, which is filled and never read; a typed one has [`AGED_BYTES`].
//!
//! Ageing is slow, and a heap belongs to its threads. So the first run of a workload leaves both
//! behind for later runs, and a process that is timed should run no other workload.

use std::any::type_name;
use std::collections::BTreeMap;
use std::hint::black_box;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, OnceLock};
use std::{mem, thread};

use fastrand::Rng;

use super::team::{Clock, Member, STEP, Tally, Task, add_up, on_new_threads};
use super::{Demand, Job, LastUse, Object, Outcome, Pool};

/// The size of a typed object on an aged heap, whatever the job says.
pub const AGED_BYTES: usize = 48;
const TEMPORARIES: usize = 100;
/// Ageing makes this many replacements for each session.
const AGE: usize = 2;

#[derive(Clone, Copy, Debug)]
pub struct Aged {
    pub sessions: usize,
    /// The most bytes in a block. The least is 16.
    pub largest: usize,
    /// The sessions that one request replaces.
    pub replaced: usize,
    /// Whether all threads have one table, and so free each other's sessions.
    pub shared: bool,
}

/// The threads of an aged heap, each waiting for the clock of its next run.
struct Heap {
    clocks: Vec<Sender<Arc<Clock>>>,
    tallies: Receiver<Tally>,
}

/// Runs `job` on its heap. The first time, that is made from the pools that `open` gives.
pub fn run<P: Pool + 'static>(job: &Job, aged: Aged, open: impl Fn(Demand) -> Vec<P>) -> Outcome {
    static HEAPS: Mutex<BTreeMap<(&str, &str, usize), Heap>> = Mutex::new(BTreeMap::new());
    let mut heaps = HEAPS.lock().unwrap();
    let heap =
        heaps.entry((job.workload.name, type_name::<P>(), job.threads)).or_insert_with(|| {
            let tables = if aged.shared { 1 } else { job.threads };
            let total = tables * aged.sessions + job.threads * (TEMPORARIES + 1);
            start(
                aged,
                open(Demand { threads: job.threads, each: total, total, short_lived: false }),
            )
        });
    let clock = Arc::new(Clock::new(job.threads, job.budget));
    for thread in &heap.clocks {
        thread.send(clock.clone()).expect("the threads never exit");
    }
    let tallies: Vec<_> = heap.tallies.iter().take(job.threads).collect();
    add_up(&tallies.iter().collect::<Vec<_>>(), false)
}

fn start<P: Pool + 'static>(aged: Aged, pools: Vec<P>) -> Heap {
    let ageing = AGE * aged.sessions / if aged.shared { pools.len() } else { 1 };
    let shared = Arc::new(OnceLock::new());
    let (report, tallies) = mpsc::channel();
    let (mut clocks, mut tasks) = (Vec::new(), Vec::<Task>::new());
    for (index, pool) in pools.into_iter().enumerate() {
        let (sender, runs) = mpsc::channel::<Arc<Clock>>();
        let (shared, report) = (shared.clone(), report.clone());
        clocks.push(sender);
        tasks.push(Box::new(move || {
            let mut member = Member::new(index, pool);
            let sessions = (0..aged.sessions).map(|_| member.pool.make(Object::new(0)));
            let mut table = match aged.shared {
                true => Table::Shared(
                    shared.get_or_init(|| sessions.map(Mutex::new).collect::<Vec<_>>()),
                ),
                false => Table::Own(sessions.collect()),
            };
            table.replace(&mut member, ageing);
            let mut temporaries = Vec::with_capacity(TEMPORARIES);
            for clock in runs {
                clock.pin(index);
                member.repeat(&clock, &mut |member| {
                    for _ in 0..STEP.div_ceil(TEMPORARIES) {
                        member.fill(&mut temporaries, TEMPORARIES);
                        table.replace(member, aged.replaced);
                        member.drain(&mut temporaries);
                    }
                });
                report.send(member.tally.clone()).expect("the heap is never dropped");
            }
        }));
    }
    thread::spawn(|| on_new_threads(tasks));
    Heap { clocks, tallies }
}

enum Table<'a, H> {
    Own(Vec<H>),
    /// A lock beside each handle costs no cache miss of its own.
    Shared(&'a [Mutex<H>]),
}

impl<H> Table<'_, H> {
    /// Replaces `count` random sessions.
    #[inline(never)]
    fn replace(&mut self, member: &mut Member<impl Pool<Handle = H>>, count: usize) {
        for stamp in member.tally.stamps(count) {
            let new = member.pool.make(Object::new(stamp));
            let mut random = |len| member.rng.usize(..len);
            let old = match self {
                Self::Own(table) => {
                    let place = random(table.len());
                    mem::replace(&mut table[place], new)
                }
                Self::Shared(table) => {
                    mem::replace(&mut *table[random(table.len())].lock().unwrap(), new)
                }
            };
            member.pool.free(old, |_, _| 0);
        }
    }
}

/// Filled vectors of random sizes, which carry no stamp.
pub struct Vecs {
    rng: Rng,
    largest: usize,
}

impl Vecs {
    pub fn up_to(largest: usize, demand: Demand) -> Vec<Self> {
        let mut seeds = Rng::with_seed(largest as u64);
        demand.per_thread(|| Self { rng: seeds.fork(), largest })
    }
}

impl Pool for Vecs {
    type Object = [u64; 1];
    type Handle = Vec<u8>;

    fn open(demand: Demand) -> Vec<Self> {
        Self::up_to(64, demand)
    }

    #[inline]
    fn make(&mut self, _: [u64; 1]) -> Vec<u8> {
        vec![1; self.rng.usize(16..=self.largest)]
    }

    #[inline]
    fn free(&mut self, _: Vec<u8>, last_use: impl LastUse<Self>) -> u64 {
        last_use(self, &mut [0])
    }
}

/// Ages the global allocator's heap from this thread, and leaves about 100 MiB in it for good.
///
/// The sizes are spread evenly over the doublings from 16 bytes to 1 KiB.
pub fn age_global_heap() {
    const SESSIONS: usize = 400_000;
    let rng = &mut Rng::with_seed(1);
    let session = |rng: &mut Rng| {
        let least = 16 << rng.u32(..6);
        vec![1u8; rng.usize(least..=2 * least)]
    };
    let table = Vec::leak((0..SESSIONS).map(|_| session(rng)).collect());
    for _ in 0..AGE * SESSIONS {
        table[rng.usize(..SESSIONS)] = session(rng);
    }
    black_box(table);
}
