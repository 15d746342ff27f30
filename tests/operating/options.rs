//! `GRANULE_OPTIONS`, as a program that is started with it finds it.

use std::hint::black_box;
use std::time::Duration;
use std::{env, fs};

use crate::harness::{child, eventually, on_native_linux};

cases! {
    the_limit_holds_from_the_start,
    each_bad_setting_gets_a_line_and_the_rest_apply,
    quotes_and_spaces_are_understood,
    a_switch_or_an_exponent_is_no_sampling_rate,
    a_share_is_of_the_containers_limit,
    the_reclaimer_tidies_a_silent_process,
    no_thread_starts_unasked if on_native_linux,
    the_reclaimer_takes_no_signal if on_native_linux,
    #[cfg(target_os = "linux")]
    an_idle_worker_gives_its_memory_back if on_native_linux,
    #[cfg(feature = "profile")]
    profiles_are_written_each_period,
    #[cfg(feature = "profile")]
    a_profile_is_written_at_the_limit_and_at_exit,
    #[cfg(not(feature = "profile"))]
    dumps_need_the_feature,
    #[cfg(target_os = "linux")]
    a_privileged_program_ignores_it if can_set_group,
}

const VARIABLE: &str = "GRANULE_OPTIONS";
const MIB: usize = 1 << 20;

/// Calls `check` in a process that is started with these options, and returns its stderr.
pub fn started_with(options: &str, check: impl FnOnce()) -> String {
    if env::var_os(VARIABLE).is_some() {
        check();
        std::process::exit(0);
    }
    let output = child::command(&child::case().unwrap()).env(VARIABLE, options).output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{}: {said}", output.status);
    said
}

fn is_limited_to_16_mib() -> bool {
    let mut kept = Vec::with_capacity(1024);
    kept.extend((0..1024).map_while(|_| granule::Box::try_new([0u8; 32 << 10]).ok()));
    (256..512).contains(&kept.len())
}

fn the_limit_holds_from_the_start() {
    let options = "purge_delay=1s,huge_pages=never,soft_limit=16M";
    assert_eq!(started_with(options, || assert!(is_limited_to_16_mib())), "");
}

fn each_bad_setting_gets_a_line_and_the_rest_apply() {
    let options = "colour=red,soft_limit=16M,purge_delay=soon";
    let said = started_with(options, || assert!(is_limited_to_16_mib()));
    let [key, value] = said.lines().collect::<Vec<_>>()[..] else { panic!("{said}") };
    assert!(key.contains("`colour=red`") && value.contains("`purge_delay=soon`"), "{said}");
}

fn quotes_and_spaces_are_understood() {
    let options = "\"purge_delay=1s soft_limit=16M:huge_pages=never\"";
    assert_eq!(started_with(options, || assert!(is_limited_to_16_mib())), "");
}

fn a_switch_or_an_exponent_is_no_sampling_rate() {
    let said = started_with("profile=1,profile=19", || ());
    assert_eq!(said.lines().filter(|line| line.contains("such as 512K")).count(), 2, "{said}");
}

fn a_share_is_of_the_containers_limit() {
    let whole = granule::container_limit();
    let percent = whole.map_or(50.0, |whole| 100.0 * (16 * MIB) as f64 / whole as f64);
    let check = || assert_eq!(is_limited_to_16_mib(), whole.is_some());
    let said = started_with(&format!("soft_limit={percent}%"), check);
    assert_eq!(said.contains("no container limit"), whole.is_none(), "{said}");
}

fn the_reclaimer_tidies_a_silent_process() {
    started_with("reclaimer=10ms", || assert!(is_tidied_after_a_job()));
}

fn is_tidied_after_a_job() -> bool {
    drop(black_box(vec![1u8; 24 * MIB]));
    eventually(Duration::from_millis(20), || granule::stats().committed_bytes < 8 * MIB)
}

#[cfg(target_os = "linux")]
fn an_idle_worker_gives_its_memory_back() {
    started_with("reclaimer=10ms", || {
        let mut status = -1;
        // SAFETY: the only other thread is granule's, and the calls write only to `status`.
        unsafe {
            match libc::fork() {
                0 => libc::_exit(i32::from(!is_tidied_after_a_job())),
                child => libc::waitpid(child, &mut status, 0),
            }
        };
        assert_eq!(status, 0);
    });
}

