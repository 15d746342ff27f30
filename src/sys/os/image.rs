//! The ELF file that this code is linked into.

use core::ptr::with_exposed_provenance as pointer;
#[cfg(target_pointer_width = "32")]
use libc::{Elf32_Ehdr as FileHeader, Elf32_Phdr as ProgramHeader};
#[cfg(target_pointer_width = "64")]
use libc::{Elf64_Ehdr as FileHeader, Elf64_Phdr as ProgramHeader};

const DT_NULL: usize = 0;
const DT_FLAGS_1: usize = 0x6fff_fffb;
const DF_1_NODELETE: usize = 8;

unsafe extern "C" {
    /// The start of the file, as the linker defines it.
    static __ehdr_start: FileHeader;
}

/// Whether the file is the executable, or a library that the loader never unloads.
pub fn stays_loaded() -> bool {
    let start = (&raw const __ehdr_start).addr();
    // SAFETY: the call has no preconditions.
    let executable_headers = unsafe { libc::getauxval(libc::AT_PHDR) } as usize;
    executable_headers.wrapping_sub(start) < super::PAGE
        || library_flags(start).is_some_and(|flags| flags & DF_1_NODELETE != 0)
}

/// The `DT_FLAGS_1` of the library that starts at `start`, which is this one.
fn library_flags(start: usize) -> Option<usize> {
    // SAFETY: the linker defines the symbol only if the headers are loaded, and they never change.
    let headers: &[ProgramHeader] = unsafe {
        let first = pointer(start + __ehdr_start.e_phoff as usize);
        core::slice::from_raw_parts(first, __ehdr_start.e_phnum.into())
    };
    let address_of = |kind| headers.iter().find(|it| it.p_type == kind).map(|it| it.p_vaddr);
    let offset = address_of(libc::PT_DYNAMIC)? - address_of(libc::PT_LOAD)?;
    let mut entry = pointer::<[usize; 2]>(start + offset as usize);
    loop {
        // SAFETY: the dynamic section is loaded, and is pairs of words up to one with `DT_NULL`.
        match unsafe { entry.read() } {
            [DT_NULL, _] => return None,
            [DT_FLAGS_1, flags] => return Some(flags),
            _ => entry = entry.wrapping_add(1),
        }
    }
}
