//! Every contender survives every workload that suits it.
//!
//! A run aborts unless the stamps read add up to the stamps written, so a design that gave one slot
//! to two owners would fail here.

use std::path::Path;
use std::process::Command;
use std::sync::Mutex;

use granule_benches::contenders::{CLASSIC_NAMES, GRANULE_NAMES, TYPED_PEER_NAMES};
use granule_benches::worker::{ALLOCATORS, Worker};
use granule_workloads::{CALLS, LATENCY, PERCENTILES, SIZES, SWEEP, WORKLOADS};

const GRANULE_WORKER: &str = env!("CARGO_BIN_EXE_worker-granule");

/// Workers pin their threads and spin, so two at once would crawl.
static ALONE: Mutex<()> = Mutex::new(());

fn spawn(name: &str) -> Worker {
    let path = Path::new(GRANULE_WORKER).with_file_name(format!("worker-{name}"));
    Worker::spawn(&mut Command::new(path)).unwrap()
}

fn suits(workload: &str, contender: &str) -> bool {
    let batched = ["batch", "burst", "hand-off", "mesh"];
    match contender {
        "bulk" | "new-many" => batched.iter().any(|name| workload.starts_with(name)),
        "alloc" => workload != "trees",
        _ => true,
    }
}

fn runs_everything(worker: &str, contenders: &[&str]) {
    const OBJECTS: usize = 50_000;
    let _alone = ALONE.lock();
    let mut worker = spawn(worker);
    let mut sizes = SIZES.iter().cycle();
    for via in contenders {
        for workload in WORKLOADS.into_iter().chain([LATENCY]) {
            let counts: &[usize] = match workload.name {
                "latency" => &[2],
                // This is `churn-4Ki` with a table that takes seconds to set up.
                "churn-1Mi" if *via != "box" => &[],
                _ if workload.is_threaded() => &[1, 2, 5],
                _ => &[1],
            };
            for threads in counts {
                let (name, bytes) = (workload.name, sizes.next().unwrap());
                let request = format!(
                    "{name} --via {via} --threads {threads} --bytes {bytes} --objects {OBJECTS}"
                );
                let answer = worker.ask(&request).expect(&request);
                assert_eq!(!answer.is_empty(), suits(name, via), "{request}");
                if let [_, operations, latencies @ ..] = &answer[..] {
                    assert!(*operations >= OBJECTS as f64, "{request}");
                    assert_eq!(latencies.len() == PERCENTILES.len(), name == "latency");
                    assert!(latencies.is_sorted());
                }
            }
        }
    }
}

#[test]
fn global_allocators() {
    for allocator in ALLOCATORS {
        runs_everything(allocator, &["std-box", "alloc"]);
    }
}

#[test]
fn granule_interfaces() {
    runs_everything("granule", &GRANULE_NAMES);
}

#[test]
fn typed_peers() {
    runs_everything("pools", &TYPED_PEER_NAMES);
}

#[test]
fn classic_designs() {
    runs_everything("pools", &CLASSIC_NAMES);
}

/// Asks for at least `objects` operations, and checks that they were done.
fn does(worker: &mut Worker, request: &str, objects: u32) {
    let answer = worker.ask(&format!("{request} --objects {objects}")).expect(request);
    assert!(answer[0] > 0.0 && answer[1] >= objects.into(), "{request}: {answer:?}");
}

#[test]
fn an_aged_heap_serves_several_runs() {
    let _alone = ALONE.lock();
    let mut worker = spawn("granule");
    for request in ["aged-100K-4K-5", "aged-100K-4K-5 --via bulk", "aged-shared-300K-512-5"] {
        does(&mut worker, request, 1000);
        does(&mut worker, request, 10_000);
    }
}

#[test]
fn the_sweep_takes_any_size() {
    let _alone = ALONE.lock();
    let mut worker = spawn("granule");
    for workload in SWEEP {
        for bytes in [1, 1536, 12 << 20] {
            does(&mut worker, &format!("{} --bytes {bytes}", workload.name), 2);
        }
    }
}

#[test]
fn small_objects_are_zeroed_and_resized() {
    let _alone = ALONE.lock();
    let mut worker = spawn("granule");
    for workload in CALLS {
        does(&mut worker, workload.name, 10_000);
    }
}

#[test]
fn a_run_on_a_shared_core_waits_for_the_others() {
    let _alone = ALONE.lock();
    let mut worker = spawn("granule");
    for workload in ["burst-shuffled", "aged-100K-4K-5", "sweep-grown-vec"] {
        assert_eq!(worker.ask(&format!("{workload} --millis 1 --shared-core")).unwrap(), [0.0]);
        let answer = worker.ask("go").unwrap();
        assert!(answer[0] > 0.0 && answer[1] >= 1.0, "{workload}: {answer:?}");
    }
    // A contender that the workload does not suit says so at once, and is not told to go.
    assert_eq!(worker.ask("pair --via bulk --shared-core").unwrap(), []);
    does(&mut worker, "pair", 1000);
}

#[test]
fn a_bad_request_is_explained() {
    for (request, complaint) in [
        ("nothing", "no workload is named nothing"),
        ("pair --via opool", "no contender named opool"),
        ("pair --bytes 20", "steps of 8"),
        ("sweep-filled --bytes 0", "in a sweep"),
        ("pair --threads 0", "at least 1"),
        ("mesh --shared-core", "for one thread"),
        ("pair --fast --now", "expected one name"),
    ] {
        let mut command = Command::new(GRANULE_WORKER);
        let output = command.args(request.split(' ')).output().unwrap();
        assert!(!output.status.success());
        assert!(String::from_utf8_lossy(&output.stderr).contains(complaint));
    }
}
