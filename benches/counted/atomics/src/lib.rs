//! Atomics that count their writes, and remember which thread last wrote each cache line.

#![allow(missing_docs, reason = "the atomics mirror the standard ones")]

use std::sync::atomic::Ordering::{self, Relaxed};
use std::sync::atomic::{self, AtomicU64 as Word};
use std::{cell::Cell, ptr};

/// Read-modify-writes, whether they succeed or not.
static RMWS: Word = Word::new(0);
/// Writes to a line that two or more threads have written.
static SHARED: Word = Word::new(0);
/// Writes to a line whose last writer was another thread.
static MOVES: Word = Word::new(0);

/// By line address, wrapping at 256 MiB: the last writer's number, doubled, plus one once shared.
static LINES: [atomic::AtomicU32; 1 << 22] = [const { atomic::AtomicU32::new(0) }; 1 << 22];
static THREADS: atomic::AtomicU32 = atomic::AtomicU32::new(1);

thread_local! {
    static THREAD: Cell<u32> = const { Cell::new(0) };
}

/// Returns the read-modify-writes, shared writes and line moves, and starts afresh.
pub fn take_counts() -> [u64; 3] {
    LINES.iter().for_each(|line| line.store(0, Relaxed));
    [&RMWS, &SHARED, &MOVES].map(|count| count.swap(0, Relaxed))
}

fn note<T>(place: &T, rmw: bool) {
    if THREAD.get() == 0 {
        THREAD.set(2 * THREADS.fetch_add(1, Relaxed));
    }
    let (me, line) = (THREAD.get(), &LINES[ptr::from_ref(place).addr() / 64 % LINES.len()]);
    let old = line.swap(me, Relaxed);
    let moved = old != 0 && old & !1 != me;
    let shared = moved || old & 1 == 1;
    line.fetch_or(shared.into(), Relaxed);
    for (count, happened) in [(&RMWS, rmw), (&SHARED, shared), (&MOVES, moved)] {
        if happened {
            count.fetch_add(1, Relaxed);
        }
    }
}

/// Forwards methods to the standard atomic, noting each call.
macro_rules! noted {
    ($rmw:literal: $($name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        pub fn $name(&self, $($argument: $type),*) -> $result {
            note(self, $rmw);
            self.0.$name($($argument),*)
        }
    )*};
}

macro_rules! atomic {
    ($name:ident$(<$parameter:ident>)?, $value:ty $(, $arithmetic:ident)*) => {
        #[derive(Default)]
        #[repr(transparent)]
        pub struct $name$(<$parameter>)?(atomic::$name$(<$parameter>)?);

        impl$(<$parameter>)? $name$(<$parameter>)? {
            pub const fn new(value: $value) -> Self {
                Self(atomic::$name::new(value))
            }

            pub fn load(&self, order: Ordering) -> $value {
                self.0.load(order)
            }

            noted!(false: store(value: $value, order: Ordering) -> (););
            noted!(true:
                swap(value: $value, order: Ordering) -> $value;
                compare_exchange(old: $value, new: $value, won: Ordering, lost: Ordering) -> Result<$value, $value>;
                compare_exchange_weak(old: $value, new: $value, won: Ordering, lost: Ordering) -> Result<$value, $value>;
                $($arithmetic(value: $value, order: Ordering) -> $value;)*
            );

            pub fn try_update(
                &self,
                won: Ordering,
                lost: Ordering,
                mut update: impl FnMut($value) -> Option<$value>,
            ) -> Result<$value, $value> {
                self.0.try_update(won, lost, |old| update(old).inspect(|_| note(self, true)))
            }
        }
    };
}

atomic!(AtomicBool, bool);
atomic!(AtomicI64, i64);
atomic!(AtomicPtr<T>, *mut T);
atomic!(AtomicU8, u8, fetch_and, fetch_or);
atomic!(AtomicU32, u32, fetch_add, fetch_sub, fetch_and, fetch_or, fetch_max);
atomic!(AtomicU64, u64, fetch_add, fetch_and, fetch_or, fetch_max);
atomic!(AtomicUsize, usize, fetch_add, fetch_sub, fetch_and, fetch_or, fetch_max);
