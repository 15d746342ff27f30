//! `GRANULE_OPTIONS`: the calls that steer the heap, made by whoever starts the program.
//!
//! The loader has the variable read, and no allocation does. The first allocation may come from inside
//! the loader or the C library, where no thread can be started and no file opened.

mod parse;

use super::container::container_limit;
use super::control::{Reclaimer, set_huge_pages, set_purge_delay, set_soft_limit};
use crate::sys::{os, start};
use parse::Setting;
use std::io::{self, Write};

start::at_load!(apply_all);

extern "C" fn apply_all() {
    let mut reclaimer = None;
    let read = |list: &[u8]| {
        for (item, setting) in parse::settings(list) {
            if let Err(why) = setting.and_then(|setting| apply(setting, &mut reclaimer)) {
                let item = item.escape_ascii();
                let _ = writeln!(io::stderr(), "granule: GRANULE_OPTIONS: ignored `{item}`: {why}");
            }
        }
    };
    os::keeping_errno(|| start::with_variable(c"GRANULE_OPTIONS", read));
    core::mem::forget(reclaimer);
}

fn apply(setting: Setting, reclaimer: &mut Option<Reclaimer>) -> Result<(), &'static str> {
    match setting {
        Setting::PurgeDelay(delay) => set_purge_delay(delay),
        Setting::HugePages(mode) => set_huge_pages(mode),
        Setting::SoftLimit(bytes) => set_soft_limit(Some(bytes)),
        Setting::SoftShare(share) => {
            let whole = container_limit().ok_or("the process has no container limit")?;
            set_soft_limit(Some((whole as f64 * share) as usize));
        }
        #[cfg(feature = "profile")]
        Setting::Profile(mean) => super::profile::start(mean),
        #[cfg(not(feature = "profile"))]
        Setting::Profile(_) => return Err("granule was built without the feature `profile`"),
        // Stopping a thread waits for it, which the loader may not allow.
        Setting::Reclaimer(_) if reclaimer.is_some() => return Err("the period is set already"),
        Setting::Reclaimer(period) => {
            let thread = start::for_lasting_thread(|| Reclaimer::try_spawn(period));
            *reclaimer = Some(thread.map_err(|_| "the OS would not start a thread")?);
        }
    }
    Ok(())
}
