//! Reads traces in the malloc lab format: four header lines, then one operation a line.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read};

use anyhow::{Context, Result, bail, ensure};
use encoding_rs_io::DecodeReaderBytes;

const MAX_SIZE: u64 = 1 << 30;
const MAX_PAYLOAD: u64 = 4 << 30;
const MAX_COUNT: u64 = 100_000_000;
const MAX_LINE: usize = 4096;

/// The name and the limit of each header line.
const HEADER: [(&str, u64); 4] = [
    ("suggested heap size", u64::MAX),
    ("id count", MAX_COUNT),
    ("operation count", MAX_COUNT),
    ("weight", u64::MAX),
];

/// Takes a block from `old` bytes to `new` bytes. An `old` of zero allocates; a `new` of zero frees.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Op {
    /// The block's place in a dense table, which stands for its id.
    pub index: u32,
    pub old: u32,
    pub new: u32,
}

/// Operations that allocate, resize and free in a lawful order, and leave no block live.
#[derive(Debug, Default, PartialEq)]
pub struct Trace {
    pub ops: Vec<Op>,
    /// The most blocks live at once. Every index is below it.
    pub peak_blocks: u32,
    /// The most bytes live at once.
    pub peak_payload: u64,
}

impl Trace {
    /// Reads a whole trace. An error begins with `name` and the line number.
    pub fn read(name: &str, input: impl Read) -> Result<Self> {
        let mut input = BufReader::new(DecodeReaderBytes::new(input));
        let mut reader = Reader::default();
        let mut line = String::new();
        for number in 1u64.. {
            let more = reader.next_line(&mut input, &mut line);
            if !more.with_context(|| format!("{name}:{number}"))? {
                break;
            }
        }
        let (promised, found) = (reader.header[2], reader.trace.ops.len() as u64);
        if promised != found {
            eprintln!(
                "warning: {name}: the header counts {promised} operations, the file has {found}"
            );
        }
        Ok(reader.finish())
    }
}

#[derive(Default)]
struct Reader {
    header: Vec<u64>,
    trace: Trace,
    /// The latest operation on each live id.
    live: HashMap<u64, Op>,
    spare_indices: Vec<u32>,
    payload: u64,
}

impl Reader {
    /// Takes in one line, using `line` as its buffer. Returns false at the end of the input.
    fn next_line(&mut self, input: impl BufRead, line: &mut String) -> Result<bool> {
        line.clear();
        if input.take(MAX_LINE as u64 + 1).read_line(line)? == 0 {
            ensure!(!self.trace.ops.is_empty(), "the file ends before its first operation");
            return Ok(false);
        }
        ensure!(!line.trim().contains('\r'), "a line ends in CR alone: use LF or CRLF");
        ensure!(line.len() <= MAX_LINE, "the line is past the limit of {MAX_LINE} bytes");
        let mut words = line.split_whitespace();
        let Some(first) = words.next() else {
            return Ok(true);
        };
        match HEADER.get(self.header.len()) {
            Some(&(what, limit)) => self.header.push(number(Some(first), what, limit)?),
            None => self.operation(first, &mut words)?,
        }
        match words.next() {
            Some(extra) => bail!("expected the end of the line, found {extra:?}"),
            None => Ok(true),
        }
    }

    fn operation<'a>(
        &mut self,
        kind: &str,
        mut words: impl Iterator<Item = &'a str>,
    ) -> Result<()> {
        ensure!(matches!(kind, "a" | "r" | "f"), "unknown operation {kind:?}: expected a, r or f");
        ensure!(
            (self.trace.ops.len() as u64) < MAX_COUNT,
            "the trace is past the limit of {MAX_COUNT} operations"
        );
        let id = number(words.next(), "id", u64::MAX)?;
        let new = match kind {
            "f" => 0,
            // `GlobalAlloc` has no empty blocks.
            _ => number(words.next(), "size", MAX_SIZE)?.max(1) as u32,
        };
        let (index, old) = match (kind, self.live.remove(&id)) {
            ("a", None) => (self.unused_index(), 0),
            ("a", Some(_)) => bail!("id {id} is already live"),
            (_, None) => bail!("id {id} is not live"),
            (_, Some(last)) => (last.index, last.new),
        };
        let op = Op { index, old, new };
        if new == 0 {
            self.spare_indices.push(index);
        } else {
            self.live.insert(id, op);
        }
        self.payload = self.payload + u64::from(new) - u64::from(old);
        ensure!(
            self.payload <= MAX_PAYLOAD,
            "the live blocks are past the limit of {MAX_PAYLOAD} bytes"
        );
        self.trace.peak_payload = self.trace.peak_payload.max(self.payload);
        self.trace.ops.push(op);
        Ok(())
    }

    fn unused_index(&mut self) -> u32 {
        self.spare_indices.pop().unwrap_or_else(|| {
            self.trace.peak_blocks += 1;
            self.trace.peak_blocks - 1
        })
    }

    /// Frees what the file left live, in order of id, so that the trace can be repeated.
    fn finish(mut self) -> Trace {
        let mut left: Vec<_> = self.live.into_iter().collect();
        left.sort_unstable_by_key(|&(id, _)| id);
        let frees = left.iter().map(|&(_, last)| Op { old: last.new, new: 0, ..last });
        self.trace.ops.extend(frees);
        self.trace
    }
}

