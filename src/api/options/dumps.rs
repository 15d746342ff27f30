//! `profile_path` and `profile_dump`: profiles that are written without the program's help.
//!
//! A dump reads symbols, which takes locks and much stack. So no signal handler and no allocation writes
//! one. The background thread does, for a signal or a period; and a short-lived thread does, for the soft
//! limit and at exit.

use super::parse;
use crate::api::profile;
use crate::config::{DUMP_SAMPLE_BYTES, DUMP_WAIT_MS, ROUND_MS};
use crate::global;
use crate::sys::start::{self, signal};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};
use core::time::Duration;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Instant;
use std::{env, fs};

/// The profiler's settings, and how far this process has got with its dumps.
#[derive(Default)]
pub struct Dumps {
    /// The mean bytes between samples.
    pub mean: Option<usize>,
    /// The path of each file, with `%p` and `%n` still in it.
    pattern: Option<String>,
    /// The working directory at the start. Daemons leave it.
    folder: PathBuf,
    triggers: Option<Triggers>,
    /// The next `%n`.
    serial: AtomicUsize,
    /// Whether the dump at the soft limit is still to come.
    awaits_limit: AtomicBool,
    /// The dumps under way.
    writers: AtomicUsize,
    /// Whether this process or an ancestor has said that the program took the signal over.
    has_warned: AtomicBool,
}

/// What calls for a dump.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Triggers {
    exit: bool,
    limit: bool,
    signal: Option<signal::Number>,
    period: Option<Duration>,
}

impl Triggers {
    fn parse(text: &str) -> Result<Triggers, &'static str> {
        let mut triggers = Triggers::default();
        for word in text.split('+').map(|word| word.trim().to_ascii_lowercase()) {
            let is_second = if word == "exit" || word == "limit" {
                triggers.exit |= word == "exit";
                triggers.limit |= word == "limit";
                false
            } else if let Some(period) = parse::time(&word).filter(|period| !period.is_zero()) {
                triggers.period.replace(period).is_some()
            } else {
                let name = word.trim_prefix("sig");
                let signal = parse::look_up(name, &signal::names()).ok_or(signal::EXPECTED)?;
                triggers.signal.replace(signal).is_some()
            };
            if is_second {
                return Err("expected at most one period and one signal");
            }
        }
        Ok(triggers)
    }
}

/// The name that a pattern gives to one dump. `%%` is a percent sign.
fn expand(pattern: &str, process: u32, serial: usize) -> String {
    let fill =
        |part: &str| part.replace("%p", &process.to_string()).replace("%n", &serial.to_string());
    pattern.split("%%").map(fill).collect::<Vec<_>>().join("%")
}

