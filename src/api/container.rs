//! The memory limit of the process's control group, from Linux's files.

use std::fs;
use std::path::{Component, Path, PathBuf};

/// The most memory that the process's container may use: the lowest limit of its cgroup and of those
/// above it, in v1 or v2. In v2 that is the lower of `memory.max`, where the kernel kills, and
/// `memory.high`, where it throttles. It is `None` if there is no limit, and on other systems than Linux.
///
/// Each call reads the kernel's files again. The kernel counts stacks, code and other processes
/// against the limit too, so leave room for them:
///
/// ```
/// granule::set_soft_limit(granule::container_limit().map(|bytes| bytes / 5 * 4));
/// ```
pub fn container_limit() -> Option<usize> {
    let has_cgroups = cfg!(all(any(target_os = "linux", target_os = "android"), not(miri)));
    if has_cgroups { limit_under(Path::new("/")) } else { None }
}

/// v1 has no word for "none", and says nearly 2<sup>63</sup>.
const UNLIMITED: u64 = 1 << 62;

/// The limit, with `root` for the root of the file system.
fn limit_under(root: &Path) -> Option<usize> {
    let groups = read(&root.join("proc/self/cgroup"))?;
    let mounts = read(&root.join("proc/self/mountinfo"))?;
    let (is_v1, group) = memory_group(&groups)?;
    let mut limits = Vec::new();
    for mount in mounts.lines().filter_map(|line| Mount::parse(line, is_v1)) {
        let Ok(below) = Path::new(group).strip_prefix(&mount.group) else { continue };
        // A group outside the process's namespace is named with "..", and cannot be seen.
        if below.components().any(|part| part == Component::ParentDir) {
            continue;
        }
        for level in below.ancestors() {
            let folder = root.join(&mount.point).join(level);
            let limit_in = |file| number(&read(&folder.join(file))?);
            limits.extend(match is_v1 {
                true => [limit_in("memory.limit_in_bytes"), inherited_limit(&folder)],
                false => [limit_in("memory.max"), limit_in("memory.high")],
            });
        }
    }
    let lowest = limits.into_iter().flatten().min().filter(|&bytes| bytes < UNLIMITED)?;
    Some(usize::try_from(lowest).unwrap_or(usize::MAX))
}

/// Whether memory is controlled by v1, and the process's group there or else in v2.
fn memory_group(groups: &str) -> Option<(bool, &str)> {
    let mut in_v2 = None;
    for line in groups.lines() {
        match line.split_once(':').and_then(|(_, rest)| rest.split_once(':')) {
            Some((controllers, group)) if names_memory(controllers) => return Some((true, group)),
            Some(("", group)) => in_v2 = Some((false, group)),
            _ => {}
        }
    }
    in_v2
}

fn names_memory(list: &str) -> bool {
    list.split(',').any(|name| name == "memory")
}

/// v1 also tells of the limits of groups above the mount.
fn inherited_limit(folder: &Path) -> Option<u64> {
    let stat = read(&folder.join("memory.stat"))?;
    stat.lines().find_map(|line| number(line.strip_prefix("hierarchical_memory_limit ")?))
}

/// Where a part of the hierarchy that controls memory can be seen.
struct Mount {
    /// The group that is at the mount point.
    group: String,
    /// The mount point, from the root.
    point: PathBuf,
}

impl Mount {
    /// Reads a line of `mountinfo`, if it is for that hierarchy.
    fn parse(line: &str, is_v1: bool) -> Option<Mount> {
        let (mount, system) = line.split_once(" - ")?;
        let mut system = system.split(' ');
        let (kind, options) = (system.next()?, system.nth(1)?);
        let fits =
            if is_v1 { kind == "cgroup" && names_memory(options) } else { kind == "cgroup2" };
        let mut paths = mount.split(' ').skip(3).map(unescape);
        let (group, point) = (paths.next()?, paths.next()?);
        fits.then(|| Mount { group, point: point.trim_start_matches('/').into() })
    }
}

/// Undoes the kernel's escapes.
fn unescape(path: &str) -> String {
    path.replace(r"\040", " ").replace(r"\011", "\t").replace(r"\012", "\n").replace(r"\134", r"\")
}

/// Any other mount's name may be invalid as text.
fn read(file: &Path) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(file).ok()?).into_owned())
}

