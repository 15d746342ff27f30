//! Which cases each section has, and who enters them.

use anyhow::{Result, ensure};
use clap::ValueEnum;
use granule_benches::contenders::{CLASSIC_NAMES, GRANULE_NAMES, TYPED_PEER_NAMES};
use granule_benches::worker::{ALLOCATORS, PROGRAMS};
use granule_workloads::{AGED, AGED_BYTES, LATENCY, SIZES, SWEEP, Sizes, WORKLOADS, Workload};

use crate::options::{Options, Profile, Section, chosen_or};
use crate::scenarios::SCENARIOS;
use crate::{cores, service};

/// One workload under one set of conditions.
#[derive(Clone)]
pub struct Case {
    pub section: Section,
    pub profile: Profile,
    pub workload: &'static str,
    /// For a speed workload.
    pub setting: Option<Setting>,
    pub entrants: Vec<Entrant>,
    pub rounds: usize,
    pub processes: Processes,
}

/// Which processes a case runs in.
#[derive(Clone, Copy)]
pub enum Processes {
    /// Those that other cases use too.
    Common,
    /// One for each entrant, for all its rounds.
    Own,
    /// A new one for each run.
    Fresh,
    /// A new one for each run, and this many at once, since the runs are slow and not timed.
    Together(usize),
}

#[derive(Clone)]
pub struct Setting {
    pub threads: usize,
    pub sizes: Sizes,
    /// The sizes that the rounds take in turn.
    pub bytes: Vec<usize>,
}

/// A column of a table, and how to measure it.
#[derive(Clone)]
pub struct Entrant {
    pub name: &'static str,
    pub binary: Binary,
    pub request: String,
}

/// One build of a worker.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Binary {
    pub worker: &'static str,
    /// The one cargo feature that it has, or none if empty.
    pub feature: &'static str,
}

/// jemalloc, set to return memory promptly from a thread of its own.
pub const TUNED: &str = "jemalloc-tuned";

/// The contenders that join the global allocators in some sections.
const BESIDE_SPEED: &[&str] = &["limit"];
const BESIDE_THREADS: &[&str] = &["ring", "mutex", "treiber", "blind-sweep", "limit"];
const BESIDE_LATENCY: &[&str] = &["box", "ring", "mutex", "treiber", "limit"];

/// Each contender other than the global allocators, with the worker that has it.
fn others() -> impl Iterator<Item = (&'static str, Binary)> {
    let own = GRANULE_NAMES
        .into_iter()
        .map(|name| (name, Binary { worker: "granule", feature: "interfaces" }));
    let pools = TYPED_PEER_NAMES.into_iter().chain(CLASSIC_NAMES);
    own.chain(pools.map(|name| (name, Binary { worker: "pools", feature: "" })))
}

/// The cases that the options select.
pub fn cases(options: &Options) -> Result<Vec<Case>> {
    let known: Vec<_> =
        (ALLOCATORS.into_iter().chain([TUNED]).chain(others().map(|(name, _)| name))).collect();
    for name in &options.contenders {
        ensure!(known.contains(&&**name), "{name} is not one of {known:?}");
    }

    let mut cases = Vec::new();
    for section in chosen_or(&options.sections, Section::value_variants()) {
        let profiles: &[Profile] = match section {
            Section::Speed | Section::Aged => &[Profile::Lto, Profile::Release],
            Section::Sizes | Section::Threads | Section::Latency => &[Profile::Lto],
            _ => &[Profile::Release],
        };
        for profile in chosen_or(&options.profile, profiles) {
            cases.extend(Plan { section, profile, options }.cases());
        }
    }

    let selects = |prefix: &String, case: &Case| case.workload.starts_with(prefix);
    for prefix in &options.workloads {
        let found = cases.iter().any(|case| selects(prefix, case));
        ensure!(found, "these sections have no workload named {prefix}");
    }
    let (workloads, contenders) = (&options.workloads, &options.contenders);
    cases.retain_mut(|case| {
        let chosen = |name| contenders.is_empty() || contenders.iter().any(|it| it == name);
        case.entrants.retain(|entrant| chosen(entrant.name));
        let chosen = workloads.is_empty() || workloads.iter().any(|prefix| selects(prefix, case));
        chosen && !case.entrants.is_empty()
    });
    Ok(cases)
}

/// One section in one profile.
struct Plan<'a> {
    section: Section,
    profile: Profile,
    options: &'a Options,
}

