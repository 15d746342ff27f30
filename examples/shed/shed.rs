//! A server that keeps each request in a bounded ring while a slow back end works on it, and the
//! clients that overload it.
//!
//! The ring is the only admission control. A request that gets a slot is served by its own task;
//! one that does not is answered at once with "busy", so a burst cannot pile up tasks. To slow
//! the clients down instead, a server would wait for a slot with `ring.alloc(request).await`.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use granule::{BoundedRing, Full};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader, BufWriter};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

const CONNECTIONS: u64 = 4;
/// Requests that the server is prepared to hold.
const BUDGET: usize = 4096;
/// How long the back end takes over a request.
const SERVICE_TIME: Duration = Duration::from_millis(2);
/// How many requests a client sends at once, in turn: calm spells, then a spike.
const BURSTS: [u64; 4] = [512, 512, 512, 4096];
/// The answer to a request that was shed. No checksum takes this value.
const BUSY: u64 = 0;

/// What a run did.
pub struct Report {
    /// Requests answered with the right checksum.
    pub served: usize,
    /// Requests answered with "busy".
    pub shed: usize,
    /// The most requests that the server was seen to hold, which is never more than the budget.
    pub most_held: usize,
    /// Time from the first connection to the last reply.
    pub elapsed: Duration,
}

struct Request {
    id: u64,
    body: [u8; 56],
}

impl Request {
    fn numbered(id: u64) -> Self {
        let body = [id as u8; 56];
        Self { id, body }
    }

    fn checksum(&self) -> u64 {
        1 + self.id + self.body.iter().map(|&byte| u64::from(byte)).sum::<u64>()
    }
}

/// Offers the server `requests` requests over loopback and stops. A wrong reply is an error.
#[tokio::main]
pub async fn run(requests: usize) -> io::Result<Report> {
    let ring = Arc::new(BoundedRing::new(BUDGET));
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let start = Instant::now();
    let (mut readers, mut writers, mut clients) = (JoinSet::new(), JoinSet::new(), JoinSet::new());
    for n in 0..CONNECTIONS {
        let share = |n| n * requests as u64 / CONNECTIONS;
        clients.spawn(load(listener.local_addr()?, share(n)..share(n + 1)));
        let (socket, _) = listener.accept().await?;
        socket.set_nodelay(true)?;
        let (input, output) = socket.into_split();
        let (reply_to, replies) = mpsc::channel(BUDGET);
        readers.spawn(admit(input, Arc::clone(&ring), reply_to));
        writers.spawn(write_replies(output, replies));
    }
    let shed = clients.join_all().await.into_iter();
    let shed = shed.sum::<io::Result<usize>>()?;
    let mut most_held = 0;
    for outcome in readers.join_all().await {
        most_held = most_held.max(outcome?);
    }
    for outcome in writers.join_all().await {
        outcome?;
    }
    Ok(Report { served: requests - shed, shed, most_held, elapsed: start.elapsed() })
}

/// Reads requests until the client hangs up, and serves those that fit the budget. Returns the most
/// that it saw the ring hold.
async fn admit(
    socket: OwnedReadHalf,
    ring: Arc<BoundedRing<Request>>,
    reply_to: mpsc::Sender<[u64; 2]>,
) -> io::Result<usize> {
    let (mut socket, mut most_held) = (BufReader::new(socket), 0);
    loop {
        let id = match socket.read_u64().await {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(most_held),
            id => id?,
        };
        let mut body = [0; 56];
        socket.read_exact(&mut body).await?;
        match ring.try_alloc(Request { id, body }) {
            Ok(request) => {
                most_held = most_held.max(ring.in_use());
                let reply_to = reply_to.clone();
                // The slot is free again when this task drops `request`, on whichever thread.
                tokio::spawn(async move {
                    tokio::time::sleep(SERVICE_TIME).await;
                    reply_to.send([request.id, request.checksum()]).await
                });
            }
            Err(Full(request)) => {
                let sent = reply_to.send([request.id, BUSY]).await;
                sent.map_err(io::Error::other)?;
            }
        }
    }
}

async fn write_replies(
    socket: OwnedWriteHalf,
    mut replies: mpsc::Receiver<[u64; 2]>,
) -> io::Result<()> {
    let mut socket = BufWriter::new(socket);
    let mut batch = Vec::new();
    while replies.recv_many(&mut batch, BUDGET).await > 0 {
        for word in batch.drain(..).flatten() {
            socket.write_u64(word).await?;
        }
        socket.flush().await?;
    }
    Ok(())
}

/// Sends the requests `ids` in bursts, checks every reply, and returns how many were shed.
async fn load(server: SocketAddr, mut ids: Range<u64>) -> io::Result<usize> {
    let socket = TcpStream::connect(server).await?;
    socket.set_nodelay(true)?;
    let (input, output) = socket.into_split();
    let (mut input, mut output) = (BufReader::new(input), BufWriter::new(output));
    let mut shed = 0;
    for size in BURSTS.into_iter().cycle() {
        let burst = ids.start..ids.end.min(ids.start + size);
        if burst.is_empty() {
            break;
        }
        ids.start = burst.end;
        for request in burst.clone().map(Request::numbered) {
            output.write_u64(request.id).await?;
            output.write_all(&request.body).await?;
        }
        output.flush().await?;
        for _ in burst.clone() {
            let (id, answer) = (input.read_u64().await?, input.read_u64().await?);
            if !burst.contains(&id) || ![BUSY, Request::numbered(id).checksum()].contains(&answer) {
                return Err(io::Error::other(format!("bad reply to request {id}")));
            }
            shed += usize::from(answer == BUSY);
        }
    }
    Ok(shed)
}
