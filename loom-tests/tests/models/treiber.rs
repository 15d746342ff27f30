//! The Treiber stack, and the queue made of two.

use crate::world::{explore, lasting, race};
use granule_loom_tests::slab::treiber::{Link, Node, Queue, Stack};
use loom::cell::Cell;
use std::cell::RefCell;

#[derive(Default)]
struct Item {
    id: u64,
    link: Link,
    value: Cell<u64>,
}

thread_local! {
    /// The items of the present execution, by id.
    static ITEMS: RefCell<[Option<&'static Item>; 6]> = RefCell::default();
}

// SAFETY: `item` gives each one an id of its own, and notes it.
unsafe impl Node for Item {
    fn link(&self) -> &Link {
        &self.link
    }

    fn id(&self) -> u64 {
        self.id
    }

    unsafe fn with_id(id: u64) -> &'static Item {
        ITEMS.with_borrow(|items| items[id as usize].unwrap())
    }
}

fn item(id: u64) -> &'static Item {
    let item = lasting(Item { id, ..Item::default() });
    item.value.set(id);
    ITEMS.with_borrow_mut(|items| items[id as usize] = Some(item));
    item
}

/// Takes each value out, so that a node with two owners shows as a zero or as a race.
fn values(items: impl IntoIterator<Item = &'static Item>) -> Vec<u64> {
    items.into_iter().map(|item| item.value.replace(0)).collect()
}

fn assert_each_once(parts: [Vec<u64>; 3], count: u64) {
    let mut all = parts.concat();
    all.sort_unstable();
    assert_eq!(all, Vec::from_iter(1..=count));
}

#[test]
fn two_pushes_against_a_pop() {
    explore(|| {
        let stack = lasting(Stack::default());
        // SAFETY: the node is new.
        let push = move |id| unsafe { stack.push(item(id)) };
        let pop = || values(stack.pop());
        let (_, (_, early)) = race(move || push(1), || race(move || push(2), pop));
        assert_each_once([early, pop(), pop()], 2);
    });
}

/// Without the count of pops, the stalled pop would put the second node back on top.
#[test]
fn a_pop_against_the_top_leaving_and_returning() {
    explore(|| {
        let stack = lasting(Stack::default());
        // SAFETY: each node is new, or has just been popped.
        let push = move |node| unsafe { stack.push(node) };
        [item(1), item(2), item(3)].into_iter().for_each(push);
        let (theirs, ours) = race(
            move || values(stack.pop()),
            || {
                let [top, second] = [stack.pop().unwrap(), stack.pop().unwrap()];
                push(top);
                values([second])
            },
        );
        assert_each_once([theirs, ours, values(std::iter::from_fn(|| stack.pop()))], 3);
    });
}

#[test]
fn a_pop_hides_no_more_than_two_nodes() {
    explore(|| {
        let queue = lasting(Queue::default());
        // SAFETY: the node is new.
        let push = move |id| unsafe { queue.push(item(id)) };
        (1..=4).for_each(push);
        let (theirs, ours) = race(
            move || {
                push(5);
                values(queue.pop())
            },
            || values([queue.pop().unwrap(), queue.pop().unwrap()]),
        );
        assert_each_once([theirs, ours, values(std::iter::from_fn(|| queue.pop()))], 5);
    });
}

/// Both stacks are empty at some time or other, but never both at once.
#[test]
fn a_pop_finds_nodes_that_keep_changing_stacks() {
    explore(|| {
        let queue = lasting(Queue::default());
        // SAFETY: each node is new, or has just been popped.
        let push = move |node| unsafe { queue.push(node) };
        [item(1), item(2)].into_iter().for_each(push);
        let pop = move || queue.pop_until(u32::MAX / 4);
        let (_, ours) = race(move || (0..3).for_each(|_| pop().map_or((), push)), pop);
        assert!(ours.is_some());
    });
}
