//! Counts granule's system calls, by defining the C library's wrappers for them in this program.
//!
//! The linker binds Rust code to these definitions. The C library's own calls do not come here.

use std::cell::Cell;
use std::ffi::{c_int, c_long, c_void};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::time::{Duration, Instant};
use std::{array, hint, mem, ptr};

use crate::chain::MIB;
use crate::harness::page_size;

/// What was asked of the OS.
#[derive(Clone, Copy, Debug, Default)]
pub struct Calls {
    /// Calls of every kind, except those by which threads wait for each other.
    pub all: usize,
    /// Calls to `membarrier`, each of which interrupts every running thread of the process.
    pub fences: usize,
    /// Resident bytes that were purged or unmapped. Untouched pages cost nothing to give back.
    pub released: usize,
}

/// The fields of [`Calls`], in their order, since the process started.
type Totals = [AtomicUsize; 3];

static BY_ANY_THREAD: Totals = [const { AtomicUsize::new(0) }; 3];
static BY_MARKED_THREADS: Totals = [const { AtomicUsize::new(0) }; 3];
static IS_SLOW: AtomicBool = AtomicBool::new(false);

thread_local!(static IS_MARKED: Cell<bool> = const { Cell::new(false) });

impl Calls {
    /// The calls of the whole process while `work` runs.
    pub fn during(work: impl FnOnce()) -> Calls {
        Calls::added_to(&BY_ANY_THREAD, work)
    }

    /// The same, for only those threads that have called [`mark_this_thread`].
    pub fn of_marked_threads(work: impl FnOnce()) -> Calls {
        Calls::added_to(&BY_MARKED_THREADS, work)
    }

    fn added_to(totals: &Totals, work: impl FnOnce()) -> Calls {
        let before = totals.each_ref().map(|total| total.load(Relaxed));
        work();
        let [all, fences, released] = array::from_fn(|n| totals[n].load(Relaxed) - before[n]);
        Calls { all, fences, released }
    }
}

/// Has [`Calls::of_marked_threads`] count this thread, up to its very end.
pub fn mark_this_thread() {
    IS_MARKED.set(true);
}

/// What it costs to release a resident MiB once [`slow_the_os_down`] has been called.
const SLOW_COST_PER_MIB: Duration = Duration::from_micros(250);

/// Gives releasing memory a known least cost, so that a limit on time is a limit on bytes, whatever
/// the machine.
pub fn slow_the_os_down() {
    IS_SLOW.store(true, Relaxed);
}

fn resident_bytes(start: usize, len: usize) -> usize {
    let (mut pages, page) = ([0_u8; 512], page_size());
    // An emulator may answer in its host's pages, which are never smaller than 4 KiB.
    let piece = pages.len() * 4096;
    let in_piece = |offset: usize| {
        let (at, len) = (ptr::without_provenance_mut(start + offset), piece.min(len - offset));
        // SAFETY: the call writes a byte for each page of the piece, and does not touch the piece.
        let is_mapped = unsafe { libc::mincore(at, len, pages.as_mut_ptr()) } == 0;
        let pages = &pages[..if is_mapped { len.div_ceil(page) } else { 0 }];
        pages.iter().filter(|&&state| state & 1 == 1).count() * page
    };
    (0..len).step_by(piece).map(in_piece).sum()
}

fn count(number: c_long, [start, len, third]: [usize; 3]) {
    let released = match number {
        libc::SYS_futex => return,
        libc::SYS_munmap => resident_bytes(start, len),
        libc::SYS_madvise if third as c_int == libc::MADV_DONTNEED => resident_bytes(start, len),
        libc::SYS_mremap if third < len => resident_bytes(start + third, len - third),
        _ => 0,
    };
    let amounts = [1, usize::from(number == libc::SYS_membarrier), released];
    for (n, amount) in amounts.into_iter().enumerate() {
        BY_ANY_THREAD[n].fetch_add(amount, Relaxed);
        if IS_MARKED.get() {
            BY_MARKED_THREADS[n].fetch_add(amount, Relaxed);
        }
    }
    if IS_SLOW.load(Relaxed) {
        let end = Instant::now() + SLOW_COST_PER_MIB.mul_f64(released as f64 / MIB as f64);
        while Instant::now() < end {
            hint::spin_loop();
        }
    }
}

/// The C library's own `syscall`.
fn real_syscall() -> unsafe extern "C" fn(c_long, ...) -> c_long {
    static FOUND: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
    if FOUND.load(Relaxed).is_null() {
        // SAFETY: the name is a C string.
        FOUND.store(unsafe { libc::dlsym(libc::RTLD_NEXT, c"syscall".as_ptr()) }, Relaxed);
    }
    // SAFETY: the address is null, or that of a function of this type.
    let found: Option<_> = unsafe { mem::transmute(FOUND.load(Relaxed)) };
    found.expect("the C library is linked dynamically")
}

/// The real one is variadic. On 64-bit Linux such integers are passed as fixed arguments are, and
/// the kernel ignores those that a call does not have.
#[unsafe(no_mangle)]
unsafe extern "C" fn syscall(
    number: c_long,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> c_long {
    count(number, [a, b, c]);
    // SAFETY: this is the call that the caller asked for.
    unsafe { real_syscall()(number, a, b, c, d, e, f) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mmap(
    hint: usize,
    len: usize,
    access: c_int,
    flags: c_int,
    file: c_int,
    offset: usize,
) -> c_long {
    let [access, flags, file] = [access, flags, file].map(|argument| argument as usize);
    // SAFETY: this is the call that the caller asked for.
    unsafe { syscall(libc::SYS_mmap, hint, len, access, flags, file, offset) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn munmap(start: usize, len: usize) -> c_int {
    // SAFETY: this is the call that the caller asked for.
    unsafe { syscall(libc::SYS_munmap, start, len, 0, 0, 0, 0) as c_int }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn madvise(start: usize, len: usize, advice: c_int) -> c_int {
    // SAFETY: this is the call that the caller asked for.
    unsafe { syscall(libc::SYS_madvise, start, len, advice as usize, 0, 0, 0) as c_int }
}
