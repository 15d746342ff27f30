//! What the profiler keeps of one sampled allocation, and where.

/// One sampled allocation.
#[derive(Clone, Copy)]
pub struct Sample {
    /// The number of its stack.
    pub stack: u32,
    /// The number of its label, or zero.
    pub label: u32,
    /// How many objects it stands for.
    pub objects: f32,
}

impl Sample {
    pub const NONE: Sample = Sample { stack: 0, label: 0, objects: 0.0 };
}

/// Where a sample is kept. It stays there until it has died and another takes the seat.
#[derive(Clone, Copy)]
pub enum Seat {
    /// In the table of sampled slots.
    Slot { row: usize, slot: usize },
    /// In the table of sampled blocks.
    Block { bucket: usize, cell: usize },
}

/// An estimate of some allocations.
#[derive(Clone, Copy, Default)]
pub struct Amount {
    pub objects: f64,
    pub bytes: f64,
}

impl Amount {
    /// Adds what a sample of this size stands for.
    pub fn add(&mut self, sample: Sample, size: usize) {
        self.objects += f64::from(sample.objects);
        self.bytes += f64::from(sample.objects) * size as f64;
    }
}
