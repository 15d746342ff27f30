//! Which cases each section has, and who enters them.

use anyhow::{Result, ensure};
use clap::ValueEnum;
use granule_benches::contenders::{CLASSIC_NAMES, GRANULE_NAMES, TYPED_PEER_NAMES};
use granule_benches::worker::{ALLOCATORS, PROGRAMS, THREADED_PROGRAMS};
use granule_workloads::{
    AGED, AGED_BYTES, CALLS, LATENCY, SIZES, SWEEP, Sizes, WORKLOADS, Workload,
};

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
    /// How long each entrant runs a speed workload in one round.
    pub millis: u64,
    pub entrants: Vec<Entrant>,
    pub rounds: usize,
    pub processes: Processes,
    /// Whether the entrants run at the same time on one core, and are compared on CPU time.
    pub shares_core: bool,
}

/// Which processes a case runs in.
#[derive(Clone, Copy, PartialEq)]
pub enum Processes {
    /// One for each entrant, which other cases use too.
    Common,
    /// One for each entrant, for all its rounds.
    Own,
    /// A new one for each run.
    Fresh,
    /// A new one for each run, and all at once, since the runs mostly sleep.
    Together,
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
    /// The commit whose library it is built on, if not the checkout's.
    pub commit: Option<&'static str>,
}

impl Binary {
    fn new(worker: &'static str, feature: &'static str) -> Self {
        Self { worker, feature, commit: None }
    }
}

/// jemalloc, set to return memory promptly from a thread of its own.
pub const TUNED: &str = "jemalloc-tuned";

/// The contenders that join the global allocators in some sections.
const BESIDE_SPEED: &[&str] = &["limit"];
const BESIDE_THREADS: &[&str] = &["ring", "mutex", "treiber", "blind-sweep", "limit"];
const BESIDE_LATENCY: &[&str] = &["box", "ring", "mutex", "treiber", "limit"];

/// Each contender other than the global allocators, with the worker that has it.
fn others() -> impl Iterator<Item = (&'static str, Binary)> {
    let own = GRANULE_NAMES.into_iter().map(|name| (name, Binary::new("granule", "interfaces")));
    let pools = TYPED_PEER_NAMES.into_iter().chain(CLASSIC_NAMES);
    own.chain(pools.map(|name| (name, Binary::new("pools", ""))))
}