fn number(word: Option<&str>, what: &str, limit: u64) -> Result<u64> {
    let word = word.with_context(|| format!("the {what} is missing"))?;
    let value: u64 = word.parse().with_context(|| format!("bad {what} {word:?}"))?;
    ensure!(value <= limit, "{what} {value} is past the limit of {limit}");
    Ok(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAIN: &str = "0\n2\n5\n1\na 7 10\na 3 20\nr 7 30\nf 3\nf 7\n";

    fn read(text: impl AsRef<[u8]>) -> Result<Trace> {
        Trace::read("t.rep", text.as_ref())
    }

    fn ops(trace: &Trace) -> Vec<(u32, u32, u32)> {
        trace.ops.iter().map(|op| (op.index, op.old, op.new)).collect()
    }

    #[test]
    fn reads_operations_and_peaks() {
        let trace = read(PLAIN).unwrap();
        assert_eq!(ops(&trace), [(0, 0, 10), (1, 0, 20), (0, 10, 30), (1, 20, 0), (0, 30, 0)]);
        assert_eq!((trace.peak_blocks, trace.peak_payload), (2, 50));
    }

    #[test]
    fn layout_changes_nothing() {
        let marked = format!("\u{feff}{PLAIN}");
        for text in [
            PLAIN.replace('\n', "\r\n").into_bytes(),
            format!("\n{}", PLAIN.replace('\n', "\n\n \t\n")).into_bytes(),
            PLAIN.replace(' ', " \t ").replace('\n', " \n\t").into_bytes(),
            PLAIN.trim_end().into(),
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            marked.into_bytes(),
        ] {
            assert_eq!(read(text).unwrap(), read(PLAIN).unwrap());
        }
    }

    #[test]
    fn neither_counts_nor_ids_size_the_table() {
        let id = u64::MAX;
        let trace =
            read(format!("{id}\n100000000\n100000000\n1\na {id} 8\nf {id}\na 0 8\nf 0\n")).unwrap();
        assert_eq!(trace.peak_blocks, 1);
        assert!(trace.ops.capacity() < 100);
    }

    #[test]
    fn empty_blocks_take_a_byte_and_leftovers_are_freed() {
        let trace = read("0\n2\n2\n1\na 1 0\na 0 5\n").unwrap();
        assert_eq!(ops(&trace), [(0, 0, 1), (1, 0, 5), (1, 5, 0), (0, 1, 0)]);
    }

    #[test]
    fn errors_name_the_file_the_line_and_the_cause() {
        let body = |lines: &str| format!("0\n1\n1\n1\n\n{lines}\n");
        let huge: String = (0..5).map(|id| format!("a {id} {MAX_SIZE}\n")).collect();
        for (text, expected) in [
            (body("x 0 8"), "6: unknown operation \"x\""),
            (body("f 0"), "6: id 0 is not live"),
            (body("r 0 8"), "6: id 0 is not live"),
            (body("a 0 8\nf 0\nf 0"), "8: id 0 is not live"),
            (body("a 0 8\na 0 8"), "7: id 0 is already live"),
            (body("a 0"), "6: the size is missing"),
            (body("a 0 8 9"), "6: expected the end of the line"),
            (body("a -1 8"), "6: bad id \"-1\""),
            (body("a 0 1,024"), "6: bad size \"1,024\""),
            (body("a 0 99999999999999999999"), "6: bad size"),
            (body("a 0 1073741825"), "6: size 1073741825 is past the limit"),
            (body(&huge), "10: the live blocks are past the limit"),
            (body(&"9".repeat(5000)), "6: the line is past the limit"),
            ("0\n100000001\n".into(), "2: id count 100000001 is past the limit"),
            ("0\n1\n100000001\n".into(), "3: operation count 100000001 is past"),
            ("a 0 8\n".into(), "1: bad suggested heap size \"a\""),
            (PLAIN.replace('\n', "\r"), "1: a line ends in CR alone"),
            (String::new(), "1: the file ends before its first operation"),
        ] {
            let message = format!("{:#}", read(text).unwrap_err());
            assert!(message.starts_with(&format!("t.rep:{expected}")), "{message}");
        }
    }
}
