//! Stacks are walked wherever a program runs, and can be named after it has been stripped.
//! `malloc/tests/profile.sh` has the cases that need C.

use std::hint::black_box;
use std::process::Command;
use std::{env, fs};

use granule::profile;

use crate::harness::{child, on_native_linux};
use crate::pprof::{Profile, Top, has_go};

cases! {
    a_coroutines_stack_leads_to_its_resumer if has_go,
    a_stripped_programs_leak_is_named_from_its_unstripped_build if can_strip,
}

const LEAK: usize = 20 << 20;

#[inline(never)]
fn hoard() {
    black_box(Vec::<u8>::with_capacity(LEAK)).leak();
}

/// At a mean of 4 KiB these are 5,000 samples, so a tenth is seven standard deviations.
#[inline(never)]
fn hoard_in_pieces() {
    for size in [64, 2048].into_iter().cycle().take(2 * LEAK / (64 + 2048)) {
        black_box(Vec::<u8>::with_capacity(size)).leak();
    }
}

fn a_coroutines_stack_leads_to_its_resumer() {
    #[inline(never)]
    fn resumer() {
        let mut coroutine = corosensei::Coroutine::<(), (), ()>::new(|_, ()| hoard());
        black_box(coroutine.resume(()));
    }

    profile::start(512 << 10);
    resumer();
    let top = Profile::dump().top("inuse_space");
    top.expect("hoard", LEAK);
    top.expect("resumer", LEAK);
}

fn can_strip() -> bool {
    let has_mappings = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));
    has_mappings && on_native_linux() && has_go() && Command::new("strip").output().is_ok()
}

/// The stripped copy of this program runs the same case, and writes its profiles.
fn a_stripped_programs_leak_is_named_from_its_unstripped_build() {
    if let Ok(paths) = env::var("PROFILES") {
        profile::start(512 << 10);
        hoard();
        profile::start(4 << 10);
        hoard_in_pieces();
        for (path, dump) in paths.lines().zip([profile::dump_pprof, profile::dump_unsymbolized]) {
            fs::write(path, dump().unwrap()).unwrap();
        }
        return;
    }
    let (program, profiles) = (env::current_exe().unwrap(), [Profile::of(&[]), Profile::of(&[])]);
    let stripped = format!("{}.program", profiles[0].0);
    let strip = Command::new("strip").arg(&program).args(["-o", &stripped]).status();
    assert!(strip.unwrap().success());
    let mut run = Command::new(&stripped);
    run.envs(
        child::command(&child::case().unwrap()).get_envs().map(|(key, it)| (key, it.unwrap())),
    );
    let status = run.env("PROFILES", format!("{}\n{}", profiles[0].0, profiles[1].0)).status();
    fs::remove_file(stripped).unwrap();
    assert!(status.unwrap().success());

    for profile in profiles {
        profile.top("inuse_space").expect("hoard", 0);
        let flags = ["-symbolize=local", "-top", "-unit=B", program.to_str().unwrap()];
        let top = Top(profile.report(&flags));
        for function in ["hoard", "hoard_in_pieces"] {
            top.expect(function, LEAK);
            let blame = "ENTRY_POINTS in src/profiler/symbols.rs lacks a function";
            assert_eq!(top.flat(function), top.cumulative(function), "{blame}:\n{}", top.0);
        }
    }
}