fn number(text: &str) -> Option<u64> {
    text.trim().parse().ok()
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    const V2: &str = "30 25 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw\n";
    const HYBRID: &str = "\
        37 36 0:33 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu\n\
        40 36 0:36 /docker/a1 /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n\
        46 36 0:42 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n";

    /// The limit on a system with these files. Their names are from `/sys/fs/cgroup`.
    fn limit(groups: &str, mounts: impl AsRef<[u8]>, files: &[(&str, &str)]) -> Option<usize> {
        let root = std::env::temp_dir().join(format!("granule-{}", fastrand::u64(..)));
        let write = |file: &str, bytes: &[u8]| {
            let file = root.join(file);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, bytes).unwrap();
        };
        write("proc/self/cgroup", groups.as_bytes());
        write("proc/self/mountinfo", mounts.as_ref());
        for (file, text) in files {
            write(&format!("sys/fs/cgroup/{file}"), text.as_bytes());
        }
        let limit = limit_under(&root);
        fs::remove_dir_all(root).unwrap();
        limit
    }

    #[test]
    fn v2_has_a_number_or_max() {
        assert_eq!(limit("0::/\n", V2, &[("memory.max", "536870912\n")]), Some(512 << 20));
        assert_eq!(limit("0::/\n", V2, &[("memory.max", "max\n")]), None);
    }

    #[test]
    fn the_lower_of_high_and_max_counts() {
        let of =
            |high, max| limit("0::/a\n", V2, &[("a/memory.high", high), ("a/memory.max", max)]);
        assert_eq!(of("4096\n", "max\n"), Some(4096));
        assert_eq!(of("4096\n", "8192\n"), Some(4096));
        assert_eq!(of("8192\n", "4096\n"), Some(4096));
        assert_eq!(of("max\n", "max\n"), None);
        let slice = [("a/memory.high", "4096\n"), ("a/b/memory.max", "8192\n")];
        assert_eq!(limit("0::/a/b\n", V2, &slice), Some(4096));
    }

    #[test]
    fn the_lowest_limit_on_the_way_up_counts() {
        let files = [
            ("pods/memory.max", "9000\n"),
            ("pods/a:b/memory.max", "5000\n"),
            ("pods/a:b/app/memory.max", "max\n"),
            ("pods/other/memory.max", "1000\n"),
        ];
        assert_eq!(limit("0::/pods/a:b/app\n", V2, &files), Some(5000));
    }

    #[test]
    fn v1_is_found_beside_v2_and_under_the_mounts_own_group() {
        let groups = "0::/\n4:memory:/docker/a1\n1:cpu:/\n";
        let file = "memory/memory.limit_in_bytes";
        assert_eq!(limit(groups, HYBRID, &[(file, "4096\n")]), Some(4096));
        let none = (file, "9223372036854771712\n");
        assert_eq!(limit(groups, HYBRID, &[none]), None);
        let stat = ("memory/memory.stat", "rss 1\nhierarchical_memory_limit 8192\n");
        assert_eq!(limit(groups, HYBRID, &[none, stat]), Some(8192));
    }

    #[test]
    fn odd_names_are_understood() {
        let mounts = b"1 0 0:1 / /mnt/\xff rw - ext4 /dev/a rw\n\
            2 0 0:2 /a\\134x2db /sys/fs/cgroup/my\\040groups rw - cgroup2 none rw\n";
        assert_eq!(limit("0::/a\\x2db\n", mounts, &[("my groups/memory.max", "7\n")]), Some(7));
    }

    #[test]
    fn what_cannot_be_seen_or_read_is_no_limit() {
        let file = [("memory.max", "4096\n")];
        assert_eq!(limit("0::/../elsewhere\n", V2, &file), None);
        assert_eq!(limit("", V2, &file), None);
        assert_eq!(limit("0::/\n", "", &file), None);
        assert_eq!(limit("0::/\n", V2, &[("memory.max", "")]), None);
        assert_eq!(limit("0::/\n", V2, &[]), None);
    }
}
