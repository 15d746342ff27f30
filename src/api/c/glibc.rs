//! glibc's calls that describe and tune its heap. Left to glibc, they would describe an empty heap, and
//! two threads that raced to set that heap up would abort. granule answers as if it had one arena.

use core::ffi::{c_int, c_void};
use std::io::Write;

/// glibc's `struct mallinfo` and `struct mallinfo2`, which differ in the type of their ten fields.
#[repr(C)]
pub struct Info<T>([T; 10]);

/// The bytes that the program holds, and the bytes taken from the OS. The second is never the lower,
/// although other threads may allocate between the two readings.
fn used_and_committed() -> (usize, usize) {
    let used = crate::allocated_bytes();
    (used, crate::stats().committed_bytes.max(used))
}

/// Fills in `arena`, `uordblks`, `fordblks` and `keepcost`. The other fields are zero.
pub fn mallinfo2() -> Info<usize> {
    let (used, committed) = used_and_committed();
    Info([committed, 0, 0, 0, 0, 0, 0, used, committed - used, crate::stats().purgeable_bytes])
}

/// The same, but a figure that does not fit is the greatest that does.
pub fn mallinfo() -> Info<c_int> {
    Info(mallinfo2().0.map(|bytes| bytes.try_into().unwrap_or(c_int::MAX)))
}

/// Reports success, as glibc does for a setting that it does not know. None applies to granule.
pub fn mallopt() -> c_int {
    1
}

/// Prints the totals on the standard error stream, in glibc's format.
pub fn malloc_stats() {
    let (used, committed) = used_and_committed();
    let totals = format_args!("system bytes     = {committed:10}\nin use bytes     = {used:10}");
    let _ = writeln!(std::io::stderr(), "Total (incl. mmap):\n{totals}");
}

/// Writes the totals in glibc's XML. Like glibc's, it returns `EINVAL` for any option.
///
/// # Safety
/// `file` is a C stream that is open for writing.
pub unsafe fn malloc_info(options: c_int, file: *mut c_void) -> c_int {
    if options != 0 {
        return libc::EINVAL;
    }
    let (used, committed) = used_and_committed();
    let peak = crate::stats().peak_committed_bytes.max(committed);
    let xml = c"<malloc version=\"1\">\n<total type=\"rest\" count=\"0\" size=\"%zu\"/>\n\
        <system type=\"current\" size=\"%zu\"/>\n<system type=\"max\" size=\"%zu\"/>\n</malloc>\n";
    // SAFETY: the stream is the caller's, and the format takes three sizes.
    unsafe { libc::fprintf(file.cast(), xml.as_ptr(), committed - used, committed, peak) }.min(0)
}
