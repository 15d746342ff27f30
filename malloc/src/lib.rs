//! granule as a C library. `include/granule.h` declares its calls, and `docs/c.md` describes its use.
//!
//! The calls themselves are in the `granule` crate. This package gives them their names.

mod control;

#[cfg(replaces)]
mod cpp;

#[cfg(all(replaces, target_arch = "x86_64"))]
mod tls;

granule::export_c_calls!("granule_");

#[cfg(replaces)]
granule::replace_malloc!();
