//! Finding the executable or library at an address. ELF calls either an object.

use super::stack::LEAST_PAGE;
use core::ffi::{CStr, c_char, c_int, c_void};
use core::hash::{BuildHasher, BuildHasherDefault};
use core::ops::Range;
use core::ptr::{self, with_exposed_provenance as pointer};
use core::slice;
use libc::{Elf64_Ehdr, Elf64_Phdr, PF_X, PT_LOAD, PT_NOTE};
use object::read::elf::NoteIterator;
use object::{NativeEndian, elf};
use std::hash::DefaultHasher;
use std::sync::OnceLock;

/// The link through which a process can read its executable, even after the file has been replaced.
pub const PROGRAM_FILE: &str = "/proc/self/exe";

/// A loaded object, and one of its segments of code.
#[derive(Clone, Copy)]
pub struct Object<'a> {
    /// What the loader added to the addresses in the file.
    pub bias: usize,
    pub headers: &'a [Elf64_Phdr],
    pub code: &'a Elf64_Phdr,
    /// The path that it was loaded by. The executable's is empty.
    pub path: &'a CStr,
    /// It is empty if the linker wrote none.
    pub build_id: &'a [u8],
    /// A hash that tells it from other code that has been at the same address.
    pub identity: u64,
}

/// glibc's `_dl_find_object`, which takes no lock. It has been there since version 2.35.
type FindObject = unsafe extern "C" fn(usize, *mut Found) -> c_int;

/// glibc's `struct dl_find_object`.
#[repr(C)]
struct Found {
    flags: u64,
    start: *const Elf64_Ehdr,
    end: usize,
    link_map: *const LinkMap,
    rest: [u64; 8],
}

/// The start of glibc's `struct link_map`.
#[repr(C)]
struct LinkMap {
    bias: usize,
    path: *const c_char,
}

static PROGRAM: OnceLock<Object<'static>> = OnceLock::new();
static FIND_OBJECT: OnceLock<FindObject> = OnceLock::new();

/// Looks up what [`Object::at`] needs, unless that has been done. `prepare_more` gets the executable first.
///
/// Threads that race here each do the work, since one that waited might hold the loader's lock.
pub fn prepare(prepare_more: impl FnOnce(&Object)) {
    if PROGRAM.get().is_some() {
        return;
    }
    // SAFETY: the name is a C string, and the function of that name has this type. The executable's entry
    // point is never unloaded.
    let program = unsafe {
        let found = libc::dlsym(libc::RTLD_DEFAULT, c"_dl_find_object".as_ptr());
        if !found.is_null() {
            let _ = FIND_OBJECT.set(core::mem::transmute::<*mut c_void, FindObject>(found));
        }
        search(libc::getauxval(libc::AT_ENTRY) as usize)
    };
    // musl gives the executable a path, and glibc does not.
    if let Some(program) = program.map(|program| Object { path: c"", ..program }) {
        prepare_more(&program);
        let _ = PROGRAM.set(program);
    }
}

impl<'a> Object<'a> {
    /// The object whose code is at `address`, if there is one.
    ///
    /// # Safety
    /// Any such object stays loaded for `'a`.
    pub unsafe fn at(address: usize) -> Option<Object<'a>> {
        let program = PROGRAM.get()?;
        if program.range(program.code).contains(&address) {
            return Some(*program);
        }
        // SAFETY: the caller keeps the object loaded. All zeroes is a valid `Found`. After a success it
        // points to the object's link map, and to its first page, which is readable.
        unsafe {
            let Some(find_object) = FIND_OBJECT.get() else { return search(address) };
            let mut found: Found = core::mem::zeroed();
            if find_object(address, &mut found) != 0 {
                return None;
            }
            let Some(headers) = headers_in_first_page(found.start) else { return search(address) };
            Object::new((*found.link_map).bias, headers, (*found.link_map).path, address)
        }
    }

    /// # Safety
    /// The first three arguments are the loader's, for an object that stays loaded for `'a`.
    unsafe fn new(
        bias: usize,
        headers: &'a [Elf64_Phdr],
        path: *const c_char,
        address: usize,
    ) -> Option<Object<'a>> {
        let code =
            segment_at(headers, address.wrapping_sub(bias)).filter(|it| it.p_flags & PF_X != 0)?;
        // SAFETY: the loader keeps the path for as long as the object.
        let path = if path.is_null() { c"" } else { unsafe { CStr::from_ptr(path) } };
        let mut object = Object { bias, headers, code, path, build_id: &[], identity: 0 };
        object.build_id = object.find_build_id().unwrap_or_default();
        let layout = if object.build_id.is_empty() { object.layout() } else { 0 };
        object.identity = hash((object.range(code).start, path, object.build_id, layout));
        Some(object)
    }

    /// The addresses of one of its segments.
    pub fn range(&self, segment: &Elf64_Phdr) -> Range<usize> {
        let start = self.bias.wrapping_add(segment.p_vaddr as usize);
        start..start + segment.p_memsz as usize
    }

    /// Its bytes from `address` to the end of the segment, if that is readable.
    pub fn bytes_from(&self, address: usize) -> Option<&'a [u8]> {
        let segment = segment_at(self.headers, address.wrapping_sub(self.bias))?;
        let len = self.range(segment).end - address;
        // SAFETY: the segment is loaded for `'a`. Callers read only notes and unwind tables from it,
        // which nothing writes.
        (segment.p_flags & libc::PF_R != 0)
            .then(|| unsafe { slice::from_raw_parts(pointer(address), len) })
    }

    /// A hash of its program headers, which give the size and place of each segment.
    pub fn layout(&self) -> u64 {
        // SAFETY: the headers are integers without padding.
        hash(unsafe { self.headers.align_to::<u8>() }.1)
    }

    fn find_build_id(&self) -> Option<&'a [u8]> {
        self.headers.iter().filter(|header| header.p_type == PT_NOTE).find_map(|header| {
            let bytes =
                self.bytes_from(self.range(header).start)?.get(..header.p_memsz as usize)?;
            let notes =
                NoteIterator::<elf::FileHeader64<_>>::new(NativeEndian, header.p_align, bytes);
            let mut notes = notes.ok()?.map_while(Result::ok);
            let id = notes.find(|note| {
                note.n_type(NativeEndian) == elf::NT_GNU_BUILD_ID
                    && note.name() == elf::ELF_NOTE_GNU
            });
            Some(id?.desc())
        })
    }
}

