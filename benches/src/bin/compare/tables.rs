//! The results as Markdown.

use std::iter;

use comfy_table::{Table, presets};
use granule_benches::contenders::{CLASSIC_NAMES, GRANULE_NAMES, TYPED_PEER_NAMES};
use granule_benches::worker::{ALLOCATORS, TIMELINE_TICK, TIMELINE_TICKS};
use granule_workloads::{PERCENTILES, Sizes};

use crate::cores;
use crate::options::Section;
use crate::results::{FIRST_PERCENTILE, Measured, SCENARIO_COSTS, by_workload, groups};

const SUBJECT: &str = ALLOCATORS[0];
pub const PEERS: &[&str] = ALLOCATORS.split_at(1).1;

pub fn render(results: &[Measured]) -> String {
    let mut text = format!(
        "# Results\n\n\
         Measured on {} cores; a row marked * has more threads than that. Figures are medians, and\n\
         lower is better. A ratio is the other side's cost over granule's, taken within each round,\n\
         so above 1x granule wins. Mixed sizes are drawn at run time for each object; otherwise a\n\
         round has one size, known to the compiler. A row with one thread is CPU time, with all its\n\
         columns running at once on one core; the thread counts and the other rows are elapsed time.\n",
        cores()
    );
    for group in groups(results) {
        let (title, tables) = section(group);
        text += &format!("\n## {title} ({} profile)\n", group[0].case.profile.name());
        for table in tables.iter().filter(|table| !table.is_empty()) {
            text += &format!("\n{table}\n");
        }
    }
    text
}

fn section(group: &[Measured]) -> (&'static str, Vec<Table>) {
    let one = |table: fn(&[Measured]) -> Table| vec![table(group)];
    match group[0].case.section {
        Section::Speed => ("Global allocators: ns per allocation plus free", one(comparison)),
        Section::Calls => ("Small objects that are zeroed or resized: ns", one(comparison)),
        Section::Aged => ("Aged heaps: ns per allocation plus free", one(comparison)),
        Section::Sweep => ("Buffers by size: ns", by_workload(group).map(comparison).collect()),
        Section::Sizes => ("Typed and mixed sizes swapped: ns", one(comparison)),
        Section::Interfaces => {
            ("Interfaces: ns; an allocator's name stands for std's `Box` on it", interfaces(group))
        }
        Section::Threads => (
            "Thread counts: ns of elapsed time; only the global allocators mix sizes",
            by_workload(group).map(comparison).collect(),
        ),
        Section::Latency => (
            "Latency: ns for one allocation plus free and a read of the clock",
            group.iter().map(latency).collect(),
        ),
        Section::Programs => ("Whole programs: ms", one(comparison)),
        Section::AgedPrograms => ("Whole programs on an aged heap: ms", one(comparison)),
        Section::Peaks => ("Whole programs: peak resident MiB above the start", one(comparison)),
        Section::Service => ("The session service", one(comparison)),
        Section::ServiceMemory => ("The session service: resident MiB", one(comparison)),
        Section::Memory => ("Memory and faults; a trim does nothing on the peers", one(memory)),
        Section::Timeline => (
            "Resident MiB when 256 MiB is freed at 1 s and light use follows",
            group.iter().map(timeline).collect(),
        ),
    }
}

fn table(corner: &str, columns: impl IntoIterator<Item = impl ToString>) -> Table {
    let columns = columns.into_iter().map(|column| column.to_string());
    let mut table = Table::new();
    table.load_style(presets::ASCII_MARKDOWN);
    table.set_header(row(corner, columns));
    table
}

fn row(name: &str, cells: impl IntoIterator<Item = String>) -> Vec<String> {
    iter::once(name.to_owned()).chain(cells).collect()
}

/// About three significant digits.
fn figure(value: Option<f64>) -> String {
    match value {
        None => String::new(),
        Some(value) if !value.is_finite() => "fails".into(),
        Some(value) if value >= 100.0 || value.fract() == 0.0 => format!("{value:.0}"),
        Some(value) if value >= 10.0 => format!("{value:.1}"),
        Some(value) => format!("{value:.2}"),
    }
}

fn named_ratio(ratio: Option<(f64, &str)>) -> String {
    ratio.map_or_else(String::new, |(ratio, name)| format!("{ratio:.2}x {name}"))
}

fn label(measured: &Measured) -> String {
    let mut label = measured.case.workload.to_owned();
    if measured.case.section == Section::Sweep {
        label += &format!(", {}", measured.size());
    } else if let Some(setting) = &measured.case.setting {
        if setting.sizes == Sizes::Mixed {
            label += ", mixed";
        }
        if setting.threads > 1 {
            label += &format!(", {} threads", setting.threads);
        }
        if setting.threads > cores() {
            label += " *";
        }
    }
    label
}

/// Enough to tell a row from the others of its table.
fn short_label(measured: &Measured) -> String {
    match measured.case.section {
        Section::Threads => format!("at {}", measured.threads()),
        Section::Sweep => format!("at {}", measured.size()),
        // These names are too long for a cell.
        Section::Service | Section::ServiceMemory => String::new(),
        _ => measured.case.workload.into(),
    }
}

/// Everyone who has a figure in some row.
fn columns(group: &[Measured]) -> Vec<&'static str> {
    let mut names = Vec::new();
    for name in group.iter().flat_map(Measured::entrants) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

