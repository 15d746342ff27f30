//! Counts the pages that some work reads or writes, which shows how much of the heap it goes over.

use std::fs::{self, File};
use std::hint;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use crate::chain::MIB;
use crate::harness::page_size;
use crate::scenarios::process::page_faults;

/// Whether the kernel tells which pages have been touched. Some sandboxes do not.
pub fn can_count_touches() -> bool {
    let mut written = hint::black_box(vec![1_u8; 4 * MIB]);
    let write = || hint::black_box(&mut written).fill(2);
    fs::write("/proc/self/clear_refs", "1").is_ok() && touched_during(write) >= 32.0
}

/// Keeps the kernel from using huge pages, which would count as 512 pages for one touch.
pub fn use_small_pages() {
    // SAFETY: the call takes no pointer.
    assert_eq!(unsafe { libc::prctl(libc::PR_SET_THP_DISABLE, 1_u64, 0_u64, 0_u64, 0_u64) }, 0);
}

/// How many different pages of anonymous memory are read or written during `work`.
pub fn touched_during(work: impl FnOnce()) -> f64 {
    // The stack has room for the report on the mappings, a piece at a time.
    let mut buffer = [0; 4096];
    fs::write("/proc/self/clear_refs", "1").unwrap();
    work();
    let mut report = File::open("/proc/self/smaps").unwrap();
    let (mut unread, mut referenced, mut kib) = (0, 0, 0);
    while let added @ 1.. = report.read(&mut buffer[unread..]).unwrap() {
        let len = unread + added;
        let whole = buffer[..len].iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        for line in str::from_utf8(&buffer[..whole]).unwrap().lines() {
            let figure = || line.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap();
            if line.starts_with("Referenced:") {
                referenced = figure();
            } else if line.starts_with("Anonymous:") {
                // This leaves out the program's code, which other processes touch too.
                kib += figure().min(referenced);
            }
        }
        buffer.copy_within(whole..len, 0);
        unread = len - whole;
    }
    (kib * 1024 / page_size()) as f64
}

/// The MiB that this process has to copy during `work`, because a child that does nothing shares them.
pub fn copied_beside_a_child(work: impl FnOnce()) -> f64 {
    let (mut ours, mut theirs) = UnixStream::pair().unwrap();
    // SAFETY: the child only waits for the parent to write or to end, and leaves by `_exit`.
    let child = unsafe {
        let child = libc::fork();
        assert!(child >= 0);
        if child == 0 {
            drop(ours);
            libc::_exit(theirs.read(&mut [0]).is_err().into());
        }
        child
    };
    let copied = faulted_mib(work);
    ours.write_all(&[0]).unwrap();
    // SAFETY: the call writes only the status.
    assert_eq!(unsafe { libc::waitpid(child, &mut 0, 0) }, child);
    copied
}

/// The MiB in the pages that fault during `work`. After a fork, each page's first write is a fault.
pub fn faulted_mib(work: impl FnOnce()) -> f64 {
    page_faults(work) * page_size() as f64 / MIB as f64
}
