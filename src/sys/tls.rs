//! A thread-local pointer that is safe to read from inlined code.
//!
//! The compiler takes a function to stay on one thread, and keeps a `thread_local!`'s address across
//! calls. A stackful coroutine can come back from a call on another thread, and would then use the
//! first one's heap. So the address must be worked out where the compiler cannot see it: in assembly
//! that is not `pure`, or else in a function that is never inlined.
//!
//! The pointer is kept in a thread-local *word*. C code can call `malloc` from an IFUNC resolver, which
//! the loader runs before it has given thread-locals their first values. So with the feature `c` the word
//! holds the distance from the initial value, and a word of zero is a right one. That costs an addition.

/// The address that the word is counted from.
#[inline(always)]
pub fn origin<T>(initial: &'static T) -> usize {
    if cfg!(feature = "c") { core::ptr::from_ref(initial).expose_provenance() } else { 0 }
}

/// Declares `$get` and `$set` for a thread-local `&'static $type` that starts as `&$initial`.
///
/// Each shared object that inlines `$get` has a word of its own, which `$set` does not reach. So the
/// word can only be a cache: `$get` may return `&$initial` at any time.
macro_rules! thread_pointer {
    ($get:ident, $set:ident: $type:ty = $initial:ident) => {
        $crate::sys::tls::thread_word!(load_word, store_word: $type = $initial);

        #[inline(always)]
        fn $get() -> &'static $type {
            // SAFETY: the word has its first value or what `$set` stored. With the origin, either is the
            // address of a `'static` value whose provenance has been exposed.
            unsafe {
                let addr = load_word().wrapping_add($crate::sys::tls::origin(&$initial));
                &*core::ptr::with_exposed_provenance(addr)
            }
        }

        #[inline(never)]
        fn $set(value: &'static $type) {
            let addr = core::ptr::from_ref(value).expose_provenance();
            store_word(addr.wrapping_sub($crate::sys::tls::origin(&$initial)));
        }
    };
}

/// Declares `$load` and `$store` for the word, which starts as the distance from the origin to `$initial`.
#[cfg(all(
    target_os = "linux",
    target_pointer_width = "64",
    not(target_env = "ohos"),
    any(target_arch = "x86_64", target_arch = "aarch64"),
))]
macro_rules! thread_word {
    ($load:ident, $store:ident: $type:ty = $initial:ident) => {
        #[inline(always)]
        #[allow(named_asm_labels, reason = "`.ifndef` guards the label")]
        fn $load() -> usize {
            let word;
            // SAFETY: the word is this thread's, and only these two functions use it.
            unsafe { $crate::sys::tls::access!(load, $initial, word) };
            word
        }

        #[allow(named_asm_labels, reason = "`.ifndef` guards the label")]
        fn $store(word: usize) {
            // SAFETY: the word is this thread's, and only these two functions use it.
            unsafe { $crate::sys::tls::access!(store, $initial, word) };
        }
    };
}

#[cfg(not(all(
    target_os = "linux",
    target_pointer_width = "64",
    not(target_env = "ohos"),
    any(target_arch = "x86_64", target_arch = "aarch64"),
)))]
macro_rules! thread_word {
    ($load:ident, $store:ident: $type:ty = $initial:ident) => {
        const FIRST_WORD: *const $type =
            if cfg!(feature = "c") { core::ptr::null() } else { &raw const $initial };

        thread_local! {
            static WORD: core::cell::Cell<*const $type> = const { core::cell::Cell::new(FIRST_WORD) };
        }

        #[inline(never)]
        extern "C" fn $load() -> usize {
            let word = $crate::sys::os::with_thread_locals(|| WORD.try_with(|word| word.get()));
            word.unwrap_or(FIRST_WORD).expose_provenance()
        }

        fn $store(word: usize) {
            let set = || WORD.try_with(|cell| cell.set(core::ptr::without_provenance(word)));
            let _ = $crate::sys::os::with_thread_locals(set);
        }
    };
}

/// Runs assembly that can name the word. It defines the word once in each object file, and the linker keeps
/// one. The word is named after the static that it starts with, so two versions of this crate do not share it.
#[allow(unused_macros, reason = "only some targets use assembly")]
macro_rules! with_word {
    ($initial:ident, [$($line:literal),*], $($operands:tt)*) => {
        core::arch::asm!(
            ".ifndef {initial}_tls",
            ".pushsection .tdata.{initial}_tls, \"awTG\", %progbits, {initial}_tls, comdat",
            ".weak {initial}_tls",
            ".hidden {initial}_tls",
            ".balign 8",
            "{initial}_tls:",
            ".if {is_distance}\n .8byte 0\n .else\n .8byte {initial}\n .endif",
            ".popsection",
            ".endif",
            $($line,)*
            initial = sym $initial, is_distance = const cfg!(feature = "c") as u8, $($operands)*
        )
    };
}

