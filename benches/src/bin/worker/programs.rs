//! Whole programs. Each does a fixed amount of work, some tens of milliseconds, on seeded input,
//! and returns how long the work took without the making of its input. That is CPU time on one
//! core for a program with one thread, and wall-clock time for the others.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::hint::black_box;
use std::iter;
use std::time::{Duration, Instant};

use fastrand::Rng;
use granule_workloads::{cpu_time, pin_to_shared_core};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

#[path = "../../../../examples/server/server.rs"]
mod server;

/// Runs the program with this name, one of `worker::PROGRAMS`.
pub fn run(name: &str) -> Result<Duration, String> {
    let rng = &mut Rng::with_seed(1);
    Ok(match name {
        "tokio" => task_per_request(),
        "json" => parse_json(rng),
        "regex" => compile_regexes(rng),
        "btree" => build_index(rng),
        "strings" => grow_strings(rng),
        "buffers" => churn_buffers(rng),
        "server" => example_server(),
        _ => return Err(format!("no program is named {name}")),
    })
}

fn timed(work: impl FnOnce()) -> Duration {
    pin_to_shared_core();
    let start = cpu_time();
    work();
    cpu_time() - start
}

fn words(rng: &mut Rng, count: usize) -> Vec<String> {
    let word = |_| (0..rng.usize(3..14)).map(|_| rng.lowercase()).collect();
    (0..count).map(word).collect()
}

fn pick<'a>(rng: &mut Rng, words: &'a [String]) -> &'a str {
    &words[rng.usize(..words.len())]
}

/// Clients send requests to a tokio server, which spawns a task for each. They talk through
/// channels, since a system call for each request would hide the allocator.
fn task_per_request() -> Duration {
    const CLIENTS: usize = 1024;
    const REQUESTS_EACH: usize = 32;
    type Request = (String, oneshot::Sender<String>);

    async fn handle((text, reply): Request) {
        let headers: Vec<(String, String)> =
            (text.lines().filter_map(|line| line.split_once(": ")))
                .map(|(name, value)| (name.to_lowercase(), value.to_owned()))
                .collect();
        tokio::task::yield_now().await;
        reply.send(format!("200 {}", headers[1].1)).unwrap();
    }

    async fn client(server: mpsc::Sender<Request>) {
        for id in 0..REQUESTS_EACH {
            let text = format!("GET /\nHost: localhost\nRequest-Id: {id}\nAccept: text/plain");
            let (reply, answer) = oneshot::channel();
            server.send((text, reply)).await.unwrap();
            assert_eq!(answer.await.unwrap()[4..].parse(), Ok(id));
        }
    }

    let runtime = tokio::runtime::Builder::new_multi_thread().build().unwrap();
    let start = Instant::now();
        let (server, mut requests) = mpsc::channel(CLIENTS);
        runtime.spawn(async move {
            while let Some(request) = requests.recv().await {
                tokio::spawn(handle(request));
            }
        });
        let spawn = |_| runtime.spawn(client(server.clone()));
        let clients: Vec<_> = (0..CLIENTS).map(spawn).collect();
        runtime.block_on(async {
            for client in clients {
                client.await.unwrap();
            }
        });
    start.elapsed()
}

/// Parses a document of 4,000 records into a `Value`, and drops it.
fn parse_json(rng: &mut Rng) -> Duration {
    const RECORDS: usize = 4000;
    let record = |id| {
        let tags = rng.usize(..8);
        let record = json!({
            "id": id,
            "user": { "name": words(rng, 2).join(" "), "score": rng.f64(), "active": rng.bool() },
            "tags": words(rng, tags),
            "text": words(rng, 12).join(" "),
            "position": [rng.i16(..), rng.i16(..)],
        });
        record.to_string()
    };
    let records: Vec<_> = (0..RECORDS).map(record).collect();
    let text = format!("[{}]", records.join(","));
    timed(|| {
        for _ in 0..8 {
            let document: Value = serde_json::from_str(&text).unwrap();
            assert_eq!(document[RECORDS - 1]["id"], RECORDS - 1);
        }
    })
}

/// Compiles patterns with Unicode classes, alternations and counted repeats, and uses each once.
fn compile_regexes(rng: &mut Rng) -> Duration {
    let mut patterns = Vec::new();
    for _ in 0..16 {
        let any = words(rng, 24).join("|");
        patterns.extend([
            format!(r"(?i)\b(?:{any})\b|^sample"),
            format!(r"[\w.+-]+@(?:{any})\.\w{{2,4}}|^sample"),
            format!(r"(?<date>\d{{4}}-\d\d-\d\d)\s+(?<level>{any}):\s*(.*)|^sample"),
        ]);
    }
    timed(|| {
        for pattern in &patterns {
            assert!(regex::Regex::new(pattern).unwrap().is_match("sample text"));
        }
    })
}

/// Indexes a text's words by position, and drops the index. Some words are far commoner than most.
fn build_index(rng: &mut Rng) -> Duration {
    const LEN: usize = 200_000;
    let vocabulary = words(rng, 60_000);
    let word = |_| {
        let commonest = rng.usize(1..=vocabulary.len());
        pick(rng, &vocabulary[..commonest])
    };
    let text: Vec<&str> = (0..LEN).map(word).collect();
    timed(|| {
        let mut index = BTreeMap::<String, Vec<usize>>::new();
        for (position, &word) in text.iter().enumerate() {
            index.entry(word.to_owned()).or_default().push(position);
        }
        assert_eq!(index.into_values().map(|at| at.len()).sum::<usize>(), LEN);
    })
}

/// Grows strings from nothing to between one and 512 words, keeping the latest 4,096 of them.
fn grow_strings(rng: &mut Rng) -> Duration {
    let vocabulary = words(rng, 1024);
    timed(|| {
        let mut kept = vec![String::new(); 4096];
        for id in 0..60_000 {
            let mut line = String::new();
            write!(line, "{id}:").unwrap();
            let longest = 1 << rng.u32(..10);
            for _ in 0..rng.usize(1..=longest) {
                line.push(' ');
                line.push_str(pick(rng, &vocabulary));
            }
            kept[id % 4096] = line;
        }
        black_box(kept);
    })
}

/// Replaces a random one of 1,024 buffers. Sizes are spread evenly over the doublings from 64 B to
/// 32 KiB. A buffer is written once in each KiB, so that filling it does not hide the allocator.
fn churn_buffers(rng: &mut Rng) -> Duration {
    timed(|| {
        let mut kept: Vec<Vec<u8>> = iter::repeat_with(|| vec![1]).take(1024).collect();
        for _ in 0..600_000 {
            let least = 64 << rng.u32(..9);
            let mut buffer = Vec::with_capacity(rng.usize(least..=2 * least));
            for byte in buffer.spare_capacity_mut().iter_mut().step_by(1024) {
                byte.write(1);
            }
            buffer.push(1);
            let old = std::mem::replace(&mut kept[rng.usize(..1024)], black_box(buffer));
            assert_eq!(old[0], 1);
        }
    })
}

fn example_server() -> Duration {
    const REQUESTS: usize = 600_000;
    let report = server::run(REQUESTS).unwrap();
    assert_eq!(report.replies, REQUESTS);
    report.elapsed
}
