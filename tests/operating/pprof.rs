//! Reading this process's profile with `go tool pprof`, which sees a binary only where a test says so.

use std::process::Command;

/// A dump, in a file.
pub struct Profile(pub String);

impl Drop for Profile {
    fn drop(&mut self) {
        std::fs::remove_file(&self.0).unwrap();
    }
}

/// Whether the tool is installed.
pub fn has_go() -> bool {
    Command::new("go").arg("version").output().is_ok()
}

impl Profile {
    pub fn dump() -> Profile {
        Profile::of(&granule::profile::dump_pprof().unwrap())
    }

    pub fn of(bytes: &[u8]) -> Profile {
        let file = format!("{}/{}.pb.gz", env!("CARGO_TARGET_TMPDIR"), fastrand::u64(..));
        std::fs::write(&file, bytes).unwrap();
        Profile(file)
    }

    /// What the tool prints, given these flags.
    pub fn report(&self, flags: &[&str]) -> String {
        let mut go = Command::new("go");
        go.args(["tool", "pprof", "-symbolize=none", "-nodefraction=0"]).args(flags);
        let output = go.arg(&self.0).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// The table of one value by function.
    pub fn top(&self, value: &str) -> Top {
        Top(self.report(&["-top", "-unit=B", &format!("-sample_index={value}")]))
    }
}

pub struct Top(pub String);

impl Top {
    /// What the function allocated itself.
    pub fn flat(&self, function: &str) -> f64 {
        self.column(0, function)
    }

    /// What it and its callees allocated.
    pub fn cumulative(&self, function: &str) -> f64 {
        self.column(3, function)
    }

    fn column(&self, column: usize, function: &str) -> f64 {
        let rows = self.0.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
        let is_it = |name: &&str| name.rsplit("::").next() == Some(function);
        let mut rows = rows.filter(|row| row.get(5).is_some_and(is_it));
        rows.next().map_or(0.0, |row| row[column].trim_end_matches('B').parse().unwrap())
    }

    /// Fails unless the function's cumulative value is within a tenth of `expected`.
    #[track_caller]
    pub fn expect(&self, function: &str, expected: usize) {
        let (found, expected) = (self.cumulative(function), expected as f64);
        println!("{function}: {found} of {expected}");
        assert!((found - expected).abs() <= expected / 10.0, "{function}: {expected}?\n{}", self.0);
    }
}
