//! What was measured: its medians and ratios, and the raw file.

use anyhow::Result;
use granule_benches::worker::{ALLOCATORS, TIMELINE_TICK};
use granule_workloads::{PERCENTILES, Sizes};
use serde::Serialize;

use crate::options::Section;
use crate::plan::Case;
use crate::scenarios::{SCENARIOS, Scenario};

/// Where the percentiles start among a latency run's numbers.
pub const FIRST_PERCENTILE: usize = 2;

/// What a scenario's numbers start with. Its own figures follow.
pub const SCENARIO_COSTS: [&str; 2] = ["CPU ms", "worst pause ms"];

/// One entrant's turn in one round.
pub struct Run {
    pub entrant: &'static str,
    pub round: usize,
    pub bytes: Option<usize>,
    /// The worker's answer. The first is the cost that the tables compare.
    pub numbers: Vec<f64>,
}

pub struct Measured {
    pub case: Case,
    /// In the order that they ran.
    pub runs: Vec<Run>,
}

impl Measured {
    /// A result for each number in the answers, with one of `names` as its workload.
    pub fn split(&self, names: &[&'static str]) -> impl Iterator<Item = Self> {
        names.iter().enumerate().map(|(index, &workload)| {
            let runs =
                self.runs.iter().map(|run| Run { numbers: vec![run.numbers[index]], ..*run });
            Self { case: Case { workload, ..self.case.clone() }, runs: runs.collect() }
        })
    }

    /// The scenario that a case of the memory section ran.
    pub fn scenario(&self) -> &'static Scenario {
        let scenario = SCENARIOS.iter().find(|it| it.name == self.case.workload);
        scenario.expect("the plan came from this list")
    }

    /// The entrant that is granule at an earlier commit, if there is one.
    pub fn commit(&self) -> Option<&'static str> {
        self.case.entrants.iter().find_map(|entrant| entrant.binary.commit)
    }

    pub fn threads(&self) -> usize {
        self.case.setting.as_ref().map_or(1, |setting| setting.threads)
    }

    /// The size of a sweep's buffers, such as `1.5M`.
    pub fn size(&self) -> String {
        let bytes = self.case.setting.as_ref().map_or(1, |setting| setting.bytes[0]);
        let unit = (bytes.ilog2() / 10).min(3);
        format!(
            "{}{}",
            bytes as f64 / f64::from(1 << (10 * unit)),
            ["", "K", "M", "G"][unit as usize]
        )
    }

    /// The entrants that the workload suited.
    pub fn entrants(&self) -> impl Iterator<Item = &'static str> {
        let names = self.case.entrants.iter().map(|entrant| entrant.name);
        names.filter(|name| self.median(name, 0).is_some())
    }

    /// The number at `index` of an entrant's answer, for each round. The short answer of a worker
    /// that died gives values that are not numbers.
    fn rounds(&self, entrant: &str, index: usize) -> impl Iterator<Item = f64> {
        let own = self.runs.iter().filter(move |run| run.entrant == entrant);
        own.map(move |run| run.numbers.get(index).copied().unwrap_or(f64::NAN))
    }

    pub fn median(&self, entrant: &str, index: usize) -> Option<f64> {
        median(self.rounds(entrant, index).collect())
    }

    /// The median over the rounds of `rival`'s cost divided by `subject`'s.
    pub fn advantage(&self, subject: &str, rival: &str) -> Option<f64> {
        let pairs = self.rounds(rival, 0).zip(self.rounds(subject, 0));
        median(pairs.map(|(rival, subject)| rival / subject).collect())
    }

    /// The least advantage over any of `rivals`, and over which.
    pub fn least_advantage<'a>(&self, subject: &str, rivals: &[&'a str]) -> Option<(f64, &'a str)> {
        let over = |&rival| Some((self.advantage(subject, rival)?, rival));
        (rivals.iter().filter_map(over)).min_by(|a, b| a.0.total_cmp(&b.0))
    }
}

fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    let upper = *values.get(values.len() / 2)?;
    Some(upper.midpoint(values[(values.len() - 1) / 2]))
}

