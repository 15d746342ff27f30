//! Compiles granule's sources in this package against the counting atomics.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-cfg=counted");
    println!(
        "cargo::rustc-check-cfg=cfg(feature, values(\"c\", \"checked\", \"serde\", \"allocator-api2\"))"
    );
}
