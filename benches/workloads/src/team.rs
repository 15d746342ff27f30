//! The threads of one run: starting them, timing them and checking what they read.

use std::hint::black_box;
use std::ops::Range;
use std::sync::{Barrier, OnceLock};
use std::time::{Duration, Instant};
use std::{panic, process, thread};

use core_affinity::CoreId;
use cpu_time::{ProcessTime, ThreadTime};
use crossbeam_utils::CachePadded;
use fastrand::Rng;

use super::{Budget, Demand, Job, Outcome, Pool};

/// How many operations a workload does, at least, between two looks at the clock.
pub const STEP: usize = 4096;

/// The pools of one run, each with the thread that will use it.
pub struct Team<P> {
    pub members: Vec<CachePadded<Member<P>>>,
    budget: Budget,
    /// Whether the stamps read must add up to those written.
    must_balance: bool,
}

/// One thread's state.
pub struct Member<P> {
    pub pool: P,
    pub index: usize,
    pub rng: Rng,
    pub tally: Tally,
}

/// What one thread wrote and read, and when it finished.
#[derive(Clone, Default)]
pub struct Tally {
    next_stamp: u64,
    /// Stamps written minus stamps read, wrapping.
    balance: u64,
    timed_operations: u64,
    /// The CPU time of the work that is left out.
    untimed: Duration,
    elapsed: Duration,
}

/// Keeps the threads in step through the warm-up and the timed phase.
pub struct Clock {
    barrier: Barrier,
    /// A core for each thread, or none.
    cores: Vec<CoreId>,
    phases: [(Budget, OnceLock<Instant>); 2],
}

/// The end of one phase for one thread.
pub enum End {
    Time(Instant),
    Stamp(u64),
}

impl<P: Pool> Team<P> {
    pub fn new(job: &Job, demand: Demand) -> Self {
        Self::of(job, P::open(demand), demand.short_lived || !P::OVERWRITES)
    }

    /// A team in which no pool has more than `each` objects live.
    pub fn holding(job: &Job, each: usize, short_lived: bool) -> Self {
        let demand = Demand { threads: job.threads, each, total: each * job.threads, short_lived };
        Self::new(job, demand)
    }
}

impl<P: Send> Team<P> {
    pub fn of(job: &Job, pools: Vec<P>, must_balance: bool) -> Self {
        let member = |(index, pool)| CachePadded::new(Member::new(index, pool));
        let members = pools.into_iter().enumerate().map(member).collect();
        Self { members, budget: job.budget, must_balance }
    }

    /// Runs `work` on a new thread for each member. It must call [`Member::measure`] once.
    pub fn run(mut self, work: impl Fn(&mut Member<P>, &Clock) + Sync) -> Outcome {
        let clock = Clock::new(self.members.len(), self.budget);
        let mut tasks: Vec<Task> = Vec::new();
        for member in &mut self.members {
            tasks.push(Box::new(|| {
                clock.pin(member.index);
                work(member, &clock);
            }));
        }
        on_new_threads(tasks);
        let tallies: Vec<&Tally> = self.members.iter().map(|member| &member.tally).collect();
        add_up(&tallies, self.must_balance)
    }
}

impl<P: Pool> Member<P> {
    /// Makes `len` objects in an empty batch.
    #[inline(never)]
    pub fn fill(&mut self, batch: &mut Vec<P::Handle>, len: usize) {
        self.pool.fill(self.tally.stamps(len), batch);
        black_box(batch);
    }

    /// Frees a whole batch.
    #[inline(never)]
    pub fn drain(&mut self, batch: &mut Vec<P::Handle>) {
        self.tally.read(self.pool.drain(batch));
    }
}

impl<P> Member<P> {
    pub fn new(index: usize, pool: P) -> Self {
        let tally = Tally { next_stamp: (index as u64) << 44, ..Tally::default() };
        Self { pool, index, rng: Rng::with_seed(index as u64), tally }
    }

    /// Runs `phase` to warm up and again on the clock, each time together with the other threads.
    pub fn measure(&mut self, clock: &Clock, phase: &mut dyn FnMut(&mut Self, &End)) {
        for (budget, start) in &clock.phases {
            if let (Budget::SharedCore(_, wait_for_others), 0) = (budget, self.index) {
                wait_for_others();
            }
            clock.barrier.wait();
            let start = *start.get_or_init(Instant::now);
            let first = self.tally.next_stamp;
            self.tally.untimed = Duration::ZERO;
            // Reading the CPU time is a system call, so the wall clock always ends a phase.
            let end = match *budget {
                Budget::Time(time) | Budget::SharedCore(time, _) => End::Time(start + time),
                Budget::Objects(objects) => End::Stamp(first + objects),
            };
            let cpu_start = matches!(budget, Budget::SharedCore(..)).then(cpu_time);
            phase(self, &end);
            let spent = cpu_start.map_or_else(|| start.elapsed(), |start| cpu_time() - start);
            self.tally.elapsed = spent.saturating_sub(self.tally.untimed);
            self.tally.timed_operations = self.tally.next_stamp - first;
        }
        clock.barrier.wait();
    }

