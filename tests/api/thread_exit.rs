//! Objects outlive their thread, and allocation works while a thread is being torn down.

use std::alloc::Layout;
use std::cell::Cell;
use std::sync::mpsc::{self, Sender};
use std::thread;

use crate::block::Block;

fn some_blocks(stamp: u16) -> Vec<Block> {
    let block = |size| Block::new(Layout::from_size_align(size, 8).unwrap(), stamp);
    [16, 48, 48, 64, 1000, 9000, 100_000].map(block).into()
}

#[test]
fn objects_outlive_their_thread() {
    // Later threads take over the heaps that hold the earlier ones' objects.
    let made = (0..200).flat_map(|n| thread::spawn(move || some_blocks(n)).join().unwrap());
    let mut blocks = Vec::from_iter(made);
    granule::trim();
    blocks.sort_by_key(|block| block.addresses().start);
    assert!(blocks.is_sorted_by(|a, b| a.addresses().end <= b.addresses().start));
}

/// When dropped, frees what it holds, uses every interface, and sends some new blocks away.
struct Parting(Vec<Block>, Sender<Vec<Block>>);

impl Drop for Parting {
    fn drop(&mut self) {
        self.0.clear();
        let mut blocks = some_blocks(1);
        assert!(blocks[0].try_resize(500));
        blocks.extend(Block::bulk(Layout::new::<[u64; 3]>(), 300, 2));
        let ring = granule::Ring::with_capacity(10);
        let boxes = granule::Box::new_many(0..100).chain([ring.alloc(100), granule::Box::new(101)]);
        assert!(boxes.map(|boxed| *boxed).eq(0..102));
        self.1.send(blocks).unwrap();
    }
}

#[test]
fn thread_local_destructors_allocate_and_free() {
    thread_local! {
        static EARLY: Cell<Option<Parting>> = const { Cell::new(None) };
        static LATE: Cell<Option<Parting>> = const { Cell::new(None) };
    }
    let (send, receive) = mpsc::channel();
    for n in 0..100 {
        let [early, late] = [n, !n].map(|stamp| Parting(some_blocks(stamp), send.clone()));
        // One destructor is registered before the thread's first allocation and one after it, so
        // one of them runs after granule's own. Every other thread never allocates before it exits.
        let thread = thread::spawn(move || {
            EARLY.set(Some(early));
            if n % 2 == 0 {
                drop(some_blocks(n));
            }
            LATE.set(Some(late));
        });
        thread.join().unwrap();
    }
    drop(send);
    assert_eq!(Vec::from_iter(receive).len(), 200);
}