/// Splits results into stretches of one section and profile.
pub fn groups(results: &[Measured]) -> impl Iterator<Item = &[Measured]> {
    results.chunk_by(|a, b| (a.case.section, a.case.profile) == (b.case.section, b.case.profile))
}

/// Splits a group into stretches of one workload.
pub fn by_workload(group: &[Measured]) -> impl Iterator<Item = &[Measured]> {
    group.chunk_by(|a, b| a.case.workload == b.case.workload)
}

#[derive(Serialize)]
struct Row {
    section: Section,
    profile: &'static str,
    workload: &'static str,
    threads: Option<usize>,
    /// Empty where the objects have several sizes.
    bytes: Option<usize>,
    contender: &'static str,
    round: usize,
    metric: String,
    value: f64,
}

/// What the number at `index` of an answer is, unless it is not worth keeping.
fn metric(measured: &Measured, index: usize) -> Option<String> {
    Some(match (measured.case.section, index) {
        (Section::Programs | Section::AgedPrograms, _) => "ms".into(),
        (Section::Peaks, _) => "peak MiB".into(),
        (Section::Memory, _) => {
            let units = measured.scenario().bounds.iter().map(|&(_, unit)| unit);
            SCENARIO_COSTS.into_iter().chain(units).nth(index)?.into()
        }
        (Section::Service | Section::ServiceMemory, _) => "result".into(),
        (Section::Timeline, _) => {
            format!("MiB at {} ms", (index as u32 * TIMELINE_TICK).as_millis())
        }
        (Section::Latency, _) => {
            format!("p{} ns", PERCENTILES[index.checked_sub(FIRST_PERCENTILE)?])
        }
        (_, 0) => "ns".into(),
        _ => return None,
    })
}

/// Every run, as CSV.
pub fn csv(results: &[Measured]) -> Result<String> {
    let mut file = csv::Writer::from_writer(Vec::new());
    for measured @ Measured { case, runs } in results {
        let typed = case.setting.as_ref().is_some_and(|it| it.sizes == Sizes::Typed);
        let typed = typed || case.section == Section::Sweep;
        for run in runs {
            let global =
                ALLOCATORS.contains(&run.entrant) || Some(run.entrant) == measured.commit();
            let sized = (typed || !global) && case.workload != "trees";
            for (index, value) in run.numbers.iter().enumerate() {
                let Some(metric) = metric(measured, index) else {
                    continue;
                };
                file.serialize(Row {
                    section: case.section,
                    profile: case.profile.name(),
                    workload: case.workload,
                    threads: case.setting.as_ref().map(|setting| setting.threads),
                    bytes: run.bytes.filter(|_| sized),
                    contender: run.entrant,
                    round: run.round,
                    metric,
                    value: (value * 1e3).round() / 1e3,
                })?;
            }
        }
    }
    Ok(String::from_utf8(file.into_inner()?)?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::options::Profile;
    use crate::plan::Processes;

    fn measured(costs: &[(&'static str, [f64; 3])]) -> Measured {
        let runs = (0..3).flat_map(|round| {
            costs.iter().map(move |&(entrant, costs)| Run {
                entrant,
                round,
                bytes: None,
                numbers: vec![costs[round]],
            })
        });
        let case = Case {
            section: Section::Speed,
            profile: Profile::Lto,
            workload: "pair",
            setting: None,
            millis: 0,
            entrants: Vec::new(),
            rounds: 3,
            processes: Processes::Common,
            shares_core: false,
        };
        let runs = runs.collect();
        Measured { case, runs }
    }

    #[test]
    fn ratios_are_taken_within_a_round() {
        let measured = measured(&[
            ("subject", [1.0, 4.0, 5.0]),
            ("near", [2.0, 4.0, 10.0]),
            ("far", [9.0, 36.0, 45.0]),
        ]);
        assert_eq!(measured.median("subject", 0), measured.median("near", 0));
        let least = measured.least_advantage("subject", &["far", "near", "absent"]);
        assert_eq!(least, Some((2.0, "near")));
    }

    #[test]
    fn median_of_an_even_count_is_between_the_middle_two() {
        assert_eq!(median(vec![9.0, 1.0, 2.0, 4.0]), Some(3.0));
        assert_eq!(median(Vec::new()), None);
    }
}
