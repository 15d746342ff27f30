//! The `main` of a test binary whose cases each get a process of their own, and what they share.

#[path = "child.rs"]
pub mod child;

use std::time::{Duration, Instant};
use std::{env, thread};

use libtest_mimic::{Arguments, Trial};

/// Lists functions as the cases of a group that is named after the module. A case that is followed
/// by `if condition` is reported as ignored where that function returns false.
macro_rules! cases {
    ($($(#[$target:meta])* $case:ident $(if $condition:path)?,)*) => {
        pub fn cases() -> Vec<$crate::harness::Case> {
            let (_, group) = module_path!().rsplit_once("::").unwrap();
            vec![$($(#[$target])* $crate::harness::Case {
                name: format!("{group}::{}", stringify!($case)),
                can_run: Box::new(|| true $(&& $condition())?),
                body: Box::new($case),
            }),*]
        }
    };
}

/// One test.
pub struct Case {
    pub name: String,
    /// Whether this machine has what the case needs. Only the parent process asks.
    pub can_run: Box<dyn Fn() -> bool>,
    pub body: Box<dyn Fn()>,
}

/// Runs each case in a child process or, in such a child, the one case.
pub fn main(groups: impl IntoIterator<Item = Vec<Case>>) {
    let mut cases = groups.into_iter().flatten();
    if let Some(name) = child::case() {
        let case = cases.find(|case| case.name == name);
        drop(cases);
        return (case.unwrap_or_else(|| panic!("no case is called {name}")).body)();
    }
    let mut arguments = Arguments::from_args();
    // Many cases mostly sleep, so even a small machine runs several at once.
    let processors = thread::available_parallelism().map_or(1, usize::from);
    arguments.test_threads.get_or_insert(processors.max(4));
    let show = arguments.nocapture;
    let trial = |Case { name, can_run, .. }| {
        let trial = Trial::test(name.clone(), move || {
            let output = child::run(&name);
            let said = [output.stdout, output.stderr].concat();
            let said = String::from_utf8_lossy(&said);
            if !output.status.success() {
                return Err(format!("{}\n{said}", output.status).into());
            }
            if show {
                print!("{said}");
            }
            Ok(())
        });
        trial.with_ignored_flag(!can_run())
    };
    libtest_mimic::run(&arguments, cases.map(trial).collect()).exit();
}

/// Prints a figure, and fails if it is over its bound.
#[track_caller]
pub fn at_most(what: &str, figure: f64, bound: f64) {
    println!("{what}: {figure:.3} (at most {bound})");
    assert!(figure <= bound, "{what}: {figure} is over {bound}");
}

/// Asks `is_done` every `period`, and says whether it came true within a generous time.
pub fn eventually(period: Duration, mut is_done: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !is_done() {
        if Instant::now() > deadline {
            return false;
        }
        thread::sleep(period);
    }
    true
}

/// Whether this is Linux itself, with no emulator in between.
pub fn on_native_linux() -> bool {
    cfg!(target_os = "linux") && env::var_os(child::RUNNER).is_none()
}

/// Bytes in one of the OS's pages.
pub fn page_size() -> usize {
    #[cfg(unix)]
    // SAFETY: `sysconf` has no preconditions.
    return unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize };
    #[cfg(windows)]
    return 4096;
}
