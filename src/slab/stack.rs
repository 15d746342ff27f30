//! An intrusive Treiber stack, and a queue made of two.
//!
//! Nodes leave a stack only all at once, by one swap, so there is no ABA problem: a push that
//! finds the top it expected is right whatever happened in between. Putting nodes on is Release and
//! taking them is Acquire, which hands over each node's link and whatever the node stands for.

use crate::sys::sync::{Acquire, AtomicPtr, Cell, Relaxed, Release};
use core::ptr;

/// A node's pointer to the next one. Only the node's owner touches it.
pub type Link<T> = Cell<Option<&'static T>>;

/// A type that can be on a stack.
pub trait Node: Sized + 'static {
    /// The node's own link: always the same one.
    fn link(&self) -> &Link<Self>;
}

/// A list of nodes that one thread owns. Iterating hands them over one by one.
pub struct List<T: Node>(Option<&'static T>);

impl<T: Node> Iterator for List<T> {
    type Item = &'static T;

    fn next(&mut self) -> Option<&'static T> {
        let node = self.0?;
        self.0 = node.link().get();
        Some(node)
    }
}

impl<T: Node> List<T> {
    /// This list backwards, followed by `rest`.
    fn reverse_onto(self, rest: List<T>) -> List<T> {
        self.fold(rest, |rest, node| {
            node.link().set(rest.0);
            List(Some(node))
        })
    }
}

/// A lock-free stack that any thread pushes to and any thread empties.
pub struct Stack<T> {
    top: AtomicPtr<T>,
}

impl<T> Default for Stack<T> {
    fn default() -> Self {
        Stack { top: AtomicPtr::new(ptr::null_mut()) }
    }
}

impl<T: Node> Stack<T> {
    /// Pushes a node.
    ///
    /// # Safety
    /// The caller owns the node and gives it up.
    pub unsafe fn push(&self, node: &'static T) {
        let mut top = self.top.load(Relaxed);
        loop {
            // SAFETY: the top is null or a `&'static T`. It is not read through here.
            node.link().set(unsafe { top.as_ref() });
            let node = ptr::from_ref(node).cast_mut();
            match self.top.compare_exchange_weak(top, node, Release, Relaxed) {
                Ok(_) => return,
                Err(newer) => top = newer,
            }
        }
    }

    /// Takes every node, newest first.
    pub fn take(&self) -> List<T> {
        if self.is_empty() {
            return List(None);
        }
        // SAFETY: the top is null or a `&'static T`.
        List(unsafe { self.top.swap(ptr::null_mut(), Acquire).as_ref() })
    }

    /// Whether the stack was empty a moment ago.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.top.load(Relaxed).is_null()
    }

    /// Puts a whole list on the stack, behind anything that is there.
    fn restore(&self, mut list: List<T>) {
        while let Some(first) = list.0 {
            let first = ptr::from_ref(first).cast_mut();
            match self.top.compare_exchange(ptr::null_mut(), first, Release, Relaxed) {
                Ok(_) => return,
                Err(_) => list = self.take().reverse_onto(list),
            }
        }
    }
}

/// Nodes in roughly the order they came. Any thread pushes and any thread pops.
///
/// The nodes that a pop leaves stay in a shared stack, since a private list would strand them when
/// its thread sleeps. During a pop, the queue may look empty to others.
pub struct Queue<T> {
    inbox: Stack<T>,
    /// Nodes taken from the inbox, oldest first.
    ready: Stack<T>,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Queue { inbox: Stack::default(), ready: Stack::default() }
    }
}

impl<T: Node> Queue<T> {
    /// Adds a node at the back.
    ///
    /// # Safety
    /// The caller owns the node and gives it up.
    pub unsafe fn push(&self, node: &'static T) {
        // SAFETY: the same contract.
        unsafe { self.inbox.push(node) }
    }

    /// Takes the oldest node.
    pub fn pop(&self) -> Option<&'static T> {
        self.pop_gathered().or_else(|| self.first_of(self.inbox.take().reverse_onto(List(None))))
    }

    /// Lines up every node for [`Queue::pop_gathered`].
    pub fn gather(&self) {
        if self.has_news() {
            self.ready.restore(self.inbox.take().reverse_onto(self.ready.take()));
        }
    }

    /// Takes a node, but none pushed since the last [`Queue::gather`] or [`Queue::pop`].
    pub fn pop_gathered(&self) -> Option<&'static T> {
        self.first_of(self.ready.take())
    }

    /// Whether any node has been pushed since then.
    #[inline]
    pub fn has_news(&self) -> bool {
        !self.inbox.is_empty()
    }

    /// Whether the queue was empty a moment ago.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.inbox.is_empty() && self.ready.is_empty()
    }

    fn first_of(&self, mut list: List<T>) -> Option<&'static T> {
        let first = list.next();
        self.ready.restore(list);
        first
    }
}
