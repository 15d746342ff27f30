//! The clients of the session service. They run in this process, and the service in a worker's.

use std::net::Ipv4Addr;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use granule_benches::worker::Worker;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::{runtime, time};

/// How many sessions the service keeps, and how many requests each phase of the load makes.
const SESSIONS: usize = 50_000;
const CONNECTIONS: usize = 32;
const IDLE_CONNECTIONS: usize = 10_000;
const DEADLINE: Duration = Duration::from_secs(300);

/// The workload that is timed.
pub const LOAD: &str = "service";
/// The workload in which the sessions expire.
pub const EXPIRY: &str = "service-expiry";
/// The workload of idle connections.
pub const IDLE: &str = "service-idle";

/// What the numbers that [`run`] gives for a workload are.
pub fn figures(workload: &str) -> &'static [&'static str] {
    match workload {
        LOAD => &["CPU a request once warm (us)", "p99 while the cache fills (ms)", "peak (MiB)"],
        EXPIRY => &[
            "5 % of sessions survive; 5 s at 100 requests a second",
            "then none; 8 s at one request a second",
        ],
        IDLE => &["10,000 idle keep-alive connections"],
        _ => &[],
    }
}

/// Starts the service in a fresh worker, and runs one workload against it.
pub fn run(worker: &mut Worker, workload: &str) -> Result<Vec<f64>> {
    let port = worker.ask("service start")?[0] as u16;
    let service = Service { worker, port, rng: Rng::with_seed(1) };
    let clients = runtime::Builder::new_current_thread().enable_all().build()?;
    clients.block_on(async { time::timeout(DEADLINE, service.run(workload)).await? })
}

/// Lets this process, and the workers that it starts later, open a socket for each idle connection.
pub fn allow_idle_connections() -> Result<()> {
    let needed = IDLE_CONNECTIONS as u64 + 500;
    let limit = rlimit::increase_nofile_limit(needed)?;
    ensure!(limit >= needed, "{IDLE} needs {needed} open files, and `ulimit -Hn` is {limit}");
    Ok(())
}

struct Service<'a> {
    worker: &'a mut Worker,
    port: u16,
    rng: Rng,
}

struct Usage {
    cpu_seconds: f64,
    mib: f64,
    peak_mib: f64,
}

impl Service<'_> {
    async fn run(mut self, workload: &str) -> Result<Vec<f64>> {
        if workload == IDLE {
            return Ok(vec![self.idle().await?]);
        }
        let p99 = self.fill().await?;
        self.replace_at_random().await?;
        if workload == EXPIRY {
            return Ok(vec![self.expire(5, 100, 5).await?, self.expire(0, 1, 8).await?]);
        }
        let before = self.usage()?;
        self.replace_at_random().await?;
        let after = self.usage()?;
        let cpu = (after.cpu_seconds - before.cpu_seconds) / SESSIONS as f64;
        Ok(vec![cpu * 1e6, p99.as_secs_f64() * 1e3, after.peak_mib])
    }

    fn usage(&mut self) -> Result<Usage> {
        let answer = self.worker.ask("service usage")?;
        Ok(Usage { cpu_seconds: answer[0], mib: answer[1], peak_mib: answer[2] })
    }

    /// Posts each session once, in random order, and gives the 99th percentile of the latencies.
    async fn fill(&mut self) -> Result<Duration> {
        let mut ids: Vec<_> = (0..SESSIONS).collect();
        self.rng.shuffle(&mut ids);
        Ok(*self.post_all(&ids).await?.select_nth_unstable(SESSIONS * 99 / 100).1)
    }

    async fn replace_at_random(&mut self) -> Result<()> {
        let ids: Vec<_> = (0..SESSIONS).map(|_| self.rng.usize(..SESSIONS)).collect();
        self.post_all(&ids).await.map(drop)
    }

    /// Shares the requests among the connections, each of which has one in flight, and gives their
    /// latencies.
    async fn post_all(&mut self, ids: &[usize]) -> Result<Vec<Duration>> {
        let mut clients = JoinSet::new();
        for ids in ids.chunks(ids.len().div_ceil(CONNECTIONS)).map(Vec::from) {
            let mut client = self.connect().await?;
            clients.spawn(async move {
                let mut latencies = Vec::with_capacity(ids.len());
                for id in ids {
                    let start = Instant::now();
                    client.post_session(id).await?;
                    latencies.push(start.elapsed());
                }
                Ok(latencies)
            });
        }
        let latencies: Result<Vec<_>> = clients.join_all().await.into_iter().collect();
        Ok(latencies?.concat())
    }

    /// Resident MiB when `percent` of the sessions survive, after `seconds` of `rate` requests each.
    async fn expire(&mut self, percent: usize, rate: u32, seconds: u32) -> Result<f64> {
        let mut client = self.connect().await?;
        client.post(&format!("/keep/{percent}"), "").await?;
        let mut ticks = time::interval(Duration::from_secs(1) / rate);
        for _ in 0..=rate * seconds {
            ticks.tick().await;
            client.post_session(0).await?;
        }
        Ok(self.usage()?.mib)
    }

    /// Resident MiB while many connections stay open after one request each.
    async fn idle(&mut self) -> Result<f64> {
        let mut clients = Vec::new();
        for _ in 0..IDLE_CONNECTIONS {
            let mut client = self.connect().await?;
            client.post_session(0).await?;
            clients.push(client);
        }
        Ok(self.usage()?.mib)
    }

    async fn connect(&mut self) -> Result<Client> {
        let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).await?;
        stream.set_nodelay(true)?;
        Ok(Client { stream: BufReader::new(stream), rng: self.rng.fork() })
    }
}

/// One keep-alive connection. It does little, since it may share a core with the service.
struct Client {
    stream: BufReader<TcpStream>,
    rng: Rng,
}

impl Client {
    async fn post_session(&mut self, id: usize) -> Result<()> {
        static BODIES: LazyLock<Vec<String>> = LazyLock::new(|| (0..1024).map(session).collect());
        let body = &BODIES[self.rng.usize(..BODIES.len())];
        self.post(&format!("/sessions/{id}"), body).await
    }

    async fn post(&mut self, path: &str, body: &str) -> Result<()> {
        let len = body.len();
        let request = format!(
            "POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {len}\r\n\r\n{body}"
        );
        self.stream.write_all(request.as_bytes()).await?;
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            ensure!(self.stream.read_line(&mut head).await? > 0, "the service hung up");
        }
        ensure!(head.starts_with("HTTP/1.1 200"), "the service answered {head}");
        let len = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        let mut answer = vec![0; len.context("an answer has no length")?.parse()?];
        self.stream.read_exact(&mut answer).await?;
        Ok(())
    }
}

/// About 500 bytes of JSON.
fn session(seed: u64) -> String {
    let rng = &mut Rng::with_seed(seed);
    let word = |rng: &mut Rng, most| -> String {
        (0..rng.usize(3..=most)).map(|_| rng.lowercase()).collect()
    };
    let cart: Vec<_> = (0..rng.usize(1..=7))
        .map(|_| json!({ "sku": word(rng, 16), "count": rng.u8(1..10), "cents": rng.u16(..) }))
        .collect();
    let history: Vec<_> = (0..rng.usize(2..=10)).map(|_| word(rng, 24)).collect();
    let session = json!({
        "user": { "id": rng.u32(..), "name": word(rng, 20), "roles": [word(rng, 8), word(rng, 8)] },
        "settings": { "language": word(rng, 5), "theme": word(rng, 8), "mail": rng.bool() },
        "token": word(rng, 64),
        "cart": cart,
        "history": history,
    });
    session.to_string()
}
