//! The results as SVG charts.

use std::path::Path;

use anyhow::Result;
use granule_benches::worker::{TIMELINE_TICK, TIMELINE_TICKS};
use granule_workloads::PERCENTILES;
use plotters::coord::Shift;
use plotters::prelude::*;

use crate::cores;
use crate::options::Section;
use crate::plan::TUNED;
use crate::results::{FIRST_PERCENTILE, Measured, by_workload, groups};
use crate::tables::PEERS;

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

/// Who is drawn, in colours that stay distinct with the common kinds of colour blindness.
const COLOURS: [(&str, RGBColor); 9] = [
    ("granule", RGBColor(213, 60, 0)),
    ("mimalloc", RGBColor(0, 114, 178)),
    ("snmalloc", RGBColor(0, 158, 115)),
    ("jemalloc", RGBColor(230, 170, 0)),
    ("rusty_alloc", RGBColor(204, 121, 167)),
    ("system", RGBColor(86, 180, 233)),
    (TUNED, RGBColor(120, 80, 0)),
    ("mutex", RGBColor(160, 160, 160)),
    ("treiber", RGBColor(40, 40, 40)),
];
const FONT: &str = "sans-serif";
const PANEL: (u32, u32) = (400, 290);
const WIDE_PANEL: (u32, u32) = (800, 400);
const PANELS_ACROSS: usize = 3;

/// One plot. Its points are evenly spaced along the x axis.
struct Panel {
    title: String,
    x_title: String,
    y_title: &'static str,
    /// The label of each point's position.
    ticks: Vec<String>,
    /// Whether the values are logarithms to base ten.
    logarithmic: bool,
    /// The first position to shade.
    shaded_from: Option<usize>,
    lines: Vec<Line>,
}

struct Line {
    name: &'static str,
    style: ShapeStyle,
    values: Vec<f64>,
}

/// Draws a chart for each section that has one, such as `threads-lto.svg`.
pub fn draw(results: &[Measured], out: &Path) -> Result<()> {
    for group in groups(results) {
        let (name, mut panels): (_, Vec<_>) = match group[0].case.section {
            Section::Threads => ("threads", by_workload(group).map(throughput).collect()),
            Section::Sweep => ("sweep", by_workload(group).map(sweep).collect()),
            Section::Latency => ("latency", group.iter().map(latency).collect()),
            Section::Timeline => ("resident", group.iter().map(resident).collect()),
            _ => continue,
        };
        panels.retain(|panel| !panel.lines.is_empty());
        if !panels.is_empty() {
            let file = format!("{name}-{}.svg", group[0].case.profile.name());
            chart(&panels, &out.join(file))?;
        }
    }
    Ok(())
}

/// A line for everyone who has a value at each of `len` positions.
fn lines(len: usize, value: impl Fn(&str, usize) -> Option<f64>) -> Vec<Line> {
    let line = |(name, colour): (&'static str, RGBColor)| {
        let values = (0..len).map(|at| value(name, at)).collect::<Option<_>>()?;
        let style = colour.stroke_width(if name == "granule" { 4 } else { 2 });
        Some(Line { name, style, values })
    };
    COLOURS.into_iter().filter_map(line).collect()
}

fn throughput(cases: &[Measured]) -> Panel {
    let shaded_from = cases.iter().position(|case| case.threads() > cores());
    Panel {
        title: cases[0].case.workload.into(),
        x_title: match shaded_from {
            Some(_) => format!("threads (shaded: more than the {} cores)", cores()),
            None => "threads".into(),
        },
        y_title: "million objects a second",
        ticks: cases.iter().map(|case| case.threads().to_string()).collect(),
        logarithmic: false,
        shaded_from,
        lines: lines(cases.len(), |name, at| Some(1e3 / cases[at].median(name, 0)?)),
    }
}

/// Times span eight decades, which would hide a factor of two, so each size has its own scale.
fn sweep(cases: &[Measured]) -> Panel {
    let value = |name: &str, at: usize| Some(-cases[at].least_advantage(name, PEERS)?.0.log10());
    Panel {
        title: cases[0].case.workload.into(),
        x_title: "bytes".into(),
        y_title: "time over the fastest peer's",
        ticks: cases.iter().map(Measured::size).collect(),
        logarithmic: true,
        shaded_from: None,
        lines: lines(cases.len(), value),
    }
}

