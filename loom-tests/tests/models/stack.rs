//! The Treiber stack, and the queue made of two.

use crate::world::{explore, lasting, race};
use granule_loom_tests::slab::stack::{Link, Node, Queue, Stack};
use loom::cell::Cell;

#[derive(Default)]
struct Item {
    link: Link<Item>,
    value: Cell<u32>,
}

impl Node for Item {
    fn link(&self) -> &Link<Item> {
        &self.link
    }
}

fn item(value: u32) -> &'static Item {
    let item = lasting(Item::default());
    item.value.set(value);
    item
}

/// Takes each value out, so that a node with two owners shows as a zero or as a race.
fn values(items: impl IntoIterator<Item = &'static Item>) -> Vec<u32> {
    items.into_iter().map(|item| item.value.replace(0)).collect()
}

fn assert_each_once(parts: [Vec<u32>; 3], count: u32) {
    let mut all = parts.concat();
    all.sort_unstable();
    assert_eq!(all, Vec::from_iter(1..=count));
}

#[test]
fn two_pushes_against_a_take() {
    explore(|| {
        let stack = lasting(Stack::default());
        // SAFETY: the node is new.
        let push = move |value| unsafe { stack.push(item(value)) };
        let take = || values(stack.take());
        let (_, (_, early)) = race(move || push(1), || race(move || push(2), take));
        assert_each_once([early, take(), take()], 2);
    });
}

#[test]
fn a_push_against_the_top_leaving_and_returning() {
    explore(|| {
        let stack = lasting(Stack::default());
        // SAFETY: each node is new, or has just been taken.
        let push = move |node| unsafe { stack.push(node) };
        [item(1), item(2)].into_iter().for_each(push);
        let (_, early) = race(
            move || push(item(3)),
            || {
                let mut nodes = stack.take();
                push(nodes.next().unwrap());
                values(nodes)
            },
        );
        assert_each_once([early, values(stack.take()), vec![]], 3);
    });
}

#[test]
fn pops_against_a_push_and_a_gather() {
    explore(|| {
        let queue = lasting(Queue::default());
        // SAFETY: the node is new.
        let push = move |value| unsafe { queue.push(item(value)) };
        (1..=3).for_each(push);
        let (theirs, ours) = race(
            move || {
                push(4);
                push(5);
                queue.gather();
                values(queue.pop_gathered())
            },
            || values([queue.pop(), queue.pop()].into_iter().flatten()),
        );
        assert_each_once([theirs, ours, values(std::iter::from_fn(|| queue.pop()))], 5);
    });
}
