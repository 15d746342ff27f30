//! granule as a C library. `include/granule.h` declares its calls, and `docs/c.md` describes its use.
//!
//! The calls themselves are in the `granule` crate. This package gives them their names.

/// Exports functions, each with `granule_` before its name.
macro_rules! export {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)? $body:block)*) => {$(
        // SAFETY: names with this prefix are granule's own.
        #[unsafe(export_name = concat!("granule_", stringify!($name)))]
        unsafe extern "C" fn $name($($argument: $type),*) $(-> $result)? $body
    )*};
}

mod control;

mod profile;

#[cfg(replaces)]
mod cpp;

#[cfg(all(replaces, target_arch = "x86_64"))]
mod tls;

granule::export_c_calls!("granule_");
granule::export_with_prefix! {
    "granule_":
    reallocarray(block: *mut c_void, count: usize, size: usize) -> *mut c_void;
    free_sized(block: *mut c_void, size: usize) -> ();
    free_aligned_sized(block: *mut c_void, align: usize, size: usize) -> ();
}

#[cfg(replaces)]
granule::replace_malloc!();
