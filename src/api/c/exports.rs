//! Macros that give the C calls their names. They expand in the crate that is to define the symbols.

/// Exports functions of `granule::c`, each with the prefix before its name. A function that is followed by
/// `= path(arguments)` makes that call instead of the one with its own name.
#[doc(hidden)]
#[macro_export]
macro_rules! export_with_prefix {
    ($prefix:literal: $name:ident($($argument:ident: $type:ty),*) -> $result:ty; $($rest:tt)*) => {
        $crate::export_with_prefix! {
            $prefix: $name($($argument: $type),*) -> $result = $name($($argument),*); $($rest)*
        }
    };
    ($prefix:literal: $name:ident $arguments:tt -> $result:ty = $($path:ident)::+ ($($passed:ident),*); $($rest:tt)*) => {
        const _: () = {
            #[allow(unused_imports, reason = "each function needs only some")]
            use ::core::ffi::{c_int, c_void};
            // SAFETY: the name is granule's own, or the C library's for a call that it lets a program
            // replace. The signature is the same, and the whole set is replaced.
            #[unsafe(export_name = concat!($prefix, stringify!($name)))]
            #[allow(unused_unsafe, reason = "some of the calls are safe")]
            unsafe extern "C" fn $name $arguments -> $result {
                // SAFETY: C asks of its callers just what this function does.
                unsafe { $crate::c::$($path)::+($($passed),*) }
            }
        };
        $crate::export_with_prefix!($prefix: $($rest)*);
    };
    ($prefix:literal:) => {};
}

/// Exports calls with this prefix. glibc has each of the `oldest` under a second name as well.
#[doc(hidden)]
#[macro_export]
macro_rules! export_c_calls {
    (oldest, $prefix:literal) => {
        $crate::export_with_prefix! {
            $prefix:
            malloc(size: usize) -> *mut c_void;
            calloc(count: usize, size: usize) -> *mut c_void;
            realloc(block: *mut c_void, size: usize) -> *mut c_void;
            memalign(align: usize, size: usize) -> *mut c_void;
            valloc(size: usize) -> *mut c_void;
            pvalloc(size: usize) -> *mut c_void;
            free(block: *mut c_void) -> ();
        }
    };
    ($prefix:literal) => {
        $crate::export_c_calls!(oldest, $prefix);
        $crate::export_with_prefix! {
            $prefix:
            aligned_alloc(align: usize, size: usize) -> *mut c_void;
            posix_memalign(out: *mut *mut c_void, align: usize, size: usize) -> c_int;
            malloc_usable_size(block: *mut c_void) -> usize;
            malloc_trim(padding: usize) -> c_int;
        }
    };
}

/// Exports the calls under the C library's own names.
///
/// A program may define `malloc`, `calloc`, `realloc` and `free` itself, and the calls that are built on
/// those must then reach them. So the sized frees go by name, and `reallocarray` stays the C library's.
#[doc(hidden)]
#[macro_export]
macro_rules! export_c_library_names {
    () => {
        $crate::export_c_calls!("");
        $crate::export_with_prefix! {
            "":
            free_sized(block: *mut c_void, _size: usize) -> () = free_by_name(block);
            free_aligned_sized(block: *mut c_void, _align: usize, _size: usize) -> () = free_by_name(block);
        }
        #[cfg(target_env = "gnu")]
        $crate::export_c_calls!(oldest, "__libc_");
        #[cfg(target_env = "gnu")]
        $crate::export_with_prefix! {
            "":
            cfree(block: *mut c_void) -> () = free(block);
            mallinfo() -> $crate::c::glibc::Info<c_int> = glibc::mallinfo();
            __libc_mallinfo() -> $crate::c::glibc::Info<c_int> = glibc::mallinfo();
            mallinfo2() -> $crate::c::glibc::Info<usize> = glibc::mallinfo2();
            mallopt(_setting: c_int, _value: c_int) -> c_int = glibc::mallopt();
            __libc_mallopt(_setting: c_int, _value: c_int) -> c_int = glibc::mallopt();
            malloc_stats() -> () = glibc::malloc_stats();
            malloc_info(options: c_int, file: *mut c_void) -> c_int = glibc::malloc_info(options, file);
        }
    };
}

/// Exports the calls under the C library's own names, unless the `override` feature has done so.
#[doc(hidden)]
#[macro_export]
#[cfg(not(granule_override))]
macro_rules! replace_malloc {
    () => {
        $crate::export_c_library_names!();
    };
}

/// Exports the calls under the C library's own names, unless the `override` feature has done so.
#[doc(hidden)]
#[macro_export]
#[cfg(granule_override)]
macro_rules! replace_malloc {
    () => {};
}

// The unit tests have the OS refuse granule, and need the system's allocator meanwhile.
#[cfg(all(granule_override, not(test)))]
export_c_library_names!();