/// Runs `check` in a process that writes profiles to a new folder, and returns their names. `check` is
/// given a function that lists them so far.
#[cfg(feature = "profile")]
fn dumped_with(options: &str, check: impl FnOnce(&dyn Fn() -> Vec<String>)) -> Vec<String> {
    // Only the outer process goes on after `started_with`, so the name has to be the same in both.
    let case = child::case().unwrap().replace(':', "-");
    let folder = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join(case);
    let list = || {
        let files = fs::read_dir(&folder).unwrap().map(|file| file.unwrap().file_name());
        let names = files.map(|name| name.into_string().unwrap());
        let mut names: Vec<_> = names.filter(|name| !name.starts_with('.')).collect();
        names.sort();
        names
    };
    if env::var_os(VARIABLE).is_none() {
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir_all(&folder).unwrap();
    }
    let options = format!("{options},profile_path={}", folder.join("%n.gz").display());
    assert_eq!(started_with(&options, || check(&list)), "");
    for name in list() {
        let mut file = flate2::read::GzDecoder::new(fs::File::open(folder.join(name)).unwrap());
        assert!(std::io::copy(&mut file, &mut std::io::sink()).unwrap() > 0);
    }
    list()
}

#[cfg(feature = "profile")]
fn profiles_are_written_each_period() {
    let names = dumped_with("profile_dump=50ms", |list| {
        assert!(eventually(Duration::from_millis(20), || list().len() >= 2));
    });
    assert_eq!(names[..2], ["0.gz", "1.gz"]);
}

#[cfg(feature = "profile")]
fn a_profile_is_written_at_the_limit_and_at_exit() {
    let names = dumped_with("soft_limit=16M,profile_dump=limit+exit", |list| {
        assert!(list().is_empty());
        let leak = black_box([(); 3].map(|()| vec![1u8; 24 * MIB]));
        assert!(eventually(Duration::from_millis(20), || list().len() == 1));
        drop(leak);
    });
    // Rust's `exit` does not run the C library's handlers on Windows.
    assert_eq!(names, ["0.gz", "1.gz"][..if cfg!(windows) { 1 } else { 2 }]);
}

#[cfg(not(feature = "profile"))]
fn dumps_need_the_feature() {
    let said = started_with("profile_path=heap,profile_dump=exit", || ());
    assert_eq!(said.matches("without the feature `profile`").count(), 2, "{said}");
}

/// The status of each thread but the first.
fn other_threads() -> Vec<String> {
    let tasks = fs::read_dir("/proc/self/task").unwrap().map(|task| task.unwrap().path());
    let others = tasks.filter(|task| !task.ends_with(std::process::id().to_string()));
    others.map(|task| fs::read_to_string(task.join("status")).unwrap()).collect()
}

fn no_thread_starts_unasked() {
    assert_eq!(other_threads().len(), 0);
    started_with("soft_limit=1G,profile=512K", || assert_eq!(other_threads().len(), 0));
}

fn the_reclaimer_takes_no_signal() {
    let blocks_sigterm = |status: &str| {
        let mask = status.lines().find_map(|line| line.strip_prefix("SigBlk:")).unwrap();
        u64::from_str_radix(mask.trim(), 16).unwrap() >> 14 & 1 == 1
    };
    started_with("reclaimer=1s", || {
        // A thread that is still starting has everything blocked, and has no name yet.
        let has_started = || other_threads()[0].contains("granule-reclaim");
        assert!(eventually(Duration::from_millis(1), has_started));
        assert!(blocks_sigterm(&other_threads()[0]));
        assert!(!blocks_sigterm(&fs::read_to_string("/proc/self/status").unwrap()));
    });
}

#[cfg(target_os = "linux")]
fn can_set_group() -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    // SAFETY: the path is a C string, and the call writes only to `system`, which is integers.
    let (is_root, system) = unsafe {
        let mut system: libc::statvfs = std::mem::zeroed();
        let folder = std::ffi::CString::new(env!("CARGO_TARGET_TMPDIR")).unwrap();
        libc::statvfs(folder.as_ptr(), &mut system);
        (libc::geteuid() == 0, system)
    };
    on_native_linux()
        && is_root
        && system.f_flag & libc::ST_NOSUID == 0
        && !status.contains("NoNewPrivs:\t1")
}

/// A private copy of this program runs as the group that has no rights.
#[cfg(target_os = "linux")]
fn a_privileged_program_ignores_it() {
    use std::os::unix::fs::{PermissionsExt, chown};

    if env::var_os(VARIABLE).is_some() {
        return assert!(!is_limited_to_16_mib());
    }
    let copy = format!("{}/set-group-{}", env!("CARGO_TARGET_TMPDIR"), std::process::id());
    fs::copy(env::current_exe().unwrap(), &copy).unwrap();
    chown(&copy, None, Some(65534)).unwrap();
    fs::set_permissions(&copy, fs::Permissions::from_mode(0o2710)).unwrap();
    let output = std::process::Command::new(&copy).env(VARIABLE, "soft_limit=16M,bad").output();
    fs::remove_file(copy).unwrap();
    let output = output.unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}
