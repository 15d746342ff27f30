//! Decides whether the library replaces `malloc`, and has it linked so that it can.

fn is(key: &str, value: &str) -> bool {
    std::env::var(format!("CARGO_CFG_{key}")).is_ok_and(|found| found == value)
}

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(replaces)");
    if !is("TARGET_OS", "linux") {
        return;
    }
    // Blocks outlive a `dlclose`, and granule hears of thread exits sooner if its code stays.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    // install.sh gives the library that replaces nothing a name of its own.
    if cfg!(feature = "replace") {
        println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libgranule_malloc.so");
    }

    // Elsewhere, reaching a library's thread-locals may call `malloc`: see src/tls.rs.
    let has_plain_tls = is("TARGET_POINTER_WIDTH", "64")
        && (is("TARGET_ARCH", "x86_64") || is("TARGET_ARCH", "aarch64"));
    if cfg!(feature = "replace") && has_plain_tls && is("TARGET_ENV", "gnu") {
        println!("cargo::rustc-cfg=replaces");
        println!("cargo::rustc-link-arg-cdylib=-Wl,--wrap=__tls_get_addr");
    }
}
