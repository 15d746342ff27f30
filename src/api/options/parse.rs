//! The syntax of `GRANULE_OPTIONS`. Nothing here allocates.

use crate::HugePages;
use crate::config::LEAST_OPTION_LIMIT;
use core::time::Duration;

/// One `key=value`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Setting {
    PurgeDelay(Duration),
    HugePages(HugePages),
    SoftLimit(usize),
    /// A soft limit, as a fraction of the container's.
    SoftShare(f64),
    /// The mean bytes between samples.
    Profile(usize),
    /// The reclaimer's period.
    Reclaimer(Duration),
}

/// Each item of a list, with what it sets or what is wrong with it.
pub fn settings(list: &[u8]) -> impl Iterator<Item = (&[u8], Result<Setting, &'static str>)> {
    let items = list.split(|byte| b",;\n".contains(byte)).map(<[u8]>::trim_ascii);
    items.filter(|item| !item.is_empty()).map(|item| (item, setting(item)))
}

fn setting(item: &[u8]) -> Result<Setting, &'static str> {
    let pair = str::from_utf8(item).ok().and_then(|item| item.split_once(['=', ':']));
    let (key, value) = pair.ok_or("expected key=value, with commas between settings")?;
    let (is, value) = (|name| key.trim().eq_ignore_ascii_case(name), value.trim());
    if is("purge_delay") {
        time(value).map(Setting::PurgeDelay).ok_or("expected a time, such as 500ms or 10s")
    } else if is("huge_pages") {
        let modes = [
            ("never", HugePages::Never),
            ("earned", HugePages::Earned),
            ("eager", HugePages::Eager),
        ];
        look_up(value, &modes).map(Setting::HugePages).ok_or("expected never, earned or eager")
    } else if is("soft_limit") {
        let bytes = size(value).filter(|&bytes| bytes >= LEAST_OPTION_LIMIT);
        (bytes.map(Setting::SoftLimit).or(share(value).map(Setting::SoftShare)))
            .ok_or("expected a size from 1M up, such as 512M, or a share up to 100%")
    } else if is("profile") {
        let bytes = size(value).filter(|&bytes| bytes > 0);
        bytes.map(Setting::Profile).ok_or("expected the bytes between samples, such as 512K")
    } else if is("reclaimer") {
        let period = time(value).filter(|period| !period.is_zero());
        period.map(Setting::Reclaimer).ok_or("expected a period, such as 500ms or 10s")
    } else {
        Err("the keys are purge_delay, huge_pages, soft_limit, profile and reclaimer")
    }
}

fn look_up<T: Copy>(word: &str, table: &[(&str, T)]) -> Option<T> {
    table.iter().find(|(name, _)| word.eq_ignore_ascii_case(name)).map(|&(_, value)| value)
}

/// A number, and the unit after it.
fn quantity(text: &str) -> Option<(f64, &str)> {
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    Some((text.strip_suffix(unit)?.parse().ok()?, unit.trim_start()))
}

fn time(text: &str) -> Option<Duration> {
    let (number, unit) = quantity(text)?;
    let units = [("ms", 1e-3), ("s", 1.0), ("m", 60.0), ("min", 60.0), ("h", 3600.0)];
    let seconds = if (number, unit) == (0.0, "") { 0.0 } else { look_up(unit, &units)? };
    Duration::try_from_secs_f64(number * seconds).ok()
}

/// `K`, `KB`, `Ki` and `KiB` are all 1,024.
fn size(text: &str) -> Option<usize> {
    let (number, unit) = quantity(text)?;
    let unit = unit.strip_suffix(['B', 'b']).unwrap_or(unit);
    let unit = unit.strip_suffix(['I', 'i']).filter(|unit| !unit.is_empty()).unwrap_or(unit);
    let shift = look_up(unit, &[("", 0), ("k", 10), ("m", 20), ("g", 30), ("t", 40)])?;
    let bytes = number * (1u64 << shift) as f64;
    (bytes < usize::MAX as f64).then_some(bytes as usize)
}

fn share(text: &str) -> Option<f64> {
    let (percent, unit) = quantity(text)?;
    (unit == "%" && percent > 0.0 && percent <= 100.0).then_some(percent / 100.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_is_read_in_each_spelling() {
        let list = b"purge_delay=1.5s, HUGE_PAGES = Never;soft_limit:2GiB,soft_limit=50 %,\r\n\
            profile=512k,reclaimer=250ms,purge_delay=0,soft_limit=1048576,";
        let expected = [
            Setting::PurgeDelay(Duration::from_millis(1500)),
            Setting::HugePages(HugePages::Never),
            Setting::SoftLimit(2 << 30),
            Setting::SoftShare(0.5),
            Setting::Profile(512 << 10),
            Setting::Reclaimer(Duration::from_millis(250)),
            Setting::PurgeDelay(Duration::ZERO),
            Setting::SoftLimit(1 << 20),
        ];
        assert_eq!(settings(list).map(|(_, it)| it.unwrap()).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn what_is_doubtful_is_refused() {
        let list = b"purge_delay=5,purge_delay=-1s,purge_delay=99999999999999999999h,huge_pages=1,\
            soft_limit=512,soft_limit=0.8,soft_limit=101%,soft_limit=0%,soft_limit=1e9,soft_limit=,\
            soft_limit=99999999999T,soft_limit=1,5G,profile=0,profile=1.2.3K,profile=inf,profile,\
            reclaimer=0,reclaimer=1s profile=1M,limit=1G,=,\xff=1";
        for (item, setting) in settings(list) {
            assert!(setting.is_err(), "{} is {setting:?}", item.escape_ascii());
        }
        assert_eq!(settings(list).count(), 22);
    }
}
