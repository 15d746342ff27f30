//! The syntax of `GRANULE_OPTIONS`.

use crate::HugePages;
use crate::config::{LEAST_OPTION_LIMIT, LEAST_OPTION_SAMPLE};
use core::time::Duration;

/// One `key=value`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Setting<'a> {
    PurgeDelay(Duration),
    HugePages(HugePages),
    SoftLimit(usize),
    /// A soft limit, as a fraction of the container's.
    SoftShare(f64),
    /// The mean bytes between samples.
    Profile(usize),
    /// The text of `profile_path`, which only a build with the profiler reads.
    ProfilePath(&'a str),
    /// The text of `profile_dump`, likewise.
    ProfileDump(&'a str),
    /// The reclaimer's period.
    Reclaimer(Duration),
}

/// Each item of a list, with what it sets or what is wrong with it.
pub fn settings(mut list: &str) -> impl Iterator<Item = (&str, Result<Setting<'_>, &'static str>)> {
    core::iter::from_fn(move || {
        list = list.trim_start_matches(|c| is_padding(c) || ",;:".contains(c));
        let mut cuts = list.char_indices().map(|(at, _)| list.split_at(at));
        let (item, rest) = cuts.find(|&(item, rest)| ends_item(item, rest)).unwrap_or((list, ""));
        list = rest;
        let item = item.trim_end_matches(|c| is_padding(c) || c == ':');
        (!item.is_empty()).then(|| (item, setting(item)))
    })
}

/// Whether an item ends between these two parts of a list.
fn ends_item(item: &str, rest: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    let mut after = rest.chars();
    let (separator, after) = (after.next(), after.as_str());
    match separator {
        // `0,5s` stays whole and is refused. Cut in two, its first half would be a valid time.
        Some(',') => !(item.ends_with(is_digit) && after.starts_with(is_digit)),
        Some(';' | '\n') => true,
        // Values have spaces and colons too, as in `2 GiB` and `C:\heap`. So a key must come next.
        Some(c) if c == ':' || c.is_whitespace() => {
            let after = after.trim_start_matches(is_padding);
            let tail = after.trim_start_matches(|c: char| c.is_ascii_alphabetic() || c == '_');
            let word = &after[..after.len() - tail.len()];
            let tail = tail.trim_start_matches(is_padding);
            !word.is_empty() && tail.starts_with('=')
                || tail.starts_with(':') && setting(&format!("{word}=")) != Err(UNKNOWN_KEY)
        }
        _ => false,
    }
}

/// Whether a character means nothing round a key or a value. Docker's `--env-file` and Compose's
/// lists leave quotes in a variable, and an editor may have curled them or added a byte-order mark.
fn is_padding(c: char) -> bool {
    c.is_whitespace() || "\"'“”‘’\u{feff}".contains(c)
}

const UNKNOWN_KEY: &str = "the keys are purge_delay, huge_pages, soft_limit, reclaimer, profile, \
    profile_path and profile_dump";

fn setting(item: &str) -> Result<Setting<'_>, &'static str> {
    let (key, value) = item
        .split_once(['=', ':'])
        .ok_or("expected key=value; only + joins the parts of one value")?;
    let is = |name| key.trim_matches(is_padding).eq_ignore_ascii_case(name);
    let value = value.trim_matches(is_padding);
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
        let least = if value.ends_with(char::is_alphabetic) { 1 } else { LEAST_OPTION_SAMPLE };
        size(value).filter(|&bytes| bytes >= least).map(Setting::Profile).ok_or(
            "expected the bytes between samples with a unit, such as 512K, \
            and not a switch or an exponent",
        )
    } else if is("profile_path") {
        Ok(Setting::ProfilePath(value))
    } else if is("profile_dump") {
        Ok(Setting::ProfileDump(value))
    } else if is("reclaimer") {
        let period = time(value).filter(|period| !period.is_zero());
        period.map(Setting::Reclaimer).ok_or("expected a period, such as 500ms or 10s")
    } else {
        Err(UNKNOWN_KEY)
    }
}

/// The value that a table gives a word, in upper or lower case.
pub fn look_up<T: Copy>(word: &str, table: &[(&str, T)]) -> Option<T> {
    table.iter().find(|(name, _)| word.eq_ignore_ascii_case(name)).map(|&(_, value)| value)
}