/// Every cost with its ratio to granule's, and a summary of the ratios to each peer.
fn comparison(group: &[Measured]) -> Table {
    let names = columns(group);
    let mut table = table("", names.iter().chain(&["against the best peer"]));
    for measured in group {
        let cell = |&name| {
            let cost = figure(measured.median(name, 0));
            match measured.advantage(SUBJECT, name) {
                Some(ratio) if name != SUBJECT => format!("{cost} ({ratio:.2}x)"),
                _ => cost,
            }
        };
        let best = named_ratio(measured.least_advantage(SUBJECT, PEERS));
        table.add_row(row(&label(measured), names.iter().map(cell).chain([best])));
    }

    let rivals =
        names.iter().map(|name| match PEERS.contains(name) || Some(*name) == group[0].commit() {
            true => std::slice::from_ref(name),
            false => &[],
        });
    let (means, worst): (Vec<_>, Vec<_>) =
        (rivals.chain([PEERS])).map(|rivals| summary(group, rivals).unwrap_or_default()).unzip();
    if group.len() > 1 {
        table.add_row(row("**geometric mean**", means));
        table.add_row(row("**worst**", worst));
    }
    table
}

/// The geometric mean and the worst of granule's ratios to the best of `rivals` in each row.
fn summary(group: &[Measured], rivals: &[&str]) -> Option<(String, String)> {
    let ratio = |it: &Measured| Some((it.least_advantage(SUBJECT, rivals)?.0, short_label(it)));
    let ratios: Vec<_> = group.iter().filter_map(ratio).collect();
    let (least, at) = ratios.iter().min_by(|a, b| a.0.total_cmp(&b.0))?;
    let mean = ratios.iter().map(|(ratio, _)| ratio.ln()).sum::<f64>() / ratios.len() as f64;
    Some((format!("**{:.2}x**", mean.exp()), named_ratio(Some((*least, at)))))
}

/// The costs of those of `names` that were measured, with no ratios.
fn costs(group: &[Measured], mut names: Vec<&str>) -> Table {
    names.retain(|name| columns(group).contains(name));
    let mut table = table("", &names);
    for measured in group.iter().filter(|_| !names.is_empty()) {
        let cells = names.iter().map(|name| figure(measured.median(name, 0)));
        table.add_row(row(&label(measured), cells));
    }
    table
}

fn interfaces(group: &[Measured]) -> Vec<Table> {
    let costs = |names: Vec<&str>| costs(group, names);
    let duels: [(&str, &str, &[&str]); 7] = [
        ("box / best peer", "box", PEERS),
        ("ring / box", "ring", &["box"]),
        ("ring / best typed peer", "ring", &TYPED_PEER_NAMES),
        ("box / limit", "box", &["limit"]),
        ("ring / limit", "ring", &["limit"]),
        ("new-many / box", "new-many", &["box"]),
        ("bulk / box", "bulk", &["box"]),
    ];
    let mut ratios = table("speed of", duels.map(|(title, ..)| title));
    for measured in group {
        let cells =
            duels.map(|(_, subject, rivals)| match measured.least_advantage(subject, rivals) {
                Some((ratio, _)) if rivals.len() == 1 => format!("{ratio:.2}x"),
                ratio => named_ratio(ratio),
            });
        ratios.add_row(row(&label(measured), cells));
    }
    vec![
        costs([&GRANULE_NAMES[..], group[0].commit().as_slice(), &ALLOCATORS].concat()),
        costs([TYPED_PEER_NAMES, CLASSIC_NAMES].concat()),
        ratios,
    ]
}

/// A row for each entrant, and a column for each of some of the numbers in its answers.
fn numbers(measured: &Measured, columns: Vec<(String, usize)>) -> Table {
    let mut table = table(&label(measured), columns.iter().map(|(title, _)| title));
    for name in measured.entrants() {
        let cell = |&(_, index): &(String, usize)| figure(measured.median(name, index));
        table.add_row(row(name, columns.iter().map(cell)));
    }
    table
}

fn latency(measured: &Measured) -> Table {
    let titles = PERCENTILES.iter().map(|percentile| format!("p{percentile}"));
    numbers(measured, titles.zip(FIRST_PERCENTILE..).collect())
}

fn timeline(measured: &Measured) -> Table {
    let column = |tick: u32| {
        let seconds = (tick * TIMELINE_TICK).as_secs_f64();
        (format!("{seconds} s"), tick as usize)
    };
    let ticks = (18..TIMELINE_TICKS).step_by(10);
    numbers(measured, ticks.map(column).collect())
}

/// A row for each figure of each scenario, with what the whole scenario cost beside it.
fn memory(group: &[Measured]) -> Table {
    let names = columns(group);
    let mut table = table(&format!("figure / {}", SCENARIO_COSTS.join(" / ")), &names);
    for measured in group {
        let scenario = measured.scenario();
        for (index, (_, unit)) in (SCENARIO_COSTS.len()..).zip(scenario.bounds) {
            let cell = |name: &&str| {
                let indices = iter::once(index).chain(0..SCENARIO_COSTS.len());
                let figures: Vec<_> = indices.map(|at| figure(measured.median(name, at))).collect();
                figures.join(" / ")
            };
            let title = format!("{} ({unit})", scenario.description);
            table.add_row(row(&title, names.iter().map(cell)));
        }
    }
    table
}