    /// Measures `step`, done over and over.
    pub fn repeat(&mut self, clock: &Clock, step: &mut dyn FnMut(&mut Self)) {
        self.measure(clock, &mut |member, end| member.until(end, step));
    }

    /// Does `step` once, and again until the phase ends.
    pub fn until(&mut self, end: &End, step: &mut dyn FnMut(&mut Self)) {
        loop {
            step(self);
            match *end {
                End::Time(time) if Instant::now() >= time => return,
                End::Stamp(stamp) if self.tally.next_stamp >= stamp => return,
                _ => {}
            }
        }
    }
}

impl Tally {
    /// Takes the stamps for `len` new objects.
    #[inline]
    pub fn stamps(&mut self, len: usize) -> Range<u64> {
        let (first, len) = (self.next_stamp, len as u64);
        let sum = first.wrapping_mul(len).wrapping_add(len * len.saturating_sub(1) / 2);
        self.balance = self.balance.wrapping_add(sum);
        self.next_stamp += len;
        first..self.next_stamp
    }

    /// Notes the sum of some stamps that were read back.
    #[inline]
    pub fn read(&mut self, sum: u64) {
        self.balance = self.balance.wrapping_sub(sum);
    }

    /// Leaves `work` out of this thread's time.
    pub fn untimed(&mut self, work: impl FnOnce()) {
        let start = ThreadTime::now();
        work();
        self.untimed += start.elapsed();
    }
}

impl Clock {
    pub fn new(threads: usize, budget: Budget) -> Self {
        let warm_up = match budget {
            Budget::Time(time) | Budget::SharedCore(time, _) => Budget::Time(time / 4),
            Budget::Objects(objects) => Budget::Objects(objects / 4),
        };
        let cores = core_affinity::get_core_ids().filter(|_| has_cores_for(threads));
        Self {
            barrier: Barrier::new(threads),
            cores: cores.unwrap_or_default(),
            phases: [warm_up, budget].map(|budget| (budget, OnceLock::new())),
        }
    }

    /// A run is over before the scheduler would part two threads that it started on one core.
    pub fn pin(&self, index: usize) {
        if let Some(&core) = self.cores.get(index) {
            core_affinity::set_for_current(core);
        }
    }
}

/// The CPU time that this process has used, in the kernel too.
pub fn cpu_time() -> Duration {
    ProcessTime::now().as_duration()
}

/// Pins this thread to the core on which a workload with one thread runs.
pub fn pin_to_shared_core() {
    Clock::new(1, Budget::Objects(0)).pin(0);
}

/// Whether this many threads can all run at once.
pub fn has_cores_for(threads: usize) -> bool {
    thread::available_parallelism().is_ok_and(|cores| threads <= cores.get())
}

/// Boxed, so that the code that starts threads is compiled once and not once for each pool type.
pub type Task<'a> = Box<dyn FnOnce() + Send + 'a>;

/// Gives each task a thread, and waits until they have exited, thread-local destructors included.
pub fn on_new_threads(tasks: Vec<Task>) {
    // The other threads would wait for ever for one that unwound.
    let run = |task| {
        panic::catch_unwind(panic::AssertUnwindSafe(task)).unwrap_or_else(|_| process::abort())
    };
    thread::scope(|scope| {
        let spawn = |task| scope.spawn(move || run(task));
        let threads: Vec<_> = tasks.into_iter().map(spawn).collect();
        for thread in threads {
            thread.join().expect("a panic aborts");
        }
    });
}

pub fn add_up(tallies: &[&Tally], must_balance: bool) -> Outcome {
    let balances = tallies.iter().map(|tally| tally.balance);
    assert!(
        !must_balance || balances.fold(0, u64::wrapping_add) == 0,
        "an object was lost, or changed while it was live"
    );
    let times = tallies.iter().map(|tally| tally.elapsed);
    Outcome {
        operations: tallies.iter().map(|tally| tally.timed_operations).sum(),
        elapsed: times.max().unwrap_or_default(),
        latencies: Vec::new(),
    }
}
