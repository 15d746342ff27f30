//! Which cases each section has, and who enters them.

use anyhow::{Result, ensure};
use clap::ValueEnum;
use granule_benches::contenders::{CLASSIC_NAMES, GRANULE_NAMES, TYPED_PEER_NAMES};
use granule_benches::worker::{ALLOCATORS, PROGRAMS};
use granule_workloads::{LATENCY, Sizes, WORKLOADS, Workload};

use crate::cores;
use crate::options::{Options, Profile, Section, chosen_or};
use crate::scenarios::SCENARIOS;

/// One workload under one set of conditions.
pub struct Case {
    pub section: Section,
    pub profile: Profile,
    pub workload: &'static str,
    /// For a speed workload.
    pub setting: Option<Setting>,
    pub entrants: Vec<Entrant>,
}

#[derive(Clone, Copy)]
pub struct Setting {
    pub threads: usize,
    pub sizes: Sizes,
}

/// A column of a table, and how to measure it.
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
    let known: Vec<_> = (ALLOCATORS.into_iter().chain(others().map(|(name, _)| name))).collect();
    for name in &options.contenders {
        ensure!(known.contains(&&**name), "{name} is not one of {known:?}");
    }

    let mut cases = Vec::new();
    for section in chosen_or(&options.sections, Section::value_variants()) {
        let profiles: &[Profile] = match section {
            Section::Speed => &[Profile::Lto, Profile::Release],
            Section::Sizes | Section::Threads | Section::Latency => &[Profile::Lto],
            _ => &[Profile::Release],
        };
        for profile in chosen_or(&options.profile, profiles) {
            cases.extend(Plan { section, profile }.cases(options));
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
struct Plan {
    section: Section,
    profile: Profile,
}

impl Plan {
    fn cases(&self, options: &Options) -> Vec<Case> {
        match self.section {
            Section::Speed => self.speed(options, WORKLOADS, BESIDE_SPEED),
            Section::Sizes => {
                let swappable = WORKLOADS.into_iter().filter(|it| it.name != "trees");
                self.speed(options, swappable, &[])
            }
            Section::Interfaces => {
                let everyone: Vec<_> = others().map(|(name, _)| name).collect();
                self.speed(options, WORKLOADS, &everyone)
            }
            Section::Threads => {
                let threaded = WORKLOADS.into_iter().filter(Workload::is_threaded);
                self.speed(options, threaded, BESIDE_THREADS)
            }
            Section::Latency => self.speed(options, [LATENCY], BESIDE_LATENCY),
            Section::Programs => self.programs("time", PROGRAMS),
            Section::Peaks => self.programs("peak", PROGRAMS),
            Section::Memory => self.programs("scenario", SCENARIOS.iter().map(|it| it.name)),
            Section::Timeline => self.programs("timeline", ["spike"]),
        }
    }

    fn speed(
        &self,
        options: &Options,
        workloads: impl IntoIterator<Item = Workload>,
        beside: &[&str],
    ) -> Vec<Case> {
        let mut cases = Vec::new();
        for workload in workloads {
            let sizes = match (self.section, workload.sizes) {
                (Section::Sizes, Sizes::Typed) => Sizes::Mixed,
                (Section::Sizes | Section::Interfaces, _) => Sizes::Typed,
                (_, sizes) => sizes,
            };
            for threads in self.thread_counts(options, workload) {
                let millis = options.millis * if threads > cores() { 2 } else { 1 };
                let common = format!("{} --threads {threads} --millis {millis}", workload.name);
                let entrant = |name, binary, via| Entrant {
                    name,
                    binary,
                    request: format!("{common} --via {via}"),
                };
                let global = granule_workloads::global(sizes);
                let mut entrants = Vec::from(
                    ALLOCATORS
                        .map(|name| entrant(name, Binary { worker: name, feature: "" }, global)),
                );
                // The others have one size a run, so beside mixed sizes they are only a guide.
                if sizes == Sizes::Typed || self.section == Section::Threads {
                    let others = others().filter(|(name, _)| beside.contains(name));
                    entrants.extend(others.map(|(name, binary)| entrant(name, binary, name)));
                }
                cases.push(self.case(workload.name, Some(Setting { threads, sizes }), entrants));
            }
        }
        cases
    }

    fn thread_counts(&self, options: &Options, workload: Workload) -> Vec<usize> {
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
        let chosen: Vec<_> = options.threads.iter().map(|&count| count.into()).collect();
        chosen_or(&chosen, &default)
    }

    fn programs(&self, verb: &str, names: impl IntoIterator<Item = &'static str>) -> Vec<Case> {
        let case = |workload| {
            let entrants = ALLOCATORS.map(|name| Entrant {
                name,
                binary: Binary { worker: name, feature: "programs" },
                request: format!("{verb} {workload}"),
            });
            self.case(workload, None, entrants.into())
        };
        names.into_iter().map(case).collect()
    }

    fn case(
        &self,
        workload: &'static str,
        setting: Option<Setting>,
        entrants: Vec<Entrant>,
    ) -> Case {
        Case { section: self.section, profile: self.profile, workload, setting, entrants }
    }
}
