//! Runs the `replay` and `record` binaries as a user would.

use std::io::Write;
use std::process::{Command, Output, Stdio};

use serde::Deserialize;

#[derive(Debug, Deserialize)]
struct Row {
    trace: String,
    allocator: String,
    valid: String,
    operations: usize,
    #[serde(rename = "payload KiB")]
    payload: f64,
    #[serde(rename = "footprint KiB")]
    footprint: Option<f64>,
}

fn replay(args: &[&str], stdin: &[u8]) -> Output {
    let mut child = Command::new(env!("CARGO_BIN_EXE_replay"))
        .args(["--csv", "--rounds", "1"])
        .args(args)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(stdin).unwrap();
    child.wait_with_output().unwrap()
}

fn rows(output: &Output) -> Vec<Row> {
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    csv::Reader::from_reader(&output.stdout[..]).deserialize().map(Result::unwrap).collect()
}

/// The footprint in KiB of `body` on one allocator.
fn footprint(allocator: &str, body: &str) -> f64 {
    let trace = format!("0\n0\n{}\n1\n{body}", body.lines().count());
    rows(&replay(&["-a", allocator, "/dev/stdin"], trace.as_bytes()))[0].footprint.unwrap()
}

#[test]
fn built_in_traces_are_valid_on_every_allocator_and_add_up() {
    let rows = rows(&replay(&[], b""));
    let of = |name: &'static str| rows.iter().filter(move |row| row.trace == name);
    assert_eq!(rows.len(), 3 * 15);
    for ((server, shed), total) in of("server.rep").zip(of("shed.rep")).zip(of("total")) {
        assert_eq!((&server.allocator, &shed.allocator), (&total.allocator, &total.allocator));
        assert_eq!(total.operations, server.operations + shed.operations);
        assert!(
            (server.footprint.unwrap() + shed.footprint.unwrap() - total.footprint.unwrap()).abs()
                < 0.2
        );
    }
    for row in &rows {
        assert_eq!(row.valid, "yes", "{row:?}");
        assert!(row.payload > 0.0, "{row:?}");
    }
}

/// glibc maps a block this large for itself, and unmaps it at the free.
#[test]
#[cfg(all(target_env = "gnu", target_arch = "x86_64"))]
fn footprint_is_the_peak_to_the_page() {
    let with_block =
        |kib: usize| footprint("system", &format!("a 0 {}\nf 0\na 0 8\nf 0\n", kib << 10));
    for kib in [1024, 1036, 70_000] {
        let excess = with_block(kib) - kib as f64;
        assert!((4.0..=8.0).contains(&excess), "{excess} KiB over {kib} KiB");
    }
}

#[test]
fn footprint_leaves_out_the_replayer() {
    let long = "a 0 8\nf 0\n".repeat(100_000);
    assert!(footprint("system", &long) <= footprint("system", "a 0 8\nf 0\n") + 4.0);
}

#[test]
fn a_recording_replays() {
    let recording =
        Command::new(env!("CARGO_BIN_EXE_record")).args(["server", "20"]).output().unwrap();
    let rows = rows(&replay(&["-a", "granule", "/dev/stdin"], &recording.stdout));
    assert_eq!((&*rows[0].trace, &*rows[0].valid), ("stdin", "yes"));
    assert!(rows[0].operations > 40);
}

#[test]
fn bad_input_fails_with_the_file_and_the_line() {
    for (file, text, expected) in [
        ("/dev/stdin", "0\n1\n2\n1\na 0 8\nf 1\n", "error: /dev/stdin:6: id 1 is not live\n"),
        ("missing.rep", "", "error: missing.rep: "),
    ] {
        let output = replay(&[file], text.as_bytes());
        assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0));
        assert!(output.stderr.starts_with(expected.as_bytes()), "{output:?}");
    }
}

#[test]
fn a_file_cut_short_draws_a_warning() {
    let output = replay(&["-a", "system", "/dev/stdin"], b"0\n1\n9\n1\na 0 8\n");
    assert!(output.status.success());
    assert_eq!(
        output.stderr,
        b"warning: /dev/stdin: the header counts 9 operations, the file has 1\n"
    );
}
