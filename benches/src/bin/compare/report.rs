//! Puts new results into the files of an earlier run, whose other sections stay as they were.

use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result};

/// Merges `new` into the file at `path`, which need not exist.
pub fn update(path: &Path, new: &str, merge: fn(&str, &str) -> String) -> Result<()> {
    let old = match fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        read => read,
    };
    old.and_then(|old| fs::write(path, merge(&old, new)))
        .with_context(|| format!("cannot update {}", path.display()))
}

/// Merges Markdown, in which a section is known by its heading.
pub fn merge_tables(old: &str, new: &str) -> String {
    const HEADING: &str = "\n## ";
    let sections = |text| str::split(text, HEADING).filter(|it| !it.is_empty()).collect();
    merge(sections(old), sections(new), |section| section.lines().next()).join(HEADING)
}

/// Merges CSV, in which a row starts with its section and its profile.
pub fn merge_rows(old: &str, new: &str) -> String {
    let rows = |text| str::split_inclusive(text, '\n').collect();
    merge(rows(old), rows(new), |row| row.match_indices(',').nth(1).map(|(end, _)| &row[..end]))
        .concat()
}

/// Each stretch of `new` parts with one key takes the place of the `old` parts with that key, or
/// goes at the end if there are none.
fn merge<'a>(old: Vec<&'a str>, new: Vec<&'a str>, key: fn(&str) -> Option<&str>) -> Vec<&'a str> {
    let mut merged = old;
    for stretch in new.chunk_by(|a, b| key(a) == key(b)) {
        let is_replaced = |part: &&str| key(part) == key(stretch[0]);
        let place = merged.iter().position(is_replaced).unwrap_or(merged.len());
        merged.retain(|part| !is_replaced(part));
        merged.splice(place..place, stretch.iter().copied());
    }
    merged
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_measured_tables_are_replaced() {
        let old = "# Results\nold\n\n## A\nold\n\n## B\nold\n";
        let new = "# Results\nnew\n\n## A\nnew\n\n## C\nnew\n";
        let merged = "# Results\nnew\n\n## A\nnew\n\n## B\nold\n\n## C\nnew\n";
        assert_eq!(merge_tables(old, new), merged);
        assert_eq!(merge_tables("", new), new);
    }

    #[test]
    fn only_the_measured_rows_are_replaced() {
        let old = "section,profile,value\nspeed,lto,1\nspeed,lto,2\nspeed,release,3\n";
        let new = "section,profile,value\nspeed,lto,4\naged,lto,5\n";
        let merged = "section,profile,value\nspeed,lto,4\nspeed,release,3\naged,lto,5\n";
        assert_eq!(merge_rows(old, new), merged);
        assert_eq!(merge_rows("", new), new);
    }
}
