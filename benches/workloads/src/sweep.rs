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
    /// It doubles by `realloc` from about 256 bytes, and a byte of each new page is written.
    Grown,
    /// Its first byte is written, and another thread frees it.
    HandedOff,
}

impl Use {
    pub fn fills(self) -> bool {
        matches!(self, Self::Filled | Self::Zeroed | Self::Grown)
    }

    fn make(self, bytes: usize) -> Vec<u8> {
        let mut buffer = match self {
            Self::Zeroed => black_box(vec![0; bytes]),
            Self::Grown => Vec::new(),
            _ => Vec::with_capacity(bytes),
        };
        buffer.clear();
        match self {
            Self::Dropped | Self::HandedOff => buffer.push(1),
            Self::Filled | Self::Zeroed => touch_from(0, &mut buffer),
            Self::Grown => {
                for halvings in (0..=(bytes >> 8).max(1).next_power_of_two().ilog2()).rev() {
                    let written = buffer.capacity();
                    // `realloc` moves a vector's whole capacity, whatever its length.
                    buffer.reserve_exact(bytes >> halvings);
                    touch_from(written, black_box(&mut buffer));
                }
            }
        }
        black_box(buffer)
    }
}

fn touch_from(start: usize, buffer: &mut Vec<u8>) {
    for byte in buffer.spare_capacity_mut()[start..].iter_mut().step_by(PAGE) {
        byte.write(1);
    }
}

/// Makes and frees one buffer of `job.bytes` at a time.
pub fn alone(job: &Job, used: Use) -> Outcome {
    let step = match used.fills() {
        true => ((1 << 20) / job.bytes).clamp(1, 256),
        false => ((64 << 20) / job.bytes).clamp(8, 256),
    };
    Team::of(job, vec![(); job.threads], false).run(|member, clock| {
        // The warm-up has time for only one big buffer, and a loop is not yet a loop after one.
        drop(used.make(job.bytes));
        member.repeat(clock, &mut |member| {
            member.tally.stamps(step).for_each(|_| drop(used.make(job.bytes)));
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
                batch.extend(member.tally.stamps(len).map(|_| Use::HandedOff.make(job.bytes)));
                lane.send(&mut batch);
            });
            lane.send(&mut batch);
        });
    })
}
