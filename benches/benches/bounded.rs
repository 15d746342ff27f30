//! Messages from a task to another thread under a bound: `BoundedRing` against a box from each peer
//! with a tokio permit beside it. It prints the median nanoseconds for a message.
//!
//! The contenders take turns, since where the OS puts the two threads changes every figure severalfold.

use std::alloc::{GlobalAlloc, Layout};
use std::collections::VecDeque;
use std::hint::{black_box, spin_loop};
use std::ptr::NonNull;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use tokio::sync::{Semaphore, mpsc};

type Message = [u64; 6];

/// Messages that the queue between the threads holds.
const QUEUE: usize = 1024;
/// Messages that may be alive.
const BOUND: usize = 4 * QUEUE;

/// Messages in a run.
const COUNT: u64 = 100_000;
/// Runs of each contender.
const ROUNDS: usize = 9;

#[derive(Clone, Copy)]
struct Case {
    /// How many of its latest messages the consumer keeps alive, which fills the ring.
    kept: usize,
    /// Whether the queue is tokio's channel, rather than one that both sides spin on.
    by_channel: bool,
}

/// What std's `Box` would be with `A` as the global allocator.
struct PeerBox<A: GlobalAlloc + 'static>(NonNull<Message>, &'static A);

// SAFETY: a box owns its message, and any thread may use a global allocator.
unsafe impl<A: GlobalAlloc + Sync> Send for PeerBox<A> {}

impl<A: GlobalAlloc> PeerBox<A> {
    fn new(peer: &'static A, message: Message) -> Self {
        // SAFETY: the layout has a size, and the memory is written as the type that it is for.
        unsafe {
            let memory = NonNull::new(peer.alloc(Layout::new::<Message>())).unwrap().cast();
            memory.write(message);
            PeerBox(memory, peer)
        }
    }

    fn first(&self) -> u64 {
        // SAFETY: the message is initialised, and ours.
        unsafe { self.0.as_ref()[0] }
    }
}

impl<A: GlobalAlloc> Drop for PeerBox<A> {
    fn drop(&mut self) {
        // SAFETY: the allocator made this memory, with this layout.
        unsafe { self.1.dealloc(self.0.as_ptr().cast(), Layout::new::<Message>()) };
    }
}

fn with_permit(peer: &'static (impl GlobalAlloc + Sync), case: Case) -> Duration {
    let semaphore = Arc::new(Semaphore::new(BOUND));
    let make = async |n| {
        let permit = Arc::clone(&semaphore).acquire_owned().await.unwrap();
        (PeerBox::new(peer, [n; 6]), permit)
    };
    pass(case, make, |(boxed, _)| boxed.first())
}

fn with_ring(case: Case) -> Duration {
    let ring = granule::BoundedRing::<Message>::new(BOUND);
    pass(case, async |n| ring.alloc([n; 6]).await, |boxed| boxed[0])
}

/// Makes [`COUNT`] messages in a task, and reads and drops them on another thread.
fn pass<M: Send>(
    case: Case,
    make: impl AsyncFn(u64) -> M,
    read: impl Fn(&M) -> u64 + Send,
) -> Duration {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let (mut push, mut pop) = rtrb::RingBuffer::new(QUEUE);
    let (send, mut receive) = mpsc::channel(QUEUE);
    let consume = move || {
        let mut kept = VecDeque::with_capacity(case.kept + 1);
        for n in 0..COUNT {
            while !case.by_channel && pop.is_empty() {
                spin_loop();
            }
            let message = if case.by_channel { receive.blocking_recv() } else { pop.pop().ok() };
            let message = black_box(message.unwrap());
            assert_eq!(read(&message), n);
            kept.push_back(message);
            if kept.len() > case.kept {
                kept.pop_front();
            }
        }
    };
    let produce = async {
        for n in 0..COUNT {
            let message = make(n).await;
            if case.by_channel {
                assert!(send.send(message).await.is_ok());
                continue;
            }
            while push.is_full() {
                spin_loop();
            }
            assert!(push.push(message).is_ok());
        }
    };
    let start = Instant::now();
    thread::scope(|scope| {
        scope.spawn(consume);
        runtime.block_on(produce);
    });
    start.elapsed()
}

fn main() {
    type Contender = (&'static str, fn(Case) -> Duration);
    let contenders: [Contender; 6] = [
        ("no bound", |case| pass(case, async |n| granule::Box::new([n; 6]), |boxed| boxed[0])),
        ("ring", with_ring),
        ("mimalloc", |case| with_permit(&mimalloc::MiMalloc, case)),
        ("snmalloc", |case| with_permit(&snmalloc_rs::SnMalloc, case)),
        ("jemalloc", |case| with_permit(&tikv_jemallocator::Jemalloc, case)),
        ("rusty_alloc", |case| with_permit(&rusty_alloc_api::RustyAlloc, case)),
    ];
    for (queue, by_channel) in [("spinning", false), ("channel", true)] {
        for left in [BOUND, 256, 16] {
            let case = Case { kept: BOUND - left, by_channel };
            let mut rounds = [(); ROUNDS].map(|()| contenders.map(|(_, run)| run(case)));
            print!("{queue:8} {left:4} left:");
            for (index, (name, _)) in contenders.iter().enumerate() {
                rounds.sort_by_key(|round| round[index]);
                print!("  {name} {:4}", rounds[ROUNDS / 2][index].as_nanos() / u128::from(COUNT));
            }
            println!();
        }
    }
}
