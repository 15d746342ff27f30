//! A thread-local pointer that is safe to read from inlined code.
//!
//! The compiler takes a function to stay on one thread, and keeps a `thread_local!`'s address across
//! calls. A stackful coroutine can come back from a call on another thread, and would then use the
//! first one's heap. So the address must be worked out where the compiler cannot see it: in assembly
//! that is not `pure`, or else in a function that is never inlined.

/// Declares `$get` and `$set` for a thread-local `&'static $type` that starts as `&$initial`.
///
/// Each shared object that inlines `$get` has a word of its own, which `$set` does not reach. So the
/// word can only be a cache: `$get` may return `&$initial` at any time.
#[cfg(all(
    target_os = "linux",
    target_pointer_width = "64",
    not(target_env = "ohos"),
    any(target_arch = "x86_64", target_arch = "aarch64"),
))]
macro_rules! thread_pointer {
    ($get:ident, $set:ident: $type:ty = $initial:ident) => {
        #[inline(always)]
        #[allow(named_asm_labels, reason = "`.ifndef` guards the label")]
        fn $get() -> &'static $type {
            let value: *const $type;
            // SAFETY: the word holds `&$initial` or what `$set` stored, which are both `'static`.
            unsafe {
                $crate::sys::tls::access!(load, $initial, value);
                &*value
            }
        }

        #[inline(never)]
        #[allow(named_asm_labels, reason = "`.ifndef` guards the label")]
        fn $set(value: &'static $type) {
            // SAFETY: the word is this thread's, and only these two functions use it.
            unsafe { $crate::sys::tls::access!(store, $initial, value) };
        }
    };
}

#[cfg(not(all(
    target_os = "linux",
    target_pointer_width = "64",
    not(target_env = "ohos"),
    any(target_arch = "x86_64", target_arch = "aarch64"),
)))]
macro_rules! thread_pointer {
    ($get:ident, $set:ident: $type:ty = $initial:ident) => {
        thread_local! {
            static WORD: core::cell::Cell<&'static $type> =
                const { core::cell::Cell::new(&$initial) };
        }

        #[inline(never)]
        extern "C" fn $get() -> &'static $type {
            $crate::sys::os::with_thread_locals(|| WORD.try_with(|word| word.get()))
                .unwrap_or(&$initial)
        }

        #[inline(never)]
        fn $set(value: &'static $type) {
            let _ = WORD.try_with(|word| word.set(value));
        }
    };
}

/// Defines the word, once in each object file; the linker keeps one. It is named after the static
/// that it starts with, so two versions of this crate do not share it.
#[allow(unused_macros, reason = "only some targets use assembly")]
macro_rules! word {
    () => {
        concat!(
            ".ifndef {initial}_tls\n",
            ".pushsection .tdata.{initial}_tls, \"awTG\", %progbits, {initial}_tls, comdat\n",
            ".weak {initial}_tls\n",
            ".hidden {initial}_tls\n",
            ".balign 8\n",
            "{initial}_tls: .8byte {initial}\n",
            ".popsection\n",
            ".endif",
        )
    };
}

/// Reaches the word through a TLS descriptor, which works in any library, however it is loaded. In
/// an executable the linker replaces the call with a constant. The call keeps every other register,
/// except that before glibc 2.40 a thread's first one may lose the vector registers.
#[cfg(target_arch = "x86_64")]
#[allow(unused_macros, reason = "only some targets use assembly")]
macro_rules! access {
    (load, $initial:ident, $value:ident) => {
        $crate::sys::tls::access!("mov rax, fs:[rax]", $initial, out("rax") $value)
    };
    (store, $initial:ident, $value:ident) => {
        $crate::sys::tls::access!("mov fs:[rax], rdi", $initial, out("rax") _, in("rdi") $value)
    };
    ($use:literal, $initial:ident, $($operands:tt)*) => {
        core::arch::asm!(
            $crate::sys::tls::word!(),
            "lea rax, [rip + {initial}_tls@TLSDESC]",
            "call [rax + {initial}_tls@TLSCALL]",
            $use,
            initial = sym $initial, $($operands)*,
            out("zmm0") _, out("zmm1") _, out("zmm2") _, out("zmm3") _,
            out("zmm4") _, out("zmm5") _, out("zmm6") _, out("zmm7") _,
            out("zmm8") _, out("zmm9") _, out("zmm10") _, out("zmm11") _,
            out("zmm12") _, out("zmm13") _, out("zmm14") _, out("zmm15") _,
            out("zmm16") _, out("zmm17") _, out("zmm18") _, out("zmm19") _,
            out("zmm20") _, out("zmm21") _, out("zmm22") _, out("zmm23") _,
            out("zmm24") _, out("zmm25") _, out("zmm26") _, out("zmm27") _,
            out("zmm28") _, out("zmm29") _, out("zmm30") _, out("zmm31") _,
            out("k1") _, out("k2") _, out("k3") _, out("k4") _, out("k5") _, out("k6") _,
            out("k7") _, out("k0") _,
        )
    };
}

/// As on x86-64. This is the sequence that compilers emit, and it loses only the registers named.
#[cfg(target_arch = "aarch64")]
#[allow(unused_macros, reason = "only some targets use assembly")]
macro_rules! access {
    (load, $initial:ident, $value:ident) => {
        $crate::sys::tls::access!("ldr x0, [x1, x0]", $initial, out("x0") $value)
    };
    (store, $initial:ident, $value:ident) => {
        $crate::sys::tls::access!("str x2, [x1, x0]", $initial, out("x0") _, in("x2") $value)
    };
    ($use:literal, $initial:ident, $($operands:tt)*) => {
        core::arch::asm!(
            $crate::sys::tls::word!(),
            "adrp x0, :tlsdesc:{initial}_tls",
            "ldr x1, [x0, :tlsdesc_lo12:{initial}_tls]",
            "add x0, x0, :tlsdesc_lo12:{initial}_tls",
            ".tlsdesccall {initial}_tls",
            "blr x1",
            "mrs x1, tpidr_el0",
            $use,
            initial = sym $initial, $($operands)*, out("x1") _, out("x30") _,
        )
    };
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[allow(unused_imports, reason = "only some targets use assembly")]
pub(crate) use {access, word};

pub(crate) use thread_pointer;
