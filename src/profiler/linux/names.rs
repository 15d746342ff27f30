//! Finding each mapping's file at a dump, and reading the names of its frames.
//!
//! The file at a mapping's path may have been replaced since it was loaded. So names come only from a
//! file that is shown to be the same build.

use super::loaded::{self, PROGRAM_FILE};
use super::mappings::{self, Record};
use crate::profiler::forks;
use crate::profiler::symbols::{Call, Mapping, Names, Symbol};
use addr2line::Loader;
use memmap2::Mmap;
use object::read::elf::ElfFile64;
use object::{NativeEndian, Object, ObjectSymbol};
use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::{ffi::OsStrExt, fs::MetadataExt};
use std::path::{Path, PathBuf};

/// The mappings, and what each frame is.
pub fn describe(
    frames: &BTreeSet<usize>,
    names: Names,
) -> io::Result<(Vec<Mapping>, HashMap<usize, Call>)> {
    let (records, bytes) = forks::SAMPLES.enter().map(|_pass| mappings::copy())?;
    let maps = fs::read("/proc/self/maps").unwrap_or_default();
    let frames_in =
        |number| frames.range(mappings::frame(number, 0)..mappings::frame(number + 1, 0));
    let outside = |&frame: &usize| (frame, Call { address: frame as u64, ..Call::default() });
    let (mut all, mut calls) = (Vec::new(), HashMap::from_iter(frames_in(0).map(outside)));
    for (index, record) in records.iter().enumerate() {
        let source = Source {
            record,
            loaded_as: path_of(&bytes[record.path.clone()]),
            mapped_from: mapped_path(&maps, record.bias.wrapping_add(record.code.p_vaddr as usize)),
            build_id: &bytes[record.build_id.clone()],
        };
        let found = source.find_file();
        let (mapping, bias) = source.mapping();
        // One file's symbols are read at a time, and freed before the next one's.
        let symbols = found.filter(|_| names == Names::Read).and_then(|it| source.symbols(it));
        for &frame in frames_in(index + 1) {
            let in_file = mappings::split(frame).1.wrapping_sub(record.bias) as u64;
            let symbols = symbols.as_ref().map_or_else(Vec::new, |it| resolve(it, in_file));
            let address = in_file.wrapping_add(bias);
            calls.insert(frame, Call { mapping: Some(index), address, symbols });
        }
        all.push(mapping);
    }
    Ok((all, calls))
}

fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

fn map(file: &File) -> Option<Mmap> {
    // SAFETY: this holds only while nobody changes the file in place, which no program can ensure. The
    // loader rests on the same for all that it maps, and `docs/operating.md` names the limit.
    unsafe { Mmap::map(file) }.ok()
}

/// The file that is mapped at an address now. The kernel adds ` (deleted)` to one that was replaced.
fn mapped_path(maps: &[u8], address: usize) -> Option<&Path> {
    maps.split(|&byte| byte == b'\n').find_map(|line| {
        let range =
            str::from_utf8(line.split(|&byte| byte == b' ').next()?).ok()?.split_once('-')?;
        let [start, end] = [range.0, range.1].map(|hex| usize::from_str_radix(hex, 16).ok());
        let path = &line[line.iter().position(|&byte| byte == b'/')?..];
        (start?..end?).contains(&address).then(|| path_of(path))
    })
}

/// What is known of where a mapping came from.
struct Source<'a> {
    record: &'a Record,
    /// It may be relative to a folder that the process has left. The executable's is empty.
    loaded_as: &'a Path,
    /// If the library has been unloaded, this may be another's.
    mapped_from: Option<&'a Path>,
    build_id: &'a [u8],
}

/// An open file that has been shown to be a mapping's.
struct Proven {
    path: PathBuf,
    file: File,
    /// The name that it gives to a separate file with its debug information.
    debug_link: Option<PathBuf>,
}

