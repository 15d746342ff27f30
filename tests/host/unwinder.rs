//! Rust asks for a panic's 56-byte exception object at an alignment of 8, but LLVM's unwinder
//! writes to it as if that were 16. A target's name does not tell which unwinder a program has.

use std::{hint, iter};

cases! {
    exception_sized_objects_are_aligned_to_16,
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    panics_with_llvms_unwinder if llvm::is_installed,
}

fn exception_sized_objects_are_aligned_to_16() {
    let objects = Vec::from_iter(iter::repeat_with(|| Box::new([1_u64; 7])).take(10_000));
    for object in hint::black_box(&objects) {
        assert!(object.as_ptr().addr().is_multiple_of(16), "{:p}", *object);
    }
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
use llvm::panics_with_llvms_unwinder;

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod llvm {
    use std::path::PathBuf;
    use std::{fs, hint, panic};

    /// Where Debian's `libunwind-14` and its successors put the library.
    fn library() -> Option<PathBuf> {
        let folders = fs::read_dir("/usr/lib").ok()?.flatten();
        let llvm = folders.filter(|it| it.file_name().as_encoded_bytes().starts_with(b"llvm-"));
        llvm.map(|folder| folder.path().join("lib/libunwind.so.1")).find(|path| path.exists())
    }

    pub fn is_installed() -> bool {
        library().is_some()
    }

    pub fn panics_with_llvms_unwinder() {
        crate::restart_with("LD_PRELOAD", library().unwrap().as_os_str());
        assert!(fs::read_to_string("/proc/self/maps").unwrap().contains("libunwind.so"));
        let mut neighbours = Vec::new();
        for round in 0..16 {
            // An exception takes the next slot, so these move it from odd slots to even ones.
            neighbours.extend((0..round).map(|_| hint::black_box(Box::new([0_u64; 7]))));
            let caught = panic::catch_unwind(|| panic::resume_unwind(Box::new(round)));
            assert_eq!(caught.unwrap_err().downcast_ref(), Some(&round));
        }
    }
}
