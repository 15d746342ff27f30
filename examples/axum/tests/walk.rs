//! The walk that docs/operating.md takes, with `curl` and `go tool pprof`.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

struct Shop(Child);

impl Drop for Shop {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn run(program: &str, arguments: &[&str]) -> String {
    let mut command = Command::new(program);
    command.args(arguments).env("PPROF_TMPDIR", env!("CARGO_TARGET_TMPDIR"));
    let output = command.output().unwrap_or_else(|_| panic!("this test needs {program}"));
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_leak_is_refused_measured_and_found() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_shop"));
    command.arg("0").env("GRANULE_OPTIONS", "profile=256K,soft_limit=64M").stdout(Stdio::piped());
    let mut shop = Shop(command.spawn().unwrap());
    let greeting = BufReader::new(shop.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let base = greeting.strip_prefix("listening on ").unwrap();
    let curl = |flags: &[&str], path: &str| {
        run(
            "curl",
            &[&["-s", "-m60", "--noproxy", "*"], flags, &[&format!("{base}{path}")]].concat(),
        )
    };
    let statuses = |path| curl(&["-o", "/dev/null", "-w", "%{http_code} "], path);
    let gauge = |name: &str| -> usize {
        let metrics = curl(&[], "/metrics");
        let value = metrics.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        value.unwrap().parse().unwrap()
    };

    let before = gauge("granule_allocated_bytes");
    let answers = statuses("/search/[1-8000]");
    assert!(answers.starts_with("200 ") && answers.contains("503 "));
    let leaked = gauge("granule_allocated_bytes") - before;
    assert!((32 << 20..64 << 20).contains(&leaked), "{leaked}");

    let top = run("go", &["tool", "pprof", "-top", &format!("{base}/debug/pprof/heap")]);
    let first = top.lines().skip_while(|line| !line.contains("flat%")).nth(1);
    assert!(first.is_some_and(|line| line.ends_with("remember")), "{top}");

    curl(&["-X", "DELETE"], "/history");
    assert_eq!((gauge("granule_over_limit"), &*statuses("/search/again")), (0, "200 "));
}
