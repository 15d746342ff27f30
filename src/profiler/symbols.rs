//! The names of return addresses, and which of them are the program's own.

use core::ptr::without_provenance_mut;

/// One function's part in a frame.
pub struct Symbol {
    pub function: String,
    pub file: String,
    pub line: u32,
}

/// The functions at a return address: those that were inlined first, and at least one.
pub fn resolve(addr: usize) -> Vec<Symbol> {
    let mut symbols = Vec::new();
    backtrace::resolve(without_provenance_mut(addr), |symbol| {
        symbols.extend(symbol.name().map(|name| Symbol {
            function: format!("{name:#}"),
            file: symbol.filename().map_or_else(String::new, |file| file.display().to_string()),
            line: symbol.lineno().unwrap_or(0),
        }));
    });
    if symbols.is_empty() {
        symbols.push(Symbol { function: format!("{addr:#x}"), file: String::new(), line: 0 });
    }
    symbols
}

/// Frees the debug information that [`resolve`] has read, which can be more than the rest of the heap.
pub fn forget() {
    backtrace::clear_symbol_cache();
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
            || C_CALLS.contains(&name.trim_start_matches("granule_"))
            || FOLDERS.iter().any(|folder| file.contains(folder))
            || file.starts_with(&own_source)
    }
}
