//! `GRANULE_OPTIONS`: the calls that steer the heap, made by whoever starts the program.
//!
//! The loader has the variable read, and no allocation does. The first allocation may come from inside
//! the loader or the C library, where no thread can be started and no file opened.

mod background;
#[cfg(feature = "profile")]
mod dumps;
mod parse;

use super::container::container_limit;
use super::control::{set_huge_pages, set_purge_delay, set_soft_limit};
use crate::sys::{os, start};
use background::Jobs;
use parse::Setting;

start::at_load!(apply_all);

extern "C" fn apply_all() {
    let read = |list: &[u8]| {
        let mut jobs = Jobs::default();
        for (item, setting) in parse::settings(&String::from_utf8_lossy(list)) {
            if let Err(why) = setting.and_then(|setting| apply(setting, &mut jobs)) {
                start::complain(format_args!("GRANULE_OPTIONS: ignored `{item}`: {why}"));
            }
        }
        jobs.begin();
    };
    os::keeping_errno(|| start::with_variable(c"GRANULE_OPTIONS", read));
}

fn apply(setting: Setting, jobs: &mut Jobs) -> Result<(), &'static str> {
    match setting {
        Setting::PurgeDelay(delay) => set_purge_delay(delay),
        Setting::HugePages(mode) => set_huge_pages(mode),
        Setting::SoftLimit(bytes) => set_soft_limit(Some(bytes)),
        Setting::SoftShare(share) => {
            let whole = container_limit().ok_or("the process has no container limit")?;
            set_soft_limit(Some((whole as f64 * share) as usize));
        }
        Setting::Reclaimer(period) => jobs.reclaimer = Some(period),
        #[cfg(feature = "profile")]
        Setting::Profile(mean) => jobs.dumps.mean = Some(mean),
        #[cfg(feature = "profile")]
        Setting::ProfilePath(text) => jobs.dumps.set_path(text)?,
        #[cfg(feature = "profile")]
        Setting::ProfileDump(text) => jobs.dumps.set_triggers(text)?,
        #[cfg(not(feature = "profile"))]
        Setting::Profile(_) | Setting::ProfilePath(_) | Setting::ProfileDump(_) => {
            return Err("granule was built without the feature `profile`");
        }
    }
    Ok(())
}