/// Reaches the word through a TLS descriptor, which works in any library, however it is loaded. In
/// an executable the linker replaces the call with a constant. The call keeps every other register,
/// except that before glibc 2.40 a thread's first one may lose the vector registers.
#[cfg(all(target_arch = "x86_64", not(granule_static_tls)))]
#[allow(unused_macros, reason = "only some targets use assembly")]
macro_rules! access {
    (load, $initial:ident, $value:ident) => {
        $crate::sys::tls::access!("mov rax, fs:[rax]", $initial, out("rax") $value)
    };
    (store, $initial:ident, $value:ident) => {
        $crate::sys::tls::access!("mov fs:[rax], rdi", $initial, out("rax") _, in("rdi") $value)
    };
    ($use:literal, $initial:ident, $($operands:tt)*) => {
        $crate::sys::tls::with_word!(
            $initial,
            ["lea rax, [rip + {initial}_tls@TLSDESC]", "call [rax + {initial}_tls@TLSCALL]", $use],
            $($operands)*,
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

/// As on x86-64. glibc keeps only the low 128 bits of each vector register in a thread's first call, and
/// none of SVE's predicates. Any function may enable SVE and inline this, so all of those count as lost.
#[cfg(all(target_arch = "aarch64", not(granule_static_tls)))]
#[allow(unused_macros, reason = "only some targets use assembly")]
macro_rules! access {
    (load, $initial:ident, $value:ident) => {
        $crate::sys::tls::access!("ldr x0, [x1, x0]", $initial, out("x0") $value)
    };
    (store, $initial:ident, $value:ident) => {
        $crate::sys::tls::access!("str x2, [x1, x0]", $initial, out("x0") _, in("x2") $value)
    };
    ($use:literal, $initial:ident, $($operands:tt)*) => {
        $crate::sys::tls::with_word!(
            $initial,
            [
                "adrp x0, :tlsdesc:{initial}_tls",
                "ldr x1, [x0, :tlsdesc_lo12:{initial}_tls]",
                "add x0, x0, :tlsdesc_lo12:{initial}_tls",
                ".tlsdesccall {initial}_tls",
                "blr x1",
                "mrs x1, tpidr_el0",
                $use
            ],
            $($operands)*, out("x1") _, out("x30") _, out("ffr") _,
            out("z0") _, out("z1") _, out("z2") _, out("z3") _,
            out("z4") _, out("z5") _, out("z6") _, out("z7") _,
            out("z8") _, out("z9") _, out("z10") _, out("z11") _,
            out("z12") _, out("z13") _, out("z14") _, out("z15") _,
            out("z16") _, out("z17") _, out("z18") _, out("z19") _,
            out("z20") _, out("z21") _, out("z22") _, out("z23") _,
            out("z24") _, out("z25") _, out("z26") _, out("z27") _,
            out("z28") _, out("z29") _, out("z30") _, out("z31") _,
            out("p0") _, out("p1") _, out("p2") _, out("p3") _,
            out("p4") _, out("p5") _, out("p6") _, out("p7") _,
            out("p8") _, out("p9") _, out("p10") _, out("p11") _,
            out("p12") _, out("p13") _, out("p14") _, out("p15") _,
        )
    };
}

/// With the feature `static-tls`, the loader puts the word at one distance from the thread pointer in every
/// thread. Reading that distance calls nothing, and so loses no register.
#[cfg(all(target_arch = "x86_64", granule_static_tls))]
macro_rules! access {
    (load, $initial:ident, $value:ident) => {
        $crate::sys::tls::access!("mov {word}, fs:[{word}]", $initial, word = out(reg) $value)
    };
    (store, $initial:ident, $value:ident) => {
        $crate::sys::tls::access!("mov fs:[{word}], {new}", $initial, word = out(reg) _, new = in(reg) $value)
    };
    ($use:literal, $initial:ident, $($operands:tt)*) => {
        $crate::sys::tls::with_word!(
            $initial, ["mov {word}, [rip + {initial}_tls@GOTTPOFF]", $use],
            $($operands)*, options(nostack, preserves_flags)
        )
    };
}

#[cfg(all(target_arch = "aarch64", granule_static_tls))]
macro_rules! access {
    (load, $initial:ident, $value:ident) => {
        $crate::sys::tls::access!("ldr {word}, [{thread}, {word}]", $initial, word = out(reg) $value)
    };
    (store, $initial:ident, $value:ident) => {
        $crate::sys::tls::access!("str {new}, [{thread}, {word}]", $initial, word = out(reg) _, new = in(reg) $value)
    };
    ($use:literal, $initial:ident, $($operands:tt)*) => {
        $crate::sys::tls::with_word!(
            $initial,
            [
                "adrp {word}, :gottprel:{initial}_tls",
                "ldr {word}, [{word}, :gottprel_lo12:{initial}_tls]",
                "mrs {thread}, tpidr_el0",
                $use
            ],
            $($operands)*, thread = out(reg) _, options(nostack, preserves_flags)
        )
    };
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[allow(unused_imports, reason = "only some targets use assembly")]
pub(crate) use {access, with_word};

pub(crate) use {thread_pointer, thread_word};
