//! C++'s `operator new` and `operator delete`, under their names in the Itanium ABI.
//!
//! The standard defines most forms by a call to a simpler one, and C++ runtimes define the simplest by
//! `malloc` and `free`. A program may have replaced any of those, and if this library came with a plugin
//! then `malloc` is still the C library's. So a form allocates or frees for itself only once [`is_alone`]
//! has found that those names all mean this library.

mod runtime;

use core::ffi::c_void;
use core::mem::transmute;
use core::ptr::null_mut;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use granule::c;
use runtime::{Address, Original};

type Block = *mut c_void;
/// A reference to `std::nothrow`.
type Tag = *const c_void;

/// Declares functions, by which a call reaches the program's replacement if there is one.
macro_rules! replaceable {
    ($($name:ident = $symbol:literal: fn($($type:ty),*) $(-> $result:ty)?;)*) => {
        $(fn $name() -> unsafe extern "C-unwind" fn($($type),*) $(-> $result)? {
            runtime::linked!(".globl" $symbol: unsafe extern "C-unwind" fn($($type),*) $(-> $result)?)
        })*
    };
}

replaceable! {
    malloc = "malloc": fn(usize) -> Block;
    aligned_alloc = "aligned_alloc": fn(usize, usize) -> Block;
    free = "free": fn(Block);
    new = "_Znwm": fn(usize) -> Block;
    new_array = "_Znam": fn(usize) -> Block;
    new_aligned = "_ZnwmSt11align_val_t": fn(usize, usize) -> Block;
    new_array_aligned = "_ZnamSt11align_val_t": fn(usize, usize) -> Block;
    delete = "_ZdlPv": fn(Block);
    delete_array = "_ZdaPv": fn(Block);
    delete_aligned = "_ZdlPvSt11align_val_t": fn(Block, usize);
    delete_array_aligned = "_ZdaPvSt11align_val_t": fn(Block, usize);
}

// The runtime's own `nothrow` forms.
static NEW: Original = Original::new(c"_ZnwmRKSt9nothrow_t");
static NEW_ARRAY: Original = Original::new(c"_ZnamRKSt9nothrow_t");
static NEW_ALIGNED: Original = Original::new(c"_ZnwmSt11align_val_tRKSt9nothrow_t");
static NEW_ARRAY_ALIGNED: Original = Original::new(c"_ZnamSt11align_val_tRKSt9nothrow_t");

static IS_ALONE: AtomicBool = AtomicBool::new(false);

/// Whether `malloc`, and each form that another is defined by, is known to be this library's.
#[inline(always)]
fn is_alone() -> bool {
    IS_ALONE.load(Relaxed)
}

// SAFETY: the loader calls each function in this section once, and may pass it unused arguments.
#[unsafe(link_section = ".init_array")]
#[used]
static LOOK_FOR_REPLACEMENTS: extern "C" fn() = {
    extern "C" fn look() {
        // `malloc` speaks for `free`, which seems to lie in any executable that takes its address and
        // is not position-independent.
        let functions: [*const c_void; _] = [
            malloc() as _,
            new() as _,
            new_array() as _,
            new_aligned() as _,
            new_array_aligned() as _,
            delete() as _,
            delete_array() as _,
            delete_aligned() as _,
            delete_array_aligned() as _,
        ];
        IS_ALONE.store(functions.into_iter().all(runtime::is_in_this_library), Relaxed);
        if !is_alone() || runtime::is_linked() {
            // SAFETY: the location is this thread's.
            let errno = unsafe { *libc::__errno_location() };
            // Later, the loader's lock may be held by a thread that waits for the caller.
            for form in [&NEW, &NEW_ARRAY, &NEW_ALIGNED, &NEW_ARRAY_ALIGNED] {
                form.get();
            }
            // SAFETY: this only clears this thread's errors, which the program would take for its own.
            unsafe {
                libc::dlerror();
                *libc::__errno_location() = errno;
            }
        }
    }
    look
};

/// What the standard has `new` do: after each failure, call the handler and try again, or else throw.
#[cold]
#[inline(never)]
fn until_granted(attempt: impl Fn() -> Block) -> Block {
    loop {
        let block = attempt();
        if !block.is_null() {
            return block;
        }
        let Some(handler) = runtime::handler() else { runtime::throw_bad_alloc() };
        // SAFETY: the program installed it to be called just so, and no frame here has anything to drop.
        unsafe { handler() };
    }
}

#[inline(always)]
fn allocate(size: usize) -> Block {
    c::malloc_or(size, move || until_granted(move || c::malloc(size)))
}

#[inline(always)]
fn allocate_aligned(size: usize, align: usize) -> Block {
    let block = c::aligned_alloc(align, size);
    if block.is_null() { until_granted(move || c::aligned_alloc(align, size)) } else { block }
}

