//! The contenders that reach the process's global allocator.

use std::alloc::{self, Layout};
use std::hint::black_box;
use std::marker::PhantomData;

use fastrand::Rng;

use super::aged::{self, Vecs};
use super::sweep::{self, Use};
use super::{
    Boxes, Contender, Demand, Job, LastUse, Object, Outcome, Pool, Raw, SIZES, Shape, Sizes,
    Source, interface, local, run,
};

/// The name of the contender that reaches the global allocator with such sizes.
pub const fn global(sizes: Sizes) -> &'static str {
    match sizes {
        Sizes::Typed => "std-box",
        Sizes::Mixed => "alloc",
    }
}

/// The process's global allocator, through std's `Box` and through `std::alloc`.
///
/// A static, so that its code is compiled here and not beside the `#[global_allocator]`, where
/// rustc can inline the allocator even without LTO. The default profile thus measures what code in
/// any other crate gets: a call through Rust's shim, with a size that is no longer a constant.
pub static GLOBAL: &[Contender] = &[
    Contender::typed::<StdBox>(global(Sizes::Typed)),
    Contender { name: global(Sizes::Mixed), run: run_mixed },
];

fn run_mixed(job: &Job) -> Option<Outcome> {
    Some(match job.workload.shape {
        Shape::Aged(shape) => aged::run(job, shape, |demand| Vecs::up_to(shape.largest, demand)),
        Shape::Sweep(Use::HandedOff) => sweep::hand_off(job),
        Shape::Sweep(used) => sweep::alone(job, used),
        Shape::Zeroed => local::batch::<Mixed<ALLOC_ZEROED>>(job, 64, false),
        Shape::Resized => local::batch::<Mixed<REALLOC>>(job, 64, false),
        _ => return run::<Mixed<ALLOC>>(job),
    })
}

interface!(StdBox, Boxes<Global<T>>);

pub(super) struct Global<T>(PhantomData<T>);

impl<T: Object> Source for Global<T> {
    type Object = T;
    type Box = Box<T>;

    fn open(demand: Demand) -> Vec<Self> {
        demand.per_thread(|| Self(PhantomData))
    }

    #[inline]
    fn boxed(&mut self, object: T) -> Box<T> {
        Box::new(object)
    }
}

// The calls that can make a `Mixed` object.
const ALLOC: u8 = 0;
const ALLOC_ZEROED: u8 = 1;
const REALLOC: u8 = 2;

/// The global allocator, with a random size for each object.
struct Mixed<const CALL: u8> {
    rng: Rng,
    /// Hidden from the compiler, which would otherwise know that every size is small.
    smallest: usize,
}

impl<const CALL: u8> Mixed<CALL> {
    #[inline]
    fn random_size(&mut self) -> usize {
        let steps = (u64::from(self.rng.u32(..)) * SIZES.len() as u64) >> 32;
        self.smallest + 8 * steps as usize
    }
}

impl<const CALL: u8> Pool for Mixed<CALL> {
    type Object = [u64; 1];
    type Handle = (Raw, usize);

    fn open(demand: Demand) -> Vec<Self> {
        let mut seeds = Rng::with_seed(SIZES.len() as u64);
        demand.per_thread(|| Self { rng: seeds.fork(), smallest: black_box(16) })
    }

    #[inline]
    fn make(&mut self, object: [u64; 1]) -> Self::Handle {
        let size = self.random_size();
        // SAFETY: each size is a multiple of 8 from 16 to 64, so both words are in the allocation.
        // `realloc` gets a live allocation, with the layout that made it.
        unsafe {
            let layout = |size| Layout::from_size_align_unchecked(size, 8);
            let memory = match CALL {
                ALLOC => alloc::alloc(layout(size)),
                ALLOC_ZEROED => alloc::alloc_zeroed(layout(size)),
                _ => {
                    let first = layout(self.random_size());
                    alloc::realloc(black_box(Raw::new(alloc::alloc(first), object).0), first, size)
                }
            };
            let raw = Raw::new(memory, object);
            raw.0.add(size - 8).cast::<[u64; 1]>().write(object);
            (raw, size)
        }
    }

    #[inline]
    fn free(&mut self, (raw, size): Self::Handle, last_use: impl LastUse<Self>) -> u64 {
        // SAFETY: `make` allocated it with this layout, and wrote its first word.
        unsafe {
            let read = last_use(self, &mut *raw.get());
            alloc::dealloc(raw.0, Layout::from_size_align_unchecked(size, 8));
            read
        }
    }
}
