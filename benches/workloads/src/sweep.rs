//! Workloads on buffers of any one size, through the global allocator.

use std::hint::black_box;

use super::lane::Lane;
use super::team::Team;
use super::{Job, Outcome};

const PAGE: usize = 4096;

/// What happens to each buffer between its allocation and its free.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Use {
    /// Its first byte is written.
    Dropped,
    /// A byte of each page is written, so that the stores do not hide the allocator.
    Filled,
    /// The same, and it is asked for zeroed.
    Zeroed,
    /// Its first byte is written, and another thread frees it.
    HandedOff,
    /// It is a vector that starts empty, and is filled by pushing one word at a time.
    GrownVec,
    /// It is a string that starts empty, and is filled by appending pieces of 8 to 256 bytes.
    GrownString,
}

impl Use {
    pub fn fills(self) -> bool {
        !matches!(self, Self::Dropped | Self::HandedOff)
    }

    fn make_and_drop(self, bytes: usize) {
        match self {
            Self::Dropped | Self::HandedOff => drop(barely_written(bytes)),
            Self::Filled => touch_pages(Vec::with_capacity(bytes)),
            Self::Zeroed => touch_pages(black_box(vec![0; bytes])),
            Self::GrownVec => grow_vec(bytes),
            Self::GrownString => grow_string(bytes),
        }
    }
}

fn barely_written(bytes: usize) -> Vec<u8> {
    let mut buffer = Vec::with_capacity(bytes);
    buffer.push(1);
    black_box(buffer)
}

fn touch_pages(mut buffer: Vec<u8>) {
    buffer.clear();
    for byte in buffer.spare_capacity_mut().iter_mut().step_by(PAGE) {
        byte.write(1);
    }
    black_box(buffer);
}

fn grow_vec(bytes: usize) {
    let mut words = Vec::new();
    for word in 0..bytes.div_ceil(8) as u64 {
        words.push(word);
    }
    black_box(words);
}

fn grow_string(bytes: usize) {
    const TEXT: &str = match str::from_utf8(&[b'a'; 256]) {
        Ok(text) => text,
        Err(_) => unreachable!(),
    };
    let (text, mut string) = (black_box(TEXT), String::new());
    while string.len() < bytes {
        // No piece is longer than the string so far, so the capacity never more than doubles.
        let len = string.len().clamp(8, TEXT.len()).min(bytes - string.len());
        string.push_str(&text[..len]);
    }
    black_box(string);
}

/// Makes and frees one buffer of `job.bytes` at a time.
pub fn alone(job: &Job, used: Use) -> Outcome {
    let step = match used.fills() {
        true => ((1 << 20) / job.bytes).clamp(1, 256),
        false => ((64 << 20) / job.bytes).clamp(8, 256),
    };
    Team::of(job, vec![(); job.threads], false).run(|member, clock| {
        // The warm-up has time for only one big buffer, and a loop is not yet a loop after one.
        used.make_and_drop(job.bytes);
        member.repeat(clock, &mut |member| {
            member.tally.stamps(step).for_each(|_| used.make_and_drop(job.bytes));
        });
    })
}

/// One thread passes buffers to a second, 64 of them or 16 MiB at a time, whatever `job.threads` says.
pub fn hand_off(job: &Job) -> Outcome {
    let len = ((16 << 20) / job.bytes).clamp(1, 64);
    let lane = &Lane::for_each(2, 2, len)[0];
    Team::of(job, vec![(); 2], false).run(|member, clock| {
        let mut batch = Vec::with_capacity(len);
        member.measure(clock, &mut |member, end| {
            if member.index == 1 {
                return lane.receive_all(&mut batch, Vec::clear);
            }
            member.until(end, &mut |member| {
                batch.extend(member.tally.stamps(len).map(|_| barely_written(job.bytes)));
                lane.send(&mut batch);
            });
            lane.send(&mut batch);
        });
    })
}
