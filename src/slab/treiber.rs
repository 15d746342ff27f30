//! An intrusive Treiber stack, and a queue made of two.
//!
//! As in Win32's SList, the top is one word: the id of a node, and a count of pops. A pop that has
//! read the top and its link succeeds only if there has been no pop since, so the link is still
//! right. The count has at least 30 bits, and a pop is fooled only if that wraps round to the same value while it
//! is stalled. Nodes are never unmapped, so reading the link of one that has left does no harm.
//!
//! A push is Release and reading the top for a pop is Acquire, which hands over the node's link and
//! whatever the node stands for.

use crate::config::{ADDRESS_BITS, SLAB};
use crate::sys::sync::{Acquire, AtomicU32, AtomicU64, Relaxed, Release};
use core::marker::PhantomData;

/// The bits in a node's id: enough for the address of a slab.
pub const ID_BITS: u32 = ADDRESS_BITS - SLAB.ilog2();
const ID: u64 = (1 << ID_BITS) - 1;

/// The id of the next node, or zero. Only the thread that pushes the node writes it.
pub type Link = AtomicU64;

/// A type that can be on a stack.
///
/// # Safety
/// An id is not zero, fits in [`ID_BITS`], and leads back to its node for good. A node has one link.
pub unsafe trait Node: 'static {
    /// The node's link.
    fn link(&self) -> &Link;

    /// The node's id.
    fn id(&self) -> u64;

    /// # Safety
    /// `id` is some node's.
    unsafe fn with_id(id: u64) -> &'static Self;
}

/// A lock-free stack that any thread pushes to and any thread pops from.
pub struct Stack<T> {
    top: AtomicU64,
    nodes: PhantomData<fn(T) -> T>,
}

impl<T> Default for Stack<T> {
    fn default() -> Self {
        Stack { top: AtomicU64::new(0), nodes: PhantomData }
    }
}

impl<T: Node> Stack<T> {
    /// Pushes a node.
    ///
    /// # Safety
    /// The caller owns the node and gives it up.
    pub unsafe fn push(&self, node: &'static T) {
        let _ = self.top.try_update(Release, Relaxed, |top| {
            node.link().store(top & ID, Relaxed);
            Some(top & !ID | node.id())
        });
    }

    /// Takes the newest node.
    pub fn pop(&self) -> Option<&'static T> {
        // SAFETY: the top and every link hold zero or an id that `push` got from a node.
        let node = |top: u64| (top & ID != 0).then(|| unsafe { T::with_id(top & ID) });
        let next = |top: u64| Some((top | ID).wrapping_add(1) | node(top)?.link().load(Relaxed));
        node(self.top.try_update(Release, Acquire, next).ok()?)
    }

    /// Whether the stack was empty a moment ago.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.top.load(Acquire) & ID == 0
    }
}

/// Nodes that take turns. Any thread pushes and any thread pops, in constant time, and a thread that
/// stalls hides no more than the one or two nodes that it has popped.
///
/// Pushes go to one stack while pops empty the other. Then the two change places, which starts the
/// next turn. So a node that is pushed in one turn is popped in the next. A node is safe on either
/// stack, so a stale turn can only delay it. Pops and turns are Release, and looks at them Acquire, only
/// so that a thread which finds both stacks empty has not missed a node on its way between them.
pub struct Queue<T> {
    stacks: [Stack<T>; 2],
    turn: AtomicU32,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Queue { stacks: Default::default(), turn: Default::default() }
    }
}

impl<T: Node> Queue<T> {
    /// The present turn.
    #[inline]
    pub fn turn(&self) -> u32 {
        self.turn.load(Acquire)
    }

    /// The stack that is popped in this turn.
    #[inline]
    fn outbox(&self, turn: u32) -> &Stack<T> {
        self.inbox(!turn)
    }

    /// The stack that is pushed to in this turn.
    #[inline]
    fn inbox(&self, turn: u32) -> &Stack<T> {
        &self.stacks[turn as usize % 2]
    }

    /// Adds a node for the next turn.
    ///
    /// # Safety
    /// The caller owns the node and gives it up.
    pub unsafe fn push(&self, node: &'static T) {
        // SAFETY: the caller's node is ours to give.
        unsafe { self.inbox(self.turn()).push(node) }
    }

    /// Takes a node, but starts no turn after `last`.
    pub fn pop_until(&self, last: u32) -> Option<&'static T> {
        loop {
            let turn = self.turn();
            if last.wrapping_sub(turn).cast_signed() < 0 {
                return None;
            }
            if let Some(node) = self.outbox(turn).pop() {
                return Some(node);
            }
            if turn != last && !self.inbox(turn).is_empty() {
                let _ = self.turn.compare_exchange(turn, turn.wrapping_add(1), Release, Relaxed);
            } else if self.turn() == turn {
                return None;
            }
        }
    }

    /// Takes a node.
    pub fn pop_any(&self) -> Option<&'static T> {
        // This turn is so far ahead that it sets no limit.
        self.pop_until(self.turn().wrapping_add(u32::MAX / 4))
    }

    /// Takes a node, and not the one pushed last if there is another, since that has had the least time
    /// to gather free slots. It may pop two nodes and push one back.
    pub fn pop(&self) -> Option<&'static T> {
        let turn = self.turn();
        let node = self.pop_any()?;
        let now = self.turn();
        if now != turn
            && let Some(older) = self.pop_until(now)
        {
            // SAFETY: we have popped this node, and return the other.
            unsafe { self.push(node) };
            return Some(older);
        }
        Some(node)
    }

    /// Whether [`Queue::pop_until`] would have found a node a moment ago.
    #[inline]
    pub fn has_any_until(&self, last: u32) -> bool {
        let turn = self.turn();
        match last.wrapping_sub(turn).cast_signed() {
            ..0 => false,
            0 => !self.outbox(turn).is_empty(),
            _ => !self.is_empty(),
        }
    }

    /// Whether the queue was empty a moment ago.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.stacks.iter().all(Stack::is_empty)
    }
}