fn latency(measured: &Measured) -> Panel {
    let value = |name: &str, at| measured.median(name, FIRST_PERCENTILE + at);
    Panel {
        title: format!("One allocation plus free, {} threads", measured.threads()),
        x_title: "percentile".into(),
        y_title: "ns, with one read of the clock",
        ticks: PERCENTILES.iter().map(f64::to_string).collect(),
        logarithmic: true,
        shaded_from: None,
        lines: lines(PERCENTILES.len(), |name, at| Some(value(name, at)?.max(1.0).log10())),
    }
}

fn resident(measured: &Measured) -> Panel {
    let seconds = |tick: u32| (tick * TIMELINE_TICK).as_secs_f64().to_string();
    Panel {
        title: "256 MiB of small objects, freed at 1 s; then light use".into(),
        x_title: "seconds".into(),
        y_title: "resident MiB",
        ticks: (0..TIMELINE_TICKS).map(seconds).collect(),
        logarithmic: false,
        shaded_from: None,
        lines: lines(TIMELINE_TICKS as usize, |name, at| measured.median(name, at)),
    }
}

fn chart(panels: &[Panel], path: &Path) -> Result<()> {
    const LEGEND_HEIGHT: u32 = 36;
    let across = panels.len().min(PANELS_ACROSS);
    let down = panels.len().div_ceil(across);
    let (width, height) = if across == 1 { WIDE_PANEL } else { PANEL };
    let size = (width * across as u32, height * down as u32 + LEGEND_HEIGHT);
    let root = SVGBackend::new(path, size).into_drawing_area();
    root.fill(&WHITE)?;
    let (top, rest) = root.split_vertically(LEGEND_HEIGHT);
    legend(&panels[0].lines, &top)?;
    for (panel, area) in panels.iter().zip(rest.split_evenly((down, across))) {
        plot(panel, &area)?;
    }
    Ok(root.present()?)
}

fn legend(lines: &[Line], area: &Area) -> Result<()> {
    let mut x = 30;
    for line in lines {
        area.draw(&PathElement::new([(x, 20), (x + 20, 20)], line.style))?;
        area.draw(&Text::new(line.name, (x + 25, 14), (FONT, 16)))?;
        x += 45 + 7 * line.name.len() as i32;
    }
    Ok(())
}

fn plot(panel: &Panel, area: &Area) -> Result<()> {
    let values = || panel.lines.iter().flat_map(|line| line.values.iter().copied());
    let highest = values().fold(0.0, f64::max);
    let (bottom, top) = match panel.logarithmic {
        true => (values().fold(highest, f64::min).floor(), highest.floor() + 1.0),
        false => (0.0, highest * 1.05),
    };
    let last = (panel.ticks.len() - 1).max(1);
    let mut chart = ChartBuilder::on(area)
        .caption(&panel.title, (FONT, 20))
        .margin(10)
        .margin_right(24)
        .x_label_area_size(42)
        .y_label_area_size(if panel.logarithmic { 80 } else { 60 })
        .build_cartesian_2d(0..last, bottom..top)?;
    if let Some(first) = panel.shaded_from {
        let shade = Rectangle::new([(first, bottom), (last, top)], BLACK.mix(0.06).filled());
        chart.draw_series([shade])?;
    }
    let y_label = |&y: &f64| match panel.logarithmic {
        true => format!("{:.*}", -y.min(0.0) as usize, 10f64.powf(y)),
        false => format!("{y:.0}"),
    };
    let crowded = area.dim_in_pixel().0 <= PANEL.0 && last > 16;
    chart
        .configure_mesh()
        .max_light_lines(1)
        .light_line_style(TRANSPARENT)
        .bold_line_style(BLACK.mix(0.1))
        .label_style((FONT, 15))
        .x_desc(&panel.x_title)
        .y_desc(panel.y_title)
        .x_labels(if crowded { 6 } else { 12 })
        .y_labels(if panel.logarithmic { (top - bottom) as usize + 1 } else { 8 })
        .x_label_formatter(&|&x| panel.ticks.get(x).cloned().unwrap_or_default())
        .y_label_formatter(&y_label)
        .draw()?;
    // In reverse, so that granule is on top.
    for line in panel.lines.iter().rev() {
        let points = line.values.iter().copied().enumerate();
        let dots = if panel.ticks.len() < 16 { 3 } else { 0 };
        chart.draw_series(LineSeries::new(points, line.style.filled()).point_size(dots))?;
    }
    Ok(())
}