impl Source<'_> {
    /// The file under a path that pprof can open too.
    fn find_by_path(&self) -> Option<Proven> {
        self.mapped_from.into_iter().chain([self.loaded_as]).find_map(|path| self.prove(path))
    }

    fn find_file(&self) -> Option<Proven> {
        self.find_by_path().or_else(|| self.prove(PROGRAM_FILE.as_ref()))
    }

    /// Opens a file, if it is the same build as the mapping.
    fn prove(&self, path: &Path) -> Option<Proven> {
        let file = File::open(path).ok()?;
        let bytes = map(&file)?;
        let elf = ElfFile64::<NativeEndian>::parse(&*bytes).ok()?;
        let is_same = if self.build_id.is_empty() {
            // Without a build id, it must be the very file that is mapped, and has been all along.
            let status = file.metadata().ok()?;
            let is_older = (status.ctime(), status.ctime_nsec()) < self.record.first_seen;
            let is_program = self.loaded_as.as_os_str().is_empty();
            let is_mapped = self.mapped_from == Some(path);
            let is_unchanged = if is_program {
                is_mapped || path == PROGRAM_FILE
            } else {
                is_mapped && is_older && fs::canonicalize(self.loaded_as).is_ok_and(|it| it == path)
            };
            let headers = object::bytes_of_slice(elf.elf_program_headers());
            is_unchanged && loaded::hash(headers) == self.record.layout
        } else {
            elf.build_id() == Ok(Some(self.build_id))
        };
        let debug_link = elf.gnu_debuglink().ok().flatten().map(|(name, _)| path_of(name).into());
        is_same.then(|| Proven { path: path.into(), file, debug_link })
    }

    fn build_id_in_hex(&self) -> String {
        self.build_id.iter().map(|byte| format!("{byte:02x}")).collect()
    }

    /// The mapping as the profile has it, and what the profile adds to the addresses in the file.
    fn mapping(&self) -> (Mapping, u64) {
        // Go's pprof does not compare build ids, so it must not find a replaced file under this path.
        let path = self.find_by_path().map_or_else(
            || {
                let is_program = self.loaded_as.as_os_str().is_empty();
                let path = self.mapped_from.filter(|_| is_program).unwrap_or(self.loaded_as);
                format!("{} (deleted)", path.to_string_lossy().trim_end_matches(" (deleted)"))
            },
            |found| found.path.to_string_lossy().into(),
        );
        let (build_id, code, bias) =
            (self.build_id_in_hex(), self.record.code, self.record.bias as u64);
        // LLD starts a segment within a page. Some versions of Go's pprof then take the mapping to start
        // at the segment, and others at the page, so either start would give some users wrong names.
        // Every version understands this form, which says that the addresses are those in the file.
        if !code.p_vaddr.is_multiple_of(code.p_align.max(1)) {
            return (Mapping { start: 0, limit: u64::MAX, offset: 0, path, build_id }, 0);
        }
        let start = bias.wrapping_add(code.p_vaddr);
        let limit = (start + code.p_memsz).next_multiple_of(super::stack::LEAST_PAGE as u64);
        (Mapping { start, limit, offset: code.p_offset, path, build_id }, bias)
    }

    /// The symbols of the file, or of its separate debug file if that is in one of the usual places.
    fn symbols(&self, found: Proven) -> Option<Symbols> {
        let id = self.build_id_in_hex();
        let by_id =
            id.split_at_checked(2).map(|(a, b)| format!("/usr/lib/debug/.build-id/{a}/{b}.debug"));
        let beside = found.debug_link.as_ref().map(|name| found.path.with_file_name(name));
        let mut debug_files = by_id.map(PathBuf::from).into_iter().chain(beside);
        let found = debug_files.find_map(|path| self.prove(&path)).unwrap_or(found);
        // By now the path could lead to another file, so it is used only where /proc is not mounted.
        let open = PathBuf::from(format!("/proc/self/fd/{}", found.file.as_raw_fd()));
        let loader = Loader::new(if open.exists() { &open } else { &found.path }).ok()?;
        let bytes = map(&found.file)?;
        let elf = ElfFile64::<NativeEndian>::parse(&*bytes).ok()?;
        let all = || elf.symbols().chain(elf.dynamic_symbols());
        let mut sizeless =
            BTreeSet::from_iter(all().filter(|it| it.size() == 0).map(|it| it.address()));
        all().filter(|it| it.size() > 0).for_each(|it| _ = sizeless.remove(&it.address()));
        Some(Symbols { loader, sizeless })
    }
}

/// One file's symbols.
struct Symbols {
    loader: Loader,
    /// Where the symbols without a size are. Such a one would lend its name to stripped code after it.
    sizeless: BTreeSet<u64>,
}

/// The functions at an address in the file, those that were inlined first.
fn resolve(Symbols { loader, sizeless }: &Symbols, address: u64) -> Vec<Symbol> {
    // Only Rust's names are demangled here. pprof does C++'s.
    let demangle = |name: &str| addr2line::demangle_auto(name.into(), None).into_owned();
    let in_table = loader.find_symbol_info(address).filter(|it| !sizeless.contains(&it.address()));
    let in_table = in_table.map(|it| it.name());
    let mut symbols = Vec::new();
    if let Ok(mut frames) = loader.find_frames(address) {
        while let Ok(Some(frame)) = frames.next() {
            let name = frame.function.as_ref().and_then(|it| it.raw_name().ok());
            let (file, line) = frame.location.map_or((None, None), |it| (it.file, it.line));
            symbols.extend(name.as_deref().or(in_table).map(|name| Symbol {
                function: demangle(name),
                file: file.unwrap_or_default().into(),
                line: line.unwrap_or(0),
            }));
        }
    }
    if symbols.is_empty() {
        symbols
            .extend(in_table.map(|name| Symbol { function: demangle(name), ..Symbol::default() }));
    }
    symbols
}
