//! Tells the crate which sanitizer is on, since `cfg(sanitize)` is unstable.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let sanitizers = std::env::var("CARGO_CFG_SANITIZE").unwrap_or_default();
    for sanitizer in sanitizers.split(',') {
        match sanitizer {
            "address" => println!("cargo::rustc-cfg=granule_asan"),
            "thread" | "memory" => println!("cargo::rustc-cfg=granule_scalar"),
            _ => {}
        }
    }
}