/// The cases that the options select. `against` is the commit that gets a column of its own.
pub fn cases(options: &Options, against: Option<&'static str>) -> Result<Vec<Case>> {
    let known: Vec<_> =
        (ALLOCATORS.into_iter().chain([TUNED]).chain(others().map(|(name, _)| name))).collect();
    for name in &options.contenders {
        ensure!(known.contains(&&**name), "{name} is not one of {known:?}");
    }

    let mut cases = Vec::new();
    for section in chosen_or(&options.sections, Section::value_variants()) {
        let profiles: &[Profile] = match section {
            Section::Speed | Section::Calls | Section::Aged => &[Profile::Lto, Profile::Release],
            Section::Sizes | Section::Threads | Section::Latency => &[Profile::Lto],
            _ => &[Profile::Release],
        };
        for profile in chosen_or(&options.profile, profiles) {
            cases.extend(Plan { section, profile, options, against }.cases());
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
        case.entrants.retain(|entrant| chosen(entrant.name) || entrant.binary.commit.is_some());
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
    against: Option<&'static str>,
}

impl Plan<'_> {
    fn cases(&self) -> Vec<Case> {
        use Processes::{Fresh, Own, Together};
        let scenarios: Vec<_> = SCENARIOS.iter().map(|scenario| scenario.name).collect();
        match self.section {
            Section::Speed => self.speed(WORKLOADS, BESIDE_SPEED),
            Section::Calls => self.speed(CALLS, &[]),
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
            Section::Programs => self.whole("time", &PROGRAMS, Own),
            Section::AgedPrograms => self.whole("aged", &PROGRAMS, Own),
            Section::Peaks => self.whole("peak", &PROGRAMS, Fresh),
            Section::Service => self.whole("service", &[service::LOAD], Fresh),
            Section::ServiceMemory => [
                self.whole("service", &[service::EXPIRY], Together),
                // Several at once would need too many open files.
                self.whole("service", &[service::IDLE], Fresh),
            ]
            .concat(),
            Section::Memory => self.whole("scenario", &scenarios, Together),
            Section::Timeline => self.whole("timeline", &["spike"], Fresh),
        }
    }

    fn rounds(&self) -> usize {
        let most = usize::from(self.options.rounds);
        match self.section {
            Section::Sizes | Section::Interfaces | Section::Threads => most.div_ceil(2),
            Section::Sweep | Section::Peaks | Section::Service => most.div_ceil(3),
            Section::ServiceMemory | Section::Memory | Section::Timeline => 1,
            _ => most,
        }
    }

    /// The column and the binary of each global allocator.
    fn globals(&self, feature: &'static str) -> Vec<(&'static str, Binary)> {
        let mut globals = Vec::from(ALLOCATORS.map(|name| (name, Binary::new(name, feature))));
        if let Some(commit) = self.against {
            globals.insert(1, (commit, Binary { commit: self.against, ..globals[0].1 }));
        }
        globals
    }

    fn speed(&self, workloads: impl IntoIterator<Item = Workload>, beside: &[&str]) -> Vec<Case> {
        let typed_bytes: Vec<_> =
            self.options.bytes.iter().copied().filter(|&it| it <= 64).collect();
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
                false => (chosen_or(&typed_bytes, &SIZES), Processes::Common),
            };
            for threads in self.thread_counts(workload) {
                let setting = Setting { threads, sizes, bytes: bytes.clone() };
                cases.push(Case { processes, ..self.timed(workload, setting, beside) });
            }
        }
        cases
    }

    fn sweep(&self) -> Vec<Case> {
        // 1 KiB to 768 MiB. Every other size is not a power of two, which allocators favour.
        let fixed: Vec<_> =
            (10..=28).step_by(3).flat_map(|power| [1 << power, 3 << power]).collect();
        // 16 bytes to 256 MiB.
        let grown: Vec<_> = (4..=28).step_by(2).map(|power| 1 << power).collect();
        let case = |workload: Workload, bytes| {
            let threads = if workload.is_threaded() { 2 } else { 1 };
            let setting = Setting { threads, sizes: workload.sizes, bytes: vec![bytes] };
            let case = self.timed(workload, setting, &[]);
            // Filling a big buffer once takes longer than all the rounds of a small one.
            let is_slow = workload.fills_buffers() && bytes > 64 << 20;
            Case {
                rounds: if is_slow { 1 } else { case.rounds },
                processes: Processes::Own,
                ..case
            }
        };
        let cases = |workload: Workload| {
            let default = if workload.grows_buffers() { &grown } else { &fixed };
            chosen_or(&self.options.bytes, default).into_iter().map(move |it| case(workload, it))
        };
        SWEEP.into_iter().flat_map(cases).collect()
    }

    fn thread_counts(&self, workload: Workload) -> Vec<usize> {
        if !workload.is_threaded() {
            return vec![1];
        }
        let default = match self.section {
            Section::Threads => {
                let doublings = (5..).map(|power| 1 << power);
                let mut counts = vec![1, 2, 4, 8, 16];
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
    fn timed(&self, workload: Workload, setting: Setting, beside: &[&str]) -> Case {
        let shares_core = !workload.is_threaded();
        // On a shared core a run has to last for many of the scheduler's time slices.
        let long = shares_core || setting.threads > cores() || workload.is_aged();
        let common = format!("{} --threads {}", workload.name, setting.threads);
        let entrant =
            |name, binary, via| Entrant { name, binary, request: format!("{common} --via {via}") };
        let via = granule_workloads::global(setting.sizes);
        let globals = self.globals("").into_iter().map(|(name, binary)| entrant(name, binary, via));
        let others = others().filter(|(name, _)| beside.contains(name));
        let others = others.map(|(name, binary)| entrant(name, binary, name));
        Case {
            section: self.section,
            profile: self.profile,
            workload: workload.name,
            setting: Some(setting),
            millis: self.options.millis * if long { 2 } else { 1 },
            entrants: globals.chain(others).collect(),
            rounds: self.rounds(),
            processes: Processes::Common,
            shares_core,
        }
    }

    /// Cases that measure a whole process.
    fn whole(&self, verb: &str, names: &[&'static str], processes: Processes) -> Vec<Case> {
        let Self { section, profile, .. } = *self;
        let mut globals = self.globals("programs");
        if matches!(section, Section::Memory | Section::Timeline) {
            globals.push((TUNED, Binary::new("jemalloc", "programs")));
        }
        let times_programs = matches!(section, Section::Programs | Section::AgedPrograms);
        let case = |&workload| {
            let entrant =
                |&(name, binary)| Entrant { name, binary, request: format!("{verb} {workload}") };
            Case {
                section,
                profile,
                workload,
                setting: None,
                millis: 0,
                entrants: globals.iter().map(entrant).collect(),
                rounds: self.rounds(),
                processes,
                shares_core: times_programs && !THREADED_PROGRAMS.contains(&workload),
            }
        };
        names.iter().map(case).collect()
    }
}
