//! Writing a profile in pprof's format. The messages are the part of its `profile.proto` that is used.

use super::stacks::Site;
use super::symbols::{self, Call, Symbol};
use core::mem;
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
    #[prost(int64, tag = "7")]
    drop_frames: i64,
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
    #[prost(message, repeated, tag = "3")]
    label: Vec<Label>,
}

#[derive(Message)]
struct Label {
    #[prost(int64, tag = "1")]
    key: i64,
    #[prost(int64, tag = "2")]
    text: i64,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    memory_start: u64,
    #[prost(uint64, tag = "3")]
    memory_limit: u64,
    #[prost(uint64, tag = "4")]
    file_offset: u64,
    #[prost(int64, tag = "5")]
    filename: i64,
    #[prost(int64, tag = "6")]
    build_id: i64,
    /// Without this, pprof looks for the file, and reads the names from it.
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

/// All that a profile is made from.
pub struct Contents {
    pub sites: Vec<Site>,
    /// The frames of all the sites.
    pub frames: Vec<usize>,
    /// What each of those frames is.
    pub calls: HashMap<usize, Call>,
    /// The executable's comes first, which is where pprof expects it.
    pub mappings: Vec<symbols::Mapping>,
    pub mean: usize,
    pub comments: Vec<String>,
}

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

    fn mapping(&mut self, mapping: &symbols::Mapping) {
        let mapping = Mapping {
            id: self.profile.mapping.len() as u64 + 1,
            memory_start: mapping.start,
            memory_limit: mapping.limit,
            file_offset: mapping.offset,
            filename: self.string(&mapping.path),
            build_id: self.string(&mapping.build_id),
            // It stays so until the mapping gets a location without a name.
            has_functions: true,
        };
        self.profile.mapping.push(mapping);
    }

    /// The location of a frame, without its `skipped` innermost functions.
    fn location(&mut self, frame: usize, call: &Call, skipped: usize) -> u64 {
        let next = self.profile.location.len() as u64 + 1;
        let id = *self.locations.entry((frame, skipped)).or_insert(next);
        if id == next {
            let line = call.symbols[skipped..].iter().map(|symbol| self.line(symbol)).collect();
            let mapping_id = call.mapping.map_or(0, |index| {
                self.profile.mapping[index].has_functions &= !call.symbols.is_empty();
                index as u64 + 1
            });
            self.profile.location.push(Location { id, mapping_id, address: call.address, line });
        }
        id
    }

    /// The locations of a stack, from the program's own innermost function outwards.
    fn stack(&mut self, frames: &[usize], Contents { calls, mappings, .. }: &Contents) -> Vec<u64> {
        if frames.is_empty() {
            let symbols = vec![Symbol { function: "(unknown)".into(), ..Symbol::default() }];
            return vec![self.location(0, &Call { symbols, ..Call::default() }, 0)];
        }
        let first_own = |call: &Call| match call.mapping {
            Some(index) if mappings[index].is_plumbing() => None,
            _ if call.symbols.is_empty() => Some(0),
            _ => call.symbols.iter().position(|symbol| !symbol.is_plumbing()),
        };
        let mut own = frames.iter().enumerate();
        let own = own.find_map(|(depth, frame)| Some((depth, first_own(&calls[frame])?)));
        let (depth, mut skipped) = own.unwrap_or((0, 0));
        let location = |frame| self.location(frame, &calls[&frame], mem::take(&mut skipped));
        frames[depth..].iter().copied().map(location).collect()
    }

    fn sample(&mut self, site: &Site, contents: &Contents) {
        let location_id = self.stack(&contents.frames[site.frames.clone()], contents);
        let (allocated, in_use) = (site.allocated, site.in_use);
        let value = [allocated.objects, allocated.bytes, in_use.objects, in_use.bytes];
        let value = value.map(|value| value.round() as i64).into();
        let label = |name: &_| Label { key: self.string("label"), text: self.string(name) };
        let label = Vec::from_iter(site.label.as_deref().map(label));
        self.profile.sample.push(Sample { location_id, value, label });
    }
}

/// Returns the profile, gzipped.
pub fn encode(contents: &Contents) -> io::Result<Vec<u8>> {
    let mut builder = Builder::default();
    builder.string("");
    contents.mappings.iter().for_each(|mapping| builder.mapping(mapping));
    for site in &contents.sites {
        if site.allocated.objects + site.in_use.objects > 0.0 {
            builder.sample(site, contents);
        }
    }
    let types = [
        ("alloc_objects", "count"),
        ("alloc_space", "bytes"),
        ("inuse_objects", "count"),
        ("inuse_space", "bytes"),
    ];
    let has_names = builder.profile.mapping.first().is_none_or(|program| program.has_functions);
    let profile = Profile {
        sample_type: types.map(|names| builder.value_type(names)).into(),
        default_sample_type: builder.string("inuse_space"),
        drop_frames: builder.string(if has_names { "" } else { symbols::ENTRY_POINTS }),
        period_type: Some(builder.value_type(("space", "bytes"))),
        period: contents.mean.try_into().unwrap_or(i64::MAX),
        time_nanos: SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as i64),
        comment: contents.comments.iter().map(|comment| builder.string(comment)).collect(),
        ..builder.profile
    };
    let mut zipped = GzEncoder::new(Vec::new(), Compression::fast());
    zipped.write_all(&profile.encode_to_vec())?;
    zipped.finish()
}
