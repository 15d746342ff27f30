//! A Rust `dylib` with granule inside. `.ci/package.sh` builds it for `dylib_user.rs`.

pub use granule;

/// Makes a box with the library's own copy of the fast path.
#[inline(never)]
pub fn boxed(value: u64) -> granule::Box<u64> {
    granule::Box::new(value)
}