impl Plan<'_> {
    fn cases(&self) -> Vec<Case> {
        use Processes::{Common, Fresh, Own, Together};
        let rounds = self.options.rounds.into();
        let scenarios: Vec<_> = SCENARIOS.iter().map(|scenario| scenario.name).collect();
        match self.section {
            Section::Speed => self.speed(WORKLOADS, BESIDE_SPEED),
            Section::Aged => self.speed(AGED, &[]),
            Section::Sweep => self.sweep(),
            Section::Sizes => {
                self.speed(WORKLOADS.into_iter().filter(|it| it.name != "trees"), &[])
            }
            Section::Interfaces => {
                let everyone: Vec<_> = others().map(|(name, _)| name).collect();
                self.speed(WORKLOADS.into_iter().chain([AGED[0]]), &everyone)
            }
            Section::Threads => {
                self.speed(WORKLOADS.into_iter().filter(Workload::is_threaded), BESIDE_THREADS)
            }
            Section::Latency => self.speed([LATENCY], BESIDE_LATENCY),
            Section::Programs => self.whole("time", &PROGRAMS, rounds, Common),
            Section::AgedPrograms => self.whole("aged", &PROGRAMS, rounds, Own),
            Section::Peaks => self.whole("peak", &PROGRAMS, rounds.min(3), Fresh),
            Section::Service => self.whole("service", &[service::LOAD], rounds.div_ceil(3), Fresh),
            Section::ServiceMemory => [
                self.whole("service", &[service::EXPIRY], 1, Together(3)),
                // Several at once would need too many open files.
                self.whole("service", &[service::IDLE], 1, Fresh),
            ]
            .concat(),
            Section::Memory => self.whole("scenario", &scenarios, 1, Together(3)),
            Section::Timeline => self.whole("timeline", &["spike"], 1, Fresh),
        }
    }

    fn speed(&self, workloads: impl IntoIterator<Item = Workload>, beside: &[&str]) -> Vec<Case> {
        let mut cases = Vec::new();
        for workload in workloads {
            let sizes = match (self.section, workload.sizes) {
                (Section::Sizes, Sizes::Typed) => Sizes::Mixed,
                (Section::Sizes | Section::Interfaces, _) => Sizes::Typed,
                (_, sizes) => sizes,
            };
            // The others have one size a run, so beside mixed sizes they are only a guide.
            let joined = sizes == Sizes::Typed || self.section == Section::Threads;
            let beside = if joined { beside } else { &[] };
            let (bytes, processes) = match workload.is_aged() {
                true => (vec![AGED_BYTES], Processes::Own),
                false => (self.bytes(|bytes| bytes <= 64, &SIZES), Processes::Common),
            };
            for threads in self.thread_counts(workload) {
                let long = threads > cores() || workload.is_aged();
                let millis = self.options.millis * if long { 2 } else { 1 };
                let setting = Setting { threads, sizes, bytes: bytes.clone() };
                cases.push(Case { processes, ..self.timed(workload, setting, millis, beside) });
            }
        }
        cases
    }

    fn sweep(&self) -> Vec<Case> {
        let sizes = (10..30).flat_map(|power| [1 << power, 3 << (power - 1)]).chain([1 << 30]);
        let sizes = self.bytes(|bytes| bytes > 64, &sizes.collect::<Vec<_>>());
        let case = |workload: Workload, bytes| {
            let threads = if workload.is_threaded() { 2 } else { 1 };
            let setting = Setting { threads, sizes: workload.sizes, bytes: vec![bytes] };
            let case = self.timed(workload, setting, self.options.millis.div_ceil(2), &[]);
            // Filling a big buffer once takes longer than all the rounds of a small one.
            match workload.fills_buffers() && bytes > 32 << 20 {
                true => Case { rounds: 1, processes: Processes::Fresh, ..case },
                false => Case { rounds: case.rounds.min(5), processes: Processes::Own, ..case },
            }
        };
        let cases = |workload| sizes.iter().map(move |&bytes| case(workload, bytes));
        SWEEP.into_iter().flat_map(cases).collect()
    }

    /// The chosen sizes that suit, or else the default.
    fn bytes(&self, suits: fn(usize) -> bool, default: &[usize]) -> Vec<usize> {
        let chosen = self.options.bytes.iter().copied().filter(|&bytes| suits(bytes));
        chosen_or(&chosen.collect::<Vec<_>>(), default)
    }

    fn thread_counts(&self, workload: Workload) -> Vec<usize> {
        if !workload.is_threaded() {
            return vec![1];
        }
        let default = match self.section {
            Section::Threads => {
                let doublings = (5..).map(|power| 1 << power);
                let mut counts = vec![1, 2, 4, 8, 12, 16];
                counts.extend(doublings.take_while(|&count| count < cores()));
                counts.extend(Some(cores()).filter(|&cores| cores > 16));
                counts
            }
            Section::Latency => vec![2],
            _ => vec![cores().clamp(2, 8)],
        };
        let chosen: Vec<_> = self.options.threads.iter().map(|&count| count.into()).collect();
        chosen_or(&chosen, &default)
    }

    /// A speed workload on each global allocator, and on the contenders `beside` them.
    fn timed(&self, workload: Workload, setting: Setting, millis: u64, beside: &[&str]) -> Case {
        let common = format!("{} --threads {} --millis {millis}", workload.name, setting.threads);
        let entrant =
            |name, binary, via| Entrant { name, binary, request: format!("{common} --via {via}") };
        let via = granule_workloads::global(setting.sizes);
        let globals =
            ALLOCATORS.map(|name| entrant(name, Binary { worker: name, feature: "" }, via));
        let others = others().filter(|(name, _)| beside.contains(name));
        let others = others.map(|(name, binary)| entrant(name, binary, name));
        Case {
            section: self.section,
            profile: self.profile,
            workload: workload.name,
            setting: Some(setting),
            entrants: globals.into_iter().chain(others).collect(),
            rounds: self.options.rounds.into(),
            processes: Processes::Common,
        }
    }

    /// Cases that measure a whole process.
    fn whole(
        &self,
        verb: &str,
        names: &[&'static str],
        rounds: usize,
        processes: Processes,
    ) -> Vec<Case> {
        let Self { section, profile, .. } = *self;
        let mut workers = Vec::from(ALLOCATORS.map(|name| (name, name)));
        if matches!(section, Section::Memory | Section::Timeline) {
            workers.push((TUNED, "jemalloc"));
        }
        let case = |&workload| {
            let entrant = |&(name, worker)| Entrant {
                name,
                binary: Binary { worker, feature: "programs" },
                request: format!("{verb} {workload}"),
            };
            let entrants = workers.iter().map(entrant).collect();
            Case { section, profile, workload, setting: None, entrants, rounds, processes }
        };
        names.iter().map(case).collect()
    }
}