/// A hash that is the same throughout the process.
pub fn hash(value: impl core::hash::Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

/// The loaded segment that holds an address as the file has it.
fn segment_at(headers: &[Elf64_Phdr], address: usize) -> Option<&Elf64_Phdr> {
    let holds = |it: &&Elf64_Phdr| (address as u64).wrapping_sub(it.p_vaddr) < it.p_memsz;
    headers.iter().filter(|it| it.p_type == PT_LOAD).find(holds)
}

/// The program headers, if they are where linkers put them.
///
/// # Safety
/// `start` is in a page that stays readable for `'a`.
unsafe fn headers_in_first_page<'a>(start: *const Elf64_Ehdr) -> Option<&'a [Elf64_Phdr]> {
    if !start.addr().is_multiple_of(LEAST_PAGE) {
        return None;
    }
    // SAFETY: the file header lies within the page, and the program headers are checked to.
    unsafe {
        let Elf64_Ehdr { e_ident, e_phoff, e_phnum, .. } = *start;
        let follow_it =
            e_ident.starts_with(b"\x7fELF") && e_phoff as usize == size_of::<Elf64_Ehdr>();
        let end = size_of::<Elf64_Ehdr>() + usize::from(e_phnum) * size_of::<Elf64_Phdr>();
        (follow_it && end <= LEAST_PAGE)
            .then(|| slice::from_raw_parts(start.add(1).cast(), e_phnum.into()))
    }
}

/// As [`Object::at`], but it asks the loader for each object in turn. glibc holds a lock meanwhile.
///
/// # Safety
/// As for [`Object::at`].
unsafe fn search<'a>(address: usize) -> Option<Object<'a>> {
    type Search<'a> = (usize, Option<Object<'a>>);

    unsafe extern "C" fn visit(
        info: *mut libc::dl_phdr_info,
        _: usize,
        search: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes a loaded object, and passes on the pointer below. Only the object
        // at the address is kept.
        unsafe {
            let (info, (address, found)) = (&*info, &mut *search.cast::<Search>());
            if !info.dlpi_phdr.is_null() {
                let headers = slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into());
                *found = Object::new(info.dlpi_addr as usize, headers, info.dlpi_name, *address);
            }
            found.is_some().into()
        }
    }

    let mut search: Search = (address, None);
    // SAFETY: `visit` gets the type that it expects.
    unsafe { libc::dl_iterate_phdr(Some(visit), ptr::from_mut(&mut search).cast()) };
    search.1
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An older C library has only the search, which no other test would run.
    #[test]
    fn the_search_finds_what_the_quick_lookup_does() {
        prepare(|_| {});
        let on_the_stack = 0;
        let places = [
            (libc::getpid as *const (), true),
            (segment_at as *const (), true),
            ((&raw const on_the_stack).cast(), false),
        ];
        for (address, is_code) in places {
            // SAFETY: neither the executable nor the C library is ever unloaded.
            let found = unsafe { [Object::at(address.addr()), search(address.addr())] };
            let [quick, searched] = found.map(|it| it.map(|object| object.identity));
            assert_eq!((quick, quick.is_some()), (searched, is_code));
        }
    }
}