/// A number, and the unit after it.
fn quantity(text: &str) -> Option<(f64, &str)> {
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    Some((text.strip_suffix(unit)?.parse().ok()?, unit.trim_start()))
}

/// A time, which needs a unit unless it is zero.
pub fn time(text: &str) -> Option<Duration> {
    let (number, unit) = quantity(text)?;
    let units = [("ms", 1e-3), ("s", 1.0), ("m", 60.0), ("min", 60.0), ("h", 3600.0)];
    let seconds = if (number, unit) == (0.0, "") { 0.0 } else { look_up(unit, &units)? };
    Duration::try_from_secs_f64(number * seconds).ok()
}

/// `K`, `KB`, `Ki` and `KiB` are all 1,024.
fn size(text: &str) -> Option<usize> {
    let (number, unit) = quantity(text)?;
    let unit = unit.trim_suffix(['B', 'b']);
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

    fn read(list: &str) -> Vec<Setting<'_>> {
        settings(list).map(|(item, it)| it.unwrap_or_else(|why| panic!("{item}: {why}"))).collect()
    }

    #[test]
    fn every_key_is_read_in_each_spelling() {
        let list = "purge_delay=1.5s, HUGE_PAGES = Never;soft_limit:2GiB,soft_limit=50 %,\r\n\
            profile=512k,reclaimer=250ms,purge_delay=0,soft_limit=1048576,profile=1B,profile=4096,\
            profile_path=C:\\my dumps\\heap:1,profile_dump=exit + 60s";
        let expected = [
            Setting::PurgeDelay(Duration::from_millis(1500)),
            Setting::HugePages(HugePages::Never),
            Setting::SoftLimit(2 << 30),
            Setting::SoftShare(0.5),
            Setting::Profile(512 << 10),
            Setting::Reclaimer(Duration::from_millis(250)),
            Setting::PurgeDelay(Duration::ZERO),
            Setting::SoftLimit(1 << 20),
            Setting::Profile(1),
            Setting::Profile(4096),
            Setting::ProfilePath("C:\\my dumps\\heap:1"),
            Setting::ProfileDump("exit + 60s"),
        ];
        assert_eq!(read(list), expected);
    }

    #[test]
    fn quotes_colons_and_spaces_change_nothing() {
        let expected = [Setting::SoftLimit(2 << 30), Setting::PurgeDelay(Duration::from_secs(1))];
        for list in [
            "\"soft_limit=2G,purge_delay=1s\"",
            "'soft_limit=2G,purge_delay=1s'\r\n",
            "\u{feff}“soft_limit=2G,\u{a0}purge_delay=1s”",
            "soft_limit=\"2G\", purge_delay='1s'",
            "'soft_limit=2G' 'purge_delay=1s'",
            "soft_limit=2G purge_delay=1s",
            "soft_limit = 2 GiB \t purge_delay = 1 s",
            ":soft_limit=2G:purge_delay=1s:",
            "soft_limit=2G : purge_delay=1s",
            "soft_limit:2G:purge_delay:1s",
            "soft_limit: 2G purge_delay: 1s",
        ] {
            assert_eq!(read(list), expected, "{list}");
        }
        assert_eq!(read("\"\""), []);
    }

    #[test]
    fn an_unknown_key_does_not_spoil_its_neighbours() {
        let list = settings("verbose soft_limit=2G colour=red:purge_delay=1s");
        let refused: Vec<_> = list.map(|(item, it)| it.is_err().then_some(item)).collect();
        assert_eq!(refused, [Some("verbose"), None, Some("colour=red"), None]);
    }

    #[test]
    fn what_is_doubtful_is_refused() {
        let list = "purge_delay=5,purge_delay=-1s,purge_delay=99999999999999999999h,huge_pages=1,\
            soft_limit=512,soft_limit=0.8,soft_limit=101%,soft_limit=0%,soft_limit=1e9,soft_limit=,\
            soft_limit=99999999999T,soft_limit=1,5G,purge_delay=0,5s,profile=0,profile=0K,profile=1,\
            profile=19,profile=512,profile=on,profile=1.2.3K,profile=inf,profile,reclaimer=0,\
            limit=1G,=,\u{fffd}=1";
        for (item, setting) in settings(list) {
            assert!(setting.is_err(), "{item} is {setting:?}");
        }
        assert_eq!(settings(list).count(), 26);
    }
}