/// A `nothrow` form, which is `throwing` except that it returns null where that would throw.
///
/// Rust cannot catch a C++ exception, so a call that may meet one goes to the runtime's own form. That
/// calls the throwing one. Without a shared runtime, the handler is not called.
#[inline(always)]
fn without_throwing(
    original: &Original,
    size: usize,
    align: Option<usize>,
    tag: Tag,
    throwing: impl FnOnce() -> Block,
) -> Block {
    if is_alone() {
        let block = align.map_or_else(|| c::malloc(size), |align| c::aligned_alloc(align, size));
        if !block.is_null() || runtime::handler().is_none() {
            return block;
        }
    }
    let Some(form) = original.get() else {
        return if is_alone() { null_mut() } else { throwing() };
    };
    // SAFETY: the form takes an alignment just if the caller was given one, and the tag is the caller's.
    unsafe {
        match align {
            None => transmute::<Address, extern "C" fn(usize, Tag) -> Block>(form)(size, tag),
            Some(align) => transmute::<Address, extern "C" fn(usize, usize, Tag) -> Block>(form)(
                size, align, tag,
            ),
        }
    }
}

/// Defines forms: what each does when this library is alone, and what otherwise, if that differs.
macro_rules! forms {
    ($($symbol:literal fn($($argument:ident: $type:ty),*) $(-> $result:ty)?
        { $own:expr } $(else $standard:block)?)*
    ) => {$(
        const _: () = {
            // SAFETY: C++ lets a program replace the function of this name, which has this signature.
            #[unsafe(export_name = $symbol)]
            #[allow(unused_unsafe, reason = "some of the forms are safe")]
            unsafe extern "C-unwind" fn form($($argument: $type),*) $(-> $result)? {
                // SAFETY: a block comes back to a form that matches the `new` that made it, with the
                // same size and alignment. If no form is replaced, that `new` was this library's.
                unsafe {
                    $(if !is_alone() {
                        return apart(move || $standard);
                    })?
                    $own
                }
            }
        };
    )*};
}

#[cold]
#[inline(never)]
fn apart<T>(work: impl FnOnce() -> T) -> T {
    work()
}

forms! {
    "_Znwm" fn(size: usize) -> Block { allocate(size) } else { until_granted(|| malloc()(size.max(1))) }
    "_Znam" fn(size: usize) -> Block { allocate(size) } else { new()(size) }
    "_ZnwmSt11align_val_t" fn(size: usize, align: usize) -> Block
        { allocate_aligned(size, align) } else { until_granted(|| aligned_alloc()(align, size.max(1))) }
    "_ZnamSt11align_val_t" fn(size: usize, align: usize) -> Block
        { allocate_aligned(size, align) } else { new_aligned()(size, align) }

    "_ZnwmRKSt9nothrow_t" fn(size: usize, tag: Tag) -> Block
        { without_throwing(&NEW, size, None, tag, || new()(size)) }
    "_ZnamRKSt9nothrow_t" fn(size: usize, tag: Tag) -> Block
        { without_throwing(&NEW_ARRAY, size, None, tag, || new_array()(size)) }
    "_ZnwmSt11align_val_tRKSt9nothrow_t" fn(size: usize, align: usize, tag: Tag) -> Block {
        without_throwing(&NEW_ALIGNED, size, Some(align), tag,
            || new_aligned()(size, align))
    }
    "_ZnamSt11align_val_tRKSt9nothrow_t" fn(size: usize, align: usize, tag: Tag) -> Block {
        without_throwing(&NEW_ARRAY_ALIGNED, size, Some(align), tag,
            || new_array_aligned()(size, align))
    }

    "_ZdlPv" fn(block: Block) { c::free(block) } else { free()(block) }
    "_ZdaPv" fn(block: Block) { c::free(block) } else { delete()(block) }
    "_ZdlPvm" fn(block: Block, size: usize) { c::free_sized(block, size) } else { delete()(block) }
    "_ZdaPvm" fn(block: Block, size: usize)
        { c::free_sized(block, size) } else { delete_array()(block) }
    "_ZdlPvRKSt9nothrow_t" fn(block: Block, _tag: Tag) { delete()(block) }
    "_ZdaPvRKSt9nothrow_t" fn(block: Block, _tag: Tag) { delete_array()(block) }

    "_ZdlPvSt11align_val_t" fn(block: Block, _align: usize) { c::free(block) } else { free()(block) }
    "_ZdaPvSt11align_val_t" fn(block: Block, align: usize)
        { c::free(block) } else { delete_aligned()(block, align) }
    "_ZdlPvmSt11align_val_t" fn(block: Block, size: usize, align: usize)
        { c::free_aligned_sized(block, align, size) } else { delete_aligned()(block, align) }
    "_ZdaPvmSt11align_val_t" fn(block: Block, size: usize, align: usize)
        { c::free_aligned_sized(block, align, size) } else { delete_array_aligned()(block, align) }
    "_ZdlPvSt11align_val_tRKSt9nothrow_t" fn(block: Block, align: usize, _tag: Tag)
        { delete_aligned()(block, align) }
    "_ZdaPvSt11align_val_tRKSt9nothrow_t" fn(block: Block, align: usize, _tag: Tag)
        { delete_array_aligned()(block, align) }
}
