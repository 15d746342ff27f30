//! The program's C++ runtime. This library is not linked with one, since most programs have none.

use core::ffi::{CStr, c_void};
use core::mem::transmute;
use core::ptr::{NonNull, null_mut};
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::{Acquire, Release};

/// Where the linker or the loader found a function, as a `$type`. If the binding is `.weak`, and not
/// `.globl`, it may find none.
macro_rules! linked {
    ($binding:literal $symbol:literal: $type:ty) => {{
        // In assembly, since the compiler takes a function that it has seen to be the one that is used.
        mod word {
            core::arch::global_asm!(
                ".pushsection .data.rel.ro.granule_linked, \"aw\"",
                concat!($binding, " ", $symbol),
                concat!(".globl granule_linked", $symbol),
                concat!(".hidden granule_linked", $symbol),
                ".balign 8",
                concat!("granule_linked", $symbol, ": .8byte ", $symbol),
                ".popsection",
            );
        }
        unsafe extern "C" {
            #[link_name = concat!("granule_linked", $symbol)]
            safe static WORD: $type;
        }
        WORD
    }};
}
pub(super) use linked;

type Handler = unsafe extern "C-unwind" fn();
/// Where a function or a file is.
pub type Address = NonNull<c_void>;

/// Where the executable or library that has this address starts.
fn file_of(address: *const c_void) -> Option<Address> {
    // SAFETY: the record is pointers, for which zero will do, and the call only fills it in.
    unsafe {
        let mut found: libc::Dl_info = core::mem::zeroed();
        libc::dladdr(address, &mut found);
        NonNull::new(found.dli_fbase)
    }
}

/// Whether a function was linked into the same file as this code.
pub fn is_in_this_library(function: *const c_void) -> bool {
    file_of(function) == file_of(is_in_this_library as *const c_void)
}

/// A function of a runtime that is loaded by now, even if only for a plugin.
fn loaded(name: &CStr) -> Option<Address> {
    [c"libstdc++.so.6", c"libc++.so.1"].into_iter().find_map(|library| {
        // SAFETY: both names are C strings. The handle is never closed, so the function stays.
        unsafe {
            let handle = libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            NonNull::new(libc::dlsym(NonNull::new(handle)?.as_ptr(), name.as_ptr()))
        }
    })
}

fn linked_get_new_handler() -> Option<Address> {
    linked!(".weak" "_ZSt15get_new_handlerv": Option<Address>)
}

/// Whether the program had a runtime when this library was loaded.
pub fn is_linked() -> bool {
    linked_get_new_handler().is_some()
}

fn get_new_handler() -> Option<Address> {
    linked_get_new_handler().or_else(|| loaded(c"_ZSt15get_new_handlerv"))
}

/// What `std::get_new_handler` returns.
pub fn handler() -> Option<Handler> {
    // SAFETY: that is the function's signature, and it may be called at any time.
    unsafe { transmute::<Address, unsafe extern "C" fn() -> Option<Handler>>(get_new_handler()?)() }
}

/// Throws `std::bad_alloc`.
pub fn throw_bad_alloc() -> ! {
    let throw = linked!(".weak" "_ZSt17__throw_bad_allocv": Option<Address>)
        .or_else(|| loaded(c"_ZSt17__throw_bad_allocv"));
    // SAFETY: that is the function's signature in both runtimes. The message is as long as is said.
    unsafe {
        if let Some(throw) = throw {
            transmute::<Address, unsafe extern "C-unwind" fn() -> !>(throw)();
        }
        let message = "granule: operator new failed, and no C++ runtime can be found to throw\n";
        libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len());
    }
    std::process::abort()
}

/// The runtime's own definition of a function that this library replaces.
pub struct Original {
    name: &'static CStr,
    found: AtomicPtr<c_void>,
}

impl Original {
    pub const fn new(name: &'static CStr) -> Original {
        Original { name, found: AtomicPtr::new(null_mut()) }
    }

    /// Where it is, if the runtime is a shared library. Until it is found, this takes the loader's lock.
    pub fn get(&self) -> Option<Address> {
        NonNull::new(self.found.load(Acquire))
            .or_else(|| look_up(self.name).inspect(|it| self.found.store(it.as_ptr(), Release)))
    }
}

fn look_up(name: &CStr) -> Option<Address> {
    // Unlike `dlopen` this needs no memory. But the next definition may be another allocator's.
    // SAFETY: the name is a C string.
    let next = NonNull::new(unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) });
    let runtime = file_of(get_new_handler()?.as_ptr());
    next.filter(|next| file_of(next.as_ptr()) == runtime).or_else(|| loaded(name))
}
