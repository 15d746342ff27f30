//! The process's pool, each thread's lease, and thread exit.

use crate::heap::Heap;
use crate::pool::Pool;
use crate::record::Record;
use crate::sys::os;
use crate::sys::tls::thread_pointer;
use core::cell::Cell;
use core::ffi::c_void;

/// The one pool.
pub static POOL: Pool = Pool::new();

/// Stands in for the record of a thread that has none. Its gate is closed, so the fast paths fall
/// through to [`with_heap`] with no test of their own.
// SAFETY: a record is `Zeroed`.
static NO_RECORD: Record = unsafe { core::mem::zeroed() };

thread_pointer!(cached, set_cached: Record = NO_RECORD);

/// The calling thread's record, or one that is never leased. The result must be used before any of the
/// program's own code runs, since that may go on on another thread.
#[inline(always)]
pub fn record() -> &'static Record {
    cached()
}

/// Whether a result of [`record`] is the thread's own, rather than [`no_record`].
#[inline(always)]
pub fn is_own(record: &Record) -> bool {
    !core::ptr::eq(record, &NO_RECORD)
}

/// The record that is never leased.
pub fn no_record() -> &'static Record {
    &NO_RECORD
}

/// What a thread knows of its lease.
struct Lessee {
    record: Cell<Option<&'static Record>>,
    /// Whether the thread has been told of its exit, and will not be again.
    is_exiting: Cell<bool>,
}

impl Lessee {
    const fn new() -> Lessee {
        Lessee { record: Cell::new(None), is_exiting: Cell::new(false) }
    }

    /// Forgets the record, and returns it. The caller must end the lease.
    fn let_go(&self) -> Option<&'static Record> {
        set_cached(&NO_RECORD);
        let record = self.record.take()?;
        // SAFETY: this thread armed the watch when it stored the record.
        unsafe { record.exit_watch.disarm() };
        Some(record)
    }

    fn exit(&self) {
        self.is_exiting.set(true);
        if let Some(record) = self.let_go() {
            // SAFETY: the lease is ours, and a thread does not exit from inside the allocator.
            os::keeping_errno(|| unsafe { POOL.end_lease(record) });
        }
    }
}

/// A lessee that Rust's own destructor tells of the thread's exit.
struct Dropped(Lessee);

impl Drop for Dropped {
    fn drop(&mut self) {
        self.0.exit();
    }
}

thread_local! {
    /// The lessee, where the OS tells of the thread's exit.
    static TOLD: Lessee = const { Lessee::new() };
    /// The lessee elsewhere. The first use of this may take the loader's lock.
    static DROPPED: Dropped = const { Dropped(Lessee::new()) };
    /// Whether this thread has used `DROPPED`.
    static IS_DROPPED: Cell<bool> = const { Cell::new(!os::TELLS_OF_EXIT) };
}

unsafe extern "C" fn at_exit(_: *mut c_void) {
    TOLD.with(Lessee::exit);
}

/// Calls `work` with this thread's lessee, unless the thread is exiting.
fn with_lessee<T>(work: impl Fn(&Lessee) -> T) -> Option<T> {
    let work = |lessee: &Lessee| (!lessee.is_exiting.get()).then(|| work(lessee));
    match IS_DROPPED.try_with(Cell::get) {
        Ok(false) => TOLD.try_with(work).ok()?,
        _ => DROPPED.try_with(|dropped| work(&dropped.0)).ok()?,
    }
}

/// Calls `work` with a heap, unless there is no memory for one.
///
/// # Safety
/// `work` does not call the allocator, or any of the program's code. Nor is the caller such a `work`.
#[inline(always)]
pub unsafe fn with_heap<T>(work: impl FnOnce(&mut Heap) -> Option<T>) -> Option<T> {
    let record = record();
    // SAFETY: any other record than `NO_RECORD` is leased by this thread, and calls do not nest.
    let known = is_own(record).then(|| unsafe { Heap::enter(&POOL, record) });
    let (mut heap, is_lasting) = match known {
        Some(Some(heap)) => (heap, true),
        // SAFETY: calls do not nest.
        _ => unsafe { find_heap(known.is_some()) }?,
    };
    let result = work(&mut heap);
    if !is_lasting {
        // SAFETY: this lease was taken for this call.
        unsafe { heap.end_lease() };
    }
    result
}

/// Calls `work` with the thread's heap, if it has one.
///
/// # Safety
/// As for [`with_heap`].
pub unsafe fn if_leased(work: impl FnOnce(&mut Heap)) {
    if is_own(record()) {
        // SAFETY: the caller vouches for `work`.
        unsafe {
            with_heap(|heap| {
                work(heap);
                Some(())
            })
        };
    }
}

/// Enters the thread's record, if it has one and has not `lost` it to a visitor. Otherwise it leases
/// another. Also returns whether the lease lasts, as it does unless the thread is exiting.
///
/// # Safety
/// The thread has not entered a record.
#[cold]
#[inline(never)]
unsafe fn find_heap(lost: bool) -> Option<(Heap, bool)> {
    os::keeping_errno(|| {
        let own = with_lessee(|lessee| {
            let record = lessee.record.get()?;
            // SAFETY: the lease is ours until we end it, which we do once nothing here refers to it.
            unsafe {
                if !lost && let Some(heap) = Heap::enter(&POOL, record) {
                    set_cached(record);
                    return Some(heap);
                }
                POOL.heaps.end_lease(lessee.let_go()?);
            }
            None
        });
        match own {
            Some(Some(heap)) => Some((heap, true)),
            Some(None) => Heap::lease(&POOL).map(|heap| {
                let is_lasting = adopt(heap.record());
                (heap, is_lasting)
            }),
            None => Some((Heap::lease(&POOL)?, false)),
        }
    })
}

/// Makes a new lease this thread's until it exits. Returns false if it is too late for that.
fn adopt(record: &'static Record) -> bool {
    // SAFETY: we have the lease, and the last lessee was disarmed or reported dead.
    let watched = unsafe { record.exit_watch.arm() };
    if !os::call_at_exit(at_exit, watched) {
        let _ = IS_DROPPED.try_with(|is_dropped| is_dropped.set(true));
    }
    let is_lasting = with_lessee(|lessee| lessee.record.set(Some(record))).is_some();
    if is_lasting {
        set_cached(record);
    } else {
        // SAFETY: we have just armed it.
        unsafe { record.exit_watch.disarm() };
    }
    is_lasting
}
