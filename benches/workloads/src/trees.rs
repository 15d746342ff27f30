//! Builds and drops binary trees, in the order that nested boxes do: children first.

use std::hint::black_box;

use super::team::Team;
use super::{Interface, Job, Object, Outcome, Pool};

const DEEPEST: u32 = 16;
/// Each depth gets about the same number of nodes.
const DEPTHS: [u32; 3] = [4, 10, DEEPEST];

type Nodes<I> = <I as Interface>::Pool<Node<I>>;
type Tree<I> = <Nodes<I> as Pool>::Handle;

struct Node<I: Interface> {
    children: Option<(Tree<I>, Tree<I>)>,
    data: [u64; 2],
}

// SAFETY: every handle is `Send`. The compiler cannot see that through the recursive type.
unsafe impl<I: Interface> Send for Node<I> {}
// SAFETY: nothing can be done through a shared reference to a node.
unsafe impl<I: Interface> Sync for Node<I> {}

impl<I: Interface> Object for Node<I> {
    fn new(stamp: u64) -> Self {
        Self { children: None, data: Object::new(stamp) }
    }

    fn stamp(&mut self) -> &mut u64 {
        self.data.stamp()
    }
}

const fn nodes(depth: u32) -> usize {
    (1 << depth) - 1
}

pub fn trees<I: Interface>(job: &Job) -> Option<Outcome> {
    if <Nodes<I>>::BULK {
        return None;
    }
    let team = Team::<Nodes<I>>::holding(job, nodes(DEEPEST), true);
    Some(team.run(|member, clock| {
        member.repeat(clock, &mut |member| {
            for depth in DEPTHS {
                for _ in 0..1 << (DEEPEST - depth) {
                    let stamps = member.tally.stamps(nodes(depth));
                    let tree = black_box(build::<I>(&mut member.pool, depth, stamps.start));
                    member.tally.read(fell::<I>(&mut member.pool, tree));
                }
            }
        });
    }))
}

/// Builds a full tree, whose nodes take the stamps from `first` on.
fn build<I: Interface>(pool: &mut Nodes<I>, depth: u32, first: u64) -> Tree<I> {
    let children = (depth > 1).then(|| {
        let left = build::<I>(pool, depth - 1, first + 1);
        let right = build::<I>(pool, depth - 1, first + (1 << (depth - 1)));
        (left, right)
    });
    let data = Object::new(first);
    pool.make(Node { children, data })
}

/// Frees a tree and returns the sum of its stamps.
fn fell<I: Interface>(pool: &mut Nodes<I>, tree: Tree<I>) -> u64 {
    pool.free(tree, |pool, node| {
        let below = node
            .children
            .take()
            .map_or(0, |(left, right)| fell::<I>(pool, left).wrapping_add(fell::<I>(pool, right)));
        below.wrapping_add(*node.stamp())
    })
}
