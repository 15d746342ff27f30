//! Prints the results as a table or as CSV.

use std::io::{self, Write};

use anyhow::Result;
use comfy_table::{CellAlignment, Table, presets};

const COLUMNS: [&str; 8] = [
    "trace",
    "allocator",
    "valid",
    "operations",
    "payload KiB",
    "footprint KiB",
    "utilisation %",
    "kops/s",
];

/// Ordered from best to worst: a total takes the worst of its traces.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Valid,
    TimedOut,
    Invalid,
}

/// One allocator on one trace, or on all of them. Only a valid row has measurements.
pub struct Row {
    pub trace: String,
    pub allocator: String,
    pub verdict: Verdict,
    pub operations: f64,
    pub payload: f64,
    pub footprint: f64,
    pub utilisation: f64,
    pub seconds: f64,
}

impl Row {
    /// Sums one allocator's rows. Utilisation is their mean, as the malloc lab reports it.
    pub fn total(rows: &[&Self]) -> Self {
        let sum = |field: fn(&Self) -> f64| rows.iter().copied().map(field).sum::<f64>();
        Self {
            trace: "total".into(),
            allocator: rows[0].allocator.clone(),
            verdict: rows.iter().fold(Verdict::Valid, |worst, row| worst.max(row.verdict)),
            operations: sum(|row| row.operations),
            payload: sum(|row| row.payload),
            footprint: sum(|row| row.footprint),
            utilisation: sum(|row| row.utilisation) / rows.len() as f64,
            seconds: sum(|row| row.seconds),
        }
    }

    fn cells(&self) -> [String; COLUMNS.len()] {
        let (valid, measured) = match self.verdict {
            Verdict::Valid => ("yes", true),
            Verdict::TimedOut => ("timed out", false),
            Verdict::Invalid => ("no", false),
        };
        let figure = |value: f64, places| {
            if measured { format!("{value:.places$}") } else { String::new() }
        };
        [
            self.trace.clone(),
            self.allocator.clone(),
            valid.into(),
            self.operations.to_string(),
            format!("{:.1}", self.payload / 1024.0),
            figure(self.footprint / 1024.0, 1),
            figure(self.utilisation * 100.0, 1),
            figure(self.operations / self.seconds / 1000.0, 0),
        ]
    }
}

pub fn print_table(rows: &[Row]) -> Result<()> {
    let mut table = Table::new();
    table
        .load_style(presets::ASCII_MARKDOWN)
        .set_header(COLUMNS)
        .add_rows(rows.iter().map(Row::cells));
    for column in table.column_iter_mut().skip(3) {
        column.set_cell_alignment(CellAlignment::Right);
    }
    Ok(writeln!(io::stdout(), "{table}")?)
}

pub fn print_csv(rows: &[Row]) -> Result<()> {
    let mut csv = csv::Writer::from_writer(io::stdout());
    csv.write_record(COLUMNS)?;
    rows.iter().try_for_each(|row| csv.write_record(row.cells()))?;
    Ok(csv.flush()?)
}
