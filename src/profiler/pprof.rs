//! Writing a profile in pprof's format. The messages are the part of its `profile.proto` that is used.

use super::Snapshot;
use super::symbols::{self, Symbol};
use flate2::{Compression, write::GzEncoder};
use prost::Message;
use std::collections::HashMap;
use std::io::{self, Write};
use std::time::SystemTime;

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_type: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    sample: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mapping: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    location: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    function: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    string_table: Vec<String>,
    #[prost(int64, tag = "9")]
    time_nanos: i64,
    #[prost(message, optional, tag = "11")]
    period_type: Option<ValueType>,
    #[prost(int64, tag = "12")]
    period: i64,
    #[prost(int64, repeated, tag = "13")]
    comment: Vec<i64>,
    #[prost(int64, tag = "14")]
    default_sample_type: i64,
}

#[derive(Message)]
struct ValueType {
    #[prost(int64, tag = "1")]
    kind: i64,
    #[prost(int64, tag = "2")]
    unit: i64,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    location_id: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    value: Vec<i64>,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "3")]
    memory_limit: u64,
    #[prost(int64, tag = "5")]
    filename: i64,
    #[prost(bool, tag = "7")]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping_id: u64,
    #[prost(uint64, tag = "3")]
    address: u64,
    #[prost(message, repeated, tag = "4")]
    line: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function_id: u64,
    #[prost(int64, tag = "2")]
    line: i64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(int64, tag = "2")]
    name: i64,
    /// pprof demangles this. It would strip a Rust name of all that is in angle brackets.
    #[prost(int64, tag = "3")]
    system_name: i64,
    #[prost(int64, tag = "4")]
    filename: i64,
}

/// The one mapping, which tells pprof that it need not look for the binary.
const MAPPING: u64 = 1;

/// A profile in the making, with the numbers of what it has already.
#[derive(Default)]
struct Builder {
    profile: Profile,
    strings: HashMap<String, i64>,
    functions: HashMap<(i64, i64), u64>,
    locations: HashMap<(usize, usize), u64>,
}

impl Builder {
    fn string(&mut self, text: &str) -> i64 {
        let table = &mut self.profile.string_table;
        *self.strings.entry(text.into()).or_insert_with(|| {
            table.push(text.into());
            table.len() as i64 - 1
        })
    }

    fn value_type(&mut self, (kind, unit): (&str, &str)) -> ValueType {
        ValueType { kind: self.string(kind), unit: self.string(unit) }
    }

    fn line(&mut self, symbol: &Symbol) -> Line {
        let (name, filename) = (self.string(&symbol.function), self.string(&symbol.file));
        let table = &mut self.profile.function;
        let function_id = *self.functions.entry((name, filename)).or_insert_with(|| {
            let system_name = if symbol.function.starts_with("_Z") { name } else { 0 };
            table.push(Function { id: table.len() as u64 + 1, name, system_name, filename });
            table.len() as u64
        });
        Line { function_id, line: symbol.line.into() }
    }

    /// The location for the outer `symbols` of those at `addr`.
    fn location(&mut self, addr: usize, symbols: &[Symbol]) -> u64 {
        let next = self.profile.location.len() as u64 + 1;
        let id = *self.locations.entry((addr, symbols.len())).or_insert(next);
        if id == next {
            let line = symbols.iter().map(|symbol| self.line(symbol)).collect();
            let location = Location { id, mapping_id: MAPPING, address: addr as u64, line };
            self.profile.location.push(location);
        }
        id
    }

    /// The locations of a stack, from the program's own innermost function outwards.
    fn stack(&mut self, frames: &[usize], names: &HashMap<usize, Vec<Symbol>>) -> Vec<u64> {
        if frames.is_empty() {
            let unknown = Symbol { function: "(unknown)".into(), file: String::new(), line: 0 };
            return vec![self.location(0, &[unknown])];
        }
        let first_own = frames.iter().enumerate().find_map(|(frame, addr)| {
            Some((frame, names[addr].iter().position(|symbol| !symbol.is_plumbing())?))
        });
        let (frame, inlined) = first_own.unwrap_or((0, 0));
        let mut stack = vec![self.location(frames[frame], &names[&frames[frame]][inlined..])];
        stack.extend(frames[frame + 1..].iter().map(|addr| self.location(*addr, &names[addr])));
        stack
    }
}

/// Names the snapshot's frames, and returns it as a gzipped profile.
pub fn encode(snapshot: &Snapshot) -> io::Result<Vec<u8>> {
    let mut names = HashMap::new();
    for &addr in &snapshot.frames {
        names.entry(addr).or_insert_with(|| symbols::resolve(addr));
    }
    symbols::forget();

    let mut builder = Builder::default();
    builder.string("");
    for site in snapshot.sites.iter().filter(|site| site.allocated.objects > 0.0) {
        let location_id = builder.stack(&snapshot.frames[site.frames.clone()], &names);
        let (allocated, in_use) = (site.allocated, site.in_use);
        let value = [allocated.objects, allocated.bytes, in_use.objects, in_use.bytes];
        let value = value.map(|value| value.round() as i64).into();
        builder.profile.sample.push(Sample { location_id, value });
    }
    let types = [
        ("alloc_objects", "count"),
        ("alloc_space", "bytes"),
        ("inuse_objects", "count"),
        ("inuse_space", "bytes"),
    ];
    let program = std::env::current_exe().unwrap_or_default();
    let filename = builder.string(&program.to_string_lossy());
    let unfollowed = (snapshot.unfollowed > 0).then(|| {
        let count = snapshot.unfollowed;
        builder.string(&format!("{count} samples found no room, and do not count as in use"))
    });
    let profile = Profile {
        sample_type: types.map(|names| builder.value_type(names)).into(),
        default_sample_type: builder.string("inuse_space"),
        period_type: Some(builder.value_type(("space", "bytes"))),
        period: snapshot.mean.try_into().unwrap_or(i64::MAX),
        time_nanos: SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as i64),
        mapping: vec![Mapping {
            id: MAPPING,
            memory_limit: u64::MAX,
            filename,
            has_functions: true,
        }],
        comment: Vec::from_iter(unfollowed),
        ..builder.profile
    };
    let mut zipped = GzEncoder::new(Vec::new(), Compression::fast());
    zipped.write_all(&profile.encode_to_vec())?;
    zipped.finish()
}
