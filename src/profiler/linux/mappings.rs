//! Each segment of code that a stack has passed through, kept for after it has been unloaded.
//!
//! Nothing under this table's lock allocates or waits. Its callers have entered
//! [`SAMPLES`](crate::profiler::forks::SAMPLES).

use super::loaded::Object;
use crate::config::PROFILE_MAPPINGS;
use crate::sys::os;
use core::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// A frame has its address in this many low bits, and its mapping's number above them. Linux puts code
/// higher only if a program asks it to.
const ADDRESS_BITS: u32 = 48;
const _: () = assert!(PROFILE_MAPPINGS < 1 << (usize::BITS - ADDRESS_BITS));

/// The frame at an address in the mapping with this number, which is zero for none.
pub fn frame(number: usize, address: usize) -> usize {
    if address >> ADDRESS_BITS == 0 { number << ADDRESS_BITS | address } else { 0 }
}

/// A frame's mapping number and its address.
pub fn split(frame: usize) -> (usize, usize) {
    (frame >> ADDRESS_BITS, frame % (1 << ADDRESS_BITS))
}

/// What is kept of an [`Object`].
#[derive(Clone)]
pub struct Record {
    identity: u64,
    pub bias: usize,
    pub code: libc::Elf64_Phdr,
    pub layout: u64,
    /// When a stack first passed through it, in seconds and nanoseconds of the clock that stamps files.
    pub first_seen: (i64, i64),
    /// Where its path is among the table's bytes.
    pub path: Range<usize>,
    /// Where its build id is among the table's bytes.
    pub build_id: Range<usize>,
}

struct Table {
    len: usize,
    /// A mapping's number is its index plus one.
    records: [Record; PROFILE_MAPPINGS],
    bytes_used: usize,
    /// Paths and build ids, end to end. Only the part in use is ever touched.
    bytes: [u8; PROFILE_MAPPINGS * libc::PATH_MAX as usize],
}

fn table() -> MutexGuard<'static, Table> {
    // SAFETY: the table is all integers.
    static TABLE: Mutex<Table> = Mutex::new(unsafe { core::mem::zeroed() });
    TABLE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The number of the object's mapping, or zero if the table has no room for it.
pub fn number(object: &Object) -> usize {
    let mut table = table();
    let known = table.records[..table.len].iter().position(|it| it.identity == object.identity);
    known.or_else(|| table.add(object)).map_or(0, |index| index + 1)
}

impl Table {
    fn add(&mut self, object: &Object) -> Option<usize> {
        let index = Some(self.len).filter(|&len| len < PROFILE_MAPPINGS)?;
        let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // A library that fakes the time may be the one that is allocating, and may hold its own lock.
        let arguments = [libc::CLOCK_REALTIME_COARSE as usize, (&raw mut now).expose_provenance()];
        // SAFETY: the call writes only to `now`.
        unsafe { os::syscall(libc::SYS_clock_gettime, arguments) };
        self.records[index] = Record {
            identity: object.identity,
            bias: object.bias,
            code: *object.code,
            layout: object.layout(),
            first_seen: (now.tv_sec, now.tv_nsec),
            path: self.keep(object.path.to_bytes())?,
            build_id: self.keep(object.build_id)?,
        };
        self.len += 1;
        Some(index)
    }

    fn keep(&mut self, bytes: &[u8]) -> Option<Range<usize>> {
        let place = self.bytes_used..self.bytes_used + bytes.len();
        self.bytes.get_mut(place.clone())?.copy_from_slice(bytes);
        self.bytes_used = place.end;
        Some(place)
    }
}

/// A copy of the records so far, and of the bytes that they refer to.
pub fn copy() -> (Vec<Record>, Vec<u8>) {
    let (len, bytes_used) = {
        let table = table();
        (table.len, table.bytes_used)
    };
    let (mut records, mut bytes) = (Vec::with_capacity(len), Vec::with_capacity(bytes_used));
    let table = table();
    records.extend_from_slice(&table.records[..len]);
    bytes.extend_from_slice(&table.bytes[..bytes_used]);
    (records, bytes)
}
