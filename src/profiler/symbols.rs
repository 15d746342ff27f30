//! What a dump learns about the code in its stacks, and which of that code is the program's own.

/// A piece of an executable or a library, as it lay in memory.
#[derive(Default)]
pub struct Mapping {
    pub start: u64,
    pub limit: u64,
    /// Where in the file it starts.
    pub offset: u64,
    pub path: String,
    /// In hexadecimal, or empty.
    pub build_id: String,
}

/// The call instruction of one frame.
#[derive(Default)]
pub struct Call {
    /// The index of its mapping, if it has one.
    pub mapping: Option<usize>,
    pub address: u64,
    /// The functions at the address, those that were inlined first. There are none if they are unknown.
    pub symbols: Vec<Symbol>,
}

/// One function's part in a frame.
#[derive(Default)]
pub struct Symbol {
    pub function: String,
    pub file: String,
    pub line: u32,
}

/// Whether a dump reads the names of functions.
#[derive(Clone, Copy, PartialEq)]
pub enum Names {
    Read,
    Skip,
}

/// The allocator's entry points. Where pprof finds the names itself, it drops these frames and those
/// that they call. Go's pprof knows a Rust function by the last part of its path, so a name that a program
/// is likely to use too must not be here. The last group has those of granule's functions on the way to
/// a sample that are never inlined.
pub const ENTRY_POINTS: &str = concat!(
    "(granule_|__libc_)?(malloc|calloc|realloc|reallocarray|aligned_alloc|memalign|posix_memalign)",
    "|operator new.*|(.*::)?__rust_(alloc|alloc_zeroed|realloc)|alloc::(alloc|raw_vec)::.*",
    "|(finish_grow|grow_one|do_reserve_and_handle|try_allocate_in)(<.*)?",
    "|(.*::)?(alloc_slowly|alloc_block|refill_and_alloc|resize_block|take_sample)",
    "(<.*)?",
);

impl Mapping {
    /// Whether this is granule's C library, all of whose frames only pass on a request for memory.
    pub fn is_plumbing(&self) -> bool {
        self.path.rsplit('/').next().is_some_and(|name| name.starts_with("libgranule_malloc.so"))
    }
}

impl Symbol {
    /// Whether the function only passes on its caller's request for memory: it is the unwinder's,
    /// granule's or the standard library's. With line tables alone, only its file says so.
    pub fn is_plumbing(&self) -> bool {
        const CRATES: [&str; 6] =
            ["backtrace::", "granule::", "alloc::", "core::", "std::", "hashbrown::"];
        // The last two are C++'s `new` and `new[]`.
        const SHIMS: [&str; 6] = ["__rust_", "__rustc", "__rg_", "_Unwind_", "_Znw", "_Zna"];
        const C_CALLS: [&str; 7] = [
            "malloc",
            "calloc",
            "realloc",
            "reallocarray",
            "aligned_alloc",
            "memalign",
            "posix_memalign",
        ];
        const FOLDERS: [&str; 4] = ["/rustc/", "/rust/deps/", "/rust/library/", "/backtrace-0."];

        // A trait's method goes by its type, or by the trait if the type is a parameter or built in.
        let name = self.function.trim_start_matches(['<', '&']);
        let name =
            name.split_once(" as ").filter(|(of, _)| !of.contains("::")).map_or(name, |it| it.1);
        let file = self.file.replace('\\', "/");
        let own_source = concat!(env!("CARGO_MANIFEST_DIR"), "/src/").replace('\\', "/");
        CRATES.iter().chain(&SHIMS).any(|start| name.starts_with(start))
            || C_CALLS.contains(&name.trim_prefix("granule_").trim_prefix("__libc_"))
            || FOLDERS.iter().any(|folder| file.contains(folder))
            || file.starts_with(&own_source)
    }
}
