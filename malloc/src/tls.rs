//! Thread-locals that never call `malloc`.
//!
//! On x86-64, Rust reaches a library's thread-locals through `__tls_get_addr`. After a `dlopen`, glibc's
//! grows a table with `malloc`, which would come back here for ever. Stable Rust cannot choose another
//! model, so the linker sends this library's calls to the function below. AArch64 needs none: it uses
//! descriptors, which are constants in a library that is loaded at the start.
//!
//! Naming `anchor` by its distance from the thread pointer makes the loader put all of the library's
//! thread-locals at a fixed distance, in every thread. The library uses no other's.

core::arch::global_asm!(
    ".pushsection .tbss.granule_anchor, \"awT\", @nobits",
    "granule_anchor: .zero 1",
    ".popsection",
    ".pushsection .text.granule_tls, \"ax\", @progbits",
    ".globl __wrap___tls_get_addr",
    ".hidden __wrap___tls_get_addr",
    ".type __wrap___tls_get_addr, @function",
    "__wrap___tls_get_addr:",
    // The anchor's address,
    "mov %fs:0, %rax",
    "add granule_anchor@gottpoff(%rip), %rax",
    // less its offset among the thread-locals, plus the offset that the argument's second word gives.
    "mov $granule_anchor@dtpoff, %rcx",
    "sub %rcx, %rax",
    "add 8(%rdi), %rax",
    "ret",
    ".size __wrap___tls_get_addr, . - __wrap___tls_get_addr",
    ".popsection",
    options(att_syntax),
);