impl Dumps {
    /// Reads `profile_path`.
    pub fn set_path(&mut self, text: &str) -> Result<(), &'static str> {
        if text.is_empty() || text.ends_with(std::path::is_separator) {
            return Err("expected the name of a file, such as /tmp/heap.%p.%n.pb.gz");
        } else if expand(&text.replace("%%", "-"), 0, 0).contains('%') {
            return Err("expected %p for the process id, %n for a serial number, or %% for a %");
        } else if text.contains(char::REPLACEMENT_CHARACTER) {
            return Err("expected a path in UTF-8");
        }
        self.pattern = Some(text.into());
        self.triggers.get_or_insert(Triggers { exit: true, ..Triggers::default() });
        self.folder = env::current_dir().unwrap_or_default();
        Ok(())
    }

    /// Reads `profile_dump`.
    pub fn set_triggers(&mut self, text: &str) -> Result<(), &'static str> {
        let triggers = Triggers::parse(text)?;
        if triggers.signal.is_some_and(signal::is_handled) {
            return Err("the program handles that signal itself");
        }
        self.triggers = Some(triggers);
        if self.pattern.is_none() { self.set_path("heap.%p.%n.pb.gz") } else { Ok(()) }
    }

    /// Starts to sample, and to catch the signal and the exit. Returns whether there will be dumps.
    pub fn begin(&self, at_exit: extern "C" fn()) -> bool {
        if let Some(mean) = self.mean.or(self.triggers.map(|_| DUMP_SAMPLE_BYTES)) {
            profile::start(mean);
        }
        let Some(triggers) = self.triggers else { return false };
        if let Some(number) = triggers.signal {
            signal::catch(number);
        }
        if triggers.exit {
            unsafe extern "C" {
                safe fn atexit(function: extern "C" fn()) -> core::ffi::c_int;
            }
            atexit(at_exit);
        }
        true
    }

    /// Forgets a parent's progress. Returns whether the background thread has to [poll](Dumps::poll).
    pub fn begin_in_process(&self, is_forked: bool) -> bool {
        let triggers = self.triggers.unwrap_or_default();
        self.serial.store(0, Relaxed);
        self.writers.store(0, Relaxed);
        // A child that is born over the limit would only repeat its parent's profile.
        self.awaits_limit.store(triggers.limit && !(is_forked && global::over_limit()), Relaxed);
        triggers.signal.is_some() || triggers.period.is_some()
    }

    /// How long the background thread may sleep, if the present period began at `since`.
    pub fn until_poll(&self, since: Instant) -> Duration {
        // It looks for the signal as often as upkeep looks for free memory.
        let most = Duration::from_millis(ROUND_MS.into());
        match self.triggers.unwrap_or_default() {
            Triggers { period: Some(period), .. } => {
                period.saturating_sub(since.elapsed()).min(most)
            }
            Triggers { signal: Some(_), .. } => most,
            _ => Duration::MAX,
        }
    }

    /// Dumps if the signal has come, or if the period that began at `since` is over.
    pub fn poll(&self, since: &mut Instant) {
        let Triggers { signal, period, .. } = self.triggers.unwrap_or_default();
        let has_come = signal.map_or(Some(false), signal::take);
        if has_come.is_none() && !self.has_warned.swap(true, Relaxed) {
            start::complain(format_args!("the program has taken over profile_dump's signal"));
        }
        if period.is_some_and(|period| since.elapsed() >= period) {
            self.write();
            *since = Instant::now();
        } else if has_come == Some(true) {
            self.write();
        }
    }

    /// Dumps if the process has passed its soft limit for the first time. Returns whether that is still
    /// to come. An allocation calls this.
    pub fn watch_limit(&'static self) -> bool {
        // The memory that another dump is using is not the program's.
        if self.awaits_limit.load(Relaxed)
            && global::over_limit()
            && self.writers.load(Relaxed) == 0
            && self.awaits_limit.swap(false, Relaxed)
        {
            // The caller waits, since it may be leaking fast enough to get the process killed.
            if let Err(error) = self.write_on_new_thread(Duration::from_millis(DUMP_WAIT_MS), || ())
            {
                start::complain(format_args!("no thread for a profile: {error}"));
            }
        }
        self.awaits_limit.load(Relaxed)
    }

    /// Dumps as the process exits. The exiting thread's stack may be too small for that, so it is used
    /// only where no thread can be started. A big program's symbols may take long to read.
    pub fn write_at_exit(&'static self) {
        // If `main` left by `pthread_exit`, the C library has already counted its threads down to zero. It
        // would call `exit` again as the new thread ended, so that thread never ends.
        let never_end = || loop {
            std::thread::sleep(Duration::from_hours(1))
        };
        if self.write_on_new_thread(Duration::from_mins(1), never_end).is_err() {
            self.write();
        }
    }

    /// The caller waits no longer than `most`, since it may hold a lock that the dump needs. The new
    /// thread calls `afterwards` once it has let the caller go.
    fn write_on_new_thread(&'static self, most: Duration, afterwards: fn()) -> io::Result<()> {
        let done = Arc::new((Mutex::new(false), Condvar::new()));
        let shared = Arc::clone(&done);
        start::spawn(move || {
            self.write();
            let _ = shared.0.lock().map(|mut is_done| *is_done = true);
            shared.1.notify_one();
            afterwards();
        })?;
        if let Ok(is_done) = done.0.lock() {
            drop(done.1.wait_timeout_while(is_done, most, |is_done| !*is_done));
        }
        Ok(())
    }

    /// Writes one profile, or one line on stderr.
    fn write(&self) {
        let Some(pattern) = &self.pattern else { return };
        let id = std::process::id();
        let path_of = |serial| self.folder.join(expand(pattern, id, serial));
        // A restarted container has the same process id, and must not overwrite the last run's files.
        let mut serial = self.serial.fetch_add(1, Relaxed);
        while path_of(0) != path_of(1) && path_of(serial).exists() {
            serial = self.serial.fetch_add(1, Relaxed);
        }
        let path = path_of(serial);
        let draft = path.with_file_name(format!(".granule.{id}.{serial}.tmp"));
        self.writers.fetch_add(1, Relaxed);
        if let Err(error) = profile::dump_pprof().and_then(|it| write_whole(&path, &draft, &it)) {
            start::complain(format_args!(
                "could not write the profile {}: {error}",
                path.display()
            ));
        }
        self.writers.fetch_sub(1, Relaxed);
    }
}

/// Writes `draft` and renames it, so that the file at `path` appears whole or not at all.
fn write_whole(path: &Path, draft: &Path, bytes: &[u8]) -> io::Result<()> {
    // Renaming would replace a device or a link, such as `/dev/stdout`, and not write to it.
    if fs::symlink_metadata(path).is_ok_and(|found| !found.is_file()) {
        return Err(io::Error::other("it exists, and is not a regular file"));
    }
    // A killed process may have left its draft. Ours must be new, and not a link that somebody planted.
    let _ = fs::remove_file(draft);
    let written = fs::File::create_new(draft)?.write_all(bytes);
    written.and_then(|()| fs::rename(draft, path)).inspect_err(|_| drop(fs::remove_file(draft)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn triggers_are_joined_by_plus() {
        let period = Some(Duration::from_secs(60));
        let expected = Triggers { exit: true, limit: true, signal: None, period };
        assert_eq!(Triggers::parse("Exit + 60s+limit"), Ok(expected));
        #[cfg(unix)]
        for name in ["SIGUSR2", "usr2"] {
            assert_eq!(Triggers::parse(name).unwrap().signal, Some(libc::SIGUSR2));
        }
        for text in ["", "60", "0s", "exit+", "1s+2s", "SIGKILL", "SIGSEGV", "USR1+USR2", "exit|1s"]
        {
            assert!(Triggers::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_path_has_the_process_and_the_serial() {
        assert_eq!(expand("a%%p/%p.%n.%%%n", 7, 3), "a%p/7.3.%3");
        assert_eq!(Dumps::default().set_path("100%%/%p.%n"), Ok(()));
        for text in ["", "dumps/", "heap.%d", "heap%", "%%%", "\u{fffd}"] {
            assert!(Dumps::default().set_path(text).is_err(), "{text}");
        }
    }
}
