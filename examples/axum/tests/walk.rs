//! The shop under its soft limit, seen from outside with `curl` and `go tool pprof`.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::Duration;

const MIB: usize = 1 << 20;

/// The server, on a port of the loopback interface that the OS chose.
struct Shop {
    process: Child,
    url: String,
}

impl Shop {
    fn start(options: &str) -> Shop {
        let mut command = Command::new(env!("CARGO_BIN_EXE_shop"));
        command.arg("0").env("GRANULE_OPTIONS", options).stdout(Stdio::piped());
        let mut shop = Shop { process: command.spawn().unwrap(), url: String::new() };
        let mut output = BufReader::new(shop.process.stdout.take().unwrap()).lines();
        let greeting = output.next().unwrap().unwrap();
        shop.url = greeting.strip_prefix("listening on ").unwrap().into();
        shop
    }

    fn curl(&self, flags: &[&str], path: &str) -> String {
        let url = format!("{}{path}", self.url);
        run("curl", &[&["-s", "-m60", "--noproxy", "*"], flags, &[&url]].concat())
    }

    /// The status of each answer, followed by its `x-cache` header if it has one.
    fn answers(&self, paths: &str) -> Vec<String> {
        let lines = self.curl(&["-o", "/dev/null", "-w", "%{http_code} %header{x-cache}\n"], paths);
        lines.lines().map(|line| line.trim().into()).collect()
    }

    fn gauge(&self, name: &str) -> usize {
        let metrics = self.curl(&[], "/metrics");
        let value = metrics.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        value.unwrap().parse().unwrap()
    }

    fn wait_until_under_the_limit(&self) {
        let is_under = |_| {
            thread::sleep(Duration::from_millis(100));
            self.gauge("granule_over_limit") == 0
        };
        assert!((0..300).any(is_under), "the shop stays over its limit");
    }
}

impl Drop for Shop {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn run(program: &str, arguments: &[&str]) -> String {
    let mut command = Command::new(program);
    command.args(arguments).env("PPROF_TMPDIR", env!("CARGO_TARGET_TMPDIR"));
    let output = command.output().unwrap_or_else(|_| panic!("this test needs {program}"));
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// This is the walk that docs/operating.md takes.
#[test]
fn the_leak_is_refused_measured_and_found() {
    let shop = Shop::start("profile=256K,soft_limit=64M");
    let before = shop.gauge("granule_allocated_bytes");
    let answers = shop.answers("/search/[1-8000]");
    assert_eq!([&answers[0], &answers[7999]], ["200", "503"]);
    let leaked = shop.gauge("granule_allocated_bytes") - before;
    assert!((32 * MIB..64 * MIB).contains(&leaked), "{leaked}");

    let top = run("go", &["tool", "pprof", "-top", &format!("{}/debug/pprof/heap", shop.url)]);
    let first = top.lines().skip_while(|line| !line.contains("flat%")).nth(1);
    assert!(first.is_some_and(|line| line.ends_with("remember")), "{top}");

    shop.curl(&["-X", "DELETE"], "/history");
    shop.wait_until_under_the_limit();
    assert_eq!(shop.answers("/search/again"), ["200"]);
}

#[test]
fn the_cache_shrinks_and_the_shop_recovers_by_itself() {
    let shop = Shop::start("soft_limit=64M");
    let before = shop.gauge("granule_allocated_bytes");
    // About 1,500 pictures fit. The shop may happen to evict before it has refused any, and then the
    // cache fills again.
    let refused = (0..100).find_map(|batch| {
        let first = 200 * batch;
        let answers = shop.answers(&format!("/picture/[{first}-{}]", first + 199));
        assert!(answers.iter().all(|answer| answer == "200 miss" || answer == "503"));
        answers.iter().position(|answer| answer == "503").map(|place| first + place)
    });
    let refused = refused.expect("the shop never shed load");
    assert!(refused > 1000, "picture {refused} was refused");

    // The full cache has 47 MiB, of which a quarter of the limit should go. Requests keep coming, in
    // case giving back a little free memory has put the shop just under its limit.
    let cached = || shop.gauge("granule_allocated_bytes") - before;
    let has_shrunk = |product| {
        thread::sleep(Duration::from_millis(100));
        shop.answers(&format!("/picture/{product}"));
        cached() < 42 * MIB
    };
    assert!((100_000..100_300).any(has_shrunk), "the cache never shrinks");
    shop.wait_until_under_the_limit();
    assert_eq!(shop.gauge("granule_excess_bytes"), 0);
    assert!(cached() > 24 * MIB, "only {} bytes are left in the cache", cached());
    assert_eq!(shop.answers(&format!("/picture/{}", refused - 1)), ["200 hit"]);
    assert_eq!(shop.answers("/picture/0"), ["200 miss"]);
}
