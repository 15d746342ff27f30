//! Chooses the portable fallback where granule cannot run, and tells the crate which sanitizer is
//! on, since `cfg(sanitize)` is unstable.

/// With Apple's, the systems on which granule can map memory.
const SYSTEMS: [&str; 9] = [
    "windows",
    "linux",
    "android",
    "freebsd",
    "netbsd",
    "openbsd",
    "dragonfly",
    "illumos",
    "solaris",
];

/// Whether the target has `cfg(key = "value")`.
fn has(key: &str, value: &str) -> bool {
    let values = std::env::var(format!("CARGO_CFG_{key}")).unwrap_or_default();
    values.split(',').any(|each| each == value)
}

fn set(cfg: &str, is_on: bool) {
    if is_on {
        println!("cargo::rustc-cfg={cfg}");
    }
}

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is_known = has("TARGET_VENDOR", "apple") || SYSTEMS.iter().any(|os| has("TARGET_OS", os));
    // WebAssembly has a Linux target, whose memory cannot be unmapped.
    let can_run = is_known && has("TARGET_HAS_ATOMIC", "64") && !has("TARGET_FAMILY", "wasm");
    set("granule_fallback", !can_run || std::env::var_os("CARGO_CFG_MIRI").is_some());
    set("granule_asan", has("SANITIZE", "address"));
    set("granule_lsan", has("SANITIZE", "address") || has("SANITIZE", "leak"));
    set("granule_scalar", has("SANITIZE", "thread") || has("SANITIZE", "memory"));
    // A sanitizer has a `malloc` of its own.
    let may_replace = has("TARGET_OS", "linux") && std::env::var_os("CARGO_CFG_SANITIZE").is_none();
    set("granule_override", has("FEATURE", "override") && may_replace);
    // The targets for which src/sys/os/direct.rs can make system calls by itself.
    let has_assembly = has("TARGET_ARCH", "x86_64") || has("TARGET_ARCH", "aarch64");
    let is_usual = has_assembly && has("TARGET_POINTER_WIDTH", "64") && has("TARGET_ENV", "gnu");
    set("granule_direct", has("FEATURE", "c") && may_replace && is_usual);
    // Only glibc keeps room for such thread-locals in a library that is loaded late.
    set("granule_static_tls", has("FEATURE", "static-tls") && may_replace && is_usual);
}
