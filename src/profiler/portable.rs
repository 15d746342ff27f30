//! Stacks and their names through the crate `backtrace`, which uses the system's unwinder.
//!
//! A frame is a return address. The profile has one mapping, and its names are those of the code that is
//! loaded at the time of the dump.

use super::symbols::{Call, Mapping, Names, Symbol};
use crate::config::PROFILE_DEPTH;
use core::ptr::without_provenance_mut;
use std::collections::{BTreeSet, HashMap};
use std::io;

/// There is nothing to prepare.
pub fn prepare() {}

/// Fills `frames` with this thread's frames, innermost first, and returns that part.
#[inline(always)]
pub fn capture(frames: &mut [usize; PROFILE_DEPTH]) -> &[usize] {
    let mut depth = 0;
    let note = |frame: &backtrace::Frame| {
        frames[depth] = frame.ip().addr();
        depth += usize::from(!frame.ip().is_null());
        depth < PROFILE_DEPTH
    };
    if cfg!(all(windows, target_pointer_width = "32")) {
        backtrace::trace(note);
    } else {
        // SAFETY: the lock that this skips is for dbghelp, which only 32-bit Windows unwinds with. The
        // other unwinders are those that panics use, on any number of threads.
        unsafe { backtrace::trace_unsynchronized(note) };
    }
    &frames[..depth]
}

/// The mappings, and what each frame is.
pub fn describe(
    frames: &BTreeSet<usize>,
    names: Names,
) -> io::Result<(Vec<Mapping>, HashMap<usize, Call>)> {
    let call = |frame: usize| {
        let mut symbols = if names == Names::Read { resolve(frame) } else { Vec::new() };
        // A frame without any name would have pprof look the address up, in a mapping that is not real.
        if symbols.is_empty() {
            symbols.push(Symbol { function: format!("{frame:#x}"), ..Symbol::default() });
        }
        (frame, Call { mapping: Some(0), address: frame as u64, symbols })
    };
    let calls = frames.iter().copied().map(call).collect();
    // The debug information can be larger than the rest of the heap.
    backtrace::clear_symbol_cache();
    let path = std::env::current_exe().unwrap_or_default().to_string_lossy().into();
    Ok((vec![Mapping { limit: u64::MAX, path, ..Mapping::default() }], calls))
}

fn resolve(frame: usize) -> Vec<Symbol> {
    let mut symbols = Vec::new();
    backtrace::resolve(without_provenance_mut(frame), |symbol| {
        symbols.extend(symbol.name().map(|name| Symbol {
            function: format!("{name:#}"),
            file: symbol.filename().map_or_else(String::new, |file| file.display().to_string()),
            line: symbol.lineno().unwrap_or(0),
        }));
    });
    symbols
}
