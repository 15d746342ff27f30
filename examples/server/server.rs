//! A server that answers each message with its bitwise complement, and the clients that load it.
//!
//! ```text
//! client --TCP--> reader --channel--> workers --channel--> writer --TCP--> client
//! ```
//!
//! Every request and every reply is a heap object of 16 to 64 bytes that is freed by the next
//! thread along. Messages travel in batches, one per socket read, so that system calls and channel
//! wake-ups are shared among hundreds of them. On the wire a message follows its length, one byte.

use std::io::{self, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};

const CONNECTIONS: usize = 4;
const WORKERS: usize = 4;
/// Requests that a client sends before it waits for their replies.
const WINDOW: usize = 4096;
const BUFFER_BYTES: usize = 64 * 1024;

/// What a run did.
pub struct Report {
    /// Replies received, all of them correct.
    pub replies: usize,
    /// Time from the first connection to the last thread's exit.
    pub elapsed: Duration,
}

type Batch = Vec<Box<[u8]>>;

struct Job {
    requests: Batch,
    reply_to: Sender<Batch>,
}

/// Serves `requests` requests over loopback and stops. A wrong or missing reply is an error.
pub fn run(requests: usize) -> io::Result<Report> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let start = Instant::now();
    let replies = thread::scope(|scope| {
        let (jobs, queue) = crossbeam_channel::bounded(2 * WORKERS);
        for _ in 0..WORKERS {
            let queue = queue.clone();
            scope.spawn(move || work(&queue));
        }
        let mut threads = Vec::new();
        for n in 0..CONNECTIONS {
            let client = TcpStream::connect(listener.local_addr()?)?;
            let (input, _) = listener.accept()?;
            let output = input.try_clone()?;
            client.set_nodelay(true)?;
            output.set_nodelay(true)?;
            let (reply_to, replies) = crossbeam_channel::unbounded();
            let jobs = jobs.clone();
            let ids = n * requests / CONNECTIONS..(n + 1) * requests / CONNECTIONS;
            threads.extend([
                scope.spawn(move || read_requests(input, &jobs, &reply_to).map(|()| 0)),
                scope.spawn(move || write_replies(output, &replies).map(|()| 0)),
                scope.spawn(move || load(&client, ids)),
            ]);
        }
        let checked = threads.into_iter().map(|t| t.join().expect("no panic"));
        checked.sum::<io::Result<usize>>()
    })?;
    let elapsed = start.elapsed();
    Ok(Report { replies, elapsed })
}

/// Turns each read into one job, until the client hangs up.
fn read_requests(
    mut socket: TcpStream,
    jobs: &Sender<Job>,
    reply_to: &Sender<Batch>,
) -> io::Result<()> {
    let mut buffer = vec![0; BUFFER_BYTES];
    let mut kept = 0;
    loop {
        let end = match socket.read(&mut buffer[kept..])? {
            0 => return Ok(()),
            read => kept + read,
        };
        let mut rest = &buffer[..end];
        let mut requests = Batch::with_capacity(end / 32);
        while let Some((&len, body)) = rest.split_first()
            && let Some((message, tail)) = body.split_at_checked(len.into())
        {
            requests.push(message.into());
            rest = tail;
        }
        kept = rest.len();
        buffer.copy_within(end - kept..end, 0);
        let reply_to = reply_to.clone();
        jobs.send(Job { requests, reply_to }).map_err(io::Error::other)?;
    }
}

/// Replaces each request with a new reply, until every reader has stopped.
fn work(queue: &Receiver<Job>) {
    for Job { requests, reply_to } in queue {
        let answer = |request: Box<[u8]>| request.iter().map(|byte| !byte).collect();
        // A writer that has failed reports its own error.
        let _ = reply_to.send(requests.into_iter().map(answer).collect());
    }
}

fn write_replies(mut socket: TcpStream, replies: &Receiver<Batch>) -> io::Result<()> {
    let mut wire = Vec::with_capacity(BUFFER_BYTES);
    for batch in replies {
        wire.clear();
        for reply in batch {
            wire.push(reply.len() as u8);
            wire.extend_from_slice(&reply);
        }
        socket.write_all(&wire)?;
    }
    Ok(())
}

/// The bytes and length of request `id`: the id, then words that depend on it.
fn request(id: usize) -> ([u8; 64], usize) {
    let hash = (id as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let mut bytes = [0; 64];
    for (n, word) in (0..).zip(bytes.as_chunks_mut().0) {
        *word = (id as u64 ^ hash.wrapping_mul(n)).to_le_bytes();
    }
    (bytes, 16 + 8 * ((hash >> 32) % 7) as usize)
}

/// Sends the requests `ids` and checks that each is answered once, in any order within its window.
fn load(mut socket: &TcpStream, ids: Range<usize>) -> io::Result<usize> {
    let mut replies = BufReader::with_capacity(BUFFER_BYTES, socket);
    let mut wire = Vec::new();
    for first in ids.clone().step_by(WINDOW) {
        let window = first..ids.end.min(first + WINDOW);
        wire.clear();
        for (bytes, len) in window.clone().map(request) {
            wire.push(len as u8);
            wire.extend_from_slice(&bytes[..len]);
        }
        socket.write_all(&wire)?;

        let mut answered = [false; WINDOW];
        let (mut len, mut reply) = ([0], [0; 256]);
        for _ in window.clone() {
            replies.read_exact(&mut len)?;
            let len = usize::from(len[0]);
            replies.read_exact(&mut reply[..len])?;
            let id = !u64::from_le_bytes(reply.as_chunks().0[0]) as usize;
            let (sent, sent_len) = request(id);
            let correct = reply[..len] == sent.map(|byte| !byte)[..sent_len];
            if !correct || !window.contains(&id) || answered[id - first] {
                return Err(io::Error::other(format!("bad reply to request {id}")));
            }
            answered[id - first] = true;
        }
    }
    Ok(ids.len())
}
